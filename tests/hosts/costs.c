/* A host whose scenarios are benchmarks. Its first argument after the name is a count. */

#include "host.h"

static int add(lua_State *L) {
    lua_pushinteger(L, luaL_checkinteger(L, 1) + luaL_checkinteger(L, 2));
    return 1;
}

static void c_to_lua(void) {
    lua_State *L = opened(luaL_newstate());
    run(L, "function add(a, b) return a + b end");
    for (long i = atol(arguments[0]); i > 0; i--) {
        lua_getglobal(L, "add");
        lua_pushinteger(L, i);
        lua_pushinteger(L, 1);
        CHECK(!lua_pcall(L, 2, 1, 0) && lua_tointeger(L, -1) == i + 1);
        lua_pop(L, 1);
    }
}

static void lua_to_c(void) {
    lua_State *L = opened(luaL_newstate());
    lua_register(L, "add", add);
    lua_pushinteger(L, atol(arguments[0]));
    lua_setglobal(L, "count");
    run(L, "local sum = 0 for i = 1, count do sum = add(sum, 1) end assert(sum == count)");
}

static void resumes(void) {
    lua_State *L = opened(luaL_newstate()), *task = lua_newthread(L);
    int results;
    luaL_loadstring(task, "while true do coroutine.yield() end");
    for (long i = atol(arguments[0]); i > 0; i--) CHECK(lua_resume(task, L, 0, &results) == LUA_YIELD);
}

static void bare_states(void) {
    for (long i = atol(arguments[0]); i > 0; i--) lua_close(luaL_newstate());
}

static void opened_states(void) {
    for (long i = atol(arguments[0]); i > 0; i--) lua_close(opened(luaL_newstate()));
}

static void idle_states(void) {
    for (long i = atol(arguments[0]); i > 0; i--) run(opened(luaL_newstate()), "function handle() end");
}

static void ignore(lua_State *L, lua_Debug *record) {}

/* Runs a script with its arguments, under a count hook unless the count is 0. */
static void script(void) {
    lua_State *L = opened(luaL_newstate());
    lua_newtable(L);
    for (int i = 1; arguments[i]; i++) {
        lua_pushstring(L, arguments[i]);
        lua_rawseti(L, -2, i - 1);
    }
    lua_setglobal(L, "arg");
    if (atoi(arguments[0])) lua_sethook(L, ignore, LUA_MASKCOUNT, atoi(arguments[0]));
    run(L, "dofile(arg[0])");
}

int main(int count, char **words) {
    return run_scenario((Scenario[]){
        {"c_to_lua", c_to_lua}, {"lua_to_c", lua_to_c}, {"resumes", resumes}, {"bare_states", bare_states},
        {"opened_states", opened_states}, {"idle_states", idle_states}, {"script", script}, {0},
    }, words);
}
