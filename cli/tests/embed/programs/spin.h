#include <time.h>

static inline double thread_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Reading the clock lets a busy scheduler switch between two ticks, which delays samples. */
__attribute__((noipa, unused)) static void spin(double milliseconds, int between_readings) {
    for (double end = thread_ms() + milliseconds; thread_ms() < end;) {
        for (int i = 0; i < between_readings; i++) __asm__ volatile("");
    }
}
