// A library that stands in for pthread_mutex_lock, and counts each thread's calls.
#include <dlfcn.h>
#include <pthread.h>

__thread int lock_calls;

extern "C" int pthread_mutex_lock(pthread_mutex_t *mutex) noexcept {
    lock_calls++;
    return reinterpret_cast<int (*)(pthread_mutex_t *)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"))(mutex);
}
