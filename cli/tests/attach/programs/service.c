// Threads that wait in known places until the input ends:
// service [busy] [awkward] [sleepy] [stuck]. It echoes its input, and reports any signal.
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static sem_t started, never;
static volatile unsigned long sink;

KEPT static void wait_for_ever(void) {
    sem_post(&started);
    while (!sink || sem_wait(&never)) sink++;
}

KEPT static void inner(void) {
    printf("return=%p\nframe=%p\n", __builtin_return_address(0), __builtin_dwarf_cfa());
    wait_for_ever();
    sink++;
}

__attribute__((always_inline)) static inline void middle(void) {
    inner();
    sink++;
}

KEPT static void *outer(void *unused) {
    middle();
    return unused;
}

KEPT static void *spin(void *unused) {
    sem_post(&started);
    for (;;) sink++;
    return unused;
}

KEPT static void *await_signals(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    sem_post(&started);
    for (int signal; sigwait(&all, &signal) == 0;) printf("got signal %d\n", signal);
    return unused;
}

KEPT static void *block_politely(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    wait_for_ever();
    return unused;
}

KEPT static void *block_directly(void *unused) {
    unsigned long all = ~0UL;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof all);
    return spin(unused);
}

// The parent of a vfork takes no signal until its child ends.
KEPT static void *stick(void *unused) {
    if (vfork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sem_post(&started);
        for (;;) pause();
    }
    return unused;
}

// Each of these ends with EINTR after any handler, whatever SA_RESTART says.
KEPT static void *doze(void *unused) {
    static int next;
    int way = next++;
    struct timespec later = {time(NULL) + 3600, 0};
    sigset_t none;
    sigemptyset(&none);
    sem_post(&started);
    switch (way) {
    case 0: sleep(3600); break;
    case 1: pause(); break;
    case 2: poll(NULL, 0, -1); break;
    case 3: select(0, NULL, NULL, NULL, &(struct timeval){3600, 0}); break;
    case 4: epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1); break;
    case 5: clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &later, NULL); break;
    case 6: sem_timedwait(&never, &later); break;
    case 7: usleep(3600000000); break;
    case 8: poll(NULL, 0, 3600000); break;
    default: sigsuspend(&none);
    }
    printf("sleep %d was cut short\n", way);
    return unused;
}

// Only the thread's own registers lead out of this, so it has to be signalled.
#ifdef __aarch64__
void pause_off_register(void);
__asm__(".type pause_off_register, %function\n pause_off_register: .cfi_startproc\n"
        "mov x9, sp\n .cfi_def_cfa x9, 0\n mov x0, #0\n mov x1, #0\n mov x2, #0\n mov x3, #0\n"
        "mov x8, #73\n svc #0\n ret\n .cfi_endproc\n .size pause_off_register, . - pause_off_register");
#else
__attribute__((naked)) static void pause_off_register(void) {
    __asm__(".cfi_def_cfa rbx, 16\n push %rbx\n mov %rsp, %rbx\n mov $34, %eax\n syscall\n"
            "pop %rbx\n ret");
}
#endif

KEPT static void *hide(void *unused) {
    sem_post(&started);
    pause_off_register();
    puts("the pause was cut short");
    return unused;
}

static void start(const char *name, void *(*routine)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, routine, NULL);
    pthread_setname_np(thread, name);
    sem_wait(&started);
}

static void on_quit(int signal) {
    sink += signal + write(1, "got SIGQUIT\n", 12);
}

int main(int count, char **words) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGQUIT, on_quit);
    sem_init(&started, 0, 0);
    sem_init(&never, 0, 0);
    start("waiter\033[2J", outer);
    for (int i = 1; i < count; i++) {
        if (!strcmp(words[i], "busy")) start("busy", spin);
        if (!strcmp(words[i], "sleepy")) start("hidden", hide);
        if (!strcmp(words[i], "stuck")) start("stuck", stick);
        for (int way = 0; way < 10 && !strcmp(words[i], "sleepy"); way++) start("sleepy", doze);
        if (!strcmp(words[i], "awkward")) {
            start("sigwait", await_signals);
            start("polite", block_politely);
            start("direct", block_directly);
        }
    }
    puts("ready");
    for (char line[64]; fgets(line, sizeof line, stdin);) fputs(line, stdout);
}
