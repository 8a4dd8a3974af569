// Programs that mostly wait. A timed function prints "NAME=MILLISECONDS". See harness.h.
#include "harness.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>

static long now_ns(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000L + t.tv_nsec;
}

// Any interruption fails the check.
#define TIMED(name, attribute, wait) \
    static long name##_ns; \
    static FRAME attribute void name(int ms) { \
        long start = now_ns(); \
        CHECK(wait); \
        name##_ns += now_ns() - start; \
    }
#define WITH_FRAME_POINTER __attribute__((optimize("O0", "no-omit-frame-pointer")))

static int epoll;
static struct epoll_event event;
TIMED(sleeps, , usleep(ms * 1000) == 0)
TIMED(polls, WITH_FRAME_POINTER, poll(NULL, 0, ms) == 0)
TIMED(awaits_events, WITH_FRAME_POINTER, epoll_wait(epoll, &event, 1, ms) == 0)
TIMED(computes, , (burn(ms), 1))

static void case_mixed(void) {
    epoll = epoll_create1(0);
    for (int round = 0; round < 10; round++) {
        sleeps(120);
        polls(80);
        computes(60);
        awaits_events(60);
    }
    printf("sleeps=%ld\npolls=%ld\nawaits_events=%ld\ncomputes=%ld\n", sleeps_ns / 1000000,
           polls_ns / 1000000, awaits_events_ns / 1000000, computes_ns / 1000000);
}

// Always on its way into a wait or out of one.
static void case_restless(void) {
    static char zeros[1 << 18];
    FILE *source = fopen("/dev/zero", "r");
    epoll = epoll_create1(0);
    for (long end = now_ns() + 1500000000; now_ns() < end;) {
        SPIN(100000)
        CHECK(read(fileno(source), zeros, sizeof zeros) == sizeof zeros);
        CHECK(usleep(20) == 0 && poll(NULL, 0, 0) == 0 && epoll_wait(epoll, &event, 1, 0) == 0);
    }
}

static sem_t work;

static FRAME void *idles(void *unused) {
    CHECK(sem_wait(&work) == 0);
    return unused;
}

static FRAME void *naps(void *unused) {
    sleeps(atoi(arguments[1]));
    return unused;
}

// Takes the number of idle threads, and the milliseconds for which one more sleeps.
static void case_pool(void) {
    for (int left = atoi(arguments[0]); left > 0; left--) start(idles, NULL);
    join(start(naps, NULL));
    printf("sleeps=%ld\n", sleeps_ns / 1000000);
}

static FRAME void in_user_mode(void) {
    SPIN(2000000)
}

static FRAME void in_system_calls(int source) {
    static char noise[1 << 16];
    for (int left = 10; left > 0; left--) CHECK(read(source, noise, sizeof noise) == sizeof noise);
}

static FRAME void in_page_faults(void) {
    enum { SIZE = 2 << 20 };
    volatile char *pages = mmap(NULL, SIZE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, SIZE, MADV_NOHUGEPAGE);
    for (int at = 0; at < SIZE; at += 4096) pages[at] = 1;
    munmap((void *)pages, SIZE);
    NO_TAIL_CALL();
}

#define FOR_CPU_TIME(name, ...) \
    do { \
        long start = thread_cpu_ns(); \
        while (thread_cpu_ns() - start < 700000000) \
            for (int left = 10; left > 0; left--) name(__VA_ARGS__); \
        printf(#name "=%ld\n", (thread_cpu_ns() - start) / 1000000); \
    } while (0)

static void case_modes(void) {
    int source = fileno(fopen("/dev/urandom", "r"));
    FOR_CPU_TIME(in_user_mode);
    FOR_CPU_TIME(in_system_calls, source);
    FOR_CPU_TIME(in_page_faults);
}

static void case_late_claim(void) {
    burn(400);
    change_mask(SIG_BLOCK, SIGPROF);
    burn(200);
    sigset_t pending;
    CHECK(sigpending(&pending) == 0 && !sigismember(&pending, SIGPROF));
}

static void case_stopped(void) {
    long start = now_ns();
    char command[128];
    snprintf(command, sizeof command, "(sleep 0.2; kill -STOP %1$d; sleep 1; kill -CONT %1$d) &", getpid());
    CHECK(system(command) == 0);
    burn(800);
    printf("all=%ld\n", (now_ns() - start) / 1000000);
}

static void case_hidden(void) {
    CHECK(getuid() != 0 || setuid(65534) == 0);
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    long start = now_ns();
    burn(700);
    sleeps(700);
    printf("all=%ld\n", (now_ns() - start) / 1000000);
}

MAIN(CASE(stopped), CASE(hidden), CASE(late_claim), CASE(mixed), CASE(restless), CASE(pool), CASE(modes))
