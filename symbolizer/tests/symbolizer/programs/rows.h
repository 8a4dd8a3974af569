/* A comment that holds a mark names its line for the tests. */

/* Prints an address inside the call of itself, as a sample of its caller would have. */
void mark(const char *name);

static inline __attribute__((always_inline)) void skip_spaces(void) {
    mark("inlined"); /* in skip_spaces */
}
