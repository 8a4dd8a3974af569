// Closes a library while the agent is held up in the middle of writing to its import table. Link
// with -rdynamic, and pass a build with -DLIBRARY whose imports are read-only.
#ifdef LIBRARY
#include <stdlib.h>

void *allocate(size_t size) { return malloc(size); }
#else
#include "harness.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static const char *library;
static int is_stalled, has_closed;

static int is_in_library(void *address) {
    Dl_info place;
    return library && dladdr(address, &place) && strcmp(place.dli_fname, library) == 0;
}

int mprotect(void *page, size_t size, int access) {
    if (access & PROT_WRITE && is_in_library(page) && !__atomic_exchange_n(&is_stalled, 1, __ATOMIC_SEQ_CST)) {
        while (!__atomic_load_n(&has_closed, __ATOMIC_SEQ_CST)) usleep(1000);
        CHECK(is_in_library(page));
        has_closed = 2;
    }
    return syscall(SYS_mprotect, page, size, access);
}

static void case_close(void) {
    alarm(60);
    library = arguments[0];
    void *handle = dlopen(library, RTLD_NOW);
    CHECK(handle);
    while (!__atomic_load_n(&is_stalled, __ATOMIC_SEQ_CST)) usleep(1000);
    CHECK(dlclose(handle) == 0);
    __atomic_store_n(&has_closed, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&has_closed, __ATOMIC_SEQ_CST) != 2) usleep(1000);
    // It goes with one of the next calls of the loader.
    while ((handle = dlopen(library, RTLD_NOW | RTLD_NOLOAD))) {
        dlclose(handle);
        usleep(1000);
    }
}

MAIN(CASE(close))
#endif
