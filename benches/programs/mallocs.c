// Does little but take and free small blocks: mallocs COUNT.
#include <stdlib.h>

int main(int count, char **arguments) {
    static void *volatile blocks[4096];
    unsigned state = 1;
    for (long left = count > 1 ? atol(arguments[1]) : 0; left > 0; left--) {
        state = state * 1664525 + 1013904223;
        unsigned slot = state >> 20;
        free(blocks[slot]);
        blocks[slot] = malloc(16 + (state >> 8 & 255));
    }
    return 0;
}
