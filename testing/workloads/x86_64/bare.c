// Code without unwind rules: assembly, and C if it is built without unwind tables. See harness.h.
#include "../harness.h"

#define FOR_MS(ms) for (long end_ = thread_cpu_ns() + (ms) * 1000000L; thread_cpu_ns() < end_;)
#define ROUNDS 1000000

static volatile unsigned long state;

// None has a size.
__asm__(".text\n"
        // As OpenBLAS's kernels: it aligns its stack, and computes in the frame pointer.
        ".p2align 4; .globl kernel\nkernel:\n"
        "sub $24, %rsp; mov %rbx, (%rsp); mov %rbp, 8(%rsp)\n"
        "mov %rsp, %rbx; sub $8192, %rsp; and $-4096, %rsp\n"
        "kernel_loop: .rept 100; imul %rbp, %rbp; .endr\n"
        "sub $100, %rdi; jg kernel_loop\n"
        "mov %rbx, %rsp; mov (%rsp), %rbx; mov 8(%rsp), %rbp; add $24, %rsp; ret\n"
        // It leaves the frame pointer to its caller, and its end is far away.
        ".p2align 4; .type long_leaf, @function\nlong_leaf:\n"
        "1: .rept 200; imul %rax, %rax; .endr\n"
        "sub $200, %rdi; jg 1b; ret\n"
        // Nothing in it says where its return address is.
        ".p2align 4; .type secretive, @function\nsecretive:\n"
        "1: dec %rdi; jnz 1b\n"
        "pop %rax; jmp *%rax\n");
void kernel(long), long_leaf(long), secretive(long);

static FRAME void inner(long rounds) {
    for (long i = 0; i < rounds; i++) state = state * 31 + i;
}

// The compiler gives it no frame at all, as it knows that `inner` needs no alignment.
static __attribute__((noinline)) void leaf(void) {
    for (long i = 0; i < ROUNDS; i++) state = state * 31 + i;
}

static __attribute__((noinline)) void frameless(void) {
    leaf();
    state++;
}

static FRAME void sized(long size) {
    volatile char buffer[size];
    buffer[0] = 1;
    inner(ROUNDS);
    state += buffer[0];
}

static FRAME void outer(void (*work)(long)) {
    work(ROUNDS);
    state++;
}

static FRAME __attribute__((noreturn)) void endless(void) {
    FOR_MS(400) inner(ROUNDS);
    puts("ok");
    exit(0);
}

static void case_c(void) {
    FOR_MS(400) frameless(), sized(100);
}

static void case_kernel(void) { FOR_MS(300) outer(kernel); }
static void case_long_leaf(void) { FOR_MS(300) outer(long_leaf); }
static void case_secretive(void) { FOR_MS(300) outer(secretive); }
static void case_endless(void) { endless(); }

MAIN(CASE(c), CASE(kernel), CASE(long_leaf), CASE(secretive), CASE(endless))
