// The twin of Split.java, with its programs. Arguments: a program, and milliseconds.

#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define INLINED static inline __attribute__((always_inline)) uint64_t
#define OPAQUE static __attribute__((noipa)) uint64_t

enum { TURNS = 10, STEPS = 2000, FAR = 1 << 24, NEAR = 2048 };

// Not static, so that the compiler cannot take them for constants.
uint64_t far[FAR], divisor = 4003, state = 0x2545F4914F6CDD1D;
uint32_t near[NEAR], sums[NEAR], length = NEAR;

INLINED mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
}

INLINED stir(uint64_t x, int rounds) {
    for (int i = 0; i < rounds; i++) x = mix(x + i);
    return x;
}

INLINED hop(uint64_t index) {
    if (index >= length) abort();
    return near[index];
}

INLINED add_all(uint64_t x) {
    for (int i = 0; i < NEAR; i++) sums[i] += near[i] ^ (uint32_t)x;
    return x + sums[NEAR - 1];
}

INLINED allocate(uint64_t x) {
    uint64_t *block = calloc(1000 + (x & 7), sizeof *block);
    if (!block) abort();
    __asm__ volatile("" : : "r"(block) : "memory");
    x += block[x & 511] + 1;
    free(block);
    return x;
}

OPAQUE opaque_step(uint64_t x) { return mix(x + 1); }

// Only first parts make calls, which lets a stack without inlined frames be scored.
#define PROGRAMS(X)                                                        \
    X(miss_then_mix, x * 5 + far[x >> 40], mix(x))                         \
    X(divide_then_xor, (x | 1ULL << 62) / divisor, x ^ x << 9)             \
    X(calloc_then_stir, allocate(x), stir(x, 40))                          \
    X(checked_hops_then_mix, x + 1 + hop(hop(hop(hop(x & 511)))), mix(x))  \
    X(vector_then_stir, add_all(x), stir(x, 60))                           \
    X(call_then_mix, opaque_step(x) * 0x2545F4914F6CDD1D, mix(mix(x)))

#define LOOP(name, step)                          \
    OPAQUE name(uint64_t x) {                     \
        for (int i = 0; i < STEPS; i++) x = step; \
        return x;                                 \
    }

#define DEFINE(name, one, other)                        \
    INLINED name##_first(uint64_t x) { return one; }    \
    INLINED name##_second(uint64_t x) { return other; } \
    LOOP(name##_loop_1, name##_first(x))                \
    LOOP(name##_loop_2, name##_second(x))               \
    LOOP(name##_loop, name##_second(name##_first(x)))
PROGRAMS(DEFINE)

struct timed {
    uint64_t (*loop)(uint64_t);
    double millis, nanos, done;
};

static struct program {
    const char *name;
    struct timed first, second, both;
} programs[] = {
#define ROW(name, one, other) \
    {#name, {.loop = name##_loop_1}, {.loop = name##_loop_2}, {.loop = name##_loop}},
    PROGRAMS(ROW)};

static double cpu_nanos(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static void run(struct timed *timed) {
    double start = cpu_nanos(), now = start;
    for (int calls = 1; now - start < timed->millis * 1e6;) {
        double before = now;
        for (int i = 0; i < calls; i++) state = timed->loop(state) * 0x9E3779B97F4A7C15 + 1;
        timed->done += calls * STEPS;
        now = cpu_nanos();
        // The clock is a system call, which must stay a small part.
        if (now - before < 1e6) calls *= 2;
    }
    timed->nanos += now - start;
}

static void *measure(void *both) {
    pthread_setname_np(pthread_self(), "measured");
    run(both);
    return NULL;
}

int main(int count, char **arguments) {
    struct program *it = programs, *end = it + sizeof programs / sizeof *it;
    while (count == 3 && it < end && strcmp(it->name, arguments[1])) it++;
    if (count != 3 || it == end) return fputs("usage: split PROGRAM MILLISECONDS\n", stderr), 2;
    for (int i = 0; i < FAR; i++) far[i] = mix(i + 1);
    for (int i = 0; i < NEAR; i++) near[i] = far[i] % NEAR;
    it->both.millis = atof(arguments[2]) / TURNS;
    it->first.millis = it->second.millis = it->both.millis / 6;
    for (int i = 0; i < TURNS; i++) {
        run(&it->first);
        run(&it->second);
        pthread_t measured;
        if (pthread_create(&measured, NULL, measure, &it->both)) return 1;
        pthread_join(measured, NULL);
    }
    printf("first=%f second=%f both=%f\n", it->first.nanos / it->first.done,
           it->second.nanos / it->second.done, it->both.nanos / it->both.done);
}
