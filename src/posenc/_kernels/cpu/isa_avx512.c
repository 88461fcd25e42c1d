/* The loops for AVX-512. MSVC has no such pragmas, so setup.py gives it a flag. */
#include "kernel.h"

#ifdef HAVE_AVX
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push( \
    __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,fma,f16c"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("avx512f,avx512dq,avx512bw,avx512vl,fma,f16c,prefer-vector-width=512")
#endif

#define LOOPS avx512_loops
#define NAME "avx512"
#define HAVE_AVX512
#define HAVE_FMA
#define HAVE_F16C
#include "body.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
