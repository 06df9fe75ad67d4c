//! Programs that embed a stock Lua: Debian's servers, its Neovim, and a host of our own.

use std::fs;

use harness::{
    Child, Library, Need, Run, Scratch, Server, Stock, Target, Vmtrace, items, lua_command, paths,
    require, row, under,
};
use serde_json::Value;

use super::refusals::{refusal, start_host};
use super::stacks::STUCK;
use super::{coroutines, let_run, profile_of_busy, report};
use crate::profile::{assert_nothing_vanished, share};

#[track_caller]
fn assert_runtime(pid: u32, name: &str, vms: u64) {
    let entry = &report(&["list"], pid)["vms"][0];
    assert!(
        entry["runtime"].as_str().unwrap().starts_with(name) && entry["processes"] == vms,
        "{entry}"
    );
}

/// Waits until a coroutine is [`spelled`](super::spelled) with this start.
#[track_caller]
fn await_stack(owner: &mut Child, pid: u32, start: &str) {
    owner.wait_until(start, |_| coroutines(pid).iter().any(|stack| stack.starts_with(start)));
}

fn children(pid: u32) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    list.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

#[test]
fn redis_in_a_long_eval() {
    require!(Need::Bpf, Need::Servers);
    let mut server = Server::redis();
    let pid = server.pid();
    // Scripts and functions have a VM each.
    assert_runtime(pid, "Lua 5.1", 2);
    assert_eq!(coroutines(pid), [""; 0]);
    let script = r"local function count() redis.call('incr', 'n') end\nlocal function hog()\nwhile true do count() end\nend\nhog()";
    let _waiting = server.send_text(&format!("EVAL \"{script}\" 0\r\n"));
    await_stack(
        &mut server,
        pid,
        "running: redis.call [C]:0 < count user_script:1 < hog user_script:3",
    );
    let profile = profile_of_busy(&mut server, pid);
    assert!(share(&profile, "hog") > 95.0 && share(&profile, "redis.call") > 30.0, "{profile:#}");
    assert_nothing_vanished(&profile);
    refusal(&["latency"], pid).stderr_has("no build of this Lua with probes yet");
    // Redis ignores SIGTERM during a script.
    server.stop(libc::SIGKILL);
}

#[test]
fn haproxy_on_its_stock_library() {
    require!(Need::Bpf, Need::Servers);
    let mut server = Server::haproxy(Library::Stock, "");
    let pid = server.pid();
    assert_eq!(server.get("/catalog/1").0, 200);
    assert_runtime(pid, "Lua 5.4", 3);
    let tracer = Vmtrace::attach(&["profile", "--hz", "1999", "--format", "json"], pid);
    for path in ["/slow", "/thread/slow", "/catalog/100"].repeat(5) {
        assert_eq!(server.get(path).0, 200);
    }
    let profile = tracer.interrupt().json();
    assert!(
        share(&profile, "routes.slow") > 50.0 && share(&profile, "[outside Lua]") > 0.0,
        "{profile:#}"
    );
    assert_nothing_vanished(&profile);
    let _waiting = server.send("/stuck");
    await_stack(&mut server, pid, "running: routes.stuck app.lua:28 < ");
    refusal(&["latency"], pid).stderr_has("LD_LIBRARY_PATH=/usr/lib/vmlua");
}

#[test]
fn nginx_with_two_workers() {
    require!(Need::Bpf, Need::Servers);
    let mut server = Server::nginx();
    let master = server.pid();
    server.wait_until("its workers", |_| children(master).len() == 2);
    assert_eq!(items(&report(&["list", "--children"], master)["vms"]).len(), 3);
    let count = |start: &str| {
        let report = report(&["stacks", "--children"], master);
        let all =
            items(&report["processes"]).iter().flat_map(|process| items(&process["coroutines"]));
        all.filter(|coroutine| super::spelled(coroutine).starts_with(start)).count()
    };
    let _napping = server.send("/nap");
    server.wait_until("a sleeping request", |_| count("suspended: ngx.sleep [C]:0 < ") == 1);
    // A worker that is stuck accepts nothing, so the second request goes to the other.
    let mut waiting = Vec::new();
    for stuck in 1..=2 {
        waiting.push(server.send("/stuck"));
        server.wait_until("a stuck worker", |_| {
            count("running: routes.stuck app.lua:28 < ") == stuck
        });
    }
    let tracer =
        Vmtrace::attach(&["profile", "--children", "--hz", "1999", "--format", "json"], master);
    children(master).into_iter().for_each(|worker| let_run(&mut server, worker, 100));
    let profile = tracer.interrupt().json();
    assert!(
        share(&profile, "routes.stuck") > 95.0 && profile["modes"]["compiled"] != 0,
        "{profile:#}"
    );
    assert_nothing_vanished(&profile);
    let of_master = report(&["profile", "-d", "0.05"], master);
    assert!(report(&["stacks"], master)["notes"].to_string().contains("--children"));
    assert!(of_master["notes"].to_string().contains("--children"), "{of_master:#}");
}

#[test]
fn neovim_in_an_endless_loop() {
    require!(Need::Bpf, Need::Servers);
    let scratch = Scratch::new();
    scratch.write(
        "plugin.lua",
        "local M = {}
        function M.redraw()
            while true do vim.api.nvim_buf_set_lines(0, 0, -1, true, { 'again' }) end
        end
        vim.schedule(function() M.redraw() end)",
    );
    let mut command = lua_command(paths::unpacked("servers"));
    command.args(["nvim", "--headless", "--clean", "-n", "-c", "luafile plugin.lua"]);
    let mut editor = command
        .current_dir(scratch.path())
        .env("HOME", scratch.path())
        .env("XDG_RUNTIME_DIR", scratch.path())
        .start();
    let pid = editor.pid();
    let_run(&mut editor, pid, 100);
    await_stack(
        &mut editor,
        pid,
        "running: vim.api.nvim_buf_set_lines [C]:0 < M.redraw plugin.lua:3 < ",
    );
    assert_runtime(pid, "LuaJIT 2.1", 1);
    let profile = profile_of_busy(&mut editor, pid);
    assert!(
        share(&profile, "M.redraw") > 95.0 && share(&profile, "vim.api.nvim_buf_set_lines") > 50.0,
        "{profile:#}"
    );
    assert_eq!(row(&profile, "M.redraw")["line"], 2);
    // Neovim handles SIGTERM in its event loop.
    editor.stop(libc::SIGKILL);
}

#[test]
fn every_vm_of_a_host_with_threads() {
    require!(Need::Bpf, Need::ReferenceLua);
    for link in [&["-llua5.4"][..], &["-l:liblua5.4.a", "-lm", "-Wl,--gc-sections"]] {
        let scratch = Scratch::new();
        let mut host = start_host(&scratch, link);
        let pid = host.pid();
        assert_runtime(pid, "Lua 5.4", 3);
        let expected = [
            "running: left left.lua:2 < <main> left.lua:2",
            "running: right right.lua:2 < <main> right.lua:2",
            "suspended: coroutine.yield [C]:0 < <anonymous> idle.lua:1",
        ];
        host.wait_until("both loops", |_| {
            let mut found = coroutines(pid);
            found.sort();
            found == expected
        });
        let profile = profile_of_busy(&mut host, pid);
        assert!(share(&profile, "left") + share(&profile, "right") > 99.0, "{profile:#}");
    }
}

#[test]
fn a_lua_in_other_pid_and_mount_namespaces() {
    require!(Need::Bpf, Need::Stock(Stock::Luajit), Need::Program("unshare"));
    // The interpreter's file exists only in its own mount namespace.
    let scratch = Scratch::new();
    let (folder, original) = (scratch.path().display(), paths::which("luajit").unwrap());
    let script =
        format!(r#"mount -t tmpfs none {folder} && cp {original:?} {folder} && exec "$@""#);
    let wrapper =
        ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", &script, "sh"];
    let mut target =
        Target::start_with(under(&wrapper, &lua_command(scratch.path().join("luajit"))), STUCK);
    let pid = children(target.pid())[0];
    assert_runtime(pid, "LuaJIT 2.1", 1);
    let waits: Value = report(&["profile", "--wall", "-d", "0.1"], pid);
    assert!(share(&waits, "gate") > 99.0, "{waits:#}");
    target.open_gate();
    await_stack(&mut target, pid, "running: stuck main.lua:4 < inner main.lua:6");
    assert!(share(&profile_of_busy(&mut target, pid), "stuck") > 99.0);
    // The first process of a namespace ignores SIGTERM, and ends with `unshare`.
    target.stop(libc::SIGKILL);
}
