/* The Lua module `unix`: the system calls with which tests and benchmarks act as servers do. */
#include <lauxlib.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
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
static int unix_gettid(lua_State *L) { return give(L, syscall(SYS_gettid)); }
static int unix_setuid(lua_State *L) { return give(L, setuid(luaL_checkinteger(L, 1))); }
static int unix_chroot(lua_State *L) { return give(L, chroot(luaL_checkstring(L, 1))); }
static int unix_close(lua_State *L) { return give(L, close(luaL_checkinteger(L, 1))); }
static int unix_dup2(lua_State *L) { return give(L, dup2(luaL_checkinteger(L, 1), luaL_checkinteger(L, 2))); }
static int unix_kill_self(lua_State *L) { return give(L, kill(getpid(), luaL_checkinteger(L, 1))); }

/* Returns the wait status of a child. */
static int unix_waitpid(lua_State *L) {
	int status = -1;

	waitpid(luaL_checkinteger(L, 1), &status, 0);
	return give(L, status);
}

static sigset_t set_of(lua_State *L) {
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, luaL_checkinteger(L, 1));
	return set;
}

static int unix_block(lua_State *L) {
	sigset_t set = set_of(L);

	return give(L, sigprocmask(SIG_BLOCK, &set, 0));
}

static int unix_sigwait(lua_State *L) {
	sigset_t set = set_of(L);

	return give(L, sigwaitinfo(&set, 0));
}

static volatile sig_atomic_t signals_caught;

static void count_signal(int number) { signals_caught++; }
static int unix_catch(lua_State *L) { return give(L, signal(luaL_checkinteger(L, 1), count_signal) == SIG_ERR); }
static int unix_caught(lua_State *L) { return give(L, signals_caught); }

/* Makes the kernel kill the program at any system call but those whose numbers are given. */
static int unix_allow_only(lua_State *L) {
	struct sock_filter steps[128] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)) };
	struct sock_fprog filter = { 1, steps };

	for (int index = 1; index <= lua_gettop(L); index++) {
		steps[filter.len++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, luaL_checkinteger(L, index), 0, 1);
		steps[filter.len++] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
	}
	steps[filter.len++] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	return give(L, syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter));
}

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
		{ "now", unix_now },       { "gettid", unix_gettid },
		{ "setuid", unix_setuid }, { "chroot", unix_chroot },
		{ "close", unix_close },   { "dup2", unix_dup2 },
		{ "block", unix_block },   { "kill_self", unix_kill_self },
		{ "catch", unix_catch },   { "sigwait", unix_sigwait },
		{ "caught", unix_caught }, { "waitpid", unix_waitpid },
		{ "allow_only", unix_allow_only }, { 0, 0 },
	};

	luaL_newlib(L, functions);
	return 1;
}
