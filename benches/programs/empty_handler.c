// The floor under any signal-based profiler: a CPU timer for each thread, and a handler that does
// nothing. Preload it, with EMPTY_INTERVAL_NS set.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct start { void *(*routine)(void *); void *argument; };

static void nothing(int) {}

static timer_t arm(void) {
    long interval = atol(getenv("EMPTY_INTERVAL_NS"));
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF, ._sigev_un._tid = gettid()};
    timer_t timer;
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) != 0) abort();
    timer_settime(timer, 0, &(struct itimerspec){{0, interval}, {0, interval}}, NULL);
    return timer;
}

static void *begin(void *given) {
    struct start start = *(struct start *)given;
    free(given);
    timer_t timer = arm();
    void *result = start.routine(start.argument);
    timer_delete(timer);
    return result;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument) {
    __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");
    struct start *start = malloc(sizeof *start);
    *start = (struct start){routine, argument};
    return real(thread, attributes, begin, start);
}

__attribute__((constructor)) static void install(void) {
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = nothing, .sa_flags = SA_RESTART}, NULL);
    arm();
}
