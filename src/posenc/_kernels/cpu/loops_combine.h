/* Vector loops that add a table to x, rotate x by it, or copy a bias. They fuse no multiply with
 * an add, so they give the bits that NumPy gives, on every instruction set. */

static void narrow_loop(const float *in, Size count, Dtype dtype, uint16_t *out) {
    Size i = 0;
    if (dtype == BFLOAT16) {
        for (; i < count; i++) out[i] = (uint16_t)(round_bfloat16(in[i]) >> 16);
        return;
    }
#ifdef HAVE_F16C
    for (; i < (count & -8); i += 8)
        _mm_storeu_si128((__m128i *)(out + i), _mm256_cvtps_ph(_mm256_loadu_ps(in + i), 0));
    if (count % 8 == 0) return;
#endif
    for (Size j = i; j < count; j++) out[j] = to_float16(in[j]);
}

static void widen_loop(const uint16_t *in, Size count, Dtype dtype, float *out) {
    Size i = 0;
    if (dtype == BFLOAT16) {
        for (; i < count; i++) out[i] = from_bfloat16(in[i]);
        return;
    }
#ifdef HAVE_F16C
    for (; i < (count & -8); i += 8)
        _mm256_storeu_ps(out + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(in + i))));
    if (count % 8 == 0) return;
#endif
    for (Size j = i; j < count; j++) out[j] = from_float16(in[j]);
}

/* GCC fuses a * c - b * s beside b * c + a * s even when told not to, taking them for a complex
 * product. Negating s through its bits hides the pattern. */
INLINE float negated_float(float v) { return bits_float(float_bits(v) ^ 1u << 31); }
INLINE double negated_double(double v) { return bits_double(double_bits(v) ^ 1ull << 63); }

#define SAME(v) (v)
#define TO_BFLOAT16(v) (uint16_t)(round_bfloat16(v) >> 16)

/* One row. `count` is the width for a sum, and the pairs for a rotation. */
#define DEFINE_ROW(name, Stored, Work, LOAD, STORE)                                       \
    INLINE void name(Operation operation, const Stored *x, const Work *table, Size count, \
                     Stored *out) {                                                       \
        if (operation == ADD) {                                                           \
            INDEPENDENT                                                                   \
            for (Size i = 0; i < count; i++) out[i] = STORE(LOAD(x[i]) + table[i]);       \
            return;                                                                       \
        }                                                                                 \
        const Size step = operation == ROTATE_HALF ? 1 : 2;                               \
        const Size apart = operation == ROTATE_HALF ? count : 1;                          \
        INDEPENDENT                                                                       \
        for (Size i = 0; i < count; i++) {                                                \
            Work a = LOAD(x[step * i]), b = LOAD(x[step * i + apart]);                    \
            Work cos = table[i], sin = table[count + i];                                  \
            out[step * i] = STORE(a * cos + b * negated_##Work(sin));                     \
            out[step * i + apart] = STORE(b * cos + a * sin);                             \
        }                                                                                 \
    }

DEFINE_ROW(float64_row, double, double, SAME, SAME)
DEFINE_ROW(float32_row, float, float, SAME, SAME)
DEFINE_ROW(bfloat16_row, uint16_t, float, from_bfloat16, TO_BFLOAT16)

INLINE void repeat(const char *value, Size size, Size count, char *out) {
    char copy[8];
    memcpy(copy, value, (size_t)size);
    for (Size i = 0; i < count; i++) memcpy(out + i * size, copy, (size_t)size);
}

INLINE void gather_of(Size size, const char *line, Size length, int64_t origin,
                      const int64_t *keys, const Size *runs, Size count, char *row) {
    for (Size j = 0; j < count; j += magnitude(runs[j])) {
        const int64_t at = keys[j] - origin;
        char *out = row + j * size;
        if (runs[j] < 0) {
            const Size scattered = -runs[j];
            INDEPENDENT
            for (Size i = 0; i < scattered; i++) {
                const int64_t index = clamp(keys[j + i] - origin, 0, length - 1);
                memcpy(out + i * size, line + index * size, (size_t)size);
            }
            continue;
        }
        const Size begin = (Size)clamp(-at, 0, runs[j]), end = (Size)clamp(length - at, 0, runs[j]);
        const char *in = line + clamp(at, 0, length - 1) * size;
        repeat(line, size, begin, out);
        /* Front to back, which the prefetcher follows. One memcpy of a row may run backwards. */
        Size done = begin * size;
        for (; done + 64 <= end * size; done += 64, in += 64) memcpy(out + done, in, 64);
        if (done < end * size) memcpy(out + done, in, (size_t)(end * size - done));
        repeat(line + (length - 1) * size, size, runs[j] - end, out + end * size);
    }
}

/* One row of a bias. A key at `origin` reads the first value of the line. */
static void gather_loop(const Gather *g, const char *line, int64_t origin, Size batch, char *row) {
    const Size size = size_of(g->out.dtype), length = g->line.shape[1], count = g->out.shape[3];
    const int64_t *keys = g->keys + batch * g->key_step;
    const Size *runs = g->runs + batch * g->key_step;
    if (size == 2) gather_of(2, line, length, origin, keys, runs, count, row);
    else if (size == 4) gather_of(4, line, length, origin, keys, runs, count, row);
    else gather_of(8, line, length, origin, keys, runs, count, row);
}

static void unzip_loop(float *row, Size count, float *scratch) {
    memcpy(scratch, row, (size_t)count * 4);
    INDEPENDENT
    for (Size i = 0; i < count / 2; i++) {
        row[i] = scratch[2 * i];
        row[count / 2 + i] = scratch[2 * i + 1];
    }
}

/* Two bfloat16 values in a 32-bit word become floats by a shift and a mask, with no shuffle. */
INLINE void bfloat16_row_by_twos(const char *x, const float *table, Size pairs, char *out) {
    const Size words = pairs / 2;
    INDEPENDENT
    for (Size i = 0; i < words; i++) {
        uint32_t a, b, turned_a = 0, turned_b = 0;
        memcpy(&a, x + 4 * i, 4);
        memcpy(&b, x + 4 * (words + i), 4);
        for (int odd = 0; odd < 2; odd++) {
            const int shift = odd ? 0 : 16;
            const float cos = table[odd * pairs + i], sin = table[odd * pairs + words + i];
            const float first = bits_float(a << shift & ~0xffffu);
            const float second = bits_float(b << shift & ~0xffffu);
            turned_a |= (round_bfloat16(first * cos - second * sin) & ~0xffffu) >> shift;
            turned_b |= (round_bfloat16(second * cos + first * sin) & ~0xffffu) >> shift;
        }
        memcpy(out + 4 * i, &turned_a, 4);
        memcpy(out + 4 * (words + i), &turned_b, 4);
    }
}

INLINE void strip_of(Operation operation, Dtype dtype, Size count, Strip strip, float *scratch) {
    const Size used = operation == ADD ? count : 2 * count, size = size_of(dtype);
    const Size kept = strip.x == strip.out ? 0 : (strip.width - used) * size;
    for (Size i = 0; i < strip.count; i++) {
        const void *x = strip.x + i * strip.x_step, *table = strip.table + i * strip.table_step;
        void *out = strip.out + i * strip.out_step;
        if (operation == ROTATE_HALF_BY_TWOS) {
            bfloat16_row_by_twos(x, table, count, out);
        } else if (dtype == FLOAT64) {
            float64_row(operation, x, table, count, out);
        } else if (dtype == FLOAT32) {
            float32_row(operation, x, table, count, out);
        } else if (dtype == BFLOAT16) {
            bfloat16_row(operation, x, table, count, out);
        } else {
            widen_loop(x, used, FLOAT16, scratch);
            float32_row(operation, scratch, table, count, scratch);
            narrow_loop(scratch, used, FLOAT16, out);
        }
        if (kept) memcpy((char *)out + used * size, (const char *)x + used * size, (size_t)kept);
    }
}

/* The two usual head widths get loops with no remainder to check for. */
INLINE void rotate_of(Operation operation, Dtype dtype, const Strip *strip, float *scratch) {
    if (strip->pairs == 64) strip_of(operation, dtype, 64, *strip, scratch);
    else if (strip->pairs == 32) strip_of(operation, dtype, 32, *strip, scratch);
    else strip_of(operation, dtype, strip->pairs, *strip, scratch);
}

INLINE void combine_of(Operation operation, Dtype dtype, const Strip *strip, float *scratch) {
    if (operation == ADD) strip_of(ADD, dtype, strip->width, *strip, scratch);
    else if (operation == ROTATE_HALF) rotate_of(ROTATE_HALF, dtype, strip, scratch);
    else rotate_of(ROTATE_INTERLEAVED, dtype, strip, scratch);
}

static void combine_loop(Operation operation, Dtype dtype, const Strip *strip, float *scratch) {
    if (operation == ROTATE_HALF_BY_TWOS) rotate_of(ROTATE_HALF_BY_TWOS, BFLOAT16, strip, scratch);
    else if (dtype == FLOAT64) combine_of(operation, FLOAT64, strip, scratch);
    else if (dtype == FLOAT32) combine_of(operation, FLOAT32, strip, scratch);
    else if (dtype == BFLOAT16) combine_of(operation, BFLOAT16, strip, scratch);
    else combine_of(operation, FLOAT16, strip, scratch);
}
