/* Jobs that only write: tables of rows, and biases whose rows are windows on one line. */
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
    void *memory = malloc((size_t)(64 + threads.count * row_scratch_size(plan)));
    if (!memory) return 0;
    RowsJob job = {
        loops, plan, positions, count, each, row_scratch_size(plan), dtype, out,
        align_to_line(memory),
    };
    run_tasks(rows_task, &job, items, threads);
    free(memory);
    return 1;
}

typedef struct {
    const Loops *loops;
    const View *line, *out;
    Size each;
} WindowsJob;

static void windows_task(const void *argument, int thread, Size item) {
    const WindowsJob *job = argument;
    const Size rows = job->out->shape[1], size = size_of(job->out->dtype);
    const Size row_bytes = job->out->shape[2] * size;
    const Size end = smaller((item + 1) * job->each, job->out->shape[0] * rows);
    (void)thread;
    for (Size i = item * job->each; i < end;) {
        const Size row = i % rows, count = smaller(rows - row, end - i);
        const char *line = job->line->data + i / rows * job->line->strides[0];
        job->loops->slide(line + (rows - 1 - row) * size, -size, count, row_bytes,
                          job->out->data + i * row_bytes);
        i += count;
    }
}

/* out[head, row, column] = line[head, rows - 1 - row + column] */
void fill_windows(const Loops *loops, const View *line, const View *out, Threads threads) {
    const Size rows = out->shape[0] * out->shape[1];
    const Size row_bytes = out->shape[2] * size_of(out->dtype);
    WindowsJob job = {loops, line, out, pieces(4 * ITEM_BYTES, row_bytes)};
    run_tasks(windows_task, &job, pieces(rows, job.each), threads_for(rows * row_bytes, threads));
}
