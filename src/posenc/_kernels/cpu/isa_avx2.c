/* The loops for AVX2 with FMA. MSVC has no such pragmas, so setup.py gives it a flag. */
#include "kernel.h"

#ifdef HAVE_AVX
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push( \
    __attribute__((target("avx2,fma,f16c"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("avx2,fma,f16c")
#endif

#define LOOPS avx2_loops
#define NAME "avx2"
#define HAVE_FMA
#define HAVE_F16C
#include "body.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
