/* Sums and rotations. The table is made one tile of positions at a time, and each tile serves
 * every head and batch row while it is in cache, so no temporary grows with the input. */
#include <stdlib.h>

#include "kernel.h"

#include "formats.h"

/* While x is in cache, a tile should be small. Beyond, long runs of x matter more. */
#define CACHED_BYTES (8 << 20)
#define SMALL_TILE_BYTES 32768
#define LARGE_TILE_BYTES 131072
/* With fewer rows, too few of them would be a step from another. */
#define TILE_ROWS 16
#define HUGE_PAGE (2 << 20)

/* One axis of x other than the channels. */
typedef struct {
    Size size, x_step, out_step, table_step;
} Axis;

typedef struct {
    const Application *a;
    Operation operation;
    Dtype work;
    int copies_first;
    Size tile, tiles, row_bytes;
    Size parts; /* into which the work of one tile is cut */
    Size tile_size, floats_size, scratch_size;
    char *scratch;
} Job;

static int batch_axis(const Application *a) { return a->axis == 0 ? 1 : 0; }

/* One row of given cosines or sines, in the working type. */
static void convert(const Job *job, const View *from, Size batch, Size index, float *floats,
                    char *out) {
    const char *in = from->data + batch * from->strides[0] + index * from->strides[1];
    const Size count = from->shape[2];
    const float *source = from->dtype == FLOAT32 ? (const float *)in : floats;
    if (from->dtype == FLOAT64 && job->work == FLOAT64) {
        memcpy(out, in, (size_t)count * 8);
        return;
    }
    if (from->dtype == FLOAT64)
        for (Size i = 0; i < count; i++) floats[i] = (float)((const double *)in)[i];
    else if (from->dtype != FLOAT32)
        job->a->loops->widen((const uint16_t *)in, count, from->dtype, floats);

    if (job->work == FLOAT64) {
        for (Size i = 0; i < count; i++) ((double *)out)[i] = source[i];
    } else if (job->a->x[0].dtype != BFLOAT16) {
        memcpy(out, source, (size_t)count * 4);
    } else {
        for (Size i = 0; i < count; i++) { /* round_bfloat16 needs NaNs with no payload */
            uint32_t bits = float_bits(source[i]);
            int is_nan = (int32_t)(bits & 0x7fffffff) > 0x7f800000;
            ((float *)out)[i] = bits_float(select_bits(is_nan, 0x7fc00000, bits));
        }
    }
}

static void make_tile(const Job *job, Size batch, Size first, Size count, char *scratch) {
    const Application *a = job->a;
    char *rest = scratch + job->tile_size;
    if (a->plan) {
        write_rows(a->loops, a->plan, a->positions, batch * a->length + first, count, job->work,
                   scratch, 0, rest + job->floats_size);
        return;
    }
    for (Size i = 0; i < count; i++) {
        char *row = scratch + i * job->row_bytes;
        convert(job, &a->cos, batch, first + i, (float *)rest, row);
        convert(job, &a->sin, batch, first + i, (float *)rest, row + job->row_bytes / 2);
    }
}

static void negate_sines(const Job *job, char *row) {
    const Size pairs = job->a->table_width / 2;
    if (job->work == FLOAT64)
        for (Size i = pairs; i < 2 * pairs; i++) ((double *)row)[i] = -((double *)row)[i];
    else
        for (Size i = pairs; i < 2 * pairs; i++) ((float *)row)[i] = -((float *)row)[i];
}

/* The axes that one tile covers, in the order of x's memory: the shortest step first. */
static int tile_axes(const Job *job, const View *x, const View *out, Size count, Axis *axes) {
    const Application *a = job->a;
    int n = 0;
    for (int d = 0; d < x->ndim - 1; d++) {
        Axis axis = {x->shape[d], x->strides[d], out->strides[d], 0};
        if (d == a->axis) axis = (Axis){count, x->strides[d], out->strides[d], job->row_bytes};
        if (axis.size == 1 || (a->batch > 1 && d == batch_axis(a))) continue;
        int at = n++;
        for (; at > 0 && magnitude(axes[at - 1].x_step) > magnitude(axis.x_step); at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
    if (n == 0) axes[n++] = (Axis){1, 0, 0, 0};
    return n;
}

/* A store first reads the line that it will overwrite, and a long memcpy does not. So out of cache
 * it is quicker to copy a strip and then work on it in place. */
static void copy_first(Strip *strip, Size size) {
    const Size row_bytes = strip->width * size, bytes = strip->count * row_bytes;
    if (strip->x == strip->out || bytes > 2 * LARGE_TILE_BYTES) return;
    if (strip->x_step == row_bytes && strip->out_step == row_bytes)
        strip->x = memcpy(strip->out, strip->x, (size_t)bytes);
}

static void apply_task(const void *argument, int thread, Size item) {
    const Job *job = argument;
    const Application *a = job->a;
    const Size part = item / (a->batch * job->tiles), batch = item / job->tiles % a->batch;
    const Size first = item % job->tiles * job->tile, count = smaller(job->tile, a->length - first);
    char *scratch = job->scratch + thread * job->scratch_size;
    float *floats = (float *)(scratch + job->tile_size);
    if (!a->table) make_tile(job, batch, first, count, scratch);
    for (Size i = 0; a->inverse && i < count; i++) negate_sines(job, scratch + i * job->row_bytes);
    for (Size i = 0; job->operation == ROTATE_HALF_BY_TWOS && i < count; i++)
        a->loops->unzip((float *)(scratch + i * job->row_bytes), a->table_width, floats);

    for (int k = 0; k < a->count; k++) {
        const View *x = &a->x[k], *out = &a->out[k];
        Axis axes[MAX_DIMS];
        const int n = tile_axes(job, x, out, count, axes);
        Size rows = 1;
        for (int d = 0; d < n; d++) rows *= axes[d].size;
        const Size end = rows * (part + 1) / job->parts;
        for (Size row = rows * part / job->parts; row < end;) {
            Strip strip = {
                x->data + first * x->strides[a->axis] + batch * x->strides[batch_axis(a)],
                a->table ? a->table : scratch,
                out->data + first * out->strides[a->axis] + batch * out->strides[batch_axis(a)],
                smaller(axes[0].size - row % axes[0].size, end - row),
                axes[0].x_step, axes[0].table_step, axes[0].out_step,
                x->shape[x->ndim - 1], a->table_width / 2,
            };
            Size rest = row;
            for (int d = 0; d < n; d++) {
                Size index = rest % axes[d].size;
                rest /= axes[d].size;
                strip.x += index * axes[d].x_step;
                strip.out += index * axes[d].out_step;
                strip.table += index * axes[d].table_step;
            }
            if (job->copies_first) copy_first(&strip, size_of(x->dtype));
            a->loops->combine(job->operation, x->dtype, &strip, floats);
            row += strip.count;
        }
    }
}

static int is_little_endian(void) {
    const uint16_t one = 1;
    return *(const char *)&one;
}

/* Chooses the tiles, their parts and the loop, for inputs of `bytes` in all. */
static Job divide(const Application *a, Size bytes, Size threads) {
    const Dtype dtype = a->x[0].dtype;
    Job job = {.a = a, .operation = a->operation, .work = dtype == FLOAT64 ? FLOAT64 : FLOAT32};
    job.row_bytes = a->table_width * size_of(job.work);
    job.copies_first = bytes > CACHED_BYTES && !a->table && dtype == job.work;
    job.tile = pieces(bytes > CACHED_BYTES ? LARGE_TILE_BYTES : SMALL_TILE_BYTES, job.row_bytes);
    if (a->plan && a->plan->reach) job.tile = (job.tile < TILE_ROWS ? TILE_ROWS : job.tile) | 1;
    job.tile = a->table ? a->length : smaller(job.tile, a->length);
    job.tiles = pieces(a->length, job.tile);

    const Size reuse = bytes / (a->batch * a->length * job.row_bytes);
    if (a->operation == ROTATE_HALF && dtype == BFLOAT16 && a->table_width % 4 == 0 && reuse >= 2)
        job.operation = is_little_endian() ? ROTATE_HALF_BY_TWOS : ROTATE_HALF;

    /* Threads normally take different tiles. They take different heads instead, and each makes
     * all tiles, where there are too few to go round or where they would meet in the same pages. */
    const Size span = magnitude(a->out[0].strides[a->axis]) * a->length;
    const int would_meet = a->batch == 1 && span <= HUGE_PAGE && reuse >= 8 * threads;
    job.parts = would_meet || a->batch * job.tiles < 4 * threads ? threads : 1;
    return job;
}

int apply(const Application *a, Threads threads) {
    Size bytes = 0;
    for (int k = 0; k < a->count; k++) {
        Size own = size_of(a->x[k].dtype);
        for (int d = 0; d < a->x[k].ndim; d++) own *= a->x[k].shape[d];
        bytes += own;
    }
    threads = threads_for(bytes, threads);
    Job job = divide(a, bytes, threads.count);
    job.tile_size = a->table ? 0 : whole_lines(job.tile * job.row_bytes);
    job.floats_size = whole_lines(a->table_width * 4);
    job.scratch_size = job.tile_size + job.floats_size;
    if (a->plan) job.scratch_size += row_scratch_size(a->plan, job.work);
    void *memory = malloc((size_t)(64 + threads.count * job.scratch_size));
    if (!memory) return 0;
    job.scratch = align_to_line(memory);
    run_tasks(apply_task, &job, job.parts * a->batch * job.tiles, threads);
    free(memory);
    return 1;
}
