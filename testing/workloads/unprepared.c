// Programs that nobody has prepared for a profiler: unprepared MODE. Each says "ready", checks itself
// until its input ends, and exits with 0 if nothing went wrong.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d, errno %d\n", __LINE__, errno), _exit(1)))
#define KEEP __attribute__((noipa))

static volatile sig_atomic_t done;

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static int has_input(void) {
    return done = done || poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) > 0;
}

// Keeps known values in vector registers and in errno.
KEEP static void compute(void) {
    typedef long Vector __attribute__((vector_size(32)));
    Vector sum = {0}, step = {1, 3, 5, 7};
    errno = 77;
    for (int i = 0; i < 3000000; i++) {
        sum += step;
        __asm__ volatile("" : "+x"(sum), "+x"(step));
    }
    CHECK(*(volatile int *)&errno == 77 && sum[0] == 3000000 && sum[3] == 21000000);
}

KEEP static void *allocate(void *seed) {
    unsigned char *blocks[64];
    for (size_t i = 0; i < 64; i++) {
        CHECK(blocks[i] = malloc(16 + ((size_t)seed + i * 7919) % 9000));
        *(volatile unsigned char *)blocks[i] = i;
    }
    for (size_t i = 0; i < 64; i++) {
        CHECK(*blocks[i] == i);
        free(blocks[i]);
    }
    return NULL;
}

KEEP static void load(void) {
    void *library = dlopen("libm.so.6", RTLD_NOW);
    CHECK(library && dlsym(library, "cos") && dlclose(library) == 0);
}

static void *churn(void *kind) {
    for (size_t round = 0; kind ? !done : !has_input(); round++) {
        for (size_t i = 0; i < 10; i++) allocate((void *)(round + i));
        load();
        if (kind == (void *)2) {
            pthread_t thread;
            CHECK(pthread_create(&thread, NULL, allocate, NULL) == 0 && pthread_detach(thread) == 0);
        }
    }
    return NULL;
}

// It does not go well with malloc, which it may have interrupted. It sets the next alarm itself: with a
// fixed period, a slow CPU would never leave it.
static void linger(int signal) {
    for (volatile int i = 0; i < 300000; i++) (void)signal;
    ualarm(300, 0);
}

KEEP static void work_as_child(void) {
    for (double end = now(CLOCK_THREAD_CPUTIME_ID) + 0.05; now(CLOCK_THREAD_CPUTIME_ID) < end;) compute();
}

KEEP static void work_for_good(void) {
    while (!has_input()) compute();
}

// Its peer waits for two seconds, with the transfer half done.
static void transfer(int sends) {
    static char bytes[4 << 20];
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    if (fork() == 0) {
        CHECK(sends || write(ends[1], bytes, 10) == 10);
        sleep(2);
        _exit((sends ? recv(ends[1], bytes, sizeof bytes, MSG_WAITALL) : write(ends[1], bytes, 90)) < 0);
    }
    CHECK(sends ? write(ends[0], bytes, sizeof bytes) == sizeof bytes : recv(ends[0], bytes, 100, MSG_WAITALL) == 100);
}

static void await_input(void) {
    while (!has_input()) usleep(10000);
}

static void run_as_coroutine(void) {
#ifdef __GLIBC__
    struct {
        volatile char neighbours[64 << 10];
        char stack[8 << 10];
    } area = {0};
    static ucontext_t outside, inside;
    has_input(), usleep(1), getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = area.stack, .ss_size = sizeof area.stack};
    inside.uc_link = &outside;
    makecontext(&inside, await_input, 0);
    swapcontext(&outside, &inside);
    for (size_t i = 0; i < sizeof area.neighbours; i++) CHECK(area.neighbours[i] == 0);
#endif
}

static void forbid(int number, unsigned action) {
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1),
                                  BPF_STMT(BPF_RET, action), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, 2, &(struct sock_fprog){4, rules}) == 0);
}

#define IS(name) (strcmp(mode, name) == 0)

int main(int count, char **arguments) {
    const char *mode = count > 1 ? arguments[1] : "";
    if (IS("child")) return work_as_child(), getenv("LD_PRELOAD") || getenv("STACKTICK_FOLLOW");
    if (IS("strict")) forbid(SYS_timer_create, SECCOMP_RET_KILL);
    if (IS("lenient")) forbid(SYS_mincore, SECCOMP_RET_KILL);
    if (IS("master") && fork() == 0) return CHECK(getuid() || setuid(65534) == 0), work_for_good(), 0;
    puts("ready");
    fflush(stdout);
    if (IS("epoll")) {
        struct epoll_event event = {EPOLLIN, {0}};
        int set = epoll_create1(0);
        CHECK(epoll_ctl(set, EPOLL_CTL_ADD, 0, &event) == 0 && epoll_wait(set, &event, 1, 600000) == 1);
    } else if (IS("write") || IS("waitall")) {
        transfer(IS("write"));
        await_input();
    } else if (IS("coroutine")) {
        run_as_coroutine();
    } else if (IS("traps")) {
        __builtin_ia32_ldmxcsr(0);
        await_input();
    } else if (IS("late")) {
        // It forks a worker when it is told to.
        CHECK(read(0, &count, 1) == 1);
        if (fork() == 0) return work_for_good(), 0;
        CHECK(wait(&count) > 0 && count == 0);
    } else if (IS("read")) {
        CHECK(read(0, &count, 1) == 0);
    } else if (IS("sleep")) {
        double start = now(CLOCK_MONOTONIC);
        CHECK(nanosleep(&(struct timespec){4, 0}, NULL) == 0);
        printf("slept=%f\n", now(CLOCK_MONOTONIC) - start);
    } else if (IS("churn") || IS("threads") || IS("handler")) {
        pthread_t threads[2];
        long started = IS("threads") ? 2 : 0;
        for (long i = 0; i < started; i++) CHECK(pthread_create(&threads[i], NULL, churn, (void *)(i + 1)) == 0);
        if (IS("handler")) signal(SIGALRM, linger), ualarm(300, 0);
        churn(NULL);
        while (started) pthread_join(threads[--started], NULL);
    } else if (IS("master")) {
        // Its children come and go, and every other one starts a program.
        for (int round = 0, status; !has_input(); round++) {
            pid_t child = fork();
            if (child == 0 && round % 2) execle(arguments[0], "helper", "child", NULL, (char *[]){NULL});
            if (child == 0) return work_as_child(), 0;
            CHECK(waitpid(child, &status, 0) == child && status == 0);
        }
    } else {
        work_for_good();
    }
    return 0;
}
