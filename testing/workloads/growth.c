// A fixed amount of work in 21 functions, for trying `stacktick diff` on real runs.
// Usage: growth PERCENT ROUNDS, where PERCENT of the work is done by `suspect`.
#include <stdio.h>
#include <stdlib.h>

static volatile unsigned long state;

// `noipa` stops the compiler from merging the equal bodies.
#define WORKER(name)                                         \
    __attribute__((noipa)) static void name(long steps) {    \
        unsigned long value = state;                         \
        while (steps-- > 0) value = value * value + 1;       \
        state = value;                                       \
    }
#define FIVE(each, p) each(p##0) each(p##1) each(p##2) each(p##3) each(p##4)
#define TWENTY(each) FIVE(each, a) FIVE(each, b) FIVE(each, c) FIVE(each, d)
#define LISTED(name) name,

WORKER(suspect)
TWENTY(WORKER)
static void (*const others[])(long) = {TWENTY(LISTED)};

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: growth PERCENT ROUNDS\n", stderr);
        return 2;
    }
    long percent = atol(argv[1]);
    for (long round = atol(argv[2]); round > 0; round--) {
        // Rounds differ in length, so that they cannot keep step with the timer.
        long unit = 5 + rand() % 10;
        suspect(unit * percent * 210);
        // 1 + 2 + ... + 20 = 210.
        for (int rank = 1; rank <= 20; rank++) others[rank - 1](unit * (100 - percent) * rank);
    }
    return 0;
}
