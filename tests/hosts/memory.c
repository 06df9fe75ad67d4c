/* A host that counts and limits its states' memory, and paces their collectors. */

#include "host.h"

typedef struct {
    size_t used, peak, limit;
    /* Requests for more memory fail from this one on, if it is above 0. */
    long calls, fail_from;
} Account;

/* Each block has its size in front, so that a wrong old size shows, and is aligned only to 8. */
static void *limited(void *data, void *block, size_t old_size, size_t size) {
    Account *account = data;
    size_t *start = block ? (size_t *)block - 1 : NULL, old = block ? old_size : 0;
    CHECK(!block || *start == old);
    if (size == 0) {
        account->used -= old;
        free(start);
        return NULL;
    }
    if (size > old) {
        if (account->fail_from && ++account->calls >= account->fail_from) return NULL;
        if (account->limit && size - old > account->limit - account->used) return NULL;
    }
    if (!(start = realloc(start, size + sizeof *start))) return NULL;
    *start = size;
    account->used += size - old;
    if (account->used > account->peak) account->peak = account->used;
    return start + 1;
}

static size_t lua_bytes(lua_State *L) {
    return (size_t)lua_gc(L, LUA_GCCOUNT) * 1024 + lua_gc(L, LUA_GCCOUNTB);
}

static void close_and_check(lua_State *L, Account *account) {
    lua_close(L);
    CHECK(account->used == 0);
}

static void counting(void) {
    Account account = {0};
    lua_State *L = opened(lua_newstate(limited, &account));
    const char *fillers[] = {
        "kept = {} for i = 1, 5e4 do kept[i] = {i, name = 'n' .. i} end",
        "kept = ('x'):rep(5e6)",
        "kept = {} for i = 1, 4e3 do kept[i] = load('return {' .. ('1,'):rep(60) .. i .. '}') kept[i]() end",
        "kept = {} for i = 1, 4e3 do kept[i] = coroutine.wrap(coroutine.yield) kept[i]() end",
    };
    for (int i = 0; i < 4; i++) {
        run(L, fillers[i]);
        lua_gc(L, LUA_GCCOLLECT);
        CHECK(lua_bytes(L) > 2000000);
        CHECK(account.used > lua_bytes(L) * 0.9 && account.used < lua_bytes(L) * 1.4);
        run(L, "kept = nil for i = 1, 5 do collectgarbage() end");
        CHECK(account.used < 500000);
    }
    close_and_check(L, &account);
}

static void limit(void) {
    Account account = {.limit = 2 << 20};
    lua_State *L = opened(lua_newstate(limited, &account));
    const char *hogs[] = {
        "local t = {} for i = 1, 1e9 do t[i] = i end",
        "local t = {} for i = 1, 1e9 do t[-i] = i end",
        "local list while true do list = {list} end",
        "local s = 'x' while true do s = s .. s end",
        "return ('x'):rep(1e10 // 8)",
        "local held = ('x'):rep(1.2e6) return held .. 'y'",
        "return (('x'):rep(1e5):gsub('x', ('y'):rep(1e5)))",
        "local t = {} for i = 1, 1e9 do t[i] = assert(load('return ' .. ('1 + a, '):rep(99) .. i)) end",
        "local t = {} for i = 1, 1e9 do t[i] = coroutine.create(print) end",
        "local function deeper() return 1 + deeper() end deeper()",
    };
    for (size_t i = 0; i < sizeof hogs / sizeof *hogs; i++) {
        CHECK(!luaL_loadstring(L, hogs[i]));
        lua_pushvalue(L, -1);
        int status = lua_pcall(L, 0, 0, 0);
        /* `load` returns its error, which `assert` raises as an ordinary one. */
        CHECK(status == LUA_ERRMEM || strstr(hogs[i], "load("));
        lua_pop(L, 1);
        lua_setglobal(L, "hog");
        run(L, "local ok, problem = pcall(hog) assert(not ok and problem:find 'not enough memory')");
        run(L, "local t = {} for i = 1, 5e3 do t[i] = {tostring(i)} end assert(t[77][1] == '77')");
    }
    CHECK(account.peak <= account.limit);
    close_and_check(L, &account);
}

/* Loading is protected, so a full state gives a status and never panics. */
static void loading_at_the_limit(void) {
    Account account = {.limit = 1 << 20};
    lua_State *L = opened(lua_newstate(limited, &account));
    CHECK(lua_checkstack(L, 20000));
    int status;
    do status = luaL_loadstring(L, "return function(a, b) return a + b, {a, b, 'some text'} end");
    while (status == LUA_OK);
    CHECK(status == LUA_ERRMEM);
    lua_settop(L, 0);
    run(L, "assert(#{1, 2} == 2)");
    close_and_check(L, &account);
}

/* Garbage far beyond the limit is no error, even with the collector stopped. */
static void collects_before_failing(void) {
    Account account = {.limit = 2 << 20};
    lua_State *L = opened(lua_newstate(limited, &account));
    lua_gc(L, LUA_GCSTOP);
    run(L, "live = ('x'):rep(3e5) for i = 1, 2e5 do local t = {i, tostring(i)} end");
    run(L, "for i = 1, 50 do local s = live .. live .. i end live = nil");
    run(L, "for i = 1, 50 do local t = {} for j = 1, 3e4 do t[j] = j end end");
    run(L, "for i = 1, 5e3 do load('return {' .. ('1,'):rep(60) .. i .. '}')() end");
    for (int i = 0; i < 100; i++) {
        lua_newuserdatauv(L, 500000, 0);
        lua_pop(L, 1);
    }
    CHECK(!lua_gc(L, LUA_GCISRUNNING));
    close_and_check(L, &account);
}

static int open_and_work(lua_State *L) {
    luaL_openlibs(L);
    const char *source =
        "local t = setmetatable({}, {__gc = function() end})\n"
        "for word in ('one two three'):rep(30):gmatch '%a+' do t[#t + 1], t[word] = word:upper(), {} end\n"
        "table.sort(t, function(a, b) return a > b end)\n"
        "local next_piece = coroutine.wrap(function() coroutine.yield(table.concat(t, ' ')) end)\n"
        "return #load('return ...')(next_piece()):gsub('O', '%0%0')";
    if (luaL_loadstring(L, source)) return lua_error(L);
    lua_call(L, 0, 1);
    return 1;
}

/* The allocator runs dry at each point in turn. */
static void running_dry(void) {
    for (long point = 1, is_done = 0; !is_done; point++) {
        Account account = {.fail_from = point};
        lua_State *L = lua_newstate(limited, &account);
        if (L) {
            lua_pushcfunction(L, open_and_work);
            is_done = lua_pcall(L, 0, 1, 0) == LUA_OK;
            CHECK(is_done || strstr(lua_tostring(L, -1), "not enough memory"));
            account.fail_from = 0;
            lua_settop(L, 0);
            open_and_work(L);
            if (is_done) printf("%lld\n", lua_tointeger(L, -1));
            lua_close(L);
        }
        CHECK(account.used == 0);
    }
}

static lua_Alloc original;
static long long wrapped_bytes;

static void *wrapping(void *data, void *block, size_t old_size, size_t size) {
    long long change = (long long)size - (block ? (long long)old_size : 0);
    if (change > 0 && wrapped_bytes + change > 4 << 20) return NULL;
    wrapped_bytes += change;
    return original(data, block, old_size, size);
}

static void limit_set_later(void) {
    lua_State *L = opened(luaL_newstate());
    run(L, "early = {} for i = 1, 2e4 do early[i] = {i, i, i, i, i} early[i][6] = i end");
    void *data;
    original = lua_getallocf(L, &data);
    lua_setallocf(L, wrapping, data);
    run(L, "early = nil local list assert(not pcall(function() while true do list = {list} end end))");
    run(L, "assert(#('x'):rep(1e6) == 1e6)");
    lua_close(L);
}

static void stepping(void) {
    lua_State *L = opened(luaL_newstate());
    CHECK(lua_gc(L, LUA_GCINC, 0, 0, 0) == LUA_GCINC);
    run(L, "kept = {} for i = 1, 3e5 do kept[i] = {} end");
    lua_gc(L, LUA_GCCOLLECT);
    lua_gc(L, LUA_GCSTOP);
    int steps = 1;
    while (!lua_gc(L, LUA_GCSTEP, 0)) steps++;
    CHECK(steps > 5 && steps < 100000);
    lua_close(L);
}

int main(int count, char **words) {
    return run_scenario((Scenario[]){
        {"counting", counting}, {"limit", limit}, {"collects_before_failing", collects_before_failing},
        {"running_dry", running_dry}, {"limit_set_later", limit_set_later}, {"stepping", stepping},
        {"loading_at_the_limit", loading_at_the_limit}, {0},
    }, words);
}
