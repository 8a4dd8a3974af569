/* stacktick.h: labels for any program, and stack walking for the authors of VMs.
 *
 * Copy it into your project; there is nothing to link. Each function looks for the agent once,
 * and does nothing if the program runs without it. It is C99 and C++11, for GCC or Clang.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */

#ifndef STACKTICK_H
#define STACKTICK_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The outermost frame of one call of the interpreter's function. */
#define STACKTICK_ENTRY_FRAME 1u

typedef struct {
    uint64_t method_id;
    int32_t position; /* a bytecode index or a line: only the resolver reads it */
    uint32_t flags;
} stacktick_frame;

typedef struct {
    int32_t num_frames;      /* how many were written, or an error code */
    stacktick_frame *frames; /* innermost first */
} stacktick_trace;

/* AsyncGetCallTrace's numbers. The sample keeps its native frames, and gains one for the cause. */
enum {
    STACKTICK_NO_FRAMES = 0, /* no error: the thread is not running the VM's code */
    STACKTICK_GC_ACTIVE = -2,
    STACKTICK_UNKNOWN_STATE = -7,
    STACKTICK_THREAD_EXIT = -8,
    STACKTICK_DEOPT = -9,
    STACKTICK_SAFEPOINT = -10
};

/* It starts as zeros. */
typedef struct {
    char name[512];
    char file[1024];
    uint32_t line;
} stacktick_method;

typedef struct {
    /* For people to read, such as "Lua 5.4". */
    const char *name;
    /* The C function that interprets. The VM's frames are shown as its callees. */
    void (*interpreter)(void);
    /* Writes at most `depth` frames of the calling thread. It runs in a signal handler, at any
     * instruction of any thread, on a few kilobytes of stack: it must not lock, allocate or
     * change errno, and should follow pointers with stacktick_read. `ucontext` may be null. */
    void (*walk)(stacktick_trace *trace, int32_t depth, void *ucontext);
    /* Describes a frame, or returns 0 if its method is gone. It runs on the agent's thread, about
     * 100 ms after the walk or less. That thread shares no file descriptors with yours. */
    int (*resolve)(uint64_t method_id, int32_t position, stacktick_method *method);
} stacktick_vm;

/* What the agent exports. Use the functions below. */
typedef struct {
    void (*push_label)(const char *key, size_t key_size, const char *value, size_t value_size);
    void (*pop_label)(void);
    int (*register_vm)(const stacktick_vm *vm);
    int (*read)(const void *address, void *into, size_t size);
} stacktick_api;

/* The agent's functions, or null. */
static inline const stacktick_api *stacktick_agent(void) {
    static const char absent = 0;
    static const void *cache;
    const void *api = __atomic_load_n(&cache, __ATOMIC_RELAXED);
    if (!api) {
        api = dlsym(/* RTLD_DEFAULT */ NULL, "stacktick_api_v1");
        if (!api) {
            (void)dlerror();
            api = &absent;
        }
        __atomic_store_n(&cache, api, __ATOMIC_RELAXED);
    }
    return api == &absent ? NULL : (const stacktick_api *)api;
}

/* Labels the calling thread's samples until the matching pop. Both texts are copied. Of two
 * labels with one key the inner counts, and a null or empty value hides the outer. */
static inline void stacktick_push_label(const char *key, const char *value) {
    const stacktick_api *api = stacktick_agent();
    if (api) api->push_label(key, key ? strlen(key) : 0, value, value ? strlen(value) : 0);
}

static inline void stacktick_pop_label(void) {
    const stacktick_api *api = stacktick_agent();
    if (api) api->pop_label();
}

/* Returns 1, or 0 if nothing is sampling, the process has a VM already, a field is null, or the
 * interpreter has no unwind table. `vm` is copied; its functions must never be unloaded. */
static inline int stacktick_register_vm(const stacktick_vm *vm) {
    const stacktick_api *api = stacktick_agent();
    return api && api->register_vm(vm);
}

/* For `walk` and `resolve`: a memcpy that returns 0 where it would have crashed. Call
 * stacktick_agent() beforehand in the same source file, as stacktick_register_vm does. */
static inline int stacktick_read(const void *address, void *into, size_t size) {
    const stacktick_api *api = stacktick_agent();
    return api && api->read(address, into, size);
}

#ifdef __cplusplus
}
#endif

#endif
