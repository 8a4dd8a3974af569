// Cases that build with any C library, statically too.
#include "harness.h"

#include <sys/mman.h>

static void case_burn(void) { burn(atol(arguments[0])); }

static void case_around(void) {
    burn(200);
    CHECK(system(arguments[0]) == 0);
}

static pthread_barrier_t gate;
static void *wait_at_gate(void *unused) {
    pthread_barrier_wait(&gate);
    return unused;
}

// Under `ulimit -v`: uses up the address space, and goes on starting threads on stacks that it owns.
// The count passes a power of two just then, which is when a list of threads has to grow.
static void case_threads_without_memory(void) {
    enum { BEFORE = 8191, ALL = 8194, STACK = 64 << 10 };
    static pthread_t threads[ALL];
    char *stacks = mmap(NULL, (size_t)ALL * STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(stacks != MAP_FAILED);
    pthread_barrier_init(&gate, NULL, ALL + 1);
    for (int i = 0; i < ALL; i++) {
        if (i == BEFORE) {
            // pthread_create takes a little from malloc.
            void *volatile spare[2] = {malloc(16 << 10), malloc(1)};
            free(spare[0]);
            usleep(1200000);
            CHECK(mmap(NULL, 256 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
            for (size_t size = 1 << 30; size >= 4096; size /= 2)
                while (mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {}
        }
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, stacks + (size_t)i * STACK, STACK);
        CHECK(pthread_create(&threads[i], &attributes, wait_at_gate, NULL) == 0);
    }
    usleep(1500000);
    pthread_barrier_wait(&gate);
    for (int i = 0; i < ALL; i++) join(threads[i]);
}

static long lifetimes_ms;
static long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
static void *nap(void *unused) {
    long start = now_ms();
    usleep(1500000);
    __atomic_fetch_add(&lifetimes_ms, now_ms() - start, __ATOMIC_RELAXED);
    return unused;
}

static void case_sleepers(void) {
    static pthread_t threads[5000];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    for (size_t i = 0; i < COUNT(threads); i++) CHECK(pthread_create(&threads[i], &small, nap, NULL) == 0);
    for (size_t i = 0; i < COUNT(threads); i++) join(threads[i]);
    fprintf(stderr, "lifetimes_ms=%ld\n", lifetimes_ms);
}

// As an allocator that is linked into a program does.
static void case_mapped(void) {
    char *block = mmap(NULL, 100 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(block != MAP_FAILED);
    memset(block, 1, 100 << 20);
}

static void case_forks(void) {
    for (int i = 0; i < 300; i++) {
        pid_t child = fork();
        if (child == 0) {
            burn(2);
            _exit(0);
        }
        expect_success(child);
    }
}

MAIN(CASE(burn), CASE(around), CASE(threads_without_memory), CASE(sleepers), CASE(mapped), CASE(forks))
