/* The slow path, for the few values that double precision leaves too near a rounding boundary.
 * The phase is reduced in fixed point to 2^-176, and sin or cos is taken in double-double
 * arithmetic to about 2^-100 of its own size. */
#include <math.h>

#include "kernel.h"

#include "formats.h"

typedef struct {
    double high, low;
} Wide;

static Wide exact_sum(double a, double b) {
    double sum = a + b, part = sum - a;
    return (Wide){sum, (a - (sum - part)) + (b - part)};
}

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

/* sin of the pair's phase at `position`, plus `quadrant` quarter turns. */
static Wide wave(const Plan *plan, Size pair, double position, int quadrant) {
    double level[LEVELS] = {0};
    for (Size k = 0; k < LIMBS; k++) {
        Wide product = exact_product(position, plan->limbs[k * plan->pairs + pair]);
        add_turns(level, product.high);
        add_turns(level, product.low);
        add_turns(level, plan->limbs[(LIMBS + k) * plan->pairs + pair]);
    }
    double quarters = rint(4 * level[0]);
    quadrant += (int)quarters + 64;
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

static float round_to(Wide value, Dtype dtype) {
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

float exact_value(const Plan *plan, Size column, const double *position, Dtype dtype) {
    int is_cos = plan->source[column] >= plan->pairs;
    Size pair = plan->source[column] - is_cos * plan->pairs, coordinate = 0;
    while (pair >= plan->bounds[coordinate + 1]) coordinate++;
    if (position[coordinate] == -plan->offset)
        return round_to((Wide){is_cos ? plan->gain : 0, 0}, dtype);

    Wide value = times(wave(plan, pair, position[coordinate], is_cos), (Wide){plan->gain, 0});
    /* A tiny angle x may itself lie on a boundary, or the gain may. sin x and cos x then fall
     * short of it by less than we can resolve, and always toward zero. */
    return round_to(plus(value, value.high * -0x1p-97), dtype);
}
