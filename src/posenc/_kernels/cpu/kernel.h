/* What the kernel's files share. Nothing here knows of Python. */
#ifndef POSENC_KERNEL_H
#define POSENC_KERNEL_H

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Exact sums, and results that match on every machine, need each operation rounded as written. */
#if defined(__FAST_MATH__) || (defined(FLT_EVAL_METHOD) && FLT_EVAL_METHOD == 2)
#error "the kernel needs IEEE double arithmetic: no fast-math and no x87"
#endif
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(_MSC_VER)
#pragma fp_contract(off)
#endif

/* MinGW's GCC does not align the stack for AVX spills. */
#if (defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))) && !defined(__MINGW32__)
#define HAVE_AVX 1
#endif

#ifdef _MSC_VER
#define INLINE static __forceinline
#else
#define INLINE static inline __attribute__((always_inline))
#endif

/* Promises that no iteration reads what another writes. Unlike restrict, it allows x == out. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#elif defined(_MSC_VER)
#define INDEPENDENT __pragma(loop(ivdep))
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* GCC would unroll a short loop before it tried to vectorise it. */
#if defined(__GNUC__) && !defined(__clang__)
#define NOT_UNROLLED _Pragma("GCC unroll 1")
#else
#define NOT_UNROLLED
#endif

/* Asks for memory that will soon be written. The address need not be valid. */
#ifdef __GNUC__
#define PREFETCH(address) __builtin_prefetch((const void *)(address), 0, 2)
#else
#define PREFETCH(address) (void)(address)
#endif

typedef ptrdiff_t Size;
typedef enum { FLOAT64, FLOAT32, FLOAT16, BFLOAT16, INTEGER64, INTEGER32 } Dtype;
/* The last is ROTATE_HALF on bfloat16, by a table that has been through `Loops.unzip`. */
typedef enum { ADD, ROTATE_HALF, ROTATE_INTERLEAVED, ROTATE_HALF_BY_TWOS } Operation;
/* Added to a rotation's number by Python, to turn the other way. */
enum { INVERSE = 4 };
/* What is known of the outputs: just allocated, checked for overlap by Python, or neither. */
typedef enum { FRESH, CHECKED, UNCHECKED } Outputs;

enum {
    MAX_DIMS = 64,
    MAX_ARRAYS = 4,
    MAX_COORDINATES = 16,
    MAX_THREADS = 64,
    MAX_REACH = 32, /* the farthest that a row is stepped from the one that was computed */
    STRIP = 16, /* pairs that are stepped together, and whose values fit in registers */
    DIGITS = 4, /* of a position, with weights 2^-18, 1, 2^18 and 2^36 */
    TERMS = DIGITS + 2 /* then the phase at position 0, and what is left below the last digit */
};

INLINE Size size_of(Dtype dtype) {
    if (dtype == FLOAT16 || dtype == BFLOAT16) return 2;
    return dtype == FLOAT64 || dtype == INTEGER64 ? 8 : 4;
}
INLINE Size smaller(Size a, Size b) { return a < b ? a : b; }
INLINE int64_t clamp(int64_t v, int64_t low, int64_t high) {
    v = v > high ? high : v;
    return v < low ? low : v;
}
INLINE Size magnitude(Size step) { return step < 0 ? -step : step; }
INLINE Size pieces(Size total, Size each) { return (total + each - 1) / each; }
INLINE Size whole_lines(Size bytes) { return pieces(bytes, 64) * 64; }
INLINE char *align_to_line(void *memory) { return (char *)memory + (-(uintptr_t)memory & 63); }

/* An array, with strides in bytes. */
typedef struct {
    char *data;
    Dtype dtype;
    int ndim;
    Size shape[MAX_DIMS], strides[MAX_DIMS];
} View;

/* `count` pairs from `pair` on, whose sines and cosines lie `stride` columns apart in a row. With
 * a stride of 2, each cosine is beside its sine. */
typedef struct {
    int32_t pair, count, sin, cos, stride;
} ColumnGroup;

/* A scheme's frequencies and layout. The pairs of each coordinate lie together, padded with pairs
 * of frequency zero to whole vectors. `plan.py` makes the arrays down to `groups`. */
typedef struct {
    Size pairs, width, coordinates, group_count, word_count;
    double gain, offset, sign;
    int exponent;
    int has_coordinates; /* positions have a last axis, even if it is of size 1 */
    int gathers; /* the one group holds all sines, then all cosines, and `source` makes the row */
    const unsigned char *words; /* the frequencies, as `Plan.words` in Python has them */
    const int32_t *words_of; /* [pairs]: which of those */
    const int32_t *source; /* [width]: a pair for its sine, or pairs + a pair for its cosine */
    const int32_t *bounds; /* coordinate c owns pairs bounds[c] to bounds[c + 1] */
    const ColumnGroup *groups;
    double *high, *low; /* [pairs]: each frequency in quarter turns, to 106 bits */
    double fastest; /* the largest size in `high` */
    /* The rest is made by the first job that needs it. */
    double *terms; /* [TERMS][head, tail][pairs], in quarter turns */
    double *steps; /* [strips][reach][sin, cos][STRIP] of the distances from 1, times the gain */
    double *spread; /* [pairs]: the largest size of a sine in `steps`, without the gain */
    Size reach;
    char *first_rows; /* `first_row_count` float32 rows from position 0, which never change */
    Size first_row_count;
    void *memory[4];
} Plan;

/* Where `steps` has a pair's sine at distance 1. */
INLINE Size step_index(const Plan *plan, Size pair) {
    return (pair - pair % STRIP) * 2 * plan->reach + pair % STRIP;
}

#define EACH_GROUP(s) \
    for (const ColumnGroup *s = plan->groups; s < plan->groups + plan->group_count; s++)

/* One product in the sum that makes a phase. */
typedef struct {
    double digit;
    const double *head, *tail;
} Term;

/* `count` rows of x, each combined with a row of the table. Steps are in bytes. */
typedef struct {
    const char *x, *table;
    char *out;
    Size count, x_step, table_step, out_step;
    Size width; /* of x */
    Size pairs; /* that a rotation turns; its table row is all cosines, then all sines */
} Strip;

/* A number as the sum of two doubles. */
typedef struct {
    double high, low;
} Wide;

INLINE Wide exact_sum(double a, double b) {
    const double sum = a + b, part = sum - a;
    return (Wide){sum, (a - (sum - part)) + (b - part)};
}

/* What the error bounds of a row depend on, besides its values. `bound_loop` explains them. */
typedef struct {
    double drift, negligible;
    int takes_steps;
} Errors;

/* The rows up to `reach` away from `centre`, which lie `line` floats apart. Hardware cannot foresee
 * writes by columns, so each step prefetches `ahead_step` bytes of the next block, from `ahead`. */
typedef struct {
    float *centre;
    Size reach, line, ahead_step;
    uintptr_t ahead;
} Block;

/* Positions in an array [count][coordinates], or if that is NULL consecutive from `start`. */
typedef struct {
    const double *values;
    double start;
    double farthest; /* the largest size of a finite position */
    int has_fractions;
} Positions;

/* out[batch, head, query, key] = line[head, key - query - first], or the line's nearer end. */
typedef struct {
    View line, out;
    int64_t first;
    const int64_t *queries, *keys;
    Size query_step, key_step; /* from one batch row to the next; 0 if all share the positions */
    const Size *runs; /* as `keys`: how many go up by one from each, or minus how many do not */
} Gather;

/* The vector loops, built once for each instruction set. `body.h` has them all. `both` is an array
 * [sin, cos][pairs], which is followed by as many error bounds. */
typedef struct {
    const char *name;
    void (*sincos)(const Term *terms, int count, Size pairs, double *sin, double *cos);
    /* The same from one product, where `is_near`; NULL without a fused multiply-add. */
    void (*sincos_near)(Wide position, const double *high, const double *low, Size pairs,
                        double *sin, double *cos);
    void (*bound)(const Plan *, Size first, Size pairs, Errors, double *both);
    void (*arrange)(const Plan *, const double *both, double *row);
    /* These two return the union of `changed`, which gets each pair's bits from `store`. For a
     * step, it is [reach][STRIP]. */
    uint64_t (*round)(const Plan *, const double *both, int odd, uint64_t *changed, float *row);
    uint64_t (*step)(const Plan *, const ColumnGroup *within_one_strip, const double *both, int odd,
                     const Block *, uint64_t *changed);
    void (*narrow)(const float *in, Size count, Dtype, uint16_t *out);
    void (*widen)(const uint16_t *in, Size count, Dtype, float *out);
    void (*gather)(const Gather *, const char *line, int64_t origin, Size batch, char *row);
    void (*unzip)(float *row, Size count, float *scratch); /* even entries, then odd ones */
    void (*combine)(Operation, Dtype, const Strip *, float *scratch);
} Loops;

extern const Loops baseline_loops, avx2_loops, avx512_loops;

/* cpu.c: the loops that this machine can run, best first and ending in NULL. */
void usable_loops(const Loops *list[4]);

/* exact.c */
Wide frequency_of(const Plan *, Size pair);
Wide split_phase(const Plan *, Size pair, double position);
float round_to(Wide, Dtype);
float exact_value(const Plan *, Size pair, int is_cos, double position, Dtype);

/* plan.c. These return 0 if there is no memory. */
int finish_plan(Plan *);
int prepare_plan(const Loops *, Plan *, Positions, int takes_steps);
const char *first_rows(const Loops *, Plan *, Size count); /* NULL for too many, too */
int takes_positions(const Loops *, const Plan *, Positions);

/* Whether every pair makes fewer than 2^40 quarter turns over `distance`: one product will do. */
INLINE int is_near(const Loops *loops, const Plan *plan, double distance) {
    return loops->sincos_near && distance * plan->fastest <= 0x1p40;
}

/* At most `count` threads: the pool's own, or if `borrowed`, those given to `lend_threads`. */
typedef struct {
    int count, borrowed;
} Threads;

/* rows.c */
Size row_scratch_size(const Plan *, Dtype);
double sincos_at(const Loops *, const Plan *, double position, double offset, Size reach,
                 Size first, Size pairs, double *both);
void write_rows(const Loops *, const Plan *, Positions, Size first, Size count, Dtype, char *out,
                int prefetches, char *scratch);

/* fill.c and apply.c: whole jobs, on threads. Each returns 0 if there is no memory. */
int fill_rows(const Loops *, const Plan *, Positions, Size count, Dtype, char *out, Threads);
void find_runs(const int64_t *keys, Size count, Size *runs);
void fill_bias(const Loops *, const Gather *, Threads);

typedef struct {
    const Loops *loops;
    Operation operation;
    int inverse;
    const Plan *plan; /* the table comes from this and `positions`, or if NULL from cos and sin */
    Positions positions;
    const char *table; /* the whole of it, if that is at hand */
    View cos, sin; /* [batch][length][pairs] */
    Size batch; /* of the table: 1 if all of x's batch shares it */
    Size length, table_width;
    int axis, count;
    View x[MAX_ARRAYS], out[MAX_ARRAYS];
} Application;

int apply(const Application *, Threads);

/* overlap.c: 0 where an output may share memory with anything but its own x. */
int outputs_are_safe(const Application *);

/* pool.c: runs task(job, thread, item) once for each item, with thread below the count. */
typedef void (*Task)(const void *job, int thread, Size item);
void run_tasks(Task, const void *job, Size items, Threads);
Threads threads_for(Size bytes, Threads limit);
/* The addresses of GOMP_parallel and omp_get_thread_num in a runtime that is already loaded. */
void lend_threads(uintptr_t parallel, uintptr_t thread_number);
void prepare_pool(void);

/* pages.c: asks for huge pages under a large result that is about to be written. */
void prefer_huge_pages(char *data, Size bytes);

#endif
