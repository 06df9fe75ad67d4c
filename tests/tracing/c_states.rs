//! C code that runs Lua on a `lua_State` other than its caller's.

use harness::{Need, Scratch, Vmtrace, require, row};
use serde_json::Value;

use crate::profile::{PRELUDE, number, stacks};

const MODULE: &str = r#"
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>

static int call_on(lua_State *L, lua_State *other) {
    lua_pushvalue(L, 1);
    lua_xmove(L, other, 1);
    if (lua_pcall(other, 0, 0, 0)) lua_pop(other, 1);
    return 0;
}

static int on_new(lua_State *L) { return call_on(L, lua_newthread(L)); }

static int on_main(lua_State *L) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    return call_on(L, lua_tothread(L, -1));
}

static int apart(lua_State *L) {
    lua_State *state = luaL_newstate();
    luaL_openlibs(state);
    int failed = luaL_dostring(state, lua_tostring(L, 1));
    lua_close(state);
    return failed ? luaL_error(L, "the chunk failed") : 0;
}

static void *run_thread(void *L) { return apart(L), NULL; }

static int in_thread(lua_State *L) {
    pthread_t thread;
    pthread_create(&thread, NULL, run_thread, L);
    return pthread_join(thread, NULL);
}

int luaopen_runner(lua_State *L) {
    luaL_Reg functions[] = {
        {"on_new", on_new}, {"on_main", on_main}, {"apart", apart}, {"in_thread", in_thread}, {0, 0},
    };
    luaL_newlib(L, functions);
    return 1;
}
"#;

const CALLBACKS: &str = "local function work() repeating(0.2, function() spin(100000) end) end
    local function fail() work() error 'planted' end
    local function outer() runner.on_new(work) runner.on_new(fail) end
    outer()
    coroutine.wrap(function() runner.on_main(work) end)()";

fn trace(command: &[&str], source: &str) -> Value {
    let scratch = Scratch::new();
    let library = scratch.c_library("runner", MODULE);
    let loading = format!("package.cpath = {library:?} local runner = require 'runner'");
    Vmtrace::json(command, &format!("{loading} {PRELUDE} {source}"))
}

#[test]
fn a_callback_on_another_coroutine_is_no_part_of_its_callers_self_time() {
    require!(Need::Bpf, Need::Program("cc"));
    let report = trace(&["latency"], CALLBACKS);
    let time = |name, clock| number(&row(&report, name)[clock]);
    assert_eq!(row(&report, "work")["count"], 3);
    for name in ["runner.on_new", "runner.on_main"] {
        assert!(time(name, "self_ns") < time(name, "wall_ns") / 2.0, "{report:#}");
    }
    let rows = report["rows"].as_array().unwrap();
    let total: f64 = rows.iter().map(|row| number(&row["self_ns"])).sum();
    assert!((0.9..1.1).contains(&(total / time("vmlua", "wall_ns"))), "{report:#}");
}

#[test]
fn a_callback_on_a_new_coroutine_is_profiled_below_its_caller() {
    require!(Need::Bpf, Need::Program("cc"));
    let stacks = stacks(&trace(&["profile"], CALLBACKS));
    let has = |part: &str| stacks.iter().any(|(stack, _)| stack.contains(part));
    assert!(has("<main>;outer;runner.on_new;work;"), "{stacks:#?}");
    assert!(has("<main>;outer;runner.on_new;fail;work;"), "{stacks:#?}");
}

#[test]
fn a_modules_own_state_is_a_process_and_its_calls_are_counted() {
    require!(Need::Bpf, Need::Program("cc"));
    let source = "for _ = 1, 5 do
            runner.apart 'local function inside() for _ = 1, 1e6 do end end inside()'
        end";
    let report = trace(&["account"], source);
    assert_eq!(report["processes"].as_array().unwrap().len(), 6, "{report:#}");
    assert_eq!(row(&trace(&["latency"], source), "inside")["count"], 5);
}

#[test]
fn a_state_in_a_modules_own_thread_is_profiled() {
    require!(Need::Bpf, Need::Program("cc"));
    let source = "runner.in_thread [[
            local function inside() for _ = 1, 1e5 do end end
            repeat inside() until os.clock() > 0.4
        ]]";
    let report = trace(&["profile", "--hz", "997"], source);
    let share = number(&row(&report, "inside")["self_ns"]) / number(&report["total_ns"]);
    assert!(share > 0.8, "{report:#}");
}
