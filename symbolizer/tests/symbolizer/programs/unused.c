/* Code that the linker discards, and whose debug information it moves to address 0. */

volatile int sink;

static inline __attribute__((always_inline)) void unused_helper(void) {
    sink++;
}

#define FOUR(x) x x x x

void unused(void) {
    FOUR(FOUR(FOUR(FOUR(FOUR(unused_helper();)))))
}
