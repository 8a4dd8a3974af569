// Hosts with their own plans for signals. See harness.h.
#include "harness.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <threads.h>

enum { SPARE = 60 }; // the signal that the profiler falls back on
static volatile sig_atomic_t received;
static void count(int) { received++; }

static void *burner(void *result) {
    burn(300);
    return result;
}

// Takes the one signal that is pending, by sigtimedwait or from a signalfd.
static void expect_only(int number, const sigset_t *set, int by_descriptor) {
    if (by_descriptor) {
        struct signalfd_siginfo info[2];
        int file = signalfd(-1, set, 0);
        CHECK(read(file, info, sizeof info) == sizeof *info && (int)info->ssi_signo == number);
        close(file);
    } else {
        struct timespec none = {0};
        CHECK(sigtimedwait(set, NULL, &none) == number);
        CHECK(sigtimedwait(set, NULL, &none) == -1 && errno == EAGAIN);
    }
}

static void serve(int blocked, int sent, int by_descriptor) {
    sigset_t set = change_mask(SIG_BLOCK, blocked), pending;
    pthread_t worker = start(burner, NULL);
    for (int i = 0; i < 100; i++) {
        burn(2);
        CHECK(sigpending(&pending) == 0 && sigisemptyset(&pending));
        CHECK(kill(getpid(), sent) == 0);
        expect_only(sent, &set, by_descriptor);
    }
    join(worker);
    burn(300);
}
static void case_sigwait(void) { serve(0, SIGUSR1, 0); }
static void case_signalfd(void) { serve(0, SIGPROF, 1); }
static void case_waits_for_spare(void) { serve(SPARE, SPARE, 1); }
static void case_waits_for_both(void) { serve(0, SPARE, 1); }

static void case_handles_both(void) {
    handle(SIGPROF, count, 0);
    handle(SPARE, count, 0);
    for (int i = 0; i < 100; i++) {
        burn(4);
        CHECK(raise(SPARE) == 0 && raise(SIGPROF) == 0);
    }
    CHECK(received == 200);
}

static void suspend(int blocked) {
    sigset_t none;
    sigemptyset(&none);
    handle(SPARE, count, 0);
    change_mask(SIG_BLOCK, blocked);
    for (int i = 0; i < 4; i++) {
        burn(100);
        CHECK(raise(SPARE) == 0 && received == i);
        sigsuspend(&none);
        CHECK(received == i + 1 && is_blocked(SPARE));
    }
}
static void case_suspends_for_spare(void) { suspend(SPARE); }
static void case_suspends_for_any(void) { suspend(0); }

// The kernel undoes a handler's change of mask.
static void block_all(int) { change_mask(SIG_BLOCK, 0); }
static void case_mask_restored(void) {
    handle(SIGUSR1, block_all, 0);
    handle(SPARE, count, 0);
    CHECK(raise(SIGUSR1) == 0 && !is_blocked(SPARE));
    CHECK(raise(SPARE) == 0 && received == 1);
    burn(400);
}

static void case_one_shot(void) {
    const int numbers[] = {SIGPROF, SPARE, SIGSEGV, SIGUSR1};
    for (size_t i = 0; i < COUNT(numbers); i++) {
        struct sigaction now;
        handle(numbers[i], count, SA_RESETHAND);
        burn(100);
        CHECK(received == (int)i && raise(numbers[i]) == 0 && received == (int)i + 1);
        CHECK(sigaction(numbers[i], NULL, &now) == 0 && now.sa_handler == SIG_DFL);
    }
}

static void case_resets_all(void) {
    for (int number = 1; number < NSIG; number++) signal(number, SIG_IGN);
    burn(200);
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    burn(200);
}

static sigjmp_buf landing;
static void jump(int) { siglongjmp(landing, 1); }
static void case_longjmp(void) {
    volatile char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    handle(SIGSEGV, jump, SA_ONSTACK);
    for (received = 0; received < 100; received++) {
        if (sigsetjmp(landing, 1)) continue;
        burn(4);
        CHECK(*page && !"the read succeeded");
    }
}

static void *until_cancelled(void *type) {
    pthread_setcanceltype((long)type, NULL);
    pthread_cleanup_push((void (*)(void *))(void (*)(void))count, NULL);
    for (;;) {
        change_mask(SIG_UNBLOCK, SIGUSR1);
        if ((long)type == PTHREAD_CANCEL_DEFERRED) pthread_testcancel();
    }
    pthread_cleanup_pop(0);
}
static void case_cancel(void) {
    for (long i = 0; i < 100; i++) {
        long type = i % 2 ? PTHREAD_CANCEL_ASYNCHRONOUS : PTHREAD_CANCEL_DEFERRED;
        pthread_t thread = start(until_cancelled, (void *)type);
        burn(4);
        CHECK(pthread_cancel(thread) == 0 && join(thread) == PTHREAD_CANCELED);
    }
    CHECK(received > 0);
}

// Too small for the kernel's frame, which does not matter while no signal comes.
static void case_tiny_signal_stack(void) {
    stack_t stack = {.ss_size = 2048}, now;
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages, 4096, PROT_NONE) == 0);
    stack.ss_sp = pages + 4096;
    CHECK(sigaltstack(&stack, NULL) == 0);
    burn(400);
    CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &now) == 0);
    CHECK(now.ss_sp == stack.ss_sp && now.ss_size == stack.ss_size);
    CHECK(sigaltstack(NULL, &now) == 0 && now.ss_flags == SS_DISABLE);
}

static FRAME int overflow(int depth) {
    volatile char frame[256] = {1};
    return depth < 0 ? 0 : overflow(depth + 1) + frame[0];
}
static void case_overflow(void) {
    burn(1000);
    report();
    overflow(0);
}
static void case_overflow_caught(void) {
    static char room[1 << 16];
    CHECK(sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL) == 0);
    handle(SIGSEGV, jump, SA_ONSTACK);
    for (received = 0; received < 5; received++) {
        if (sigsetjmp(landing, 1)) continue;
        burn(120);
        overflow(0);
    }
}

static int c11_burner(void *) {
    burn(70);
    return -7;
}
static void case_c11_threads(void) {
    change_mask(SIG_BLOCK, 0);
    for (int i = 0, result; i < 15; i++) {
        thrd_t thread;
        CHECK(thrd_create(&thread, c11_burner, NULL) == thrd_success);
        CHECK(thrd_join(thread, &result) == thrd_success && result == -7);
    }
}

static void reset_all(void) {
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
}
static void case_fork_handler_resets(void) {
    CHECK(pthread_atfork(NULL, NULL, reset_all) == 0);
    pid_t pid = fork();
    if (pid != 0) return expect_success(pid);
    burn(400);
    report();
    _exit(0);
}

static void raise_spare(int) {
    raise(SPARE);
    CHECK(received == 0);
}
static void case_keeps_its_settings(void) {
    struct sigaction action = {.sa_handler = raise_spare, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    CHECK(siginterrupt(SIGUSR1, 1) == 0);
    handle(SPARE, count, 0);
    signal(SIGPROF, SIG_IGN);
    burn(400);
    CHECK(raise(SIGUSR1) == 0 && received == 1);
    CHECK(sigaction(SIGUSR1, NULL, &action) == 0 && !(action.sa_flags & SA_RESTART));
}

MAIN(CASE(fork_handler_resets), CASE(keeps_its_settings),
     CASE(sigwait), CASE(signalfd), CASE(waits_for_spare), CASE(waits_for_both),
     CASE(handles_both), CASE(suspends_for_spare), CASE(suspends_for_any), CASE(mask_restored),
     CASE(one_shot), CASE(resets_all), CASE(longjmp), CASE(cancel), CASE(tiny_signal_stack),
     CASE(overflow), CASE(overflow_caught), CASE(c11_threads))
