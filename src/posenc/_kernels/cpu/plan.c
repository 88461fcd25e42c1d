/* The parts of a plan that are worked out here. Python's lock is held, so no two threads do it. */
#include <stdlib.h>

#include "kernel.h"

/* Above this frequency in quarter turns, what is left below the last digit is no longer small. */
#define FASTEST_FOR_DIGITS 0x1p15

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
    const Size pairs = plan->pairs;
    if (!(plan->spread = allocate(&plan->memory[2], (1 + 2 * reach) * pairs))) return 0;
    plan->steps = plan->spread + pairs;
    plan->reach = reach;
    for (Size distance = 1; distance <= reach; distance++) {
        double *step = plan->steps + (distance - 1) * 2 * pairs;
        sincos_at(loops, plan, (double)distance, 0, 0, 0, pairs, step);
        for (Size i = 0; i < pairs; i++)
            plan->spread[i] = fabs(step[i]) > plan->spread[i] ? fabs(step[i]) : plan->spread[i];
        for (Size i = 0; i < 2 * pairs; i++) step[i] *= plan->gain;
    }
    return 1;
}

int takes_positions(const Loops *loops, const Plan *plan, Positions positions) {
    return !positions.has_fractions || plan->fastest <= FASTEST_FOR_DIGITS ||
           is_near(loops, plan, positions.farthest + fabs(plan->offset) + MAX_REACH);
}

int prepare_plan(const Loops *loops, Plan *plan, Positions positions, int takes_steps) {
    const Size pairs = plan->pairs;
    /* The steps take 512 KB at most, so that they stay in cache. */
    const Size reach = pairs <= 256 ? MAX_REACH : pairs <= 1024 ? 16 : pairs <= 4096 ? 8 : 0;
    const double farthest = positions.farthest + fabs(plan->offset) + MAX_REACH;
    if (!plan->terms && !is_near(loops, plan, farthest) && !make_terms(plan)) return 0;
    return plan->steps || !takes_steps || !reach || make_steps(loops, plan, reach);
}
