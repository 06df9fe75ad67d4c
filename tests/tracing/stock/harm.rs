//! `vmtrace` does a stock Lua no harm, and a damaged one does `vmtrace` none.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use harness::{Need, Run, Stock, Vmtrace, paths, require, vmtrace};

use super::stacks::{start_stuck, state_of};
use super::{let_run, report, start, start_looping};

on_each_interpreter!(damaged_memory_gives_a_report_or_a_reason);

/// `vmtrace ARGUMENTS -p PID` under strace, which is given `options`.
fn under_strace(options: &[&str], arguments: &[&str], pid: u32) -> harness::Output {
    let mut command = harness::lua_command("strace");
    command.args(["-f", "-e", "trace=ptrace,kill,tgkill,pidfd_send_signal"]).args(options);
    command.arg(paths::binary("vmtrace")).args(arguments).args(["-p", &pid.to_string()]).run()
}

#[test]
fn a_vmtrace_that_is_killed_in_the_pause_leaves_nothing_stopped() {
    require!(Need::Bpf, Need::Stock(Stock::Lua54), Need::Program("strace"));
    let mut target = start_stuck(Stock::Lua54);
    let pid = target.pid();
    // The calls are: seize, interrupt, read the registers, and detach.
    for call in 2..=4 {
        let killing = format!("inject=ptrace:error=EIO:signal=KILL:when={call}");
        under_strace(&["-e", &killing], &["stacks"], pid).stderr_has("killed by SIGKILL");
        target.wait_until("it to run", |_| state_of(pid) == "R (running), traced by 0");
        let_run(&mut target, pid, 10);
    }
}

#[test]
fn only_stacks_pauses_a_thread_and_only_one_that_runs() {
    require!(Need::Bpf, Need::Stock(Stock::Lua54), Need::Program("strace"));
    let (busy, idle) = (start_stuck(Stock::Lua54), start(Stock::Lua54, "gate()"));
    let is_paused = |arguments: &[&str], pid| {
        let calls = under_strace(&[], arguments, pid).success().stderr;
        assert!(!calls.contains("SIGSTOP"), "{calls}");
        calls.contains("ptrace(")
    };
    assert!(is_paused(&["stacks"], busy.pid()));
    assert!(!is_paused(&["stacks"], idle.pid()));
    for command in [&["list"][..], &["profile", "--wall", "-d", "0.1"], &["top", "-d", "0.1"]] {
        assert!(!is_paused(command, busy.pid()), "{command:?}");
    }
}

#[test]
fn a_thread_that_a_debugger_holds_is_read_without_a_pause_and_says_so() {
    require!(Need::Bpf, Need::Stock(Stock::Lua54), Need::Program("strace"));
    let mut target = start_stuck(Stock::Lua54);
    let pid = target.pid();
    let _debugger = harness::lua_command("strace").args(["-p", &pid.to_string()]).start();
    target.wait_until("the debugger", |_| !state_of(pid).ends_with(" 0"));
    let process = &report(&["stacks"], pid)["processes"][0];
    assert!(process["incomplete"].as_str().unwrap().contains("cannot be paused"), "{process:#}");
    assert_eq!(process["coroutines"][0]["frames"][0]["name"], "stuck");
}

#[test]
fn a_signal_that_comes_during_a_pause_is_delivered() {
    require!(Need::Bpf, Need::Stock(Stock::Lua54));
    let source = "gate() while true do pcall(function() while true do end end) print 'caught' os.exit(7) end";
    for delay in 0..8 {
        let mut target = start_looping(Stock::Lua54, source, "<anonymous>");
        let pid = target.pid().to_string();
        let mut reader = vmtrace().args(["stacks", "-p", &pid]).start();
        let end = Instant::now() + Duration::from_millis(2 * delay);
        while state_of(target.pid()).ends_with(" 0") && Instant::now() < end {}
        target.stop(libc::SIGINT).code(7).stdout_has("caught");
        let output = reader.finish();
        assert!(output.status.success() || output.stderr.starts_with("vmtrace: "), "{output}");
    }
}

/// The words that pointers lead to from `start`, breadth first.
fn reachable_words(memory: &File, start: u64) -> Vec<u64> {
    let (mut objects, mut words) = (vec![start], Vec::new());
    for next in 0..60 {
        let (Some(&object), mut bytes) = (objects.get(next), [0; 128]) else { break };
        if memory.read_exact_at(&mut bytes, object).is_ok() {
            words.extend((object..object + 128).step_by(8));
            let pointers =
                bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word) & ((1 << 47) - 1));
            let is_near = |word: &u64| word.is_multiple_of(8) && word.abs_diff(start) < 1 << 20;
            let new =
                Vec::from_iter(pointers.filter(is_near).filter(|word| !objects.contains(word)));
            objects.extend(new);
        }
    }
    words
}

/// The interpreter is blocked while it is damaged. A stop and a continue make BPF walk its stack.
fn damaged_memory_gives_a_report_or_a_reason(lua: Stock) {
    let mut target = start(
        lua,
        "local function inner() io.write(tostring(coroutine.running()):match '0x(%x+)') io.flush() gate() end
        local function outer() inner() end
        coroutine.wrap(outer)()",
    );
    let (pid, coroutine) = (target.pid(), u64::from_str_radix(&target.stdout(), 16).unwrap());
    let memory = File::options().read(true).write(true).open(format!("/proc/{pid}/mem")).unwrap();
    let words = reachable_words(&memory, coroutine);
    let tracer = Vmtrace::attach(&["profile", "--wall", "--format", "json"], pid);
    let (mut random, mut answers) =
        (fastrand::Rng::with_seed(15), std::collections::HashSet::new());
    for _ in 0..12 {
        let mut saved = Vec::new();
        for _ in 0..30 {
            let [place, other] = [(); 2].map(|()| *random.choice(&words).unwrap());
            let values = [0, 1, u64::MAX, random.u64(..), other, place];
            let word = random.choice(values).unwrap();
            let mut old = [0; 8];
            memory.read_exact_at(&mut old, place).unwrap();
            saved.push((place, old));
            memory.write_all_at(&word.to_ne_bytes(), place).unwrap();
        }
        target.signal(libc::SIGSTOP);
        target.wait_until("its stop", |_| state_of(pid).starts_with('T'));
        target.signal(libc::SIGCONT);
        let output = vmtrace().args(["stacks", "-p", &pid.to_string()]).run();
        assert!(output.status.success() || output.stderr.starts_with("vmtrace: "), "{output}");
        answers.insert(output.stdout);
        saved.iter().rev().for_each(|(place, old)| memory.write_all_at(old, *place).unwrap());
    }
    assert!(answers.len() > 1, "no damage was met");
    let report = tracer.interrupt().json();
    let covered = report["total_ns"].as_f64().unwrap() / report["duration_ns"].as_f64().unwrap();
    assert!((0.9..1.1).contains(&covered), "{report:#}");
}

#[test]
fn hostile_names_stay_text() {
    require!(Need::Bpf, Need::Stock(Stock::Luajit));
    let source = r#"local name = "\27[2J\r\n\255<b>"
        _G[name] = loadstring("gate() while true do end", "@" .. name)
        local function call(f) f() end
        _G[name .. 2] = call call(_G[name])"#;
    let target = start_looping(Stock::Luajit, source, "<main>");
    let pid = target.pid().to_string();
    for command in
        [&["stacks"][..], &["profile", "--hz", "997", "-d", "0.3"], &["top", "-d", "0.3"]]
    {
        let text = vmtrace().args(command).args(["-p", &pid]).run().success().stdout;
        assert!(text.contains("[2J") && !text.contains(['\x1b', '\r']), "{text:?}");
    }
}
