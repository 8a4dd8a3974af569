// A library that allocates 200 MB with C++'s operators.
static char *volatile sink;

extern "C" void plugin_work() {
    for (int i = 0; i < 200 << 10; i++) delete[] (sink = new char[1024]);
}
