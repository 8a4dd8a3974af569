// Keeps 100 MB from aligned nothrow new, and frees as much through each nothrow delete.
#include <new>

static void *volatile sink;
const std::align_val_t ALIGN{16};

extern "C" __attribute__((noipa)) void kept() {
    for (int i = 0; i < 100 << 10; i++) sink = operator new(1024, ALIGN, std::nothrow);
}

// Frees only at the end, as a new sample at an address would also end the last one there.
extern "C" __attribute__((noipa)) void freed() {
    static void *blocks[2][100 << 10];
    for (auto &block : blocks[0]) block = operator new[](1024);
    for (auto &block : blocks[1]) block = operator new(1024, ALIGN, std::nothrow);
    for (auto block : blocks[0]) operator delete[](block, std::nothrow);
    for (auto block : blocks[1]) operator delete(block, ALIGN, std::nothrow);
}

int main() { kept(), freed(); }
