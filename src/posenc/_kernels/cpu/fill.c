/* Jobs that only write: tables of rows, and biases that are read from one line of values. */
#include <stdlib.h>

#include "kernel.h"

/* About what one thread writes before it looks for more work. */
#define ITEM_BYTES 32768
/* Up to this size, prefetching the output costs more than it saves. */
#define CACHED_BYTES (4 << 20)

typedef struct {
    const Loops *loops;
    const Plan *plan;
    Positions positions;
    Size count, each, scratch_size;
    Dtype dtype;
    char *out, *scratch;
} RowsJob;

static void rows_task(const void *argument, int thread, Size item) {
    const RowsJob *job = argument;
    const Size first = item * job->each, row_bytes = job->plan->width * size_of(job->dtype);
    write_rows(job->loops, job->plan, job->positions, first, smaller(job->each, job->count - first),
               job->dtype, job->out + first * row_bytes, job->count * row_bytes > CACHED_BYTES,
               job->scratch + thread * job->scratch_size);
}

int fill_rows(const Loops *loops, const Plan *plan, Positions positions, Size count, Dtype dtype,
              char *out, Threads threads) {
    const Size row_bytes = plan->width * size_of(dtype), block = 2 * plan->reach + 1;
    const Size each = block * pieces(ITEM_BYTES, block * row_bytes), items = pieces(count, each);
    threads = threads_for(count * row_bytes, threads);
    threads.count = (int)smaller(threads.count, items);
    const Size scratch_size = row_scratch_size(plan, dtype);
    void *memory = malloc((size_t)(64 + threads.count * scratch_size));
    if (!memory) return 0;
    RowsJob job = {
        loops, plan, positions, count, each, scratch_size, dtype, out, align_to_line(memory),
    };
    run_tasks(rows_task, &job, items, threads);
    free(memory);
    return 1;
}

typedef struct {
    const Loops *loops;
    const Gather *gather;
    Size rows, row_bytes, each;
} BiasJob;

static void bias_task(const void *argument, int thread, Size item) {
    const BiasJob *job = argument;
    const Gather *g = job->gather;
    const Size heads = g->out.shape[1], queries = g->out.shape[2];
    const Size end = smaller((item + 1) * job->each, job->rows);
    (void)thread;
    for (Size i = item * job->each; i < end;) {
        const Size batch = i / queries / heads;
        const char *line = g->line.data + i / queries % heads * g->line.strides[0];
        for (Size query = i % queries; query < queries && i < end; query++, i++)
            job->loops->gather(g, line, g->queries[batch * g->query_step + query] + g->first, batch,
                               g->out.data + i * job->row_bytes);
    }
}

/* Fills one row of `Gather.runs`. A run too short to be worth a copy counts as scattered keys. */
void find_runs(const int64_t *keys, Size count, Size *runs) {
    for (Size j = count - 1, run = 0; j >= 0; j--) {
        const int is_last = j == count - 1;
        run = !is_last && keys[j + 1] == keys[j] + 1 ? run + 1 : 1;
        runs[j] = run >= 16 ? run : !is_last && runs[j + 1] < 0 ? runs[j + 1] - 1 : -1;
    }
}

void fill_bias(const Loops *loops, const Gather *g, Threads threads) {
    const Size rows = g->out.shape[0] * g->out.shape[1] * g->out.shape[2];
    const Size row_bytes = g->out.shape[3] * size_of(g->out.dtype);
    BiasJob job = {loops, g, rows, row_bytes, pieces(4 * ITEM_BYTES, row_bytes)};
    run_tasks(bias_task, &job, pieces(rows, job.each), threads_for(rows * row_bytes, threads));
}
