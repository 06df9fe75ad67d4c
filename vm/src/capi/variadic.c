/* The variadic functions of the C API, which Rust cannot define. */

#include <stdarg.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define EXPORTED __attribute__((visibility("default")))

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
