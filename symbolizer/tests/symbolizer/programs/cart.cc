extern "C" void mark(const char *name);

namespace shop {
template <class T> struct Cart {
    __attribute__((always_inline)) void add(T) {
        mark("method"); // in add
    }
    __attribute__((noinline)) void operator+=(T item) {
        add(item); // in the operator
    }
};

namespace {
__attribute__((noinline)) void local(int) { mark("local"); }
} // namespace
} // namespace shop

int main() {
    shop::Cart<int>() += 1;
    shop::local(2);
}
