/* Rows for given positions, on one thread.
 *
 * Every float32, float16 and bfloat16 value is correctly rounded, so its bits cannot depend on
 * how it was reached. That leaves us free to take the cheapest way: one step from a neighbouring
 * row; if that leaves a doubt, sin and cos of the position itself; and last, exact.c. A float64
 * row always takes the second way, for the same independence. */
#include <math.h>

#include "kernel.h"

#include "formats.h"

typedef struct {
    const Loops *loops;
    const Plan *plan;
    Dtype dtype;
    int prefetches;
    double *both, *anchor; /* [sin, cos][pairs] */
    float *staged[2]; /* the same, rounded, for a plan that gathers */
    float *floats[2]; /* [width], for a half type */
} Writer;

/* Room for one row of floats, in either order. Doubles take two. */
static Size line_of(const Plan *plan) {
    return whole_lines(4 * (plan->width > 2 * plan->pairs ? plan->width : 2 * plan->pairs));
}

Size row_scratch_size(const Plan *plan) { return 8 * line_of(plan); }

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

/* The sines of all pairs, and then their cosines. */
void waves_at(const Loops *loops, const Plan *plan, const double *position, int with_origin,
              double *both) {
    with_origin &= plan->offset != 0;
    for (Size c = 0; c < plan->coordinates; c++) {
        const Size first = plan->bounds[c], pairs = plan->bounds[c + 1] - first;
        double *sin = both + first, *cos = sin + plan->pairs;
        if (loops->sincos_near && !with_origin && fabs(position[c]) <= plan->nearby) {
            loops->sincos_near(position[c], plan->high + first, plan->low + first, pairs, sin, cos);
        } else {
            Term terms[TERMS];
            const int count = terms_of(plan, position[c], with_origin, first, terms);
            loops->sincos(terms, count, pairs, sin, cos);
        }
    }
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

static void round_row(const Writer *w, const double *both, const double *position, char *out) {
    const Plan *plan = w->plan;
    const int odd = w->dtype != FLOAT32;
    int at_origin = plan->offset == 0;
    for (Size c = 0; c < plan->coordinates; c++) at_origin &= position[c] == 0;
    const double *slack = at_origin ? plan->no_slack : plan->slack;
    if (!in_doubt(w->loops->round(plan, both, slack, odd, stage_for(w, out, 0)), w->dtype)) {
        deliver(w, out, 0);
        return;
    }
    float *floats = floats_for(w, out, 0);
    for (Size j = 0; j < plan->width; j++) {
        const Size source = plan->source[j];
        const double k = slack[source < plan->pairs ? source : source - plan->pairs];
        if (in_doubt(store(both[source] * plan->gain + k, k, odd, &floats[j]), w->dtype))
            floats[j] = exact_value(plan, j, position, w->dtype);
    }
    narrow(w, floats, out);
}

static void write_nans(const Writer *w, char *out) {
    float *floats = floats_for(w, out, 0);
    for (Size j = 0; j < w->plan->width; j++) {
        if (w->dtype == FLOAT64) ((double *)out)[j] = NAN;
        else floats[j] = bits_float(0x7fc00000);
    }
    if (w->dtype != FLOAT64) narrow(w, floats, out);
}

static void write_row(const Writer *w, const double *position, char *out) {
    const Plan *plan = w->plan;
    for (Size c = 0; c < plan->coordinates; c++) {
        if (!isfinite(position[c])) {
            write_nans(w, out);
            return;
        }
    }
    waves_at(w->loops, plan, position, 1, w->both);
    if (w->dtype == FLOAT64) w->loops->arrange(plan, w->both, (double *)out);
    else round_row(w, w->both, position, out);
}

static const double *moved(const Plan *plan, const double *position, Size by, double *result) {
    for (Size c = 0; c < plan->coordinates; c++) result[c] = position[c] + (double)by;
    return result;
}

/* The rows from `reach` before `centre` to `reach` after it. `out` is the centre's row. */
static void write_around(const Writer *w, const double *centre, Size reach, char *out) {
    const Plan *plan = w->plan;
    const Size row_bytes = plan->width * size_of(w->dtype);
    double position[MAX_COORDINATES];
    waves_at(w->loops, plan, centre, 1, w->anchor);
    round_row(w, w->anchor, centre, out);
    for (Size distance = 1; distance <= reach; distance++) {
        char *ahead = out + distance * row_bytes, *behind = out - distance * row_bytes;
        const double *step = plan->steps + (distance - 1) * 2 * plan->pairs;
        if (w->prefetches) {
            /* The next block's first half is written backwards, which hardware cannot foresee. */
            const uintptr_t next = (uintptr_t)ahead + (uintptr_t)(reach * row_bytes);
            for (Size i = 0; i < row_bytes; i += 64) PREFETCH(next + (uintptr_t)i);
        }
        uint64_t changed = w->loops->step(plan, w->anchor, step, w->dtype != FLOAT32,
                                          stage_for(w, ahead, 0), stage_for(w, behind, 1));
        if (in_doubt(changed, w->dtype)) {
            write_row(w, moved(plan, centre, distance, position), ahead);
            write_row(w, moved(plan, centre, -distance, position), behind);
        } else {
            deliver(w, ahead, 0);
            deliver(w, behind, 1);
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
    const Writer w = {
        loops, plan, dtype, prefetches, (double *)scratch, (double *)(scratch + 2 * line),
        {(float *)(scratch + 4 * line), (float *)(scratch + 5 * line)},
        {(float *)(scratch + 6 * line), (float *)(scratch + 7 * line)},
    };
    for (Size i = 0; i < count;) {
        Size run = dtype == FLOAT64 ? 1 : smaller(count - i, 2 * plan->reach + 1);
        double next = positions.start + (double)(first + i), centre[MAX_COORDINATES];
        const double *position = &next;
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
