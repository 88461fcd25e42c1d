/* Which instruction sets the processor has and the operating system saves. */
#include "kernel.h"

#ifdef HAVE_AVX
#ifdef _MSC_VER
#include <intrin.h>
static void cpuid(int leaf, uint32_t r[4]) { __cpuidex((int *)r, leaf, 0); }
static uint32_t saved_registers(void) { return (uint32_t)_xgetbv(0); }
#else
#include <cpuid.h>
static void cpuid(int leaf, uint32_t r[4]) { __cpuid_count(leaf, 0, r[0], r[1], r[2], r[3]); }
static uint32_t saved_registers(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

static int has(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }
#endif

void usable_loops(const Loops *list[4]) {
#ifdef HAVE_AVX
    const uint32_t fma_xsave_avx_f16c = 1u << 12 | 1u << 27 | 1u << 28 | 1u << 29;
    const uint32_t avx2 = 1u << 5, avx512_f_dq_bw_vl = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
    uint32_t leaves[4], basic[4], extended[4];
    cpuid(0, leaves);
    cpuid(1, basic);
    if (leaves[0] >= 7 && has(basic[2], fma_xsave_avx_f16c)) {
        uint32_t saved = saved_registers();
        cpuid(7, extended);
        if (has(saved, 0xe6) && has(extended[1], avx2 | avx512_f_dq_bw_vl)) *list++ = &avx512_loops;
        if (has(saved, 0x06) && has(extended[1], avx2)) *list++ = &avx2_loops;
    }
#endif
    *list++ = &baseline_loops;
    *list = NULL;
}
