/* Calls, errors, continuations, coroutines and to-be-closed slots. */
#include "exercise.h"

static int call(lua_State *L) {
    lua_call(L, lua_gettop(L) - 2, luaL_checkinteger(L, 1));
    return lua_gettop(L) - 1;
}

static int protected_call(lua_State *L) {
    NUMBER(lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, lua_isnil(L, 1) ? 0 : 1));
    return lua_gettop(L) - 1;
}

static int raise(lua_State *L) { return lua_error(L); }

static int complain(lua_State *L) { return luaL_error(L, "bad %s #%d", "thing", 3); }

static int continued(lua_State *L, int status, lua_KContext context) {
    printf("continued with status %d and context %d", status, (int)context);
    show_stack(L, "");
    return lua_gettop(L);
}

static int call_and_continue(lua_State *L) {
    lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 11, continued);
    show_stack(L, "returned in place");
    return lua_gettop(L);
}

static int protect_and_continue(lua_State *L) {
    NUMBER(lua_pcallk(L, lua_gettop(L) - 2, 2, lua_isnil(L, 1) ? 0 : 1, 12, continued));
    show_stack(L, "returned in place");
    return lua_gettop(L);
}

/* Its own error, after a protected call has returned, is not caught by that call. */
static int raise_after_protecting(lua_State *L) {
    lua_pcallk(L, 0, 0, 0, 0, continued);
    return luaL_error(L, "afterwards");
}

static int yield(lua_State *L) {
    NUMBER(lua_isyieldable(L));
    return lua_yield(L, lua_gettop(L) - 1);
}

static int count_down(lua_State *L, int status, lua_KContext left) {
    if (left == 0) return continued(L, status, left);
    lua_pushinteger(L, left);
    return lua_yieldk(L, 1, left - 1, count_down);
}

static int countdown(lua_State *L) { return count_down(L, LUA_OK, luaL_checkinteger(L, 1)); }

/* Runs a function in a new coroutine to its end, twice, and resets the coroutine. */
static int drive(lua_State *L) {
    lua_State *thread = lua_newthread(L);
    for (int round = 0; round < 2; round++) {
        int status, count = 0;
        lua_pushvalue(L, 1);
        lua_xmove(L, thread, 1);
        do {
            lua_pop(thread, count);
            lua_pushinteger(thread, 100 + count);
            NUMBER(status = lua_resume(thread, L, 1, &count));
            NUMBER(lua_status(thread));
            lua_gc(L, LUA_GCCOLLECT);
            if (status <= LUA_YIELD) NUMBER(count);
            if (count > 0) TEXT(lua_tostring(thread, -1));
        } while (status == LUA_YIELD);
        if (status == LUA_OK) lua_settop(thread, 0);
        NUMBER(lua_resume(thread, L, 0, &count));
        TEXT(lua_tostring(thread, -1));
        lua_pop(thread, 1);
        if (status != LUA_OK) {
            NUMBER(lua_resetthread(thread));
            show_stack(thread, "after reset");
            break;
        }
    }
    return 0;
}

static int resume(lua_State *L) {
    int count;
    lua_State *thread = lua_tothread(L, 1);
    NUMBER(lua_resume(thread, L, 0, &count));
    lua_xmove(thread, L, 1);
    return 1;
}

/* Lua 5.4.6 added it, so older headers and interpreters lack it. */
extern int lua_closethread(lua_State *L, lua_State *from) __attribute__((weak));

static int close_thread(lua_State *L) {
    lua_State *thread = lua_tothread(L, 1);
    NUMBER(lua_closethread ? lua_closethread(thread, L) : lua_resetthread(thread));
    NUMBER(lua_status(thread));
    show_stack(thread, "closed");
    return 0;
}

/* Calls on the stack of a coroutine that is not running. */
static int call_elsewhere(lua_State *L) {
    lua_State *thread = lua_newthread(L);
    lua_insert(L, 1);
    lua_xmove(L, thread, 1);
    NUMBER(lua_pcall(thread, 0, 1, 0));
    NUMBER(lua_status(thread));
    lua_xmove(thread, L, 1);
    return 1;
}

static int close_slots(lua_State *L) {
    for (int i = 1; i <= 4; i++) lua_toclose(L, i);
    STEP(lua_closeslot(L, 4));
    STEP(lua_settop(L, 2));
    lua_pushstring(L, "result");
    return 1;
}

static int close_on_error(lua_State *L) {
    lua_toclose(L, 1);
    return luaL_error(L, "failed");
}

const luaL_Reg call_tests[] = {
    {"call", call}, {"protected_call", protected_call}, {"raise", raise}, {"complain", complain},
    {"call_and_continue", call_and_continue}, {"protect_and_continue", protect_and_continue},
    {"raise_after_protecting", raise_after_protecting}, {"yield", yield}, {"countdown", countdown},
    {"drive", drive}, {"resume", resume}, {"close_thread", close_thread},
    {"call_elsewhere", call_elsewhere}, {"close_slots", close_slots},
    {"close_on_error", close_on_error}, {NULL, NULL},
};
