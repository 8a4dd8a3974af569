// A host that runs each of the libraries in its arguments (see plugin.c) under one and the same
// path, and leaves no file behind. See harness.h.
#include "harness.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

static const char path[] = "./plugin.so";

static void run_all(int deletes_at_once) {
    void *first = NULL;
    for (char **library = arguments; *library; library++) {
        int from = open(*library, O_RDONLY), to = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0700);
        CHECK(sendfile(to, from, NULL, 1 << 30) > 0 && close(from) == 0 && close(to) == 0);
        void *handle = dlopen(path, RTLD_NOW);
        CHECK(handle && (!deletes_at_once || unlink(path) == 0));
        void (*enter)(void (*)(long), long) = dlsym(handle, "enter");
        enter(burn, 70);
        CHECK(dlclose(handle) == 0);
        if (first == enter) fputs("same_address=1\n", stderr);
        first = enter;
    }
    unlink(path);
}

static void case_deleted(void) { run_all(1); }
static void case_overwritten(void) { run_all(0); }

static void enter_once(void *handle) {
    CHECK(handle);
    void (*enter)(void (*)(long), long) = dlsym(handle, "enter");
    enter(burn, 200);
}

static void case_in_memory(void) {
    char name[64];
    int memory = memfd_create("plugin", 0);
    CHECK(sendfile(memory, open(*arguments, O_RDONLY), NULL, 1 << 30) > 0);
    sprintf(name, "/proc/self/fd/%d", memory);
    void *handle = dlopen(name, RTLD_NOW);
    close(memory);
    enter_once(handle);
}

// The agent has no hook in `dlmopen`, so it is as late as one that attaches.
static void case_unseen(void) {
    void *handle = dlmopen(LM_ID_BASE, *arguments, RTLD_NOW);
    CHECK(unlink(*arguments) == 0);
    enter_once(handle);
}

MAIN(CASE(deleted), CASE(overwritten), CASE(in_memory), CASE(unseen))
