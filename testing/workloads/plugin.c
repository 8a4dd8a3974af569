// A library for plugins.c. Build with -shared -fPIC -DNAME=the_function_that_works.
static __attribute__((noipa)) void NAME(void (*work)(long), long ms) {
    work(ms);
    __asm__ volatile("");
}

void enter(void (*work)(long), long ms) {
    NAME(work, ms);
    __asm__ volatile("");
}
