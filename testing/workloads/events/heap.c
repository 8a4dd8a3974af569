// Allocates in known functions. The first argument names what to do.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define MB (1 << 20)

static void *volatile sink;
// As libraries have them that let their allocator be replaced.
void (*volatile release)(void *) = free;

FRAME static void small(void) {
    for (int i = 0; i < 200 * MB / 32; i++) free(sink = malloc(32));
}

FRAME static void zeroed(void) {
    for (int i = 0; i < 200 * MB / 4096; i++) release(sink = calloc(64, 64));
}

FRAME static void large(void) {
    for (int i = 0; i < 100; i++) {
        void *block;
        if (posix_memalign(&block, 64, 2 * MB) == 0) free(sink = block);
    }
}

FRAME static void copies(void) {
    static char text[1024];
    memset(text, 'x', sizeof text - 1);
    for (int i = 0; i < 200 * MB / 1024; i++) free(sink = strdup(text));
}

FRAME static void leak(void) {
    for (int i = 0; i < 100 * MB / 1024; i++) sink = realloc(sink = malloc(16), 1024);
}

FRAME static void cache(void) {
    static void *volatile blocks[50 * MB / 1024];
    const size_t count = sizeof blocks / sizeof *blocks;
    for (size_t i = 0; i < count; i++) blocks[i] = malloc(1024);
    usleep(300000);
    for (size_t i = 0; i < count; i++) (i % 2 ? release : free)(blocks[i]);
}

// Threads that block every signal are sampled too.
FRAME static void *in_thread(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    zeroed();
    return unused;
}

int main(int count, char **words) {
    if (count < 2) return 2;
    if (!strcmp(words[1], "sizes")) {
        pthread_t thread;
        pthread_create(&thread, NULL, in_thread, NULL);
        small();
        pid_t child = fork();
        if (child == 0) return large(), 0;
        copies();
        pthread_join(thread, NULL);
        waitpid(child, NULL, 0);
    } else if (!strcmp(words[1], "killed")) {
        leak(), cache(), small(), zeroed();
        usleep(1000 * atoi(words[2]));
        raise(SIGKILL);
    } else if (!strcmp(words[1], "plugin")) {
        void *plugin = dlopen(words[2], RTLD_LAZY | (count > 3 ? RTLD_DEEPBIND : 0));
        void (*work)(void) = (void (*)(void))dlsym(plugin, "plugin_work");
        work();
    } else if (!strcmp(words[1], "probed")) {
        // Says whether free is still the C library's, for each line that it reads.
        for (int c; (c = getchar()) != EOF;) {
            Dl_info info;
            if (!dladdr((void *)release, &info)) return 1;
            if (c == 'l') leak();
            printf("%s\n", strstr(info.dli_fname, "libc.so") ? "plain" : "probed");
            fflush(stdout);
        }
    }
    return 0;
}
