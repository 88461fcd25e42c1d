/* The parts of a plan that are worked out here: error bounds and steps. */
#include <math.h>
#include <stdlib.h>

#include "kernel.h"

#include "formats.h"

/* Rows lie within 11 * 2^-53 of the truth before rounding; loops_rows.h derives that. */
#define SLACK 0x1p-49

int finish_plan(const Loops *loops, Plan *plan) {
    const Size pairs = plan->pairs;
    /* The steps take 512 KB at most, so that they stay in cache. */
    plan->reach = pairs <= 256 ? 32 : pairs <= 1024 ? 16 : pairs <= 4096 ? 8 : 0;
    plan->memory = calloc((size_t)(8 + (4 + 2 * plan->reach) * pairs), sizeof(double));
    if (!plan->memory) return 0;
    plan->high = (double *)align_to_line(plan->memory);
    plan->low = plan->high + pairs;
    plan->slack = plan->low + pairs;
    plan->no_slack = plan->slack + pairs;
    plan->steps = plan->no_slack + pairs;

    const double slack = bits_double(double_bits(SLACK * fabs(plan->gain)) | 1); /* see `store` */
    double fastest = 0x1p-20;
    for (Size i = 0; i < pairs; i++) {
        const double *limb = plan->limbs + i, high = limb[0] + limb[pairs];
        plan->high[i] = 4 * high;
        plan->low[i] = 4 * (((limb[0] - high) + limb[pairs]) + limb[2 * pairs]);
        fastest = fmax(fastest, fabs(plan->high[i]));
        /* A pair of frequency zero gives exactly 0 and the gain. */
        if (high != 0) plan->slack[i] = slack;
    }
    plan->nearby = 0x1p40 / fastest;

    for (Size distance = 1; distance <= plan->reach; distance++) {
        double position[MAX_COORDINATES], *step = plan->steps + (distance - 1) * 2 * pairs;
        for (Size c = 0; c < plan->coordinates; c++) position[c] = (double)distance;
        waves_at(loops, plan, position, 0, step);
        for (Size i = 0; i < 2 * pairs; i++) step[i] *= plan->gain;
    }
    return 1;
}
