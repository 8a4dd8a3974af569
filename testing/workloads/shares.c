// Three functions that time themselves, and print "NAME=MILLISECONDS". See harness.h.
#include "harness.h"

static inline __attribute__((always_inline)) void helper(void) {
    SPIN(100000) // the hot line
}

// Each call lasts many ticks: reading the CPU clock lets a busy scheduler switch, which puts what
// follows in step with the ticks.
#define TIMED(name, rounds) \
    static long name##_ns; \
    static FRAME void name(void) { \
        long start = thread_cpu_ns(); \
        for (int left = rand() % (rounds); left > 0; left--) helper(); \
        name##_ns += thread_cpu_ns() - start; \
    }
TIMED(large, 1800)
TIMED(medium, 900)
TIMED(small, 300)

static void case_shares(void) {
    while (thread_cpu_ns() < 2000000000) {
        large();
        medium();
        small();
    }
    printf("large=%ld\nmedium=%ld\nsmall=%ld\n", large_ns / 1000000, medium_ns / 1000000,
           small_ns / 1000000);
}

MAIN(CASE(shares))
