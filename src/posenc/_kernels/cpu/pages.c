/* Page faults, not arithmetic, are most of the cost of a large fresh result. */
#define _DEFAULT_SOURCE
#include "kernel.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

void prefer_huge_pages(char *data, Size bytes) {
#ifdef MADV_HUGEPAGE
    /* Only pages that lie wholly inside the result, so that no neighbour's memory is affected. */
    const Size page = 2 << 20, lead = (Size)(-(uintptr_t)data & (uintptr_t)(page - 1));
    if (bytes >= 2 * page)
        (void)madvise(data + lead, (size_t)((bytes - lead) / page * page), MADV_HUGEPAGE);
#else
    (void)data;
    (void)bytes;
#endif
}
