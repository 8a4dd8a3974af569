// An allocator as a library, with operators of its own. It aborts on a block that is not its own.
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <new>

extern "C" void *__libc_malloc(size_t), __libc_free(void *);

const size_t MARK = 0x5ca1ab1e;

static void *take(size_t size) {
    auto *block = static_cast<size_t *>(__libc_malloc(size + 16));
    block[0] = size, block[1] = MARK;
    return block + 2;
}

static void give_back(void *block) {
    if (!block) return;
    if (static_cast<size_t *>(block)[-1] != MARK) abort();
    __libc_free(static_cast<size_t *>(block) - 2);
}

extern "C" {
void *malloc(size_t size) noexcept { return take(size); }
void free(void *block) noexcept { give_back(block); }
void *calloc(size_t count, size_t size) noexcept { return memset(malloc(count * size), 0, count * size); }

void *realloc(void *old, size_t size) noexcept {
    void *block = malloc(size);
    size_t kept = old ? static_cast<size_t *>(old)[-2] : 0;
    if (old) memcpy(block, old, kept < size ? kept : size);
    free(old);
    return block;
}
}

void *operator new[](size_t size) { return take(size); }
void operator delete[](void *block) noexcept { give_back(block); }
void operator delete[](void *block, size_t) noexcept { give_back(block); }
void operator delete[](void *block, const std::nothrow_t &) noexcept { give_back(block); }

// For alignments up to 16.
void *operator new(size_t size, std::align_val_t, const std::nothrow_t &) noexcept { return take(size); }
void operator delete(void *block, std::align_val_t, const std::nothrow_t &) noexcept { give_back(block); }
