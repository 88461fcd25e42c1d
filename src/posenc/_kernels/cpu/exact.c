/* The slow path, for the few values that double precision leaves too near a rounding boundary.
 * The phase is reduced in fixed point to 2^-176, and sin or cos is taken in double-double
 * arithmetic to about 2^-100 of its own size. */
#include "kernel.h"

#include "formats.h"

/* Dekker's product, since not every C library's fma() is exact. */
static Wide exact_product(double a, double b) {
    double a_big = a * (0x1p27 + 1), a_high = a_big - (a_big - a), a_low = a - a_high;
    double b_big = b * (0x1p27 + 1), b_high = b_big - (b_big - b), b_low = b - b_high;
    double product = a * b;
    double error = (a_high * b_high - product) + a_high * b_low + a_low * b_high;
    return (Wide){product, error + a_low * b_low};
}

static Wide plus(Wide a, double b) {
    Wide sum = exact_sum(a.high, b);
    return exact_sum(sum.high, sum.low + a.low);
}

static Wide times(Wide a, Wide b) {
    Wide product = exact_product(a.high, b.high);
    return exact_sum(product.high, product.low + (a.high * b.low + a.low * b.high));
}

static Wide over(Wide a, double b) {
    double quotient = a.high / b;
    Wide back = exact_product(quotient, b);
    return exact_sum(quotient, ((a.high - back.high) - back.low + a.low) / b);
}

enum { LEVELS = 5 };

/* Level k holds a multiple of 2^(-44(k + 1)), so adding to it is exact; the last holds the rest. */
static void add_turns(double level[LEVELS], double turns) {
    double rounder = ROUNDER;
    turns -= rint(turns);
    for (int k = 0; k < LEVELS - 1; k++) {
        rounder *= 0x1p-44;
        double part = (turns + rounder) - rounder;
        level[k] += part;
        turns -= part;
    }
    level[LEVELS - 1] += turns;
}

/* The k-th word of a pair's frequency, in turns. Words below 2^-990 count as zero. */
static double limb_of(const Plan *plan, Size pair, Size k) {
    const Size exponent = plan->exponent + 32 * k;
    const double weight = exponent < -1022 ? 0 : bits_double((uint64_t)(exponent + 1023) << 52);
    const unsigned char *b = plan->words + 4 * (plan->words_of[pair] * plan->word_count + k);
    return (b[0] | b[1] << 8 | b[2] << 16 | (uint32_t)b[3] << 24) * weight * plan->sign;
}

Wide frequency_of(const Plan *plan, Size pair) {
    Size top = plan->word_count - 1;
    while (top > 4 && limb_of(plan, pair, top) == 0) top--;
    const Wide sum = exact_sum(limb_of(plan, pair, top), limb_of(plan, pair, top - 1));
    const double rest = limb_of(plan, pair, top - 3) + limb_of(plan, pair, top - 4);
    return plus(plus(sum, limb_of(plan, pair, top - 2)), rest);
}

static void add_phase(double level[LEVELS], const Plan *plan, Size pair, double position) {
    for (Size k = 0; position != 0 && k < plan->word_count; k++) {
        const Wide product = exact_product(position, limb_of(plan, pair, k));
        if (product.high != 0) add_turns(level, product.high);
        if (product.low != 0) add_turns(level, product.low);
    }
}

/* The phase at `position`, as a multiple of 2^-33 turns within +-1/2 and a small rest. */
Wide split_phase(const Plan *plan, Size pair, double position) {
    double level[LEVELS] = {0}, rest = 0;
    add_phase(level, plan, pair, position);
    const double head = (level[0] + ROUNDER * 0x1p-33) - ROUNDER * 0x1p-33;
    level[0] -= head;
    for (int k = 0; k < LEVELS; k++) rest += level[k];
    return (Wide){head - rint(head), rest};
}

/* sin of the pair's phase at `position`, plus `quadrant` quarter turns. */
static Wide sine(const Plan *plan, Size pair, Wide position, int quadrant) {
    double level[LEVELS] = {0};
    add_phase(level, plan, pair, position.high);
    add_phase(level, plan, pair, position.low);
    double quarters = rint(4 * level[0]);
    quadrant += (int)quarters + 4096;
    Wide turns = {level[0] - quarters / 4, 0};
    for (int k = 1; k < LEVELS; k++) turns = plus(turns, level[k]);

    Wide angle = times(turns, (Wide){0x1.921fb54442d18p+2, 0x1.1a62633145c07p-52});
    Wide square = times(angle, angle), value = {1, 0};
    /* Taylor's series from the inside out. At pi/4, the first term left out is below 2^-117. */
    for (int n = quadrant & 1 ? 28 : 29; n > 1; n -= 2)
        value = plus(over(times(value, square), -n * (n - 1)), 1);
    if (!(quadrant & 1)) value = times(value, angle);
    return quadrant & 2 ? (Wide){-value.high, -value.low} : value;
}

float round_to(Wide value, Dtype dtype) {
    /* An inexact double is made odd, which keeps it off every boundary of a shorter format. */
    double v = value.high;
    if (value.low != 0 && !(double_bits(v) & 1))
        v = nextafter(v, value.low > 0 ? DBL_MAX : -DBL_MAX);
    if (dtype == FLOAT32 || v == 0) return (float)v;
    int exponent, lowest = dtype == FLOAT16 ? -13 : -125;
    frexp(v, &exponent);
    int ulp = (exponent < lowest ? lowest : exponent) - precision_of(dtype);
    return (float)ldexp(rint(ldexp(v, -ulp)), ulp);
}

/* One value, correctly rounded to float32 or a half type and then held in a float. */
float exact_value(const Plan *plan, Size pair, int is_cos, double position, Dtype dtype) {
    const Wide shifted = exact_sum(position, plan->offset);
    if (shifted.high == 0 || plan->high[pair] == 0)
        return round_to((Wide){is_cos ? plan->gain : 0, 0}, dtype);

    Wide value = times(sine(plan, pair, shifted, is_cos), (Wide){plan->gain, 0});
    /* A tiny angle x may itself lie on a boundary, or the gain may. sin x and cos x then fall
     * short of it by less than we can resolve, and always toward zero. */
    return round_to(plus(value, value.high * -0x1p-97), dtype);
}
