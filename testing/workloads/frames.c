// Time in places that are hard to unwind from. Link with -Wl,-z,lazy. See harness.h.
#include "harness.h"

#include <dlfcn.h>

#define REPEAT(step) \
    while (thread_cpu_ns() < 600000000) \
        for (int i = 0; i < 20000; i++) step

static FRAME void case_vdso(void) {
    struct timespec now;
    REPEAT(clock_gettime(CLOCK_MONOTONIC, &now));
}

// With LD_BIND_NOT=1, every one of these calls is bound anew.
static FRAME void case_plt(void) {
    REPEAT(__asm__ volatile("" : : "r"(pthread_getconcurrency())));
}

static FRAME void inner_handler(int) {
    burn(400);
    NO_TAIL_CALL();
}
static FRAME void outer_handler(int) { CHECK(raise(SIGSEGV) == 0); }
static FRAME void case_signals(void) {
    handle(SIGUSR1, outer_handler, 0);
    handle(SIGSEGV, inner_handler, SA_ONSTACK);
    CHECK(raise(SIGUSR1) == 0);
}

static FRAME void case_dlopen(void) {
    void *library = dlopen(arguments[0], RTLD_LAZY);
    CHECK(library);
    ((void (*)(void (*)(long), long))dlsym(library, "enter"))(burn, 400);
    NO_TAIL_CALL();
}

static FRAME void recurse(int depth) {
    depth > 1 ? recurse(depth - 1) : burn(400);
    NO_TAIL_CALL();
}
static FRAME void case_deep(void) {
    recurse(atoi(arguments[0]));
    NO_TAIL_CALL();
}

static long wall_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
#define PHASE(name) \
    static FRAME void name(long end) { \
        while (wall_ms() < end) SPIN(100000) \
    }
PHASE(early)
PHASE(middle)
PHASE(late)

// They start after 0, 2 and 4 seconds, and last for one.
static void case_phases(void) {
    void (*phases[])(long) = {early, middle, late};
    long due = wall_ms();
    for (size_t i = 0; i < COUNT(phases); i++, due += 2000) {
        while (wall_ms() < due) usleep(10000);
        phases[i](due + 1000);
    }
}

MAIN(CASE(vdso), CASE(plt), CASE(signals), CASE(dlopen), CASE(deep), CASE(phases))
