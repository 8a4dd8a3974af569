// What the self-checking workloads share. A case spends its CPU time in burn(), and the program
// then prints "ok", and "burn_ms=N" on stderr.
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))        // never inlined, cloned or merged
#define NO_TAIL_CALL() __asm__ volatile("") // keeps the caller on the stack
#define CHECK(cond) ((cond) ? (void)0 : fail(#cond, __LINE__))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define SPIN(rounds) \
    for (uint64_t i_ = 0, x_ = 1; i_ < (rounds); i_++) { \
        x_ = x_ * 6364136223846793005u + 1; \
        __asm__ volatile("" : "+r"(x_)); \
    }

static long burned_ns;
static char **arguments; // those after the case's name

static inline void fail(const char *what, int line) {
    fprintf(stderr, "FAIL line %d: %s (%s)\n", line, what, strerror(errno));
    _exit(1);
}

static inline long thread_cpu_ns(void) {
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec * 1000000000L + t.tv_nsec;
}

#ifdef __cplusplus
extern "C"
#endif
FRAME void burn(long ms) {
    // Seldom reads the clock, as a busy scheduler would switch there, and so between two ticks.
    long start = thread_cpu_ns(), used = 0;
    for (long left; (left = ms * 1000000 - used) > 0; used = thread_cpu_ns() - start)
        SPIN((uint64_t)left / 4 + 50000)
    __atomic_fetch_add(&burned_ns, used, __ATOMIC_RELAXED);
}

static inline void report(void) {
    fprintf(stderr, "burn_ms=%ld\n", burned_ns / 1000000);
    burned_ns = 0;
}

static inline pthread_t start(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static inline void *join(pthread_t thread) {
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

static inline void expect_success(pid_t pid) {
    int status;
    CHECK(pid > 0 && waitpid(pid, &status, 0) == pid);
    CHECK(status == 0);
}

static inline void handle(int number, void (*handler)(int), int flags) {
    struct sigaction action;
    memset(&action, 0, sizeof action);
    action.sa_handler = handler;
    action.sa_flags = flags;
    CHECK(sigaction(number, &action, NULL) == 0);
}

// Signal 0 stands for all.
static inline sigset_t change_mask(int how, int number) {
    sigset_t set;
    sigemptyset(&set);
    number ? sigaddset(&set, number) : sigfillset(&set);
    CHECK(pthread_sigmask(how, &set, NULL) == 0);
    return set;
}

static inline int is_blocked(int number) {
    sigset_t mask;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
    return sigismember(&mask, number);
}

#define CASE(name) {#name, case_##name}
#define MAIN(...) \
    int main(int argc, char **argv) { \
        static const struct { const char *name; void (*run)(void); } cases[] = {__VA_ARGS__}; \
        alarm(600); /* a deadlock must fail, not hang */ \
        for (size_t i = 0; argc > 1 && i < COUNT(cases); i++) { \
            if (strcmp(argv[1], cases[i].name) != 0) continue; \
            arguments = argv + 2; \
            cases[i].run(); \
            report(); \
            return puts("ok") < 0; \
        } \
        for (size_t i = 0; i < COUNT(cases); i++) puts(cases[i].name); \
        return 2; \
    }
