// Code in which one instruction takes nearly all the time, beside code that takes none or that
// never runs. See harness.h.
#include "../harness.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#define INLINED static inline __attribute__((always_inline))
#define FOR_MS(ms) for (long end_ = thread_cpu_ns() + (ms) * 1000000L; thread_cpu_ns() < end_;)

// The ring is larger than any cache.
enum { SLOTS = 1 << 26, TARGETS = 1 << 23, STEPS = 100000, PAGE = 4096, PAGES = 2048 };
static unsigned ring[SLOTS];
static volatile unsigned long sink;

// One cycle through all slots, in an order that no cache foresees.
static void link_ring(void) {
    for (unsigned i = 0; i < SLOTS; i++) ring[i] = (i * 1664525 + 1013904223) % SLOTS;
}

// Assembly keeps the compiler from merging them, and in this order.
INLINED unsigned long load(unsigned long at) {
    __asm__ volatile("movl (%1,%0,4), %k0" : "+r"(at) : "r"(ring));
    return at;
}

INLINED unsigned long add(unsigned long sum, unsigned long value) {
    __asm__ volatile("add %1, %0" : "+r"(sum) : "r"(value));
    return sum;
}

INLINED void never(void) { __asm__ volatile("pause"); }

static FRAME void straight(void) {
    static unsigned long from;
    unsigned long at = from, sum = 0;
    for (int i = 0; i < STEPS; i++) sum = add(sum, at = load(at));
    sink = sum, from = at;
}

// The load is the last of a block that may be skipped, so the addition is a branch's target.
static FRAME void guarded(int is_wanted) {
    static unsigned long from;
    unsigned long at = from, sum = 0;
    for (int i = 0; i < STEPS; i++) {
        __asm__ goto("test %0, %0; jz %l1" : : "r"(is_wanted) : "cc" : skipped);
        at = load(at);
    skipped:
        sum = add(sum, at);
    }
    sink = sum, from = at;
}

// The branch waits for memory, and always skips the code before its target.
INLINED int is_linked(unsigned long at) {
    __asm__ goto("cmpl $-1, (%1,%0,4); jne %l2" : : "r"(at), "r"(ring) : "cc" : linked);
    return 0;
linked:
    return 1;
}

static FRAME void skipping(void) {
    unsigned long sum = 0;
    for (unsigned i = 0; i < STEPS; i++) {
        if (!is_linked(i * 1664525 % SLOTS)) never();
        sum = add(sum, i);
    }
    sink = sum;
}

// `entered` directly follows a function that never runs.
__asm__(".text\n"
        ".type unused, @function\nunused: .cfi_startproc; pause; .cfi_endproc\n"
        ".size unused, . - unused\n"
        ".type entered, @function\nentered: .cfi_startproc; ret; .cfi_endproc\n"
        ".size entered, . - entered\n");
void entered(void);

// Each call waits for its target to come from memory.
static FRAME void dispatching(void (**table)(void)) {
    for (unsigned i = 0; i < STEPS; i++) table[i * 1664525 % TARGETS]();
}

INLINED void touch(char *page) { __asm__ volatile("movb $1, %0" : "=m"(*page)); }

static FRAME void faulting(char *pages) {
    unsigned long sum = 0;
    for (unsigned long i = 0; i < PAGES; i++) {
        sum = add(sum, i);
        touch(pages + i * PAGE);
        sum = add(sum, i);
    }
}

INLINED void enter_kernel(void) {
    long number = SYS_getppid;
    __asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11");
}

static FRAME void calling(void) {
    unsigned long sum = 0;
    for (int i = 0; i < STEPS; i++) {
        enter_kernel();
        sum = add(sum, sum);
    }
}

static void case_straight(void) {
    link_ring();
    FOR_MS(600) straight();
}

static void case_guarded(void) {
    link_ring();
    FOR_MS(600) guarded(1);
}

static void case_skipping(void) {
    link_ring();
    FOR_MS(400) skipping();
}

static void case_dispatching(void) {
    static void (*table[TARGETS])(void);
    for (int i = 0; i < TARGETS; i++) table[i] = entered;
    FOR_MS(400) dispatching(table);
}

static void case_faulting(void) {
    FOR_MS(600) {
        char *pages = mmap(NULL, PAGES * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(pages != MAP_FAILED);
        faulting(pages);
        munmap(pages, PAGES * PAGE);
    }
}

static void case_calling(void) { FOR_MS(400) calling(); }

MAIN(CASE(straight), CASE(guarded), CASE(skipping), CASE(dispatching), CASE(faulting), CASE(calling))
