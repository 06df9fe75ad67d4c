/* C functions for a stack of Lua, C, Lua and C. They load into every release of Lua. */

#include <stdlib.h>

typedef struct lua_State lua_State;
void lua_pushvalue(lua_State *, int);
__attribute__((weak)) void lua_call(lua_State *, int, int);
__attribute__((weak)) void lua_callk(lua_State *, int, int, long, void *);

#define FRAME __attribute__((noipa)) static
/* A statement after a call keeps that from becoming a jump. */
static volatile long sink;

FRAME void burn(void) {
    for (int i = 0; i < 50000; i++) sink += i;
}

FRAME void visit(lua_State *L) {
    lua_pushvalue(L, 1);
    if (lua_callk) lua_callk(L, 0, 0, 0, 0);
    else lua_call(L, 0, 0);
    sink++;
}

FRAME int compare(const void *left, const void *right) {
    return burn(), *(const int *)left - *(const int *)right;
}

FRAME void descend(int kilobytes) {
    volatile char room[1024];
    room[0] = 0;
    if (kilobytes) descend(kilobytes - 1);
    else for (int i = 0; i < 20; i++) burn();
    sink += room[0];
}

int each(lua_State *L) { return visit(L), 0; }
int work(lua_State *L) { return burn(), 0; }
int sort(lua_State *L) { return qsort((int[]){3, 1, 4, 2}, 4, sizeof(int), compare), 0; }
int deep(lua_State *L) { return descend(400), 0; }
