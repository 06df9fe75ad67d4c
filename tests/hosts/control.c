/* A host that takes control from its scripts: by hooks, signals, its panic function and threads. */

#include "host.h"

#include <dirent.h>
#include <locale.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

static const char *const ENDLESS[] = {
    "while true do end",
    "local function spin() return spin() end spin()",
    "local t = {1, 2, 3} repeat for _, v in ipairs(t) do t[1] = math.abs(v) end until false",
    "local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end fib(99)",
    "coroutine.wrap(function() ::again:: goto again end)()",
};
#define LOOPS (sizeof ENDLESS / sizeof *ENDLESS)

static long events;

static void count_event(lua_State *L, lua_Debug *record) { events++; }

static void time_out(lua_State *L, lua_Debug *record) {
    if (++events >= 20) luaL_error(L, "timed out");
}

static void count_hooks(void) {
    lua_State *L = opened(luaL_newstate());
    for (int count = 100; count <= 100000; count *= 10) {
        for (size_t i = 0; i < LOOPS; i++) {
            events = 0;
            lua_sethook(L, time_out, LUA_MASKCOUNT, count);
            CHECK(luaL_dostring(L, ENDLESS[i]) && strstr(lua_tostring(L, -1), "timed out"));
            CHECK(lua_gethook(L) == time_out && lua_gethookcount(L) == count);
            lua_settop(L, 0);
        }
    }
    /* Under PUC Lua these take about 3, 6 and 3 million instructions. */
    const char *known[] = {
        "local sum = 0 for i = 1, 1e6 do sum = sum + i % 7 end",
        "local function id(x) return x end for i = 1, 1.2e6 do id(i) end",
        "for i = 1, 5e5 do local t = {i, i} end",
    };
    for (int i = 0; i < 3; i++) {
        long expected = i == 1 ? 600 : 300;
        events = 0;
        lua_sethook(L, count_event, LUA_MASKCOUNT, 10000);
        run(L, known[i]);
        CHECK(events > expected / 2 && events < expected * 2);
    }
    lua_close(L);
}

static void yield_now(lua_State *L, lua_Debug *record) { lua_yield(L, 0); }

static void yields_from_hooks(void) {
    lua_State *L = opened(luaL_newstate());
    for (int count = 7; count < 100000; count *= 37) {
        lua_State *task = lua_newthread(L);
        luaL_loadstring(task, "local function add(a, b) return a + b end local sum = 0\n"
                              "for i = 1, 1e5 do for _, v in pairs {i} do sum = add(sum, v) end end return sum");
        int results, status, yields = -1;
        do {
            lua_sethook(task, yield_now, LUA_MASKCOUNT, count);
            yields++;
        } while ((status = lua_resume(task, L, 0, &results)) == LUA_YIELD);
        CHECK(status == LUA_OK && yields > 400000 / count);
        printf("%.0f\n", lua_tonumber(task, -1));
    }
    lua_close(L);
}

static lua_State *volatile interrupted;

static void stop(lua_State *L, lua_Debug *record) {
    lua_sethook(L, NULL, 0, 0);
    luaL_error(L, "interrupted");
}

static void on_timer(int number) {
    if (interrupted) lua_sethook(interrupted, stop, LUA_MASKCALL | LUA_MASKRET | LUA_MASKLINE | LUA_MASKCOUNT, 1);
    interrupted = NULL;
}

/* The signal comes while stacks and frame arrays grow and shrink. */
static void hook_from_a_signal(void) {
    lua_State *L = opened(luaL_newstate());
    signal(SIGALRM, on_timer);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 97}, {0, 97}}, NULL);
    for (int round = 0; round < 4000; round++) {
        lua_State *task = lua_newthread(L);
        int results;
        luaL_loadstring(task, "local function down(n) if n > 0 then select('#', down(n - 1)) end end\n"
                              "while true do down(300) collectgarbage 'step' end");
        interrupted = task;
        CHECK(lua_resume(task, L, 0, &results) == LUA_ERRRUN && strstr(lua_tostring(task, -1), "interrupted"));
        lua_settop(L, 0);
    }
    lua_close(L);
}

static jmp_buf recovery;

static int on_panic(lua_State *L) {
    puts(lua_tostring(L, -1));
    longjmp(recovery, 1);
}

static void panic(void) {
    lua_State *L = opened(luaL_newstate());
    lua_atpanic(L, on_panic);
    for (volatile int round = 0; round < 3; round++) {
        if (!setjmp(recovery)) {
            luaL_loadstring(L, "local kept = 7 function get() return kept end error('unprotected', 0)");
            lua_call(L, 0, 0);
        }
        run(L, "local a, b, c = 1, 2, 3 assert(get() == 7)");
    }
    lua_close(L);
}

#define STATES 2000
static lua_State *states[STATES];
static int shift;

static void *visit_states(void *number) {
    for (long i = ((long)number + shift) % 8; i < STATES; i += 8) {
        if (shift == 0) {
            states[i] = opened(luaL_newstate());
            run(states[i], "step = coroutine.wrap(function() for i = 1, 9 do coroutine.yield(('%d'):format(i)) end end)");
        }
        lua_pushinteger(states[i], shift + 1);
        lua_setglobal(states[i], "expected");
        run(states[i], "assert(step():match '%d' + 0 == expected) collectgarbage()");
        if (shift == 2) lua_close(states[i]);
    }
    return NULL;
}

static void states_move_between_threads(void) {
    for (shift = 0; shift < 3; shift++) in_threads(8, visit_states);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static lua_State *shared;

/* Lets other threads run the state, and then fails if it is asked to. */
static int wait_unlocked(lua_State *L) {
    pthread_mutex_unlock(&lock);
    usleep(20);
    pthread_mutex_lock(&lock);
    return lua_toboolean(L, 1) ? luaL_error(L, "failed") : 0;
}

static void *take_turns(void *number) {
    for (int round = 0; round < 200; round++) {
        pthread_mutex_lock(&lock);
        lua_State *task = lua_newthread(shared);
        int anchor = luaL_ref(shared, LUA_REGISTRYINDEX), results;
        lua_getglobal(task, "handle");
        CHECK((round % 2 ? lua_pcall(task, 0, 0, 0) : lua_resume(task, NULL, 0, &results)) == LUA_OK);
        luaL_unref(shared, LUA_REGISTRYINDEX, anchor);
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static void lock_released_inside_a_call(void) {
    shared = opened(luaL_newstate());
    lua_register(shared, "wait", wait_unlocked);
    run(shared, "done = 0 function handle()\n"
                "  local own = coroutine.running() wait() assert(not pcall(wait, true))\n"
                "  assert(coroutine.wrap(function() wait() coroutine.yield(7) end)() == 7)\n"
                "  collectgarbage 'step' assert(coroutine.running() == own) done = done + 1\n"
                "end");
    in_threads(4, take_turns);
    run(shared, "print(done)");
    lua_close(shared);
}

static void locale(void) {
    lua_State *L = opened(luaL_newstate());
    const char *source = "local t = {'b', 'A', 'a', 'B'} table.sort(t)\n"
                         "print(1.5, ('%.1f'):format(2.5), tonumber '3,5', 'a' < 'B', table.concat(t),\n"
                         "  ('\\xe9'):find '%a', ('\\xe9'):upper():byte())";
    run(L, source);
    CHECK(setlocale(LC_ALL, arguments[0]));
    run(L, source);
    setlocale(LC_ALL, "C");
    run(L, source);
    lua_close(L);
}

static int count_threads(void) {
    int count = -2;
    DIR *tasks = opendir("/proc/self/task");
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

static void leaves_the_host_alone(void) {
    lua_State *L = opened(luaL_newstate());
    run(L, "assert(next(package.preload) == nil and not pcall(require, 'process'))\n"
           "table.insert(package.searchers, function() return function() return 'own' end end)\n"
           "assert(require 'trace' == 'own') for i = 1, 1e5 do local t = {} end");
    CHECK(count_threads() == 1);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        CHECK(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
    }
    lua_close(L);
}

static void refuse_warning(void *L, const char *piece, int continues) { luaL_error(L, "no %s", piece); }

static void warnings_may_raise(void) {
    lua_State *L = opened(luaL_newstate());
    lua_setwarnf(L, refuse_warning, L);
    run(L, "assert(select(2, pcall(warn, 'thanks')) == 'no thanks')");
    lua_close(L);
}

int main(int count, char **words) {
    return run_scenario((Scenario[]){
        {"count_hooks", count_hooks}, {"yields_from_hooks", yields_from_hooks},
        {"hook_from_a_signal", hook_from_a_signal}, {"panic", panic},
        {"states_move_between_threads", states_move_between_threads},
        {"lock_released_inside_a_call", lock_released_inside_a_call}, {"locale", locale},
        {"leaves_the_host_alone", leaves_the_host_alone}, {"warnings_may_raise", warnings_may_raise}, {0},
    }, words);
}
