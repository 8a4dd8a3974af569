/* workers PROCESSES MILLISECONDS [pause]: each process uses that much CPU time, in numbered steps.
 * With "pause" the first child is stopped for a while, as in a frozen container. */

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"
#include "stacktick.h"

enum { STEP_MS = 40 };

static void work(int milliseconds) {
    for (int step = 0; step < milliseconds / STEP_MS; step++) {
        char number[16];
        snprintf(number, sizeof number, "%d", step);
        stacktick_push_label("step", number);
        spin(STEP_MS, 100000);
        stacktick_pop_label();
        usleep(STEP_MS * 1000);
    }
}

int main(int argc, char **argv) {
    pid_t first = 0;
    for (int process = 0; process < atoi(argv[1]); process++) {
        pid_t child = fork();
        if (child == 0) return work(atoi(argv[2])), 0;
        if (process == 0) first = child;
    }
    if (argc > 3 && first > 0) {
        usleep(300000);
        kill(first, SIGSTOP);
        sleep(3);
        kill(first, SIGCONT);
    }
    while (wait(NULL) > 0) continue;
    return 0;
}
