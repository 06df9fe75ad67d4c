//! What `list` and `stacks` find in an interpreter.

use std::fs;
use std::time::Duration;

use harness::{Run, Stock, Target, items, vmtrace};

use super::{coroutines, report, start, start_looping};

on_each_interpreter!(
    list_names_the_release,
    a_tight_loop_shows_its_line_and_its_resumers,
    only_live_coroutines_are_shown,
    a_stopped_process_is_read_and_stays_stopped,
);

fn list_names_the_release(lua: Stock) {
    let banner = lua.command().arg("-v").run().success();
    let banner = banner.stdout + &banner.stderr;
    let release = Vec::from_iter(banner.split(' ').take(2)).join(" ");
    let target = start(lua, "gate()");
    let entry = &report(&["list"], target.pid())["vms"][0];
    assert_eq!((entry["runtime"].as_str(), &entry["processes"]), (Some(&*release), &1.into()));
    assert_eq!(items(&entry["probes"]).len(), 0);
    let text = vmtrace().args(["list", "-p", &target.pid().to_string()]).run().success();
    text.stdout_has(&release);
}

/// The loop makes no call and allocates nothing, so no release saves its pc in it.
pub const STUCK: &str = "local function stuck(n)
        gate()
        n = n + 1
        while true do n = (n + 1) % 1000 end
    end
    local function inner() stuck(0) end
    local function outer() coroutine.wrap(inner)() end
    local function sleeper() coroutine.yield() end
    local kept = coroutine.create(sleeper) coroutine.resume(kept)
    coroutine.resume(coroutine.create(outer))";

pub fn start_stuck(lua: Stock) -> Target {
    start_looping(lua, STUCK, "stuck main.lua:4")
}

fn a_tight_loop_shows_its_line_and_its_resumers(lua: Stock) {
    let target = start_stuck(lua);
    let pid = target.pid();
    for _ in 0..10 {
        let [running, resumer, main, suspended] = &coroutines(pid)[..] else { panic!() };
        assert_eq!(running, "running: stuck main.lua:4 < inner main.lua:6");
        assert_eq!(resumer, "normal: coroutine.wrap [C]:0 < outer main.lua:7");
        assert!(main.starts_with("normal: coroutine.resume [C]:0 < <main> main.lua:10"), "{main}");
        assert_eq!(suspended, "suspended: coroutine.yield [C]:0 < sleeper main.lua:8");
    }
}

fn only_live_coroutines_are_shown(lua: Stock) {
    let target = start(
        lua,
        "local function kept() coroutine.yield() end
        local function dropped() coroutine.yield() end
        local all = { coroutine.create(kept) }
        for i = 2, 3001 do
            local body = ({ kept, dropped, function() error() end })[i % 3 + 1]
            local co = coroutine.create(body) coroutine.resume(co)
            all[i] = body ~= dropped and co
        end
        collectgarbage() collectgarbage() gate()",
    );
    let found = coroutines(target.pid());
    let count = |text: &str| found.iter().filter(|each| *each == text).count();
    let counts = ["suspended: coroutine.yield [C]:0 < kept main.lua:1", "suspended: "].map(count);
    assert_eq!((counts, found.len()), ([1000, 1], 1002));
}

pub fn state_of(pid: u32) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
    format!("{}, traced by {}", field("State:"), field("TracerPid:"))
}

fn a_stopped_process_is_read_and_stays_stopped(lua: Stock) {
    let mut target = start_stuck(lua);
    let pid = target.pid();
    target.signal(libc::SIGSTOP);
    target.wait_until("its stop", |_| state_of(pid) == "T (stopped), traced by 0");
    assert_eq!(coroutines(pid)[0], "running: stuck main.lua:4 < inner main.lua:6");
    std::thread::sleep(Duration::from_millis(20));
    target.wait_until("its stop again", |_| state_of(pid) == "T (stopped), traced by 0");
}
