/* Bit casts, and the half-precision formats. Branch-free, so that loops over them vectorise. */

INLINE uint64_t double_bits(double v) { uint64_t u; memcpy(&u, &v, 8); return u; }
INLINE double bits_double(uint64_t u) { double v; memcpy(&v, &u, 8); return v; }
INLINE uint32_t float_bits(float v) { uint32_t u; memcpy(&u, &v, 4); return u; }
INLINE float bits_float(uint32_t u) { float v; memcpy(&v, &u, 4); return v; }

/* Adding this to a double below 2^51 rounds it to an integer, which the low bits then hold. */
#define ROUNDER 0x1.8p52

/* No value is further than this from the truth before it is rounded; loops_rows.h derives it. */
#define ERROR_BOUND 0x1p-49

INLINE int precision_of(Dtype dtype) { return dtype == FLOAT32 ? 24 : dtype == FLOAT16 ? 11 : 8; }

/* Whether two doubles whose bits differ by `changed` may round differently. Every rounding
 * boundary is a multiple of half an ulp, so they cannot if they agree down to that bit. */
INLINE int in_doubt(uint64_t changed, Dtype dtype) {
    return changed >> (52 - precision_of(dtype)) != 0;
}

INLINE float from_bfloat16(uint16_t h) { return bits_float((uint32_t)h << 16); }

/* The result is in the upper half. A NaN must have a zero lower half, as all of ours do. */
INLINE uint32_t round_bfloat16(float v) {
    uint32_t u = float_bits(v);
    return u + 0x7fff + (u >> 16 & 1);
}

INLINE uint32_t select_bits(int condition, uint32_t yes, uint32_t no) {
    return no ^ ((yes ^ no) & (0u - (uint32_t)condition));
}

INLINE float from_float16(uint16_t h) {
    uint32_t rest = h & 0x7fffu;
    uint32_t normal = (rest << 13) + select_bits(rest >= 0x7c00, 224u << 23, 112u << 23);
    uint32_t subnormal = float_bits((float)(int32_t)rest * 0x1p-24f);
    return bits_float(select_bits(rest < 0x400, subnormal, normal) | (uint32_t)(h & 0x8000) << 16);
}

INLINE uint16_t to_float16(float v) {
    uint32_t u = float_bits(v), rest = u & 0x7fffffffu;
    uint32_t normal = (rest - (112u << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
    /* An ulp of 0.5f is the spacing of float16's subnormals. */
    uint32_t subnormal = float_bits(bits_float(rest) + 0.5f) - float_bits(0.5f);
    uint32_t h = select_bits(rest < 113u << 23, subnormal, normal);
    h = select_bits(rest >= 143u << 23, 0x7c00u | (uint32_t)(rest > 0x7f800000u) << 9, h);
    return (uint16_t)(h | (u >> 16 & 0x8000));
}
