// Holds known amounts of each kind of memory as it ends, in MiB: 48 in use from malloc, 32 freed but
// resident, 24 of a large reserve, 12 in a moved mapping and 8 on threads' stacks.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MIB (1 << 20)
#define KEEP __attribute__((noipa))

static pthread_barrier_t done;
static void *volatile sink;

// Frees every other block, so that none can be given back.
KEEP static void fragment(void) {
    enum { SIZE = 16 << 10, COUNT = 32 * MIB / SIZE };
    void *blocks[COUNT];
    for (int i = 0; i < COUNT; i++) sink = blocks[i] = memset(malloc(SIZE), 1, SIZE);
    for (int i = 0; i < COUNT; i += 2) free(blocks[i]);
}

// These fill some of the holes, and then wait in the fast bins.
KEEP static void free_small(void) {
    void **last = NULL;
    for (int i = 0; i < 8 * MIB / 64; i++) {
        void **block = malloc(56);
        *block = last;
        sink = last = block;
    }
    for (void **next; last; last = next) {
        next = *last;
        free(last);
    }
}

KEEP static void take_large(void) {
    for (int i = 0; i < 16; i++) sink = memset(malloc(MIB), 1, MIB);
}

KEEP static char *reserve(void) {
    return sink = mmap(NULL, 1024 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

KEEP static void move(void) {
    void *old = mmap(NULL, 4 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sink = memset(mremap(old, 4 * MIB, 12 * MIB, MREMAP_MAYMOVE), 1, 12 * MIB);
}

static void *work(void *fragments) {
    char frame[2 * MIB];
    sink = memset(frame, 1, sizeof frame);
    if (fragments) fragment();
    pthread_barrier_wait(&done);
    pause();
    return NULL;
}

KEEP static void start_threads(void) {
    pthread_t thread;
    for (long i = 0; i < 4; i++) pthread_create(&thread, NULL, work, (void *)(long)(i == 0));
    pthread_barrier_wait(&done);
    sink = NULL;
}

int main(void) {
    pthread_barrier_init(&done, NULL, 5);
    start_threads();
    take_large();
    fragment();
    memset(reserve(), 1, 24 * MIB);
    move();
    free_small();
    return 0;
}
