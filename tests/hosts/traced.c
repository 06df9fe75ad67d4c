/* A host for tracers to look at. Each scenario waits at a gate, works, and waits again. */

#include "host.h"

static void gate(void) {
    fputs("(at a gate)\n", stderr);
    for (int byte; (byte = getchar()) != '\n' && byte != EOF;) {}
}

static void burn(double seconds) {
    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) {
        for (volatile int i = 0; i < 10000; i++) {}
    }
}

static int api_burn(lua_State *L) { return burn(luaL_checknumber(L, 1)), 0; }
static int api_gate(lua_State *L) { return gate(), 0; }
static int api_ping(lua_State *L) { return 0; }
static int request_path(lua_State *L) { return 0; }
static int shared_body(lua_State *L) { return 0; }

static void put(lua_State *L, const char *key, lua_CFunction function, int upvalues) {
    lua_pushstring(L, key);
    if (upvalues) lua_pushnil(L);
    lua_pushcclosure(L, function, upvalues);
    lua_rawset(L, -3);
}

/* Builds its API as servers do: the tables are filled first, and get their names afterwards. */
static lua_State *with_api(const char *chunk_name, const char *source) {
    lua_State *L = opened(luaL_newstate());
    lua_newtable(L);
    put(L, "burn", api_burn, 0);
    put(L, "gate", api_gate, 0);
    put(L, "first", shared_body, 1);
    put(L, "second", shared_body, 1);
    lua_newtable(L);
    put(L, "ping", api_ping, 0);
    lua_setfield(L, -2, "net");
    lua_setglobal(L, "server");

    lua_newuserdatauv(L, 1, 0);
    lua_newtable(L);
    lua_newtable(L);
    put(L, "path", request_path, 0);
    lua_setfield(L, -2, "__index");
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, "Request");
    lua_setmetatable(L, -2);
    lua_setglobal(L, "request");
    run_named(L, chunk_name, source);
    return L;
}

static void call(lua_State *L, const char *name) {
    lua_getglobal(L, name);
    CHECK(!lua_pcall(L, 0, 0, 0));
}

static void names(void) {
    lua_State *L = with_api("@names.lua",
        "function handle() server.net.ping() server.first() server.second() server.second() request:path() end");
    gate();
    for (int i = 0; i < 1009; i++) call(L, "handle");
    gate();
}

/* One state spends 60% of the time, another 20%, and the host the rest. */
static void shares(void) {
    lua_State *front = with_api("@front.lua", "function serve() server.burn(0.006) end");
    lua_State *back = with_api("@back.lua", "function store() server.burn(0.002) end");
    gate();
    for (int i = 0; i < 100; i++) {
        call(front, "serve");
        call(back, "store");
        burn(0.002);
    }
    gate();
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static lua_State *shared;

/* Each thread runs its own call tree in the shared state, and as long again outside it. */
static void *take_turns(void *number) {
    for (int round = 0; round < 250; round++) {
        pthread_mutex_lock(&lock);
        lua_State *task = lua_newthread(shared);
        int results;
        lua_getglobal(task, number ? "right" : "left");
        CHECK(lua_resume(task, NULL, 0, &results) == LUA_OK);
        lua_pop(shared, 1);
        pthread_mutex_unlock(&lock);
        burn(0.001);
    }
    return NULL;
}

static void turns(void) {
    shared = with_api("@turns.lua", "local function left_leaf() server.burn(0.001) end\n"
                                    "local function right_leaf() server.burn(0.001) end\n"
                                    "function left() left_leaf() end function right() right_leaf() end");
    gate();
    in_threads(2, take_turns);
    gate();
}

/* One state is idle with a coroutine suspended, and the other is stuck in a call. */
static void stuck(void) {
    with_api("@idle.lua", "function parked() coroutine.yield() end kept = coroutine.wrap(parked) kept()");
    call(with_api("@stuck.lua", "function wait()\n  server.gate()\nend"), "wait");
}

/* Two states are closed, one after the other, as the host ends. */
static void closes(void) {
    lua_State *first = with_api("@first.lua", "first = ('x'):rep(1000000)");
    lua_State *second = with_api("@second.lua", "second = ('x'):rep(2000000)");
    lua_close(first);
    lua_close(second);
}

/* The host catches an error that only its own code can show, from a call that it then reports. */
static void fails(void) {
    lua_State *L = with_api("@fails.lua", "local Fault = {__tostring = function(fault) return 'fault ' .. fault[1] end}\n"
                                          "function handle(id) error(setmetatable({id}, Fault)) end");
    gate();
    for (int i = 1; i <= 5; i++) {
        lua_getglobal(L, "handle");
        lua_pushinteger(L, i);
        CHECK(lua_pcall(L, 1, 0, 0) == LUA_ERRRUN && lua_istable(L, -1) && lua_gettop(L) == 1);
        lua_pop(L, 1);
    }
    gate();
}

int main(int count, char **words) {
    return run_scenario((Scenario[]){{"names", names}, {"shares", shares}, {"turns", turns}, {"stuck", stuck}, {"fails", fails},
                                     {"closes", closes}, {0}}, words);
}
