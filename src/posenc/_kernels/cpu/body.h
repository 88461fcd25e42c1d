/* All vector loops, as plain C. Each isa_*.c defines LOOPS and NAME, and includes this file. */

#if defined(__GNUC__) && (defined(HAVE_FMA) || defined(__aarch64__))
#define FUSES
#define FMA(a, b, c) __builtin_fma(a, b, c)
#else
#define FMA(a, b, c) ((a) * (b) + (c))
#endif

#include "formats.h"
#include "loops_combine.h"
#include "loops_rows.h"

const Loops LOOPS = {
    NAME, sincos_loop, sincos_near_loop, bound_loop, arrange_loop, round_loop, step_loop,
    narrow_loop, widen_loop, gather_loop, unzip_loop, combine_loop,
};
