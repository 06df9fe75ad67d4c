/* A host with two VMs, each in a thread that loops for ever, and a third that is idle. */

#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>

static pthread_barrier_t started;

static int check_in(lua_State *L) {
    pthread_barrier_wait(&started);
    return 0;
}

static lua_State *load(const char *name, const char *source) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_register(L, "check_in", check_in);
    luaL_loadbuffer(L, source, __builtin_strlen(source), name);
    return L;
}

/* The call is unprotected, so nothing in the VM points to the thread's stack. */
static void *run(void *L) {
    lua_call(L, 0, 0);
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_barrier_init(&started, NULL, 3);
    run(load("@idle.lua", "local function nap() coroutine.yield() end kept = coroutine.wrap(nap) kept()"));
    pthread_create(&thread, NULL, run, load("@left.lua", "function left() check_in()\nwhile 1 do end end left()"));
    pthread_create(&thread, NULL, run, load("@right.lua", "function right() check_in()\nwhile 1 do end end right()"));
    pthread_barrier_wait(&started);
    fputs("(at a gate)\n", stderr);
    return getchar() == EOF ? 0 : 1;
}
