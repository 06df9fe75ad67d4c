/* Non-local jumps, which the C API needs and Rust lacks. */

#include <setjmp.h>
#include <stdint.h>

#define HIDDEN __attribute__((visibility("hidden")))

/* The compiler's own jump stores three words, where the C library's makes two calls. Clang has it
 * only for some processors. */
#if defined(__x86_64__) || !defined(__clang__)
typedef void *jump_buffer[5];
#define MARK(place) __builtin_setjmp(place)
#define JUMP(place) __builtin_longjmp(place, 1)
#else
typedef jmp_buf jump_buffer;
#define MARK(place) _setjmp(place)
#define JUMP(place) _longjmp(place, 1)
#endif

/* Calls `function` with a jump buffer in `*innermost`. Returns its result, or INT64_MIN after a jump. */
HIDDEN int64_t vmlua_enter(void *argument, int (*function)(void *), jump_buffer **innermost) {
    jump_buffer here;
    if (MARK(here)) {
        return INT64_MIN;
    }
    *innermost = &here;
    return function(argument);
}

HIDDEN __attribute__((noreturn, noinline)) void vmlua_jump(jump_buffer *place) { JUMP(*place); }
