/* Vector loops that make rows: sin and cos in double, their layout, and their rounding. */

/* Chebyshev fits in z = r^2 for |r| <= 1/2, highest power first, each within 2^-58:
 * sin(r pi/2) = r SIN(z), and cos(r pi/2) = 1 + z COS(z). */
static const double SIN[7] = {
    0x1.e3f30116690b2p-25,
    -0x1.e3007048c4be0p-19,
    0x1.50782fd8a398ep-13,
    -0x1.32d2cce2e45acp-8,
    0x1.466bc677587e6p-4,
    -0x1.4abbce625be41p-1,
    0x1.921fb54442d18p+0,
};
static const double COS[7] = {
    -0x1.b2f38468445b5p-28,
    0x1.f9ce23426c0b7p-22,
    -0x1.a6d1eef358ff6p-16,
    0x1.e1f5068687c82p-11,
    -0x1.55d3c7e3cb23ap-6,
    0x1.03c1f081b5ac0p-2,
    -0x1.3bd3cc9be45dep+0,
};

INLINE double polynomial(const double c[7], double z) {
    double sum = FMA(FMA(FMA(c[0], z, c[1]), z, c[2]), z, c[3]);
    return FMA(FMA(FMA(sum, z, c[4]), z, c[5]), z, c[6]);
}

/* A digit has 18 bits and a head 33, so the heads' sum is exact and whole quarter turns drop out
 * with no error. `quadrant` gets their count in its low bits, and `rest` what is left. */
INLINE void reduce_of(const Term *terms, int count, Size pairs, double *rest, double *quadrant) {
    Term term[TERMS];
    for (int j = 0; j < count; j++) term[j] = terms[j];
    INDEPENDENT
    for (Size i = 0; i < pairs; i++) {
        double head = term[0].digit * term[0].head[i], tail = term[0].digit * term[0].tail[i];
#define ADD_TERM(j)                                          \
    if (count > j) {                                         \
        head = FMA(term[j].digit, term[j].head[i], head);    \
        tail = FMA(term[j].digit, term[j].tail[i], tail);    \
    }
        ADD_TERM(1) ADD_TERM(2) ADD_TERM(3) ADD_TERM(4) ADD_TERM(5)
#undef ADD_TERM
        double rounded = (head + tail) + ROUNDER;
        rest[i] = (head - (rounded - ROUNDER)) + tail;
        quadrant[i] = rounded;
    }
}

/* Turns each rest and quadrant, in `sin` and `cos`, into sin and cos. The rest is rounded by 2^-54
 * at most, which moves a result by 1.6 * 2^-54. The polynomial's first coefficient and its last two
 * operations add at most 2.7 * 2^-54, so each result is within 1.1 * 2^-52. This loop is apart from
 * the reduction because a core could not overlap so long a chain of operations. */
static void evaluate(Size pairs, double *sin, double *cos) {
    const uint64_t sign = 1ull << 63;
    INDEPENDENT
    for (Size i = 0; i < pairs; i++) {
        double r = sin[i], z = r * r;
        uint64_t quadrant = double_bits(cos[i]);
        uint64_t s = double_bits(r * polynomial(SIN, z));
        uint64_t c = double_bits(FMA(z, polynomial(COS, z), 1.0));
        uint64_t swap = (s ^ c) & (0 - (quadrant & 1));
        sin[i] = bits_double(s ^ swap ^ (quadrant << 62 & sign));
        cos[i] = bits_double(c ^ swap ^ ((quadrant + 1) << 62 & sign));
    }
}

static void sincos_loop(const Term *terms, int count, Size pairs, double *sin, double *cos) {
    switch (count) {
    case 1: reduce_of(terms, 1, pairs, sin, cos); break;
    case 2: reduce_of(terms, 2, pairs, sin, cos); break;
    case 3: reduce_of(terms, 3, pairs, sin, cos); break;
    case 4: reduce_of(terms, 4, pairs, sin, cos); break;
    case 5: reduce_of(terms, 5, pairs, sin, cos); break;
    default: reduce_of(terms, 6, pairs, sin, cos);
    }
    evaluate(pairs, sin, cos);
}

#ifdef FUSES
/* A fused product is exact until the whole quarter turns have left it, so it needs no digits. The
 * low part can take the rest past 1/2 by 2^-13, where the fits still hold to 2^-57. */
static void sincos_near_loop(Wide position, const double *high, const double *low, Size pairs,
                             double *sin, double *cos) {
    INDEPENDENT
    for (Size i = 0; i < pairs; i++) {
        const double rounded = FMA(position.high, high[i], ROUNDER);
        const double small = FMA(position.high, low[i], position.low * high[i]);
        sin[i] = FMA(position.high, high[i], ROUNDER - rounded) + small;
        cos[i] = rounded;
    }
    evaluate(pairs, sin, cos);
}
#else
#define sincos_near_loop NULL
#endif

/* `size` limits the value, and `partner` the other value of its pair. A value whose partner is
 * negligible is so near +-gain that it rounds to it, whatever its error. */
INLINE double bound_of(double size, double partner, double unit, double negligible) {
    const uint64_t bound = double_bits((size < 1 ? size : 1) * unit);
    const uint64_t matters = (uint64_t)(bound != 0) & (uint64_t)(partner > negligible);
    return bits_double((bound | 1) & (0 - matters)); /* `store` needs the last bit */
}

/* Bounds on the errors of the values in `both`, times the gain, and of all steps from them.
 *
 * No value is off by more than 11 * 2^-53. A small one does better: each rounding is relative to
 * the value or to the sine of a step, and they sum to at most 13 * 2^-53 of those two. Only the
 * error of the phase is not, and it is below 2^-49 * drift * the frequency. */
static void bound_loop(const Plan *plan, Size first, Size pairs, Errors errors, double *both) {
    const double unit = ERROR_BOUND * fabs(plan->gain), share = errors.takes_steps;
    const double *high = plan->high, *spread = errors.takes_steps ? plan->spread : high;
    const Size apart = plan->pairs;
    double *bounds = both + 2 * apart;
    INDEPENDENT
    for (Size i = first; i < first + pairs; i++) {
        const double extra = FMA(errors.drift, fabs(high[i]), share * spread[i]);
        const double sin = fabs(both[i]) + extra, cos = fabs(both[apart + i]) + extra;
        bounds[i] = bound_of(sin, cos, unit, errors.negligible);
        bounds[apart + i] = bound_of(cos, sin, unit, errors.negligible);
    }
}

/* A group as the loops see it: pair i fills `column` + stride * i from `first`, and the column
 * `apart` after that from `second`. Both index an array of all sines and then all cosines. */
typedef struct {
    Size first, second, column, apart, count;
} Lanes;

INLINE Lanes lanes_of(const Plan *plan, const ColumnGroup *s) {
    const Size sin = s->pair, cos = plan->pairs + s->pair;
    if (s->sin < s->cos) return (Lanes){sin, cos, s->sin, s->cos - s->sin, s->count};
    return (Lanes){cos, sin, s->cos, s->sin - s->cos, s->count};
}

INLINE void arrange_of(Lanes l, Size stride, const double *both, double gain, double *row) {
    const Size apart = stride == 2 ? 1 : l.apart;
    INDEPENDENT
    for (Size i = 0; i < l.count; i++) {
        row[l.column + stride * i] = gain * both[l.first + i];
        row[l.column + stride * i + apart] = gain * both[l.second + i];
    }
}

static void arrange_loop(const Plan *plan, const double *both, double *row) {
    if (plan->gathers) {
        for (Size j = 0; j < plan->width; j++) row[j] = plan->gain * both[plan->source[j]];
        return;
    }
    EACH_GROUP(s) {
        if (s->stride == 2) arrange_of(lanes_of(plan, s), 2, both, plan->gain, row);
        else arrange_of(lanes_of(plan, s), 1, both, plan->gain, row);
    }
}

/* Rounds `high`, a value plus its error bound, and returns the bits in which that differs from the
 * value minus the bound, for `in_doubt`.
 *
 * A negative `high` may be exactly a tie that the value lies beyond. A bound other than zero ends
 * in a one, so copying that bit moves `high` off the tie. With `odd`, an inexact float gets an odd
 * last bit, so that rounding it again to a half type gives what rounding the double would. */
INLINE uint64_t store(double high, double bound, int odd, float *out) {
    const uint64_t lost = (1ull << 29) - 1, u = double_bits(high) | (double_bits(bound) & 1);
    *out = (float)bits_double(odd ? (u | ((u & lost) + lost)) & ~lost : u);
    return double_bits(high) ^ double_bits(FMA(bound, -2.0, high));
}

INLINE uint64_t round_of(Lanes l, Size stride, int odd, const double *both, double gain,
                         const double *bounds, uint64_t *changed, float *row) {
    const Size apart = stride == 2 ? 1 : l.apart;
    uint64_t any = 0;
    INDEPENDENT
    for (Size i = 0; i < l.count; i++) {
        const double f = both[l.first + i], g = both[l.second + i];
        const double f_bound = bounds[l.first + i], g_bound = bounds[l.second + i];
        const Size j = l.column + stride * i;
        any |= changed[i] = store(FMA(f, gain, f_bound), f_bound, odd, &row[j]) |
                            store(FMA(g, gain, g_bound), g_bound, odd, &row[j + apart]);
    }
    return any;
}

/* Calls a loop with its stride and `odd` as constants, so that each case is vectorised. */
#define SPECIALISED(loop, s, ...)                                                          \
    (s->stride == 2 ? odd ? loop(l, 2, 1, __VA_ARGS__) : loop(l, 2, 0, __VA_ARGS__)        \
                    : odd ? loop(l, 1, 1, __VA_ARGS__) : loop(l, 1, 0, __VA_ARGS__))

static uint64_t round_loop(const Plan *plan, const double *both, int odd, uint64_t *changed,
                           float *row) {
    const double *bounds = both + 2 * plan->pairs;
    uint64_t any = 0;
    EACH_GROUP(s) {
        const Lanes l = lanes_of(plan, s);
        any |= SPECIALISED(round_of, s, both, plan->gain, bounds, changed + s->pair, row);
    }
    return any;
}

/* The rows at a + b and a - b from sin and cos at a, by the angle-addition formula. The four inputs
 * are each within 1.1 * 2^-52 and their sizes sum to at most 2.83; with the gain and the roundings
 * here, the error stays below 11 * 2^-53. */
INLINE uint64_t step_of(Lanes l, Size stride, int odd, const double *both, const double *bounds,
                        const double *sin, Block b, uint64_t *changed) {
    const Size apart = stride == 2 ? 1 : l.apart;
    double f[STRIP], g[STRIP], f_bound[STRIP], g_bound[STRIP];
    uint64_t any[STRIP] = {0}, all = 0;
    for (Size i = 0; i < l.count; i++) {
        f[i] = both[l.first + i], f_bound[i] = bounds[l.first + i];
        g[i] = both[l.second + i], g_bound[i] = bounds[l.second + i];
    }
    for (Size distance = 1; distance <= b.reach; distance++, sin += 2 * STRIP, changed += STRIP) {
        float *plus = b.centre + l.column + distance * b.line;
        float *minus = plus - 2 * distance * b.line;
        for (Size i = 0; i < b.ahead_step; i += 64, b.ahead += 64) PREFETCH(b.ahead);
        INDEPENDENT NOT_UNROLLED
        for (Size i = 0; i < l.count; i++) {
            const double s = sin[i], c = sin[STRIP + i];
            const double f_cos = FMA(f[i], c, f_bound[i]), g_cos = FMA(g[i], c, g_bound[i]);
            uint64_t bits = store(FMA(g[i], s, f_cos), f_bound[i], odd, &plus[stride * i]);
            bits |= store(FMA(-f[i], s, g_cos), g_bound[i], odd, &plus[stride * i + apart]);
            bits |= store(FMA(-g[i], s, f_cos), f_bound[i], odd, &minus[stride * i]);
            bits |= store(FMA(f[i], s, g_cos), g_bound[i], odd, &minus[stride * i + apart]);
            any[i] |= changed[i] = bits;
        }
    }
    for (Size i = 0; i < l.count; i++) all |= any[i];
    return all;
}

#ifdef HAVE_AVX512
/* `step_of` for a whole strip in float32. Compilers join half vectors before they interleave them,
 * and that shuffle takes a sixth of the loop's time. */
INLINE uint64_t step_avx512(Lanes l, Size stride, const double *both, const double *bounds,
                            const double *sin, Block b, uint64_t *changed) {
    const __m512i zip = _mm512_set_epi32(23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
    const __m512d last_bit = _mm512_castsi512_pd(_mm512_set1_epi64(1));
    __m512d value[2][2], bound[2][2], twice[2][2], tie[2][2];
    __m512i any = _mm512_setzero_si512();
    for (int half = 0; half < 2; half++) {
        for (int k = 0; k < 2; k++) {
            value[half][k] = _mm512_loadu_pd(both + (k ? l.second : l.first) + 8 * half);
            bound[half][k] = _mm512_loadu_pd(bounds + (k ? l.second : l.first) + 8 * half);
            twice[half][k] = _mm512_add_pd(bound[half][k], bound[half][k]);
            tie[half][k] = _mm512_and_pd(bound[half][k], last_bit);
        }
    }
    for (Size distance = 1; distance <= b.reach; distance++, sin += 2 * STRIP, changed += STRIP) {
        for (Size i = 0; i < b.ahead_step; i += 64, b.ahead += 64) PREFETCH(b.ahead);
        for (int half = 0; half < 2; half++) {
            const __m512d s = _mm512_loadu_pd(sin + 8 * half);
            const __m512d c = _mm512_loadu_pd(sin + STRIP + 8 * half);
            __m512i bits = _mm512_setzero_si512();
            for (int back = 0; back < 2; back++) {
                const Size column = l.column + 8 * half * stride;
                float *out = b.centre + (back ? -distance : distance) * b.line + column;
                __m256 rounded[2];
                for (int k = 0; k < 2; k++) {
                    const __m512d even = _mm512_fmadd_pd(value[half][k], c, bound[half][k]);
                    const __m512d high = k == back ? _mm512_fmadd_pd(value[half][!k], s, even)
                                                   : _mm512_fnmadd_pd(value[half][!k], s, even);
                    const __m512d low = _mm512_sub_pd(high, twice[half][k]);
                    bits = _mm512_or_si512(bits, _mm512_castpd_si512(_mm512_xor_pd(high, low)));
                    rounded[k] = _mm512_cvtpd_ps(_mm512_or_pd(high, tie[half][k]));
                }
                if (stride == 2) {
                    const __m512 first = _mm512_castps256_ps512(rounded[0]);
                    const __m512 second = _mm512_castps256_ps512(rounded[1]);
                    _mm512_storeu_ps(out, _mm512_permutex2var_ps(first, zip, second));
                } else {
                    _mm256_storeu_ps(out, rounded[0]);
                    _mm256_storeu_ps(out + l.apart, rounded[1]);
                }
            }
            _mm512_storeu_si512(changed + 8 * half, bits);
            any = _mm512_or_si512(any, bits);
        }
    }
    return (uint64_t)_mm512_reduce_or_epi64(any);
}
#endif

static uint64_t step_loop(const Plan *plan, const ColumnGroup *s, const double *both, int odd,
                          const Block *block, uint64_t *changed) {
    const double *bounds = both + 2 * plan->pairs, *sin = plan->steps + step_index(plan, s->pair);
    Lanes l = lanes_of(plan, s);
    Block b = *block;
    /* With the cosine first, the same formula steps the other way. */
    if (s->cos < s->sin) b.line = -b.line;
    if (l.count < STRIP) return SPECIALISED(step_of, s, both, bounds, sin, b, changed);
#ifdef HAVE_AVX512
    if (!odd && s->stride == 2) return step_avx512(l, 2, both, bounds, sin, b, changed);
    if (!odd) return step_avx512(l, 1, both, bounds, sin, b, changed);
#endif
    l.count = STRIP;
    return SPECIALISED(step_of, s, both, bounds, sin, b, changed);
}
