//! Time is charged to the line that has been reached.

use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, SystemTime};

use harness::{Need, Run, Scratch, Target, items, paths, require, under};
use serde_json::Value;

use super::{Vm, assert_split, trace};
use crate::profile::{PRELUDE, assert_nothing_vanished, number};

const LINES: &[&str] = &["--lines", "--hz", "4999"];
/// `hot` is defined on line 2, and line 4 has nearly all its time.
const HOT: &str = "\nlocal function hot(n)\n\tlocal s = 0\n\
    \tfor i = 1, n do s = s + i % 7 end -- \x1b[2J\n\treturn s\nend\n\
    gate() repeating(0.2, function() hot(1e5) end) gate()";

on_each!(tight_loops);
on_each!(straight_code);
on_each!(slow_natives);

/// Runs a function whose lines 2, 3 and 4 are `line(7)`, `line(2)` and `line(1)`.
fn assert_planted(vm: Vm, setup: &str, line: impl Fn(usize) -> String) {
    let [a, b, c] = [7, 2, 1].map(line);
    let source = format!(
        "{setup} local function planted(n, x)\n{a}\n{b}\n{c}\nreturn x end
        repeating(0.8, function()
            for _ = 1, rounds do planted(math.random(10000, 20000), 1.5) end
        end)"
    );
    let report = vm.json(LINES, &source);
    let time = |line: u32| {
        let is_it = |row: &&Value| row["name"] == "planted" && row["line"] == line;
        let row = items(&report["rows"]).iter().find(is_it);
        row.inspect(|row| assert_eq!(row["defined"], 1)).map_or(0.0, |row| number(&row["total_ns"]))
    };
    let times = [2, 3, 4].map(time);
    assert_split(times, [70.0, 20.0, 10.0], &report);
    assert!(times.iter().sum::<f64>() > 0.85 * number(&report["total_ns"]), "{}", report["rows"]);
    assert_nothing_vanished(&report);
}

fn tight_loops(vm: Vm) {
    assert_planted(vm, "rounds = 1", |parts| format!("for _ = 1, {parts} * n do x = 3 / x end"));
}

/// Compiled code knows its line only where it can leave its trace, so LuaJIT interprets this.
fn straight_code(vm: Vm) {
    assert_planted(vm, "rounds = 100 if jit then jit.off() end", |parts| {
        "x = 3 / x ".repeat(100 * parts)
    });
}

fn slow_natives(vm: Vm) {
    let setup = "rounds = 1 local text = ('a'):rep(140000)";
    assert_planted(vm, setup, |parts| format!("x = text:find('%d', -{parts} * n)"));
}

#[test]
fn the_source_is_shown_with_each_share_however_it_was_saved() {
    require!(Need::Bpf);
    for source in [HOT.into(), HOT.replace('\n', "\r\n"), HOT.replace('\n', "\r")] {
        let report = trace(&mut Vm::Vmlua.start(&source), LINES).stdout;
        let listing = report.split_once("LINE  hot main.lua:2\n").expect(&report).1;
        let [defined, _, hot, ..] = Vec::from_iter(listing.lines())[..] else { panic!("{report}") };
        assert!(defined.ends_with(" 2  local function hot(n)"), "{report}");
        assert!(hot.ends_with(r" 4    for i = 1, n do s = s + i % 7 end -- \x1b[2J"), "{report}");
        assert!(hot.split('%').next().unwrap().trim().parse::<f64>().unwrap() > 90.0, "{report}");
        assert!(report.lines().all(|line| line.chars().count() <= 80), "{report}");
    }
}

#[test]
fn a_source_that_has_changed_or_gone_is_explained() {
    require!(Need::Bpf);
    let mut target = Vm::Vmlua.start(HOT);
    let file = File::options().write(true).open(target.scratch().path().join("main.lua")).unwrap();
    file.set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
    trace(&mut target, LINES).stdout_has("The file is newer than the process");

    let mut target = Vm::Vmlua.start(HOT);
    fs::remove_file(target.scratch().path().join("main.lua")).unwrap();
    let report = trace(&mut target, LINES).stdout_has("hot main.lua:4").stdout;
    assert!(
        report.replace('\n', " ").contains("main.lua cannot be read: No such file"),
        "{report}"
    );

    let mut target = Vm::Vmlua.start(HOT);
    let other = target.scratch().write("main.lua", "-- Another file.\n".repeat(9));
    File::open(other).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    trace(&mut target, LINES).stdout_has("Line 2 has no `function`");
}

#[test]
fn a_chunk_name_shows_no_file_that_its_process_may_not_read() {
    require!(Need::Bpf, Need::Program("setpriv"));
    let (public, private) = (Scratch::public(), Scratch::new());
    let secret = private.write("secret", "the secret");
    Command::new("chmod").arg("600").arg(&secret).run().success();
    let source = format!(
        "{PRELUDE} local f = load('for _ = 1, 1e5 do end', '@{}')
        io.stderr:write('(at a gate)\\n') io.read() repeating(0.1, f)
        io.stderr:write('(at a gate)\\n') io.read()",
        secret.display()
    );
    let mut lua = Command::new(public.install("vmlua"));
    lua.args(["-e", &source]);
    let nobody = under(&["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"], &lua);
    let report = trace(&mut Target::start_with(nobody, ""), LINES).stdout_has("denied");
    assert!(!report.stdout.contains("the secret"), "{report}");
}

#[test]
fn pprof_lists_the_hot_line_without_being_asked_for_lines() {
    require!(Need::Bpf, Need::Program("go"));
    let mut target = Vm::Vmlua.start(HOT);
    let folder = target.scratch().path().to_owned();
    let file = folder.join("cpu.pb.gz");
    trace(&mut target, &["--hz", "4999", "--format", "pprof", "-o", file.to_str().unwrap()]);
    let mut pprof = Command::new(paths::which("go").unwrap());
    pprof.args(["tool", "pprof", "-list", "^hot "]).arg(file);
    let list = pprof.env("HOME", &folder).current_dir(&folder).run().success();
    let list = list.stdout_has("= hot main.lua in ").stdout;
    let line = |text: &str| list.lines().find(|line| line.contains(text)).expect(&list).trim();
    let flat = line("4:\tfor i").split("ms").next().unwrap().parse::<f64>().expect(&list);
    assert!(flat > 150.0, "{list}");
}
