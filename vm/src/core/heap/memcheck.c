/* Valgrind's client requests, which are macros, as functions for poison.rs. */

#include <stddef.h>
#include <valgrind/memcheck.h>

void vmlua_poison(const void *start, size_t size) { VALGRIND_MAKE_MEM_NOACCESS(start, size); }

void vmlua_unpoison(const void *start, size_t size) { VALGRIND_MAKE_MEM_UNDEFINED(start, size); }
