#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

__attribute__((noinline)) void mark(const char *name) {
    char *address = (char *)__builtin_return_address(0) - 1;
    Dl_info info;
    struct link_map *module;
    dladdr1(address, &info, (void **)&module, RTLD_DL_LINKMAP);
    printf("%s %lu %s\n", name, (unsigned long)address - module->l_addr, module->l_name);
}
