/* A tiny JIT that puts new code where the old was. Each version has a caller of its own, which
 * shows what its name must be. With "stale" it publishes nothing, and leaves an old map. */

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utime.h>

#include "spin.h"

/* push rbp; mov rbp, rsp; mov ecx, 0x100000; again: dec ecx; jnz again; pop rbp; ret */
static const char LOOP[] = "\x55\x48\x89\xe5\xb9\x00\x00\x10\x00\xff\xc9\x75\xfc\x5d\xc3";
static void *code;

#define CALLER(name)                                                             \
    __attribute__((noipa)) static void name(void) {                              \
        for (double end = thread_ms() + 350; thread_ms() < end;) ((void (*)(void))code)(); \
    }
CALLER(run_first)
CALLER(run_second)

int main(int argc, char **argv) {
    (void)argv;
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    printf("pid=%d\n", getpid());
    FILE *map = fopen(path, "w");
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!map || code == MAP_FAILED) return 1;
    for (int version = 0; version < 4; version++) {
        memcpy(code, LOOP, sizeof LOOP);
        if (argc == 1 || version == 0) {
            fprintf(map, "%p %zx %s\n", code, sizeof LOOP, version % 2 ? "second" : "first");
            fflush(map);
        }
        if (argc > 1) utime(path, &(struct utimbuf){1000, 1000});
        (version % 2 ? run_second : run_first)();
    }
    return 0;
}
