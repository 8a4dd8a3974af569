/* A tiny JIT that puts new code where the old was. Each version has a caller of its own, which
 * shows what its name must be. With "stale" it publishes nothing, and leaves an old map.
 * With "anew" it writes the map over again each time, with the same length and last line. */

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
    int is_stale = argc > 1 && strcmp(argv[1], "stale") == 0, is_anew = argc > 1 && !is_stale;
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    printf("pid=%d\n", getpid());
    FILE *map = fopen(path, "w");
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!map || code == MAP_FAILED) return 1;
    for (int version = 0; version < 4; version++) {
        memcpy(code, LOOP, sizeof LOOP);
        if (is_anew) rewind(map);
        if (!is_stale || version == 0) {
            fprintf(map, "%p %zx %6s\n", code, sizeof LOOP, version % 2 ? "second" : "first");
            if (is_anew) fputs("1000 10 last\n", map);
            fflush(map);
        }
        if (is_stale) utime(path, &(struct utimbuf){1000, 1000});
        (version % 2 ? run_second : run_first)();
    }
    return 0;
}
