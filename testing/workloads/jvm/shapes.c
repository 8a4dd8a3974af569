// The native methods of Shapes.java, and the functions that Foreign.java calls.
#include <jni.h>
#include <signal.h>
#include <unistd.h>

#ifdef __aarch64__
#define SQUARE "mul %0, %0, %0;"
#else
#define SQUARE "imul %0, %0;"
#endif

static inline __attribute__((always_inline)) long churn(long x) {
    __asm__ volatile(SQUARE SQUARE SQUARE : "+r"(x)); // hot line
    return x;
}

__attribute__((noipa)) long native_work(int rounds) {
    long x = 3;
    while (rounds-- > 0) x = churn(x);
    return x;
}

JNIEXPORT jlong Java_Shapes_leaf(JNIEnv *, jclass, jint rounds) { return native_work(rounds) + 1; }

JNIEXPORT jlong Java_Shapes_down(JNIEnv *env, jclass shapes, jint rounds) {
    jmethodID up = (*env)->GetStaticMethodID(env, shapes, "up", "(I)J");
    return (*env)->CallStaticLongMethod(env, shapes, up, rounds) + 1;
}

long call_back(long (*up)(int), int rounds) { return up(rounds) + 1; }

static void exit_at_once(int) { _exit(99); }

// Without libjsig this takes the JVM's own handler away.
JNIEXPORT void Java_Shapes_handleFaults(JNIEnv *, jclass) { signal(SIGSEGV, exit_at_once); }
