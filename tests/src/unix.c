/* The Lua module `unix`: the system calls with which tests and benchmarks fork. */
#include <lauxlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int give(lua_State *L, lua_Integer result) {
	lua_pushinteger(L, result);
	return 1;
}

static int unix_fork(lua_State *L) { return give(L, fork()); }
/* This fork runs none of the handlers of pthread_atfork. */
static int unix_bare_fork(lua_State *L) { return give(L, syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)); }
static int unix_wait(lua_State *L) { return give(L, wait(0)); }
static int unix_setsid(lua_State *L) { return give(L, setsid()); }
static int unix_getpid(lua_State *L) { return give(L, getpid()); }
static int unix_exit_at_once(lua_State *L) { _exit(0); }

/* Returns the monotonic clock in seconds. */
static int unix_now(lua_State *L) {
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	lua_pushnumber(L, time.tv_sec + time.tv_nsec / 1e9);
	return 1;
}

int luaopen_unix(lua_State *L) {
	static const luaL_Reg functions[] = {
		{ "fork", unix_fork },     { "bare_fork", unix_bare_fork },
		{ "wait", unix_wait },     { "setsid", unix_setsid },
		{ "getpid", unix_getpid }, { "_exit", unix_exit_at_once },
		{ "now", unix_now },       { 0, 0 },
	};

	luaL_newlib(L, functions);
	return 1;
}
