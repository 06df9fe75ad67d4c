/* The two things that the C API needs and Rust lacks: non-local jumps and variadic functions. */

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define EXPORTED __attribute__((visibility("default")))

/* The compiler's own jump stores three words, where the C library's makes two calls. Clang has it
 * only for some processors. */
#if defined(__x86_64__) || !defined(__clang__)
typedef void *landing[5];
#define MARK(place) __builtin_setjmp(place)
#define JUMP(place) __builtin_longjmp(place, 1)
#else
typedef jmp_buf landing;
#define MARK(place) _setjmp(place)
#define JUMP(place) _longjmp(place, 1)
#endif

/* Calls `function` with a landing in `*innermost`. Returns its result, or INT64_MIN after a jump. */
HIDDEN int64_t vmlua_enter(void *argument, int (*function)(void *), landing **innermost) {
    landing here;
    if (MARK(here)) {
        return INT64_MIN;
    }
    *innermost = &here;
    return function(argument);
}

HIDDEN __attribute__((noreturn, noinline)) void vmlua_jump(landing *place) { JUMP(*place); }

/* Rust reads variadic arguments through these. */
HIDDEN int vmlua_next_int(va_list *list) { return va_arg(*list, int); }
HIDDEN long vmlua_next_long(va_list *list) { return va_arg(*list, long); }
HIDDEN long long vmlua_next_integer(va_list *list) { return va_arg(*list, long long); }
HIDDEN double vmlua_next_double(va_list *list) { return va_arg(*list, double); }
HIDDEN void *vmlua_next_pointer(va_list *list) { return va_arg(*list, void *); }

const char *vmlua_push_formatted(void *lua, const char *format, va_list *list);
int vmlua_raise_formatted(void *lua, const char *format, va_list *list);
int vmlua_control_collector(void *lua, int request, va_list *list);

#define FORWARD(type, target, lua, last)    \
    va_list list;                           \
    va_start(list, last);                   \
    type result = target(lua, last, &list); \
    va_end(list);                           \
    return result

EXPORTED const char *lua_pushfstring(void *lua, const char *format, ...) {
    FORWARD(const char *, vmlua_push_formatted, lua, format);
}

EXPORTED int luaL_error(void *lua, const char *format, ...) {
    FORWARD(int, vmlua_raise_formatted, lua, format);
}

EXPORTED int lua_gc(void *lua, int request, ...) {
    FORWARD(int, vmlua_control_collector, lua, request);
}

EXPORTED const char *lua_pushvfstring(void *lua, const char *format, va_list original) {
    va_list list;
    va_copy(list, original);
    const char *result = vmlua_push_formatted(lua, format, &list);
    va_end(list);
    return result;
}
