// Hosts whose signal handlers throw. Build with -fnon-call-exceptions. See harness.h.
#include "harness.h"

static void throw_number(int number) { throw number; }

static FRAME int load(volatile int *address) { return *address; }

static void expect_throws(int number, void (*provoke)()) {
    handle(number, throw_number, SA_NODEFER);
    for (int i = 0; i < 100; i++) {
        burn(4);
        try {
            provoke();
            CHECK(!"nothing was thrown");
        } catch (int thrown) {
            CHECK(thrown == number);
        }
    }
}

static void case_from_fault() {
    expect_throws(SIGSEGV, [] { load(nullptr); });
}

// The handler runs inside the call that unblocks its signal.
static void case_from_unblocking() {
    expect_throws(SIGUSR1, [] {
        using Change = int (*)(int, const sigset_t *, sigset_t *);
        static volatile Change may_throw = pthread_sigmask;
        sigset_t set = change_mask(SIG_BLOCK, SIGUSR1);
        raise(SIGUSR1);
        may_throw(SIG_UNBLOCK, &set, nullptr);
    });
}

MAIN(CASE(from_fault), CASE(from_unblocking))
