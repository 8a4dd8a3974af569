// A library with a thread that waits for every signal, and ends the process when it gets one.
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <unistd.h>

static __attribute__((noipa)) void *awaits_signals(void *unused) {
    sigset_t all;
    int number;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    if (sigwait(&all, &number) == 0) _exit(number);
    return unused;
}

__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, awaits_signals, NULL);
}
