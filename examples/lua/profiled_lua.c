/* Runs a Lua script so that stacktick shows its functions among the native ones.
 * docs/vm-authors.md says how to build it.
 *
 * Lua is not changed. Its debug interface is not safe in a signal handler, so the walker reads its
 * private structures, at their offsets in 64-bit Lua 5.4. A VM's author would use field names. */

#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>

#include "stacktick.h"

#if LUA_VERSION_RELEASE_NUM < 50403 || LUA_VERSION_NUM != 504
#error "the offsets below are those of Lua 5.4.3 and its later releases"
#endif

enum { STATE_CALL = 32 };
enum { CALL_FUNCTION = 0, CALL_PREVIOUS = 16, CALL_PC = 32, CALL_STATUS = 62 };
enum { STATUS_C = 2, STATUS_FRESH = 4 };
enum { OBJECT_TYPE = 8, TYPE_LUA_CLOSURE = 6, CLOSURE_PROTO = 24, STRING_TEXT = 24 };
enum {
    PROTO_CODE_SIZE = 24,
    PROTO_ANCHOR_COUNT = 40,
    PROTO_FIRST_LINE = 44,
    PROTO_CODE = 64,
    PROTO_LINE_STEPS = 88,
    PROTO_ANCHORS = 96,
    PROTO_SOURCE = 112
};
enum { MOST_SOURCES = 256, SOURCE_SIZE = 256 };

void luaV_execute(void);

static __thread lua_State *state;

/* A function may be collected before the resolver runs. So a method's id points at nothing of
 * Lua's: it is the number of a copy of its source's name, and the line where it is defined. */
static char sources[MOST_SOURCES][SOURCE_SIZE];
static uint32_t source_count;

/* A wild address gives 0. */
static uintptr_t field(uintptr_t object, size_t offset, size_t size) {
    uintptr_t value = 0;
    return stacktick_read((const void *)(object + offset), &value, size) ? value : 0;
}

static uintptr_t pointer(uintptr_t object, size_t offset) {
    return field(object, offset, sizeof(void *));
}

static int32_t integer(uintptr_t object, size_t offset) {
    return (int32_t)field(object, offset, sizeof(int32_t));
}

static uint32_t source_number(uintptr_t proto) {
    uintptr_t string = pointer(proto, PROTO_SOURCE);
    char name[SOURCE_SIZE] = {0};
    for (size_t at = 0; string && at < SOURCE_SIZE - 1; at++) {
        if (!(name[at] = (char)field(string, STRING_TEXT + at, 1))) break;
    }
    for (uint32_t known = 0; known < source_count; known++) {
        if (strcmp(sources[known], name) == 0) return known;
    }
    if (source_count == MOST_SOURCES) return MOST_SOURCES;
    memcpy(sources[source_count], name, SOURCE_SIZE);
    return source_count++;
}

/* Each instruction has its line as a step from the one before, but for some anchors. */
static int32_t current_line(uintptr_t proto, uintptr_t pc) {
    intptr_t index = (intptr_t)(pc - pointer(proto, PROTO_CODE)) / 4 - 1, at = -1;
    uintptr_t steps = pointer(proto, PROTO_LINE_STEPS), anchors = pointer(proto, PROTO_ANCHORS);
    int32_t line = integer(proto, PROTO_FIRST_LINE), count = integer(proto, PROTO_ANCHOR_COUNT);
    if (!steps || index < -1 || index >= integer(proto, PROTO_CODE_SIZE)) return 0;
    for (; count > 0 && integer(anchors, 0) <= index; count--, anchors += 8) {
        at = integer(anchors, 0);
        line = integer(anchors, 4);
    }
    while (at < index) line += (int8_t)field(steps, (size_t)++at, 1);
    return line;
}

static void walk(stacktick_trace *trace, int32_t depth, void *ucontext) {
    (void)ucontext;
    trace->num_frames = STACKTICK_NO_FRAMES;
    uintptr_t call = state ? pointer((uintptr_t)state, STATE_CALL) : 0;
    for (; call && trace->num_frames < depth; call = pointer(call, CALL_PREVIOUS)) {
        uintptr_t status = field(call, CALL_STATUS, 2);
        if (status & STATUS_C) continue; /* it has a native frame */
        uintptr_t slot = pointer(call, CALL_FUNCTION), closure = pointer(slot, 0);
        /* A function that is returning has already put its result in its own slot. */
        if ((field(slot, OBJECT_TYPE, 1) & 0x3f) != TYPE_LUA_CLOSURE ||
            field(closure, OBJECT_TYPE, 1) != TYPE_LUA_CLOSURE) {
            trace->num_frames = STACKTICK_UNKNOWN_STATE;
            return;
        }
        uintptr_t proto = pointer(closure, CLOSURE_PROTO);
        trace->frames[trace->num_frames++] = (stacktick_frame){
            .method_id = (uint64_t)source_number(proto) << 32 | field(proto, PROTO_FIRST_LINE, 4),
            .position = current_line(proto, pointer(call, CALL_PC)),
            .flags = status & STATUS_FRESH ? STACKTICK_ENTRY_FRAME : 0,
        };
    }
}

/* Lua's functions have no names, so they are called after where they are defined. */
static int resolve(uint64_t method_id, int32_t line, stacktick_method *method) {
    if (method_id >> 32 >= MOST_SOURCES) return 0;
    const char *source = sources[method_id >> 32];
    const char *file = source[0] == '@' ? source + 1 : "";
    const char *slash = strrchr(file, '/');
    const char *name = slash ? slash + 1 : file[0] ? file : "[string]";
    snprintf(method->name, sizeof method->name, "%s:%u", name, (unsigned)method_id);
    snprintf(method->file, sizeof method->file, "%s", file);
    method->line = (uint32_t)line;
    return 1;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s SCRIPT\n", argv[0]);
        return 2;
    }
    const stacktick_vm vm = {LUA_RELEASE, luaV_execute, walk, resolve};
    stacktick_register_vm(&vm);
    lua_State *lua = luaL_newstate();
    if (!lua) return 1;
    luaL_openlibs(lua);
    state = lua;
    int failed = luaL_dofile(lua, argv[1]);
    if (failed) fprintf(stderr, "%s\n", luaL_tolstring(lua, -1, NULL));
    state = NULL;
    lua_close(lua);
    return failed;
}
