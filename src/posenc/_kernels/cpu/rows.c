/* Rows for given positions, on one thread.
 *
 * Every float32, float16 and bfloat16 value is correctly rounded, so its bits cannot depend on
 * how it was reached. That leaves us free to take the cheapest way: one step from a neighbouring
 * row; if that leaves a doubt, sin and cos of the position itself; and last, exact.c. A float64
 * row always takes the second way, for the same independence. */
#include "kernel.h"

#include "formats.h"

/* With more pairs in doubt after a step, computing the two rows whole is quicker. */
#define FEW_DOUBTS 6

typedef struct {
    const Loops *loops;
    const Plan *plan;
    Dtype dtype;
    int prefetches;
    double negligible;
    int is_careful; /* the bounds in `both` are made for each row, and are not one for all */
    double *both, *anchor; /* [sin, cos][pairs], followed by as many error bounds */
    uint64_t *changed; /* [pairs] */
    float *staged[2]; /* [sin, cos][pairs], rounded, for a plan that gathers */
    float *floats[2]; /* [width], for a half type */
} Writer;

/* Room for one row of floats, in either order. Doubles take two. */
static Size line_of(const Plan *plan) {
    return whole_lines(4 * (plan->width > 2 * plan->pairs ? plan->width : 2 * plan->pairs));
}

Size row_scratch_size(const Plan *plan) { return 13 * line_of(plan); }

static Term term_of(const Plan *plan, int index, double digit, Size first) {
    const double *head = plan->terms + 2 * index * plan->pairs + first;
    return (Term){digit, head, head + plan->pairs};
}

static int terms_of(const Plan *plan, double position, int with_origin, Size first, Term *terms) {
    static const double weights[DIGITS] = {0x1p-18, 1, 0x1p18, 0x1p36};
    static const double inverses[DIGITS] = {0x1p18, 1, 0x1p-18, 0x1p-36};
    int count = 0;
    double rest = position;
    for (int j = DIGITS - 1; j >= 0; j--) {
        double digit = (rest * inverses[j] + ROUNDER) - ROUNDER;
        if (digit == 0) continue;
        terms[count++] = term_of(plan, j, digit, first);
        rest -= digit * weights[j];
    }
    if (with_origin) terms[count++] = term_of(plan, DIGITS, 1, first);
    if (rest != 0 || count == 0) terms[count++] = term_of(plan, DIGITS + 1, rest, first);
    return count;
}

/* Writes sin and cos of `pairs` pairs from `first` on to their places in `both`. Returns the drift
 * (see `bound_loop`) of their phases, and of those up to `reach` positions away. */
double sincos_at(const Loops *loops, const Plan *plan, double position, double offset, Size reach,
                 Size first, Size pairs, double *both) {
    double *sin = both + first, *cos = sin + plan->pairs;
    const Wide shifted = exact_sum(position, offset);
    const double distance = fabs(shifted.high) + (double)reach;
    if (is_near(loops, plan, distance)) {
        loops->sincos_near(shifted, plan->high + first, plan->low + first, pairs, sin, cos);
        return 0x1p-51 * distance;
    }
    Term terms[TERMS];
    loops->sincos(terms, terms_of(plan, position, offset != 0, first, terms), pairs, sin, cos);
    return 8 * (fabs(position) + fabs(offset) + (double)reach);
}

/* The same, and the error bounds where they are wanted. */
static void compute(const Writer *w, double position, Size reach, Size first, Size pairs,
                    double *both) {
    const Plan *plan = w->plan;
    const double drift = sincos_at(w->loops, plan, position, plan->offset, reach, first, pairs, both);
    const Errors errors = {drift, w->negligible, reach != 0};
    if (reach || w->is_careful) w->loops->bound(plan, first, pairs, errors, both, both + 2 * plan->pairs);
}

static void compute_all(const Writer *w, const double *position, Size reach, double *both) {
    const int32_t *bounds = w->plan->bounds;
    for (Size c = 0; c < w->plan->coordinates; c++)
        compute(w, position[c], reach, bounds[c], bounds[c + 1] - bounds[c], both);
}

/* A row passes through up to three places: where the loops round it, where it is in order as
 * floats, and `out`. In the usual case they are all the same. */
static float *floats_for(const Writer *w, char *out, int which) {
    return w->dtype == FLOAT32 ? (float *)out : w->floats[which];
}

static float *stage_for(const Writer *w, char *out, int which) {
    return w->plan->gathers ? w->staged[which] : floats_for(w, out, which);
}

static void narrow(const Writer *w, const float *floats, char *out) {
    if (w->dtype != FLOAT32) w->loops->narrow(floats, w->plan->width, w->dtype, (uint16_t *)out);
}

static void deliver(const Writer *w, char *out, int which) {
    const Plan *plan = w->plan;
    float *floats = floats_for(w, out, which);
    if (plan->gathers)
        for (Size j = 0; j < plan->width; j++) floats[j] = w->staged[which][plan->source[j]];
    narrow(w, floats, out);
}

/* `in_doubt` also fears a value that is close to a float, so this first rounds both its ends. */
static float round_carefully(const Writer *w, Size pair, int is_cos, double position) {
    const Plan *plan = w->plan;
    const Size i = is_cos * plan->pairs + pair;
    const double value = w->both[i] * plan->gain + 0.0, bound = w->both[2 * plan->pairs + i];
    const float rounded = round_to((Wide){value + bound, 0}, w->dtype);
    if (float_bits(rounded) == float_bits(round_to((Wide){value - bound, 0}, w->dtype)))
        return rounded;
    return exact_value(plan, pair, is_cos, position, w->dtype);
}

/* The first pair in doubt from `pair` on, or `end`. */
static Size next_doubt(const Writer *w, Size pair, Size end) {
    const uint64_t *c = w->changed;
    while (pair + 4 <= end && !in_doubt(c[pair] | c[pair + 1] | c[pair + 2] | c[pair + 3], w->dtype))
        pair += 4;
    while (pair < end && !in_doubt(c[pair], w->dtype)) pair++;
    return pair;
}

/* Computes a pair of the group on its own, and rounds it into the row at `position`. */
static void repair(Writer *w, const ColumnGroup *s, Size pair, const double *position,
                   float *row) {
    const Size column = s->stride * (pair - s->pair);
    Size c = 0;
    while (pair >= w->plan->bounds[c + 1]) c++;
    w->is_careful = 1;
    compute(w, position[c], 0, pair, 1, w->both);
    row[s->sin + column] = round_carefully(w, pair, 0, position[c]);
    row[s->cos + column] = round_carefully(w, pair, 1, position[c]);
}

#define EACH_DOUBT(s, i) \
    EACH_GROUP(s)        \
    for (Size i = s->pair, end = i + s->count; (i = next_doubt(w, i, end)) < end; i++)

static int is_settled(const Writer *w, const double *both, char *out) {
    const uint64_t changed = w->loops->round(w->plan, both, both + 2 * w->plan->pairs,
                                             w->dtype != FLOAT32, w->changed, stage_for(w, out, 0));
    return !in_doubt(changed, w->dtype);
}

static void round_row(Writer *w, const double *both, const double *position, char *out) {
    const Plan *plan = w->plan;
    int settled = is_settled(w, both, out);
    if (!settled && both == w->both && !w->is_careful) {
        /* Where one row needs bounds of its own, its neighbours are likely to. */
        w->is_careful = 1;
        compute_all(w, position, 0, w->both);
        settled = is_settled(w, both, out);
    }
    if (!settled) EACH_DOUBT(s, i) repair(w, s, i, position, stage_for(w, out, 0));
    deliver(w, out, 0);
}

static void write_nans(const Writer *w, char *out) {
    float *floats = floats_for(w, out, 0);
    for (Size j = 0; j < w->plan->width; j++) {
        if (w->dtype == FLOAT64) ((double *)out)[j] = NAN;
        else floats[j] = bits_float(0x7fc00000);
    }
    if (w->dtype != FLOAT64) narrow(w, floats, out);
}

static void write_row(Writer *w, const double *position, char *out) {
    const Plan *plan = w->plan;
    for (Size c = 0; c < plan->coordinates; c++) {
        if (!isfinite(position[c])) {
            write_nans(w, out);
            return;
        }
    }
    compute_all(w, position, 0, w->both);
    if (w->dtype == FLOAT64) w->loops->arrange(plan, w->both, (double *)out);
    else round_row(w, w->both, position, out);
}

static const double *moved(const Plan *plan, const double *position, Size by, double *result) {
    for (Size c = 0; c < plan->coordinates; c++) result[c] = position[c] + (double)by;
    return result;
}

/* Repairs the two rows of a step. Returns 0 if too much of them is in doubt. */
static int repair_step(Writer *w, const double *centre, Size distance, float *ahead,
                       float *behind) {
    const Plan *plan = w->plan;
    double position[MAX_COORDINATES];
    int doubts = 0;
    EACH_DOUBT(s, i) {
        if (++doubts > FEW_DOUBTS) return 0;
        repair(w, s, i, moved(plan, centre, distance, position), ahead);
        repair(w, s, i, moved(plan, centre, -distance, position), behind);
    }
    return 1;
}

/* The rows from `reach` before `centre` to `reach` after it. `out` is the centre's row. */
static void write_around(Writer *w, const double *centre, Size reach, char *out) {
    const Plan *plan = w->plan;
    const Size row_bytes = plan->width * size_of(w->dtype);
    const double *bounds = w->anchor + 2 * plan->pairs;
    double position[MAX_COORDINATES];
    compute_all(w, centre, reach, w->anchor);
    round_row(w, w->anchor, centre, out);
    for (Size distance = 1; distance <= reach; distance++) {
        char *ahead = out + distance * row_bytes, *behind = out - distance * row_bytes;
        float *rows[2] = {stage_for(w, ahead, 0), stage_for(w, behind, 1)};
        const double *step = plan->steps + (distance - 1) * 2 * plan->pairs;
        if (w->prefetches) {
            /* The next block's first half is written backwards, which hardware cannot foresee. */
            const uintptr_t next = (uintptr_t)ahead + (uintptr_t)(reach * row_bytes);
            for (Size i = 0; i < row_bytes; i += 64) PREFETCH(next + (uintptr_t)i);
        }
        const uint64_t changed = w->loops->step(plan, w->anchor, bounds, step, w->dtype != FLOAT32,
                                                w->changed, rows[0], rows[1]);
        if (!in_doubt(changed, w->dtype) || repair_step(w, centre, distance, rows[0], rows[1])) {
            deliver(w, ahead, 0);
            deliver(w, behind, 1);
        } else {
            write_row(w, moved(plan, centre, distance, position), ahead);
            write_row(w, moved(plan, centre, -distance, position), behind);
        }
    }
}

/* How many positions, up to `most`, go up by exactly one in every coordinate. */
static Size run_length(const double *position, Size coordinates, Size most) {
    for (Size i = 1; i < most; i++) {
        for (Size c = 0; c < coordinates; c++) {
            /* Either subtraction alone could hide a rounding. */
            double next = position[i * coordinates + c];
            if (next - (double)i != position[c] || next - position[c] != (double)i) return i;
        }
    }
    return most;
}

void write_rows(const Loops *loops, const Plan *plan, Positions positions, Size first, Size count,
                Dtype dtype, char *out, int prefetches, char *scratch) {
    const Size line = line_of(plan), row_bytes = plan->width * size_of(dtype);
    /* Below 2^-14, 1 - x^2/2 rounds to 1. That helps only if the gain itself needs no rounding. */
    const int is_exact = dtype != FLOAT64 && round_to((Wide){plan->gain, 0}, dtype) == plan->gain;
    Writer w = {
        loops, plan, dtype, prefetches, is_exact ? 0x1p-14 : -1, 0,
        (double *)scratch, (double *)(scratch + 4 * line), (uint64_t *)(scratch + 8 * line),
        {(float *)(scratch + 9 * line), (float *)(scratch + 10 * line)},
        {(float *)(scratch + 11 * line), (float *)(scratch + 12 * line)},
    };
    const double bound = bits_double(double_bits(ERROR_BOUND * fabs(plan->gain)) | 1);
    for (Size i = 0; dtype != FLOAT64 && i < 2 * plan->pairs; i++) w.both[2 * plan->pairs + i] = bound;
    for (Size i = 0; i < count;) {
        Size run = dtype == FLOAT64 ? 1 : smaller(count - i, 2 * plan->reach + 1);
        double next[MAX_COORDINATES], centre[MAX_COORDINATES];
        const double *position = next;
        for (Size c = 0; c < plan->coordinates; c++) next[c] = positions.start + (double)(first + i);
        if (positions.values) {
            position = positions.values + (first + i) * plan->coordinates;
            run = run_length(position, plan->coordinates, run);
        }
        Size reach = (run - 1) / 2;
        char *middle = out + (i + reach) * row_bytes;
        if (reach == 0) write_row(&w, position, middle);
        else write_around(&w, moved(plan, position, reach, centre), reach, middle);
        i += 2 * reach + 1;
    }
}
