/* The loops for every machine: SSE2 on x86-64, and NEON on arm64. */
#include "kernel.h"

#define LOOPS baseline_loops
#define NAME "baseline"
#include "body.h"
