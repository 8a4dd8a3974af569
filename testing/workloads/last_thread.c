// The last thread to end is one that the C library started. Its output is still in a buffer then.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

static timer_t timer;

static void on_timer(union sigval unused) {
    (void)unused;
    puts("ok");
    timer_delete(timer);
}

int main(void) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_timer};
    struct itimerspec soon = {.it_value.tv_nsec = 300000000};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) || timer_settime(timer, 0, &soon, NULL)) return 1;
    pthread_exit(NULL);
}
