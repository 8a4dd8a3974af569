// Spends its time on one instruction, the division of an inlined function. See harness.h.
#include "harness.h"

static inline __attribute__((always_inline)) uint64_t divide(uint64_t x, uint64_t by) {
    return x / by; // the hot line
}

static FRAME uint64_t churn(uint64_t x, uint64_t by) {
    for (int i = 0; i < 1000000; i++) x = ~divide(x, by);
    return x;
}

static void case_divide(void) {
    for (long end = thread_cpu_ns() + 1000000000; thread_cpu_ns() < end;) CHECK(churn(~0ul, 3) != 0);
}

MAIN(CASE(divide))
