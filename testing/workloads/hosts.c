// Legitimate but awkward programs that a sampling profiler must not harm.
//
//   gcc -O2 -g -fomit-frame-pointer -pthread hosts.c -o hosts -ldl -lm
//   ./hosts CASE
//
// Each case spends about 1 s of CPU in burn_<case>, prints "ok" and exits 0.
// sigkill, segv and abort die of their signal instead. Every process writes
// "burn_ms=N" to stderr: the CPU time it really spent in burn_<case>.
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))       // never inlined, cloned or merged
#define NO_TAIL_CALL() __asm__ volatile("") // keeps the caller on the stack
#define CHECK(cond) ((cond) ? (void)0 : fail(#cond, __LINE__))
#define COUNT(array) (sizeof(array) / sizeof *(array))

static const char *option; // optional second argument
static atomic_long burned_ns;
static atomic_int done;

static _Noreturn void fail(const char *what, int line) {
    fprintf(stderr, "FAIL line %d: %s\n", line, what);
    exit(1);
}

static long thread_cpu_ns(void) {
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec * 1000000000L + t.tv_nsec;
}

// Roughly 0.1 ms of arithmetic, with no calls and no stack use.
#define SPIN() \
    for (uint64_t i_ = 0, x_ = 1; i_ < 100000; i_++) { \
        x_ = x_ * 6364136223846793005u + 1; \
        __asm__ volatile("" : "+r"(x_)); \
    }

// Defines burn_<name>(ms), which repeats `step` for ms of thread CPU time.
#define BURN_WITH(name, step) \
    FRAME void burn_##name(long ms) { \
        long start = thread_cpu_ns(), used; \
        do { step; } while ((used = thread_cpu_ns() - start) < ms * 1000000); \
        burned_ns += used; \
    }
#define BURN(name) BURN_WITH(name, SPIN())

static void report(void) { fprintf(stderr, "burn_ms=%ld\n", burned_ns / 1000000); }

static void ok(void) {
    report();
    puts("ok");
    fflush(stdout);
}

static pthread_t start(void *(*body)(void *), void *arg) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, arg) == 0);
    return thread;
}

static void join(pthread_t thread) { CHECK(pthread_join(thread, NULL) == 0); }

static void expect_exit(pid_t pid, int code) {
    int status;
    CHECK(pid > 0 && waitpid(pid, &status, 0) == pid);
    if (WIFSIGNALED(status)) fprintf(stderr, "child_signal=%d\n", WTERMSIG(status));
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == code);
}

static void handle(int sig, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    CHECK(sigaction(sig, &action, NULL) == 0);
}

// Memory with an inaccessible page below it, so that an overflow is loud.
static void *guarded(size_t size) {
    size_t page = getpagesize();
    char *p = mmap(NULL, page + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(p != MAP_FAILED && mprotect(p + page, size, PROT_READ | PROT_WRITE) == 0);
    return p + page;
}

// ---- Control: nothing awkward.

BURN(plain)
static void case_plain(void) {
    burn_plain(1000);
    NO_TAIL_CALL();
}

// ---- Endings that skip atexit handlers and destructors.

BURN(sigkill)
static void case_sigkill(void) {
    burn_sigkill(1000);
    report();
    raise(SIGKILL);
}

BURN(segv)
static void case_segv(void) {
    static volatile int *volatile null;
    burn_segv(1000);
    report();
    *null = 1;
}

BURN(exit_raw)
static void case_exit_raw(void) {
    burn_exit_raw(1000);
    ok();
    _exit(0);
}

BURN(abort)
static void case_abort(void) {
    burn_abort(1000);
    report();
    abort();
}

// ---- Processes.

BURN(fork)
static void case_fork(void) {
    pid_t children[2];
    for (size_t i = 0; i < COUNT(children); i++) {
        if ((children[i] = fork()) == 0) {
            burn_fork(500);
            report();
            exit(0);
        }
    }
    for (size_t i = 0; i < COUNT(children); i++) expect_exit(children[i], 0);
}

BURN(exec)
static void case_exec(void) {
    burn_exec(500);
    if (option) return; // second image
    report();
    execl("/proc/self/exe", "hosts", "exec", "again", (char *)NULL);
    CHECK(!"execl returned");
}

static FRAME pid_t vfork_exec(char **argv) {
    pid_t pid = vfork();
    if (pid == 0) {
        execv(argv[0], argv);
        _exit(127);
    }
    return pid;
}

BURN(spawn)
static void case_spawn(void) {
    char *argv[] = {"/bin/true", NULL};
    for (int i = 0; i < 10; i++) {
        burn_spawn(100);
        pid_t pid;
        CHECK(posix_spawn(&pid, argv[0], NULL, NULL, argv, environ) == 0);
        expect_exit(pid, 0);
        expect_exit(vfork_exec(argv), 0);
        int status = system("exit 7");
        CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7);
    }
    CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD); // no strange children
}

// The first process exits at once. The daemon keeps stdout: read it to EOF.
BURN(daemon)
static void case_daemon(void) {
    for (int i = 0; i < 2; i++) {
        pid_t pid = fork();
        CHECK(pid >= 0);
        if (pid > 0) exit(0);
        alarm(15); // a new session is out of reach of timeout(1)
        if (i == 0) CHECK(setsid() > 0);
    }
    burn_daemon(1000);
    NO_TAIL_CALL();
}

BURN(chdir)
static void case_chdir(void) {
    char cwd[PATH_MAX];
    const char *target = option ? option : "/";
    CHECK(chdir(target) == 0);
    burn_chdir(1000);
    CHECK(getcwd(cwd, sizeof cwd) && strcmp(cwd, target) == 0);
}

// Reuses every low descriptor number. The check is repeated by a child that
// outlives us, because a profiler may write only while the process exits.
static const char known[] = "known bytes\n";
static int untouched(int fd) {
    char data[64];
    return pread(fd, data, sizeof data, 0) == sizeof known &&
           memcmp(data, known, sizeof known) == 0;
}

BURN(close_fds)
static void case_close_fds(void) {
    int files[16], alive[2];
    for (int fd = 3; fd < 65536; fd++) close(fd);
    for (size_t i = 0; i < COUNT(files); i++) {
        char path[] = "hosts-XXXXXX";
        CHECK((files[i] = mkstemp(path)) >= 0 && unlink(path) == 0);
        CHECK(write(files[i], known, sizeof known) == sizeof known);
    }
    burn_close_fds(1000);
    for (size_t i = 0; i < COUNT(files); i++) CHECK(untouched(files[i]));
    report();

    CHECK(pipe(alive) == 0);
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid > 0) exit(0);
    char byte;
    alarm(15);
    close(alive[1]);
    while (read(alive[0], &byte, 1) != 0) {}
    int clean = 1;
    for (size_t i = 0; i < COUNT(files); i++) clean &= untouched(files[i]);
    dprintf(clean ? 1 : 2, clean ? "ok\n" : "FAIL: file changed during exit\n");
    _exit(!clean);
}

// ---- Threads.

BURN(short_threads)
static void *short_thread(void *arg) {
    burn_short_threads(1);
    return arg;
}
static void case_short_threads(void) {
    for (int i = 0; i < 1000; i++) join(start(short_thread, NULL));
}

// The least that glibc allows.
#ifdef __aarch64__
enum { TINY_STACK = 131072 };
#else
enum { TINY_STACK = 16384 };
#endif

// Leaves `option` (default 2048) bytes of the requested stack size unused.
BURN(tiny_stack)
static void *tiny_thread(void *arg) {
    pthread_attr_t attr;
    void *low;
    size_t size;
    CHECK(pthread_getattr_np(pthread_self(), &attr) == 0);
    CHECK(pthread_attr_getstack(&attr, &low, &size) == 0);
    pthread_attr_destroy(&attr);
    long used = (char *)low + size - (char *)&attr;
    long fill = TINY_STACK - used - (option ? atol(option) : 2048);
    CHECK(fill > 0);
    volatile char *block = alloca(fill);
    for (long i = 0; i < fill; i++) block[i] = 0x5a;
    burn_tiny_stack(1000);
    for (long i = 0; i < fill; i++) CHECK(block[i] == 0x5a);
    return arg;
}
static void case_tiny_stack(void) {
    pthread_attr_t attr;
    pthread_t thread;
    thread_cpu_ns(); // lazy binding needs stack too: do it here
    pthread_attr_init(&attr);
    CHECK(pthread_attr_setstacksize(&attr, TINY_STACK) == 0);
    CHECK(pthread_create(&thread, &attr, tiny_thread, NULL) == 0);
    join(thread);
}

BURN(main_exits)
static void *last_thread(void *arg) {
    burn_main_exits(1000);
    ok();
    return arg;
}
static void case_main_exits(void) {
    start(last_thread, NULL);
    pthread_exit(NULL); // a live profiler thread would keep the process forever
}

// ---- Locks that a signal handler must not take.

static void *churn_libraries(void *arg) {
    long rounds = 0;
    for (; !done; rounds++) {
        void *m = dlopen("libm.so.6", RTLD_NOW);
        CHECK(m);
        double (*cosine)(double) = dlsym(m, "cos");
        CHECK(cosine && cosine(0) == 1);
#ifdef __GLIBC__
        void *z = dlopen("libz.so.1", RTLD_NOW);
        CHECK(z);
        unsigned long (*crc)(unsigned long, const char *, unsigned) = dlsym(z, "crc32");
        CHECK(crc && crc(0, "123456789", 9) == 0xcbf43926 && dlclose(z) == 0);
#endif
        CHECK(dlclose(m) == 0);
    }
    fprintf(stderr, "rounds=%ld\n", rounds);
    return arg;
}

BURN(dlopen_churn)
static void *dlopen_burner(void *arg) {
    burn_dlopen_churn(500);
    return arg;
}
static void case_dlopen_churn(void) {
    pthread_t churn = start(churn_libraries, NULL), burner = start(dlopen_burner, NULL);
    burn_dlopen_churn(500);
    join(burner);
    done = 1;
    join(churn);
}

static FRAME void malloc_round(void) {
    volatile unsigned char *blocks[256];
    for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK((blocks[i] = malloc(16 + i * 37 % 4096)) != NULL);
        *blocks[i] = i;
    }
    for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK(*blocks[i] == i);
        free((void *)blocks[i]);
    }
}

BURN_WITH(malloc_storm, for (int i = 0; i < 8; i++) malloc_round())
static void *malloc_thread(void *arg) {
    burn_malloc_storm(500);
    return arg;
}
static void case_malloc_storm(void) {
    pthread_t thread = start(malloc_thread, NULL);
    burn_malloc_storm(500);
    join(thread);
}

// ---- Signals.

// The worker inherits the full mask; main sets it explicitly.
BURN(blocked)
static void *blocked_thread(void *arg) {
    sigset_t mask;
    burn_blocked(500);
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
    CHECK(sigismember(&mask, SIGTERM) && sigismember(&mask, SIGUSR1));
    return arg;
}
static void case_blocked(void) {
    sigset_t all;
    sigfillset(&all);
    CHECK(pthread_sigmask(SIG_SETMASK, &all, NULL) == 0);
    pthread_t thread = start(blocked_thread, NULL);
    blocked_thread(NULL);
    join(thread);
}

static atomic_int ticks;
static void on_sigprof(int, siginfo_t *, void *) { ticks++; }

// What setitimer goes by. It counts the kernel's ticks, so on a busy machine it is not CPU time.
static long profiling_clock_ms(void) {
    struct timespec t;
    CHECK(clock_gettime(-8, &t) == 0);
    return t.tv_sec * 1000 + t.tv_nsec / 1000000;
}

BURN(own_sigprof)
static void case_own_sigprof(void) {
    struct itimerval every_10ms = {{0, 10000}, {0, 10000}}, off = {0};
    handle(SIGPROF, on_sigprof, SA_RESTART);
    CHECK(setitimer(ITIMER_PROF, &every_10ms, NULL) == 0);
    long start = profiling_clock_ms();
    burn_own_sigprof(1000);
    long due = (profiling_clock_ms() - start) / 10;
    CHECK(setitimer(ITIMER_PROF, &off, NULL) == 0);
    fprintf(stderr, "ticks=%d\n", ticks);
    CHECK(due > 10 && labs(ticks - due) <= 2 + due / 20);
}

// A write barrier, as garbage collectors use.
static volatile char *barrier;
static atomic_long faults, writes;
static void on_segv(int, siginfo_t *info, void *) {
    if (info->si_addr != barrier) _exit(3); // somebody else's fault
    faults++;
    mprotect((void *)barrier, 1, PROT_READ | PROT_WRITE);
}

BURN_WITH(own_segv, SPIN(); mprotect((void *)barrier, 1, PROT_NONE); *barrier = 1; writes++)
static void case_own_segv(void) {
    barrier = guarded(1);
    handle(SIGSEGV, on_segv, 0);
    burn_own_segv(1000);
    CHECK(faults == writes);
}

// SA_RESTART restarts none of these three calls.
static atomic_int interrupted;
static void *sleeper(void *kind) {
    struct timespec two_ms = {0, 2000000};
    struct epoll_event event;
    int epoll = epoll_create1(0);
    CHECK(epoll >= 0);
    while (!done) {
        int result = kind == (void *)0   ? nanosleep(&two_ms, NULL)
                     : kind == (void *)1 ? poll(NULL, 0, 2)
                                         : epoll_wait(epoll, &event, 1, 2);
        if (result < 0 && errno == EINTR) interrupted++;
    }
    close(epoll);
    return NULL;
}

BURN(eintr)
static void *eintr_burner(void *arg) {
    burn_eintr(1000);
    done = 1;
    return arg;
}
static void case_eintr(void) {
    pthread_t threads[] = {start(sleeper, (void *)1), start(sleeper, (void *)2),
                           start(eintr_burner, NULL)};
    sleeper((void *)0); // main sleeps too: process-wide signals favour it
    for (size_t i = 0; i < COUNT(threads); i++) join(threads[i]);
    fprintf(stderr, "eintr=%d\n", interrupted);
    CHECK(interrupted == 0);
}

#define ERRNO (*(volatile int *)&errno)
BURN_WITH(errno, ERRNO = 12345; SPIN(); CHECK(ERRNO == 12345))
static void case_errno(void) {
    burn_errno(1000);
    NO_TAIL_CALL();
}

// ---- Unusual stacks.

#ifdef __GLIBC__
static ucontext_t scheduler, fibers[4];
static int fibers_finished;

BURN(fibers)
static FRAME void fiber_entry(int id) {
    for (int i = 0; i < 250; i++) {
        burn_fibers(1);
        CHECK(swapcontext(&fibers[id], &scheduler) == 0);
    }
    fibers_finished++;
}
static FRAME void make_fiber(int id) {
    CHECK(getcontext(&fibers[id]) == 0);
    fibers[id].uc_stack = (stack_t){.ss_sp = guarded(65536), .ss_size = 65536};
    fibers[id].uc_link = &scheduler;
    makecontext(&fibers[id], (void (*)(void))fiber_entry, 1, id);
}
static void case_fibers(void) {
    for (size_t i = 0; i < COUNT(fibers); i++) make_fiber(i);
    for (size_t turn = 0; turn < 251 * COUNT(fibers); turn++)
        CHECK(swapcontext(&scheduler, &fibers[turn % COUNT(fibers)]) == 0);
    CHECK(fibers_finished == COUNT(fibers));
}
#else
static void case_fibers(void) { CHECK(!"musl has no makecontext"); }
#endif

BURN(deep)
static FRAME int recurse(int depth) {
    if (depth == 0) {
        burn_deep(1000);
        return 0;
    }
    int below = recurse(depth - 1);
    NO_TAIL_CALL();
    return below + 1;
}
static void case_deep(void) { CHECK(recurse(5000) == 5000); }

BURN(in_handler)
static void on_usr1(int, siginfo_t *, void *) {
    stack_t now;
    burn_in_handler(1000);
    done = sigaltstack(NULL, &now) == 0 && (now.ss_flags & SS_ONSTACK);
}
static void case_in_handler(void) {
    stack_t stack = {.ss_sp = guarded(65536), .ss_size = 65536};
    CHECK(sigaltstack(&stack, NULL) == 0);
    handle(SIGUSR1, on_usr1, SA_ONSTACK);
    raise(SIGUSR1);
    CHECK(done);
}

#define CASE(name) {#name, case_##name}
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(plain),        CASE(sigkill),       CASE(segv),       CASE(exit_raw),
    CASE(abort),        CASE(fork),          CASE(exec),       CASE(spawn),
    CASE(daemon),       CASE(chdir),         CASE(close_fds),  CASE(short_threads),
    CASE(tiny_stack),   CASE(main_exits),    CASE(dlopen_churn), CASE(malloc_storm),
    CASE(blocked),      CASE(own_sigprof),   CASE(own_segv),   CASE(eintr),
    CASE(errno),        CASE(fibers),        CASE(deep),       CASE(in_handler),
};

int main(int argc, char **argv) {
    option = argc > 2 ? argv[2] : NULL;
    for (size_t i = 0; argc > 1 && i < COUNT(cases); i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            ok();
            return 0;
        }
    }
    fputs("usage: hosts CASE, one of:\n", stderr);
    for (size_t i = 0; i < COUNT(cases); i++) puts(cases[i].name);
    return 2;
}
