/* What the kernel's files share. Nothing here knows of Python. */
#ifndef POSENC_KERNEL_H
#define POSENC_KERNEL_H

#include <float.h>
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
/* What is known of the outputs: just allocated, checked for overlap by Python, or neither. */
typedef enum { FRESH, CHECKED, UNCHECKED } Outputs;

enum {
    MAX_DIMS = 8,
    MAX_ARRAYS = 4,
    MAX_COORDINATES = 16,
    MAX_THREADS = 64,
    LIMBS = 5, /* doubles that sum to one frequency */
    DIGITS = 4, /* of a position, with weights 2^-18, 1, 2^18 and 2^36 */
    TERMS = DIGITS + 2 /* then the phase at position 0, and what is left below the last digit */
};

INLINE Size size_of(Dtype dtype) {
    if (dtype == FLOAT16 || dtype == BFLOAT16) return 2;
    return dtype == FLOAT64 || dtype == INTEGER64 ? 8 : 4;
}
INLINE Size smaller(Size a, Size b) { return a < b ? a : b; }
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
} Section;

/* A scheme's frequencies and layout; `_phase/kernel_plan.py` makes the arrays. */
typedef struct {
    Size pairs, width, coordinates, section_count, reach;
    double gain, offset;
    int takes_fractions;
    int gathers; /* the one section holds all sines, then all cosines, and `source` makes the row */
    const double *terms; /* [TERMS][head, tail][pairs], in quarter turns */
    const double *limbs; /* [frequency, phase at 0][LIMBS][pairs], in turns */
    const int32_t *source; /* [width]: a pair for its sine, or pairs + a pair for its cosine */
    const int32_t *bounds; /* coordinate c owns pairs bounds[c] to bounds[c + 1] */
    const Section *sections;
    double nearby; /* up to here, no pair makes 2^40 quarter turns */
    double *high, *low; /* [pairs]: each frequency in quarter turns, to 106 bits */
    double *slack; /* [pairs]: a bound on the error of a value before it is rounded */
    double *no_slack; /* [pairs] zeros */
    double *steps; /* [reach][sin, cos][pairs] of the distances 1 to reach, times the gain */
    void *memory;
} Plan;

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

/* The vector loops, built once for each instruction set. `body.h` has them all. */
typedef struct {
    const char *name;
    void (*sincos)(const Term *terms, int count, Size pairs, double *sin, double *cos);
    /* The same from one product, for a position within `Plan.nearby`; NULL without a fused FMA. */
    void (*sincos_near)(double position, const double *high, const double *low, Size pairs,
                        double *sin, double *cos);
    void (*arrange)(const Plan *, const double *both, double *row);
    uint64_t (*round)(const Plan *, const double *both, const double *slack, int odd, float *row);
    uint64_t (*step)(const Plan *, const double *both, const double *step, int odd, float *ahead,
                     float *behind);
    void (*narrow)(const float *in, Size count, Dtype, uint16_t *out);
    void (*widen)(const uint16_t *in, Size count, Dtype, float *out);
    /* `count` rows of `bytes` each, whose sources lie `step` bytes apart. */
    void (*slide)(const char *in, Size step, Size count, Size bytes, char *out);
    void (*unzip)(float *row, Size count, float *scratch); /* even entries, then odd ones */
    void (*combine)(Operation, Dtype, const Strip *, float *scratch);
} Loops;

extern const Loops baseline_loops, avx2_loops, avx512_loops;

/* cpu.c: the loops that this machine can run, best first and ending in NULL. */
void usable_loops(const Loops *list[4]);

/* exact.c: one value, correctly rounded to float32 or a half type and then held in a float. */
float exact_value(const Plan *, Size column, const double *position, Dtype);

/* plan.c: fills in the fields from `nearby` on. Returns 0 if there is no memory. */
int finish_plan(const Loops *, Plan *);

/* Positions in an array [count][coordinates], or consecutive from `start` if that is NULL. */
typedef struct {
    const double *values;
    double start;
} Positions;

/* At most `count` threads: the pool's own, or if `borrowed`, those given to `lend_threads`. */
typedef struct {
    int count, borrowed;
} Threads;

/* rows.c */
Size row_scratch_size(const Plan *);
void waves_at(const Loops *, const Plan *, const double *position, int with_origin, double *both);
void write_rows(const Loops *, const Plan *, Positions, Size first, Size count, Dtype, char *out,
                int prefetches, char *scratch);

/* fill.c and apply.c: whole jobs, on threads. Each returns 0 if there is no memory. */
int fill_rows(const Loops *, const Plan *, Positions, Size count, Dtype, char *out, Threads);
void fill_windows(const Loops *, const View *line, const View *out, Threads);

typedef struct {
    const Loops *loops;
    Operation operation;
    const Plan *plan; /* the table comes from this and `positions`, or if NULL from cos and sin */
    Positions positions;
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
