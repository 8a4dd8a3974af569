// Waits for locks in known functions, and prints how long as `name=NANOSECONDS`.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define CHECK(fact) ((fact) ? (void)0 : (fprintf(stderr, "not so: %s\n", #fact), exit(1)))

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, other = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static sem_t go, done;
static long (*waiter)(void), waited;

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static long take(pthread_mutex_t *lock) {
    long start = now();
    pthread_mutex_lock(lock);
    long length = now() - start;
    pthread_mutex_unlock(lock);
    return length;
}

FRAME static long briefly(void) { return take(&mutex) + 1; }
FRAME static long at_length(void) { return take(&mutex) + 1; }

FRAME static long to_read(void) {
    long start = now();
    pthread_rwlock_rdlock(&table);
    pthread_rwlock_unlock(&table);
    return now() - start;
}

static void *serve(void *unused) {
    for (; sem_wait(&go) == 0; sem_post(&done)) waited += waiter();
    return unused;
}

// Holds the locks for so long in all, in turns of the given length.
FRAME static void contend(const char *name, long (*function)(void), long microseconds) {
    for (waiter = function, waited = 0; waited < 500000000; sem_wait(&done)) {
        pthread_mutex_lock(&mutex), pthread_rwlock_wrlock(&table);
        sem_post(&go);
        usleep(microseconds);
        pthread_mutex_unlock(&mutex), pthread_rwlock_unlock(&table);
    }
    printf("%s=%ld\n", name, waited);
}

FRAME static void *stuck(void *lock) {
    pthread_mutex_lock(lock);
    sem_post(&done), sem_wait(&go);
    take(lock == &mutex ? &other : &mutex);
    abort();
}

static void *die_holding(void *lock) { return pthread_mutex_lock(lock), NULL; }

static void check_errors(void) {
    pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP, robust;
    CHECK(pthread_mutex_lock(&checked) == 0 && pthread_mutex_lock(&checked) == EDEADLK);
    struct timespec past = {0, 0};
    CHECK(pthread_mutex_lock(&other) == 0 && pthread_mutex_timedlock(&other, &past) == ETIMEDOUT);
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind), pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust, &kind);
    pthread_t thread;
    pthread_create(&thread, NULL, die_holding, &robust), pthread_join(thread, NULL);
    errno = EDOM;
    CHECK(pthread_mutex_lock(&robust) == EOWNERDEAD && errno == EDOM);
    pthread_mutex_unlock(&robust);
    CHECK(pthread_mutex_lock(&robust) == ENOTRECOVERABLE);
    CHECK(pthread_mutex_lock(&robust) == ENOTRECOVERABLE);
}

int main(int count, char **words) {
    pthread_t thread;
    sem_init(&go, 0, 0), sem_init(&done, 0, 0);
    if (count > 1 && !strcmp(words[1], "deadlock")) {
        pthread_create(&thread, NULL, stuck, &mutex), pthread_create(&thread, NULL, stuck, &other);
        sem_wait(&done), sem_wait(&done), sem_post(&go), sem_post(&go);
        if (count > 2) puts("ready"), fflush(stdout), sem_wait(&done);
        sleep(1);
        raise(SIGKILL);
    }
    check_errors();
    pthread_create(&thread, NULL, serve, NULL);
    contend("briefly", briefly, 50);
    contend("at_length", at_length, 250000);
    contend("to_read", to_read, 10000);
    return 0;
}
