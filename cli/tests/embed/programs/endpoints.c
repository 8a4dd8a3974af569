/* Two endpoints that take 75% and 25% of the time in one function, with a trace id per request. */

#include <stdio.h>

#include "spin.h"
#include "stacktick.h"

static void serve(const char *endpoint, int request, double milliseconds) {
    char trace[16];
    snprintf(trace, sizeof trace, "%d", request);
    stacktick_push_label("endpoint", endpoint);
    stacktick_push_label("trace", trace);
    spin(milliseconds, 15000000);
    stacktick_pop_label();
    stacktick_pop_label();
}

int main(void) {
    stacktick_push_label("endpoint", "outer");
    for (int request = 0; request < 4; request++) {
        serve("/cart", request, 225);
        serve("/caf\xc3\xa9", request, 75);
    }
    stacktick_pop_label();
    stacktick_pop_label();
    puts(stacktick_agent() ? "agent=1" : "agent=0");
    return 0;
}
