/* The parts of a plan that are worked out here. Python's lock is held, so no two threads do it. */
#include <stdlib.h>

#include "kernel.h"

/* Above this frequency in quarter turns, what is left below the last digit is no longer small. */
#define FASTEST_FOR_DIGITS 0x1p15

/* A model adds the same first rows in every step, so a plan keeps up to this much of them. */
#define FIRST_ROWS_BYTES (1 << 20)

static double *allocate(void **memory, Size count) {
    *memory = calloc((size_t)(8 + count), sizeof(double));
    return *memory ? (double *)align_to_line(*memory) : NULL;
}

int finish_plan(Plan *plan) {
    if (!(plan->high = allocate(&plan->memory[0], 2 * plan->pairs))) return 0;
    plan->low = plan->high + plan->pairs;
    for (Size i = 0; i < plan->pairs; i++) {
        const Wide turns = frequency_of(plan, i);
        plan->high[i] = 4 * turns.high;
        plan->low[i] = 4 * turns.low;
        if (fabs(plan->high[i]) > plan->fastest) plan->fastest = fabs(plan->high[i]);
    }
    return 1;
}

static int make_terms(Plan *plan) {
    const double multiples[DIGITS + 1] = {0x1p-18, 1, 0x1p18, 0x1p36, plan->offset};
    const Size pairs = plan->pairs;
    if (!(plan->terms = allocate(&plan->memory[1], 2 * TERMS * pairs))) return 0;
    for (Size j = 0; j <= DIGITS; j++) {
        for (Size i = 0; multiples[j] != 0 && i < pairs; i++) {
            const Wide phase = split_phase(plan, i, multiples[j]);
            plan->terms[2 * j * pairs + i] = 4 * phase.high;
            plan->terms[(2 * j + 1) * pairs + i] = 4 * phase.low;
        }
    }
    memcpy(plan->terms + (2 * TERMS - 1) * pairs, plan->high, (size_t)pairs * sizeof(double));
    return 1;
}

static int make_steps(const Loops *loops, Plan *plan, Size reach) {
    const Size pairs = plan->pairs, size = pieces(pairs, STRIP) * STRIP * 2 * reach;
    if (!(plan->steps = allocate(&plan->memory[2], size + 3 * pairs))) return 0;
    plan->spread = plan->steps + size;
    plan->reach = reach;
    double *sin = plan->spread + pairs, *cos = sin + pairs;
    for (Size distance = 1; distance <= reach; distance++) {
        sincos_at(loops, plan, (double)distance, 0, 0, 0, pairs, sin);
        for (Size i = 0; i < pairs; i++) {
            double *step = plan->steps + step_index(plan, i) + (distance - 1) * 2 * STRIP;
            step[0] = sin[i] * plan->gain;
            step[STRIP] = cos[i] * plan->gain;
            if (fabs(sin[i]) > plan->spread[i]) plan->spread[i] = fabs(sin[i]);
        }
    }
    return 1;
}

int takes_positions(const Loops *loops, const Plan *plan, Positions positions) {
    return !positions.has_fractions || plan->fastest <= FASTEST_FOR_DIGITS ||
           is_near(loops, plan, positions.farthest + fabs(plan->offset) + MAX_REACH);
}

int prepare_plan(const Loops *loops, Plan *plan, Positions positions, int takes_steps) {
    const Size pairs = plan->pairs;
    /* Wide rows get small blocks, so that two blocks and the steps stay in cache. */
    Size reach = pairs <= 16384 ? MAX_REACH : 0;
    while (reach > 4 && reach * pairs > 8192) reach /= 2;
    const double farthest = positions.farthest + fabs(plan->offset) + MAX_REACH;
    if (!plan->terms && !is_near(loops, plan, farthest) && !make_terms(plan)) return 0;
    return plan->steps || !takes_steps || !reach || make_steps(loops, plan, reach);
}

const char *first_rows(const Loops *loops, Plan *plan, Size count) {
    const Size row_bytes = 4 * plan->width, made = plan->first_row_count;
    if (count <= made) return plan->first_rows;
    if (count > FIRST_ROWS_BYTES / row_bytes) return NULL;
    if (!plan->first_rows)
        plan->first_rows = (char *)allocate(&plan->memory[3], FIRST_ROWS_BYTES / 8);
    const Positions rest = {NULL, (double)made, (double)count, 0};
    if (!plan->first_rows || !fill_rows(loops, plan, rest, count - made, FLOAT32,
                                        plan->first_rows + made * row_bytes, (Threads){1, 0}))
        return NULL;
    plan->first_row_count = count;
    return plan->first_rows;
}
