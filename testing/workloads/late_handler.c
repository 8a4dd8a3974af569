// `main` leaves by `pthread_exit`, and an exit handler then works.
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

static void work(void) {
    while (clock() < CLOCKS_PER_SEC / 4) {}
}

int main(void) {
    atexit(work);
    pthread_exit(NULL);
}
