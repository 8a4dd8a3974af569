// A JVMTI agent that calls AsyncGetCallTrace inside each of another profiler's SIGPROF signals,
// with the same context. As the VM ends it writes what it got on the main thread to the file that
// its option names: Unix microseconds, and then methods, outermost first.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <jvmti.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MAX_TRACES = 20000, MAX_FRAMES = 400 };
typedef void (*handler_fn)(int, siginfo_t *, void *);
struct frame { jint index; jmethodID method; };
struct trace { JNIEnv *env; jint count; struct frame *frames; };

static struct { long unix_us; int count; struct frame frames[MAX_FRAMES]; } traces[MAX_TRACES];
static volatile int trace_count, is_over;
static void (*get_call_trace)(struct trace *, jint, void *);
static handler_fn wrapped, wrapped_for_faults;
static sigjmp_buf before_call;
static volatile int is_calling;
static JNIEnv *main_env;
static pthread_t main_thread;
static FILE *out;

// On AArch64 the call can crash.
static void on_fault(int signal, siginfo_t *info, void *context) {
    if (is_calling && pthread_self() == main_thread) siglongjmp(before_call, 1);
    wrapped_for_faults(signal, info, context);
}

// The raw call gets past the profiler's hook.
static void wrap(int signal, handler_fn handler, handler_fn *old) {
    struct { handler_fn handler; unsigned long rest[3]; } action;
    syscall(SYS_rt_sigaction, signal, NULL, &action, 8);
    *old = action.handler;
    action.handler = handler;
    syscall(SYS_rt_sigaction, signal, &action, NULL, 8);
}

static void on_signal(int signal, siginfo_t *info, void *context) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    wrapped(signal, info, context);
    if (is_over || pthread_self() != main_thread || trace_count == MAX_TRACES) return;
    struct trace trace = {main_env, 0, traces[trace_count].frames};
    if (sigsetjmp(before_call, 1)) {
        is_calling = 0;
        return;
    }
    is_calling = 1;
    get_call_trace(&trace, MAX_FRAMES, context);
    is_calling = 0;
    traces[trace_count].unix_us = now.tv_sec * 1000000 + now.tv_nsec / 1000;
    traces[trace_count].count = trace.count;
    if (trace.count > 0 && trace.count < MAX_FRAMES) trace_count++;
}

static void on_load(jvmtiEnv *, JNIEnv *, jthread, jclass) {}

static void on_prepare(jvmtiEnv *jvmti, JNIEnv *, jthread, jclass type) {
    jint count;
    jmethodID *methods;
    if ((*jvmti)->GetClassMethods(jvmti, type, &count, &methods) == 0) (*jvmti)->Deallocate(jvmti, (void *)methods);
}

static void on_init(jvmtiEnv *jvmti, JNIEnv *env, jthread) {
    jint count;
    jclass *types;
    (*jvmti)->GetLoadedClasses(jvmti, &count, &types);
    for (int i = 0; i < count; i++) on_prepare(jvmti, env, NULL, types[i]);
    main_env = env;
    main_thread = pthread_self();
    wrap(SIGSEGV, on_fault, &wrapped_for_faults);
    wrap(SIGPROF, on_signal, &wrapped);
}

static void on_death(jvmtiEnv *jvmti, JNIEnv *) {
    is_over = 1;
    for (int i = 0; i < trace_count; i++) {
        fprintf(out, "%ld", traces[i].unix_us);
        for (int depth = traces[i].count - 1; depth >= 0; depth--) {
            char *name = "?";
            (*jvmti)->GetMethodName(jvmti, traces[i].frames[depth].method, &name, NULL, NULL);
            fprintf(out, " %s@%d", name, traces[i].frames[depth].index);
        }
        fputc('\n', out);
    }
    fclose(out);
}

JNIEXPORT jint Agent_OnLoad(JavaVM *vm, char *path, void *) {
    jvmtiEnv *jvmti;
    (*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_0);
    get_call_trace = dlsym(RTLD_DEFAULT, "AsyncGetCallTrace");
    out = fopen(path, "w");
    jvmtiEventCallbacks callbacks = {.VMInit = on_init, .VMDeath = on_death, .ClassLoad = on_load, .ClassPrepare = on_prepare};
    (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof callbacks);
    jvmtiEvent events[] = {JVMTI_EVENT_VM_INIT, JVMTI_EVENT_VM_DEATH, JVMTI_EVENT_CLASS_LOAD, JVMTI_EVENT_CLASS_PREPARE};
    for (size_t i = 0; i < sizeof events / sizeof *events; i++) (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, events[i], NULL);
    return get_call_trace && out ? JNI_OK : JNI_ERR;
}
