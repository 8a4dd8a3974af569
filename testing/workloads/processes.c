// Hosts that change their image, identity or limits. See harness.h.
#include "harness.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { NOBODY = 65534 };
static const char self[] = "/proc/self/exe";

static void case_burn(void) { burn(arguments[0] ? atol(arguments[0]) : 400); }

// More arguments than there are registers for.
static void case_execl(void) {
    burn(200);
    report();
    execl(self, "processes", "execle", "1", "2", "3", "4", "5", "6", "7", (char *)NULL);
    CHECK(!"execl returned");
}
static void case_execle(void) {
    char *environment[256] = {"MARK=yes"};
    for (int i = 0; i < 7; i++) CHECK(atoi(arguments[i]) == i + 1);
    for (size_t i = 0; environ[i] && i + 2 < COUNT(environment); i++) environment[i + 1] = environ[i];
    burn(200);
    report();
    change_mask(SIG_BLOCK, 0);
    signal(SIGPROF, SIG_IGN);
    alarm(0);
    execle(self, "processes", "inherited", "1", "2", "3", "4", "5", (char *)NULL, environment);
    CHECK(!"execle returned");
}
static void case_inherited(void) {
    CHECK(getenv("MARK") && strcmp(arguments[4], "5") == 0 && !arguments[5]);
    CHECK(is_blocked(SIGPROF) && is_blocked(60));
    CHECK(signal(SIGPROF, SIG_DFL) == SIG_IGN && signal(60, SIG_DFL) == SIG_DFL);
    burn(200);
}

static void case_failed_exec(void) {
    change_mask(SIG_BLOCK, 0);
    for (int i = 0; i < 4; i++) {
        CHECK(execlp("no such program", "x", (char *)NULL) == -1 && errno == ENOENT);
        burn(100);
    }
}

static void case_user_namespace(void) {
    burn(200);
    CHECK(unshare(CLONE_NEWUSER) == 0);
    burn(200);
}

// The kernel allows no new thread after this.
static void case_pid_namespace(void) {
    burn(100);
    CHECK(unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
    burn(100);
}

static void fork_and_burn(long ms) {
    pid_t child = fork();
    if (child == 0) {
        burn(ms);
        _exit(0);
    }
    expect_success(child);
}

static void case_setuid(void) {
    burn(200);
    CHECK(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    burn(200);
    fork_and_burn(10);
}

// Capabilities belong to one thread, and glibc aborts if threads fare differently in setgid.
static void case_keeps_capabilities(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct all[2];
    burn(200);
    CHECK(syscall(SYS_capget, &header, all) == 0 && prctl(PR_SET_KEEPCAPS, 1) == 0);
    CHECK(setresuid(NOBODY, NOBODY, NOBODY) == 0 && syscall(SYS_capset, &header, all) == 0);
    CHECK(setresgid(NOBODY, NOBODY, NOBODY) == 0 && setgroups(0, NULL) == 0);
    burn(200);
}

static void drop_right_to_set_group(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct all[2];
    CHECK(syscall(SYS_capget, &header, all) == 0);
    all[0].effective &= ~(1u << CAP_SETGID);
    CHECK(syscall(SYS_capset, &header, all) == 0);
}

static void case_drops_capability(void) {
    burn(200);
    drop_right_to_set_group();
    CHECK(setuid(NOBODY) == 0);
    burn(200);
}

// Each child acts before the profiler's new thread has run.
static void case_drops_capability_at_once(void) {
    for (int i = 0; i < 30; i++) {
        pid_t child = fork();
        if (child == 0) {
            drop_right_to_set_group();
            _exit(setgid(NOBODY) == 0);
        }
        expect_success(child);
    }
}

static void case_setns_after_chroot(void) {
    burn(200);
    CHECK(chroot("/proc/self/fdinfo") == 0 && setns(-1, 0) == -1);
    burn(200);
}

// None of these calls is a cancellation point.
static void *call_while_cancelled(void *has_returned) {
    pthread_cancel(pthread_self());
    for (int i = 0; i < 5; i++) setns(-1, 0);
    setuid(getuid());
    *(int *)has_returned = 1;
    pthread_testcancel();
    return NULL;
}
static void case_cancelled(void) {
    int has_returned = 0;
    burn(200);
    CHECK(join(start(call_while_cancelled, &has_returned)) == PTHREAD_CANCELED && has_returned);
    burn(200);
}

static void limit(int resource, rlim_t most) {
    CHECK(setrlimit(resource, &(struct rlimit){most, most}) == 0);
}

static void *burner(void *result) {
    burn(300);
    return result;
}

static void case_no_timers(void) {
    burn(100);
    limit(RLIMIT_SIGPENDING, 0);
    join(start(burner, NULL));
}

// Ends before the profiler's next round.
static void *brief(void *result) {
    burn(1);
    return result;
}
static void case_no_timers_briefly(void) {
    burn(100);
    limit(RLIMIT_SIGPENDING, 0);
    join(start(brief, NULL));
}

static void case_all_descriptors_used(void) {
    limit(RLIMIT_NOFILE, 32);
    while (open("/dev/null", O_RDONLY) >= 0) {}
    burn(400);
}

static void case_no_descriptors(void) {
    burn(200);
    limit(RLIMIT_NOFILE, 0);
    burn(200);
    fork_and_burn(10);
}

static void case_no_memory(void) {
    burn(200);
    limit(RLIMIT_AS, 0);
    for (int i = 0; i < 200; i++) CHECK(!dlopen("./no such library", RTLD_NOW));
    fork_and_burn(100);
    burn(100);
}

static void case_no_file_size(void) {
    burn(200);
    limit(RLIMIT_FSIZE, 64);
    burn(200);
    fork_and_burn(10);
}

// Runs a shell command in the middle.
static void case_around(void) {
    burn(200);
    CHECK(system(arguments[0]) == 0);
    burn(200);
    NO_TAIL_CALL();
}

static long status_kb(const char *name) {
    char line[256];
    long value = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, name, strlen(name)) == 0) value = atol(line + strlen(name));
    fclose(status);
    return value;
}

static pthread_barrier_t gate;
static void *crowd_member(void *is_last) {
    burn(is_last ? 600 : atol(arguments[1]));
    pthread_barrier_wait(&gate);
    pthread_barrier_wait(&gate);
    return NULL;
}
// The arguments are the number of threads, and the milliseconds that each but the last burns.
static void case_crowd(void) {
    long count = atol(arguments[0]), timers = 0;
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_barrier_init(&gate, NULL, count + 1);
    for (long i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], &small, crowd_member, (void *)(long)(i == count - 1)) == 0);
    pthread_barrier_wait(&gate);
    fprintf(stderr, "resident_kb=%ld\n", status_kb("VmRSS:") + status_kb("VmPTE:"));
    FILE *list = fopen("/proc/self/timers", "r");
    for (char line[128]; list && fgets(line, sizeof line, list);) timers += !strncmp(line, "ID:", 3);
    fprintf(stderr, "timers=%ld\n", timers);
    pthread_barrier_wait(&gate);
    for (long i = 0; i < count; i++) join(threads[i]);
}

static void case_renamed(void) {
    burn(100);
    CHECK(pthread_setname_np(pthread_self(), "renamed") == 0);
    burn(500);
}

// As a handler that restarts a crashed program does.
static void restart(int) { execl(self, "processes", "unmasked", (char *)NULL); }
static void case_exec_in_handler(void) {
    char *pages = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages, 1 << 16, PROT_NONE) == 0);
    CHECK(sigaltstack(&(stack_t){.ss_sp = pages + (1 << 16), .ss_size = atol(arguments[0])}, NULL) == 0);
    handle(SIGUSR1, restart, SA_ONSTACK);
    raise(SIGUSR1);
    CHECK(!"execl returned");
}
static void case_unmasked(void) {
    CHECK(!is_blocked(SIGPROF) && !is_blocked(60));
    burn(400);
}

static void case_is_locked(void) {
    pid_t child = fork();
    if (child == 0) {
        struct flock lock = {.l_type = F_WRLCK};
        _exit(fcntl(open(self, O_RDONLY), F_GETLK, &lock) != 0 || lock.l_type != F_RDLCK);
    }
    expect_success(child);
}
// Holds a lock on the file that it starts. Its argument is its own path.
static void case_locks_program(void) {
    struct flock lock = {.l_type = F_RDLCK};
    int file = open(arguments[0], O_RDONLY);
    CHECK(fcntl(file, F_SETLK, &lock) == 0);
    for (int i = 0; i < 3; i++) {
        pid_t child;
        CHECK(posix_spawn(&child, arguments[0], NULL, NULL, (char *[]){"x", "is_locked", NULL}, environ) == 0);
        expect_success(child);
    }
    CHECK(dup(file) <= file + 2);
}

static void *run_command(void *command) { return (void *)(long)system(command); }
// Waits for a child that only sleeps, while system() reaps one that works.
static void case_reaps_beside_system(void) {
    pid_t child;
    char *sleeper[] = {"env", "-i", "sleep", "1.5", NULL};
    CHECK(posix_spawnp(&child, "env", NULL, NULL, sleeper, environ) == 0);
    pthread_t thread = start(run_command, arguments[0]);
    if (arguments[1]) CHECK(waitid(P_PID, child, NULL, WEXITED) == 0);
    else expect_success(child);
    CHECK(!join(thread));
}

static void case_passing_limit(void) {
    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_DATA, &usual) == 0);
    CHECK(setrlimit(RLIMIT_DATA, &(struct rlimit){200 << 20, usual.rlim_max}) == 0);
    CHECK(system("true") == 0 && setrlimit(RLIMIT_DATA, &usual) == 0);
    CHECK(system(arguments[0]) == 0);
}

static void *spawn_true(void *environment) {
    pid_t child;
    int status;
    CHECK(posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environment) == 0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return NULL;
}

static void case_tiny_spawner(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    static char *environment[3001];
    for (int i = 0; i < 3000; i++) environment[i] = "A=1";
    /* Sizes only grow, since the C library would reuse a larger stack. */
    for (size_t size = PTHREAD_STACK_MIN; size < 400 << 10; size += size < 80 << 10 ? 4 << 10 : 20 << 10)
        for (int *count = (int[]){0, 300, 3000, -1}; *count >= 0; count++) {
            CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, size) == 0);
            CHECK(pthread_create(&thread, &attributes, spawn_true, environment + 3000 - *count) == 0);
            CHECK(pthread_join(thread, NULL) == 0);
        }
    burn(300);
}

MAIN(CASE(tiny_spawner), CASE(exec_in_handler), CASE(unmasked), CASE(is_locked), CASE(locks_program),
     CASE(reaps_beside_system), CASE(passing_limit), CASE(renamed), CASE(burn), CASE(execl), CASE(execle), CASE(inherited), CASE(failed_exec),
     CASE(user_namespace), CASE(pid_namespace), CASE(setuid), CASE(keeps_capabilities),
     CASE(no_timers), CASE(no_timers_briefly), CASE(all_descriptors_used), CASE(no_descriptors),
     CASE(drops_capability), CASE(drops_capability_at_once), CASE(setns_after_chroot), CASE(cancelled),
     CASE(no_memory), CASE(no_file_size), CASE(around), CASE(crowd))
