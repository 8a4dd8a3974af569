// A host whose allocator has one lock, no fork handlers, and no tolerance of re-entry.
// See harness.h.
#include "harness.h"

static char heap[64 << 20] __attribute__((aligned(16)));
static size_t used;
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static volatile int is_done;

void *malloc(size_t size) {
    if (pthread_mutex_lock(&lock) != 0) abort();
    size_t *block = (size_t *)(heap + used);
    used += (size + 31) & ~(size_t)15;
    if (used > sizeof heap) abort();
    *block = size;
    pthread_mutex_unlock(&lock);
    return block + 2;
}

void free(void *block) {
    if (block && ((char *)block < heap || (char *)block > heap + sizeof heap)) abort();
}

// The heap is never reused, so it is still zero.
FRAME void *calloc(size_t count, size_t size) { return malloc(count * size); }

void *realloc(void *old, size_t size) {
    size_t kept = old ? *(size_t *)((uintptr_t)old - 16) : 0;
    void *block = malloc(size);
    return old ? memcpy(block, old, kept < size ? kept : size) : block;
}

static void case_locked(void) {
    pthread_mutex_lock(&lock);
    burn(400);
    pthread_mutex_unlock(&lock);
}

static pthread_barrier_t gate;
static void *hold_lock(void *result) {
    pthread_mutex_lock(&lock);
    pthread_barrier_wait(&gate);
    while (!is_done) usleep(1000);
    pthread_mutex_unlock(&lock);
    return result;
}

// The child never allocates, so the lock that it inherits is no concern of its own.
static void case_forks_while_locked(void) {
    pthread_barrier_init(&gate, NULL, 2);
    pthread_t holder = start(hold_lock, NULL);
    pthread_barrier_wait(&gate);
    pid_t child = fork();
    if (child == 0) {
        burn(400);
        report();
        _exit(0);
    }
    expect_success(child);
    is_done = 1;
    join(holder);
}

MAIN(CASE(locked), CASE(forks_while_locked))
