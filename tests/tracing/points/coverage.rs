//! The reports of `vmtrace coverage`. Which lines it finds is tested against a hook, in `lines`.

use std::process::Command;

use harness::{Need, Run, Target, Vmtrace, require};
use serde_json::json;

use super::{items, launch, launch_json, numbers, with_main};

const MODULE: &str = "local M = {}
function M.used(x)
  if x then
    return 1
  end
  return 2
end
function M.unused()
  return function()
    return 3
  end
end
M.pair = {function() return 4 end, function() return 5 end}
return M
";

#[test]
fn genhtml_accepts_the_lcov_which_has_uncalled_functions() {
    require!(Need::Bpf, Need::Program("genhtml"));
    let scratch = with_main("local M = require 'lib.module'\nM.used(true) M.pair[2]()");
    scratch.write("lib/module.lua", MODULE);
    launch(&scratch, &["coverage", "--format", "lcov"]).success();
    let path = scratch.path().canonicalize().unwrap().join("lib/module.lua");
    let lcov = scratch.read("report");
    for record in [
        &format!("SF:{}", path.display()),
        "FN:8,M.unused",
        "FNDA:0,M.unused",
        "FNDA:1,M.used",
        "FNF:5",
        "FNH:2",
        "DA:4,1",
        "DA:6,0",
        "DA:10,0",
    ] {
        assert!(lcov.lines().any(|line| line == record), "no {record} in {lcov}");
    }
    let genhtml =
        Command::new("genhtml").current_dir(scratch.path()).args(["-o", "html", "report"]).run();
    let output = genhtml.success().stdout_has("(2 of 5 functions)");
    assert!(!output.stderr.contains("WARNING"), "{output}");

    launch(&scratch, &["coverage"]).success();
    let text = scratch.read("report");
    assert!(text.contains("NEVER CALLED") && text.contains("M.unused ./lib/module.lua"), "{text}");
}

#[test]
fn in_lcov_each_function_starts_on_a_line_with_code() {
    require!(Need::Bpf);
    let scratch = with_main("local function f()\n\n  return 1\nend\nf()");
    launch(&scratch, &["coverage", "--format", "lcov"]).success();
    let lcov = scratch.read("report");
    assert!(lcov.contains("FN:3,f\n") && lcov.contains("DA:3,1\nDA:4,1\nDA:5,1\nLF:3\n"), "{lcov}");
    launch(&scratch, &["coverage", "-f", "absent"]).code(125).stderr_has("matched no file");
    assert_eq!(scratch.read("report"), lcov);
}

#[test]
fn a_function_that_runs_since_before_the_attach_has_been_called() {
    require!(Need::Bpf);
    let mut target =
        Target::start("local function serve()\n for _ = 1, 2 do\n gate()\n end\nend serve()");
    let tracer = Vmtrace::attach(&["coverage", "--format", "json"], target.pid());
    target.advance();
    assert_eq!(tracer.interrupt().json()["files"][0]["functions"][0]["called"], true);
}

#[test]
fn attached_late_it_has_what_can_still_run() {
    require!(Need::Bpf);
    let source = format!(
        "local M = load({MODULE:?}, '@module.lua')() M.used(true) collectgarbage() gate() M.used(false) gate()"
    );
    let mut target = Target::start(&source);
    let tracer =
        Vmtrace::attach(&["coverage", "-f", "module.lua", "--format", "json"], target.pid());
    target.advance();
    // So few lines do not wait in the VM, and are not lost with it.
    target.stop(libc::SIGKILL);
    let report = tracer.finish().json();
    let [file] = items(&report["files"]) else { panic!("{report}") };
    assert_eq!([&file["covered"], &file["uncovered"]], [&json!([3, 6]), &json!([4, 10, 11, 13])]);
    assert!(report["notes"][0].as_str().unwrap().contains("killed"), "{report}");
}

#[test]
fn a_burst_of_new_lines_is_whole_however_the_trace_ends() {
    require!(Need::Bpf);
    for ending in ["gate()", "", "os.exit(0)", "os.exit(0, true)"] {
        let source = format!("gate() load(('x = 1\\n'):rep(5003), '@burst.lua')() {ending}");
        let mut target = Target::start(&source);
        let tracer =
            Vmtrace::attach(&["coverage", "-f", "burst.lua", "--format", "json"], target.pid());
        let report = if ending == "gate()" {
            target.advance();
            tracer.interrupt().json()
        } else {
            target.succeed();
            tracer.finish().json()
        };
        assert_eq!(items(&report["files"][0]["covered"]).len(), 5003, "{ending}");
        assert_eq!(report["notes"], json!([]));
    }
}

#[test]
fn processes_and_reloads_add_up() {
    require!(Need::Bpf);
    let scratch = with_main(
        "local process = require 'process'
        for i = 1, 2000 do dofile('module.lua').used(true) end
        assert(process.join(process.spawn(function() require('module').used(false) end)))",
    );
    scratch.write("module.lua", MODULE);
    let report = launch_json(&scratch, &["coverage", "-f", "module.lua"]).remove(0);
    let [file] = items(&report["files"]) else { panic!("{report}") };
    assert_eq!(numbers(&file["uncovered"]), [10, 11]);
    assert_eq!(
        [items(&file["functions"]).len(), report["lost"].as_u64().unwrap() as usize],
        [5, 0]
    );
}

#[test]
fn endless_new_files_are_kept_or_counted() {
    require!(Need::Bpf);
    let scratch = with_main("for i = 1, 66000 do load('return 1', '@' .. i) end");
    let report = launch_json(&scratch, &["coverage"]).remove(0);
    let (kept, lost) = (items(&report["files"]).len() as u64, report["lost"].as_u64().unwrap());
    // A file is several pieces, and each one that is lost counts.
    assert!(kept <= 65536 && kept + lost >= 66001, "{kept} kept, {lost} lost");
    assert!(!items(&report["notes"]).is_empty());
}

#[test]
fn hostile_names_stay_text() {
    require!(Need::Bpf);
    let scratch = with_main(
        r#"local name = "\27[2J\nend_of_record\nSF:/etc/passwd,<b>\"\xff"
        load(("return {[%q] = function() end}"):format(name), "@" .. name)()"#,
    );
    launch(&scratch, &["coverage", "--format", "lcov"]).success();
    let lcov = scratch.read("report");
    assert_eq!(lcov.lines().filter(|line| line.starts_with("SF:")).count(), 2, "{lcov}");
    assert_eq!(lcov.lines().filter(|line| *line == "end_of_record").count(), 2, "{lcov}");
    assert!(!lcov.contains(['\x1b', '<', '"']) && lcov.contains(r"\x1b[2J\x0a"), "{lcov}");
    assert!(
        lcov.lines()
            .filter(|line| line.starts_with("FN"))
            .all(|line| line.matches(',').count() <= 1)
    );

    launch(&scratch, &["coverage"]).success();
    assert!(!scratch.read("report").contains('\x1b'));
    let report = launch_json(&scratch, &["coverage"]).remove(0);
    assert!(
        items(&report["files"])
            .iter()
            .any(|file| file["file"].as_str().unwrap().starts_with('\x1b'))
    );
}

#[test]
fn a_file_that_changes_between_loads_is_noted() {
    require!(Need::Bpf);
    let notes = |second: &str| {
        let source = format!("load('return 1', '@a.lua')() load([[{second}]], '@a.lua')()");
        Vmtrace::json(&["coverage"], &source)["notes"].to_string()
    };
    assert_eq!(notes("return 1"), "[]");
    assert!(notes("local x\nreturn 1").contains("a.lua seems to have changed"));
}

#[test]
fn a_program_that_never_ran_leaves_the_last_tracefile() {
    require!(Need::Bpf);
    let scratch = with_main("not Lua");
    scratch.write("report", "the last report");
    launch(&scratch, &["coverage", "--format", "lcov"]).code(125).stderr_has("none was written");
    assert_eq!(scratch.read("report"), "the last report");
}
