/* Rows for given positions, on one thread.
 *
 * Every float32, float16 and bfloat16 value is correctly rounded, so its bits cannot depend on
 * how it was reached. That leaves us free to take the cheapest way: one step from a neighbouring
 * row; if that leaves a doubt, sin and cos of the position itself; and last, exact.c. A float64
 * row always takes the second way, for the same independence. */
#include "kernel.h"

#include "formats.h"

typedef struct {
    const Loops *loops;
    const Plan *plan;
    Dtype dtype;
    int prefetches;
    double negligible;
    int is_careful; /* the bounds in `both` are made for each row, and are not one for all */
    double *both, *anchor; /* as `both` in `Loops` */
    uint64_t *changed;
    float *ordered; /* [width], for a half type and a plan that gathers */
    float *stage; /* the rounded rows of one block, unless the loops can write to `out` itself */
} Writer;

/* Room for one row of floats, in either order. Doubles take two. */
static Size line_of(const Plan *plan) {
    return whole_lines(4 * (plan->width > 2 * plan->pairs ? plan->width : 2 * plan->pairs));
}

static int is_staged(const Plan *plan, Dtype dtype) {
    return dtype != FLOAT64 && (dtype != FLOAT32 || plan->gathers);
}

enum { STRIP_BYTES = MAX_REACH * STRIP * sizeof(uint64_t) };

Size row_scratch_size(const Plan *plan, Dtype dtype) {
    return (10 + (is_staged(plan, dtype) ? 2 * plan->reach + 1 : 0)) * line_of(plan) + STRIP_BYTES;
}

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
    const double drift =
        sincos_at(w->loops, plan, position, plan->offset, reach, first, pairs, both);
    const Errors errors = {drift, w->negligible, reach != 0};
    if (reach || w->is_careful) w->loops->bound(plan, first, pairs, errors, both);
}

static void compute_all(const Writer *w, const double *position, Size reach, double *both) {
    const int32_t *bounds = w->plan->bounds;
    for (Size c = 0; c < w->plan->coordinates; c++)
        compute(w, position[c], reach, bounds[c], bounds[c + 1] - bounds[c], both);
}

/* Moves a staged row to `out`, in its order and its type. */
static void deliver(const Writer *w, const float *row, char *out) {
    const Plan *plan = w->plan;
    if (plan->gathers) {
        float *ordered = w->dtype == FLOAT32 ? (float *)out : w->ordered;
        for (Size j = 0; j < plan->width; j++) ordered[j] = row[plan->source[j]];
        row = ordered;
    }
    if (w->dtype != FLOAT32) w->loops->narrow(row, plan->width, w->dtype, (uint16_t *)out);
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

static int round_row(const Writer *w, const double *both, float *row) {
    const uint64_t changed = w->loops->round(w->plan, both, w->dtype != FLOAT32, w->changed, row);
    return !in_doubt(changed, w->dtype);
}

static void repair_row(Writer *w, const double *position, float *row) {
    const Plan *plan = w->plan;
    EACH_GROUP(s) {
        for (Size i = s->pair; i < s->pair + s->count; i++)
            if (in_doubt(w->changed[i], w->dtype)) repair(w, s, i, position, row);
    }
}

static void write_nans(const Writer *w, char *out) {
    for (Size j = 0; j < w->plan->width; j++) {
        if (w->dtype == FLOAT64) ((double *)out)[j] = NAN;
        else if (w->dtype == FLOAT32) ((float *)out)[j] = bits_float(0x7fc00000);
        else ((uint16_t *)out)[j] = w->dtype == FLOAT16 ? 0x7e00 : 0x7fc0;
    }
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
    if (w->dtype == FLOAT64) {
        w->loops->arrange(plan, w->both, (double *)out);
        return;
    }
    float *row = w->stage ? w->stage : (float *)out;
    int settled = round_row(w, w->both, row);
    if (!settled && !w->is_careful) {
        /* Where one row needs bounds of its own, its neighbours are likely to. */
        w->is_careful = 1;
        compute_all(w, position, 0, w->both);
        settled = round_row(w, w->both, row);
    }
    if (!settled) repair_row(w, position, row);
    if (w->stage) deliver(w, row, out);
}

static const double *moved(const Plan *plan, const double *position, Size by, double *result) {
    for (Size c = 0; c < plan->coordinates; c++) result[c] = position[c] + (double)by;
    return result;
}

/* The rows from `reach` before `centre` to `reach` after it, where `out` is the centre's row.
 * Returns 0 if so many values are in doubt that computing each row on its own is quicker. */
static int write_block(Writer *w, const double *centre, Size reach, char *out) {
    const Plan *plan = w->plan;
    const Size row_bytes = plan->width * size_of(w->dtype);
    const Size line = w->stage ? line_of(plan) / 4 : plan->width;
    float *row = w->stage ? w->stage + reach * line : (float *)out;
    Block block = {
        row, reach, line, w->prefetches ? 4 * STRIP * size_of(w->dtype) : 0,
        (uintptr_t)out + (uintptr_t)((reach + 1) * row_bytes),
    };
    Size repairs = 2 + plan->pairs * reach / 32;
    double position[MAX_COORDINATES];
    compute_all(w, centre, reach, w->anchor);
    if (!round_row(w, w->anchor, row)) repair_row(w, centre, row);
    EACH_GROUP(s) {
        for (int32_t done = 0, count; done < s->count; done += count) {
            const int32_t pair = s->pair + done, column = s->stride * done;
            count = (int32_t)smaller(s->count - done, STRIP - pair % STRIP);
            const ColumnGroup strip = {pair, count, s->sin + column, s->cos + column, s->stride};
            const uint64_t changed =
                w->loops->step(plan, &strip, w->anchor, w->dtype != FLOAT32, &block, w->changed);
            block.ahead += (uintptr_t)(reach * block.ahead_step);
            for (Size d = 1; d <= reach && in_doubt(changed, w->dtype); d++) {
                for (Size i = 0; i < count; i++) {
                    if (!in_doubt(w->changed[(d - 1) * STRIP + i], w->dtype)) continue;
                    if (repairs-- == 0) return 0;
                    repair(w, s, pair + i, moved(plan, centre, d, position), row + d * line);
                    repair(w, s, pair + i, moved(plan, centre, -d, position), row - d * line);
                }
            }
        }
    }
    for (Size d = -reach; w->stage && d <= reach; d++)
        deliver(w, row + d * line, out + d * row_bytes);
    return 1;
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
        loops, plan, dtype, prefetches, is_exact ? 0x1p-14 : -1,
        dtype != FLOAT64 && !positions.values,
        (double *)scratch, (double *)(scratch + 4 * line), (uint64_t *)(scratch + 8 * line),
        (float *)(scratch + 9 * line + STRIP_BYTES),
        is_staged(plan, dtype) ? (float *)(scratch + 10 * line + STRIP_BYTES) : NULL,
    };
    const double bound = bits_double(double_bits(ERROR_BOUND * fabs(plan->gain)) | 1);
    if (dtype != FLOAT64 && !w.is_careful)
        for (Size i = 2 * plan->pairs; i < 4 * plan->pairs; i++) w.both[i] = bound;
    for (Size i = 0; i < count;) {
        Size run = dtype == FLOAT64 ? 1 : smaller(count - i, 2 * plan->reach + 1);
        double next[MAX_COORDINATES], centre[MAX_COORDINATES];
        const double *position = next;
        for (Size c = 0; c < plan->coordinates; c++)
            next[c] = positions.start + (double)(first + i);
        if (positions.values) {
            position = positions.values + (first + i) * plan->coordinates;
            run = run_length(position, plan->coordinates, run);
        }
        /* No step can settle a row of exact zeros, so a block ends before it. */
        const double zero = -plan->offset - position[0];
        if (zero >= 0 && zero < (double)run) run = zero < 1 ? 1 : (Size)zero;
        const Size reach = (run - 1) / 2, rows = 2 * reach + 1;
        char *middle = out + (i + reach) * row_bytes;
        if (!reach || !write_block(&w, moved(plan, position, reach, centre), reach, middle))
            for (Size j = 0; j < rows; j++)
                write_row(&w, moved(plan, position, j, centre), out + (i + j) * row_bytes);
        i += rows;
    }
}
