#include "rows.h"

static inline __attribute__((always_inline)) void parse_cell(void) {
    skip_spaces(); /* in parse_cell */
}

__attribute__((noinline)) void exported(void) {
    mark("exported"); /* in exported */
}

static __attribute__((noinline)) void parse_row(void) {
    parse_cell(); /* in parse_row */
}

static __attribute__((cold, noinline)) void complain(void) {
    mark("complain");
}

int main(int count, char **arguments) {
    exported();
    parse_row();
    if (count == 1 && arguments[0]) {
        complain();
        mark("cold"); /* in main */
    }
    return 0;
}
