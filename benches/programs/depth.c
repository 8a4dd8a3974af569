// Works at the bottom of a stack of distinct functions: depth DEPTH MILLISECONDS [THREADS].
// It goes through 8 MB as it does, so that the handler finds the caches as cold as in real programs.
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { WORDS = 1 << 20 };
static long depth, budget_ms;
static unsigned long memory[WORDS];

static long cpu_ms(void) {
    struct timespec t;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &t);
    return t.tv_sec * 1000 + t.tv_nsec / 1000000;
}

__attribute__((noipa)) static long work(void) {
    unsigned long x = 1;
    for (int i = 0; i < 100000; i++) {
        x = x * 6364136223846793005u + 1;
        memory[x >> 44] += x;
    }
    return x;
}

static long (*levels[32])(long);
#define LEVEL(n) \
    __attribute__((noipa)) static long level_##n(long left) { \
        volatile long local[1 + n % 8]; \
        local[0] = left; \
        return (left <= 1 ? work() : levels[left % 32](left - 1)) + local[0]; \
    } \
    __attribute__((constructor)) static void add_##n(void) { levels[n / 10 * 8 + n % 10 - 8] = level_##n; }
#define EIGHT(n) LEVEL(n##0) LEVEL(n##1) LEVEL(n##2) LEVEL(n##3) LEVEL(n##4) LEVEL(n##5) LEVEL(n##6) LEVEL(n##7)
EIGHT(1) EIGHT(2) EIGHT(3) EIGHT(4)

static void *run(void *unused) {
    while (cpu_ms() < budget_ms) levels[0](depth);
    return unused;
}

int main(int argc, char **argv) {
    depth = atol(argv[1]);
    budget_ms = atol(argv[2]);
    int count = argc > 3 ? atoi(argv[3]) : 0;
    pthread_t threads[count + 1];
    for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, run, NULL);
    run(NULL);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    return 0;
}
