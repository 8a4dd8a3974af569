// Programs that the probes of alloc and lock must not disturb.
#include "../harness.h"
#include <dlfcn.h>
#include <link.h>
#include <semaphore.h>
#include <sys/mman.h>

static void *volatile sink;
static sem_t entered, released;

static int stay(struct dl_phdr_info *info, size_t size, void *data) {
    (void)info, (void)size, (void)data;
    sem_post(&entered);
    while (sem_wait(&released)) {}
    return 1;
}

static void *list_objects(void *unused) {
    dl_iterate_phdr(stay, NULL);
    return unused;
}

static void while_listing(void (*work)(void)) {
    sem_init(&entered, 0, 0), sem_init(&released, 0, 0);
    pthread_t lister = start(list_objects, NULL);
    while (sem_wait(&entered)) {}
    alarm(20);
    work();
    sem_post(&released);
    join(lister);
}

static void look_up(void) { CHECK(dlsym(RTLD_DEFAULT, "puts")); }

FRAME static void in_child(void) {
    for (int i = 0; i < 1000; i++) sink = malloc(100 << 10);
}

static void fork_and_look_up(void) {
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        look_up();
        in_child();
        _exit(getppid() != parent);
    }
    // A child that hangs must not outlive the test.
    int status = -1;
    for (int i = 0; i < 1500 && !waitpid(child, &status, WNOHANG); i++) usleep(10000);
    if (status == -1) kill(child, SIGKILL);
    CHECK(status == 0);
}

static void case_forks_while_listing(void) { while_listing(fork_and_look_up); }
static void case_looks_up_while_listing(void) { while_listing(look_up); }

static struct __attribute__((aligned(4096))) {
    void *(*volatile take)(size_t);
    void (*volatile give_back)(void *);
} table = {malloc, free};

// Runs until the probes have been taken out of its imports.
static void case_seals_its_table(void) {
    CHECK(mprotect(&table, sizeof table, PROT_READ) == 0);
    void *real = dlsym(RTLD_DEFAULT, "malloc");
    alarm(20);
    do {
        table.give_back(table.take(1 << 20));
        usleep(1000);
        static void *(*volatile writable)(size_t) = malloc;
        sink = writable;
    } while (sink != real);
    usleep(100000);
    table.give_back(table.take(1));
}

static void case_locks_are_counted(void) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    volatile int *calls = dlsym(RTLD_DEFAULT, "lock_calls"), before = *calls;
    for (int i = 0; i < 1000; i++) pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex);
    CHECK(*calls - before == 1000);
}

static void case_bad_deadlines(void) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    struct timespec good = {0, 0}, bad = {0, -1};
    CHECK(pthread_mutex_clocklock(&mutex, CLOCK_PROCESS_CPUTIME_ID, &good) == EINVAL);
    CHECK(pthread_rwlock_clockrdlock(&lock, CLOCK_PROCESS_CPUTIME_ID, &good) == EINVAL);
    CHECK(pthread_rwlock_clockwrlock(&lock, CLOCK_MONOTONIC, &bad) == EINVAL);
    CHECK(pthread_rwlock_timedrdlock(&lock, &bad) == EINVAL);
    CHECK(pthread_rwlock_timedwrlock(&lock, &bad) == EINVAL);
    CHECK(pthread_mutex_timedlock(&mutex, &bad) == 0);
}

#define LEAK(name) \
    FRAME static void name(void) { \
        for (int i = 0; i < 100 << 10; i++) sink = malloc(1024); \
    }
LEAK(before_exec)
LEAK(before_failed_exec)

static void case_execs(void) {
    before_exec();
    execl("/proc/self/exe", "probed_hosts", "outlives_children", NULL);
    CHECK(0);
}

static void case_outlives_children(void) {
    before_failed_exec();
    execl("/", "/", NULL);
    for (int is_abrupt = 0; is_abrupt < 2; is_abrupt++) {
        pid_t child = fork();
        if (child == 0) in_child(), (is_abrupt ? _exit : exit)(0);
        expect_success(child);
    }
}

MAIN(CASE(forks_while_listing), CASE(looks_up_while_listing), CASE(seals_its_table),
     CASE(locks_are_counted), CASE(bad_deadlines), CASE(execs), CASE(outlives_children))
