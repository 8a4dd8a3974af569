// Creates a JVM from a plugin. Build it as the plugin with -DPLUGIN -ljvm, and without them as the
// program that loads it: embedder PLUGIN -Djava.class.path=FOLDER
#include <dlfcn.h>
#include <jni.h>

#ifdef PLUGIN
int run(char *option) {
    JavaVM *vm;
    JNIEnv *env;
    JavaVMInitArgs arguments = {JNI_VERSION_1_8, 1, &(JavaVMOption){option, 0}, 0};
    if (JNI_CreateJavaVM(&vm, (void **)&env, &arguments) != JNI_OK) return 1;
    jclass shapes = (*env)->FindClass(env, "Shapes");
    (*env)->SetStaticLongField(env, shapes, (*env)->GetStaticFieldID(env, shapes, "budgetNs", "J"), 300000000);
    (*env)->CallStaticVoidMethod(env, shapes, (*env)->GetStaticMethodID(env, shapes, "inlined", "()V"));
    return 0;
}
#else
int main(int, char **argv) {
    int (*run)(char *) = dlsym(dlopen(argv[1], RTLD_NOW | RTLD_LOCAL), "run");
    return run(argv[2]) ? 1 : 0;
}
#endif
