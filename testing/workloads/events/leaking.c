// The native half of Leaking.java.
#include <jni.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

JNIEXPORT jlong JNICALL Java_Leaking_take(JNIEnv *env, jclass class, jint size, jboolean maps) {
    (void)env, (void)class;
    void *block = maps ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : malloc(size);
    return (jlong)memset(block, 1, size);
}

JNIEXPORT void JNICALL Java_Leaking_giveBack(JNIEnv *env, jclass class, jlong block, jint size, jboolean maps) {
    (void)env, (void)class;
    if (maps) {
        munmap((void *)block, size);
    } else {
        free((void *)block);
    }
}
