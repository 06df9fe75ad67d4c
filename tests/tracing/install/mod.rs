//! The programs away from the checkout: as Cargo installs them, and as `make dist` packs them.

mod completions;
mod manuals;
mod packages;
mod programs;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::{Run, Scratch, commands, paths, row, vmlua};

/// The one file of `make dist` whose name has this ending.
fn packed(ending: &str) -> PathBuf {
    let entries = fs::read_dir(paths::target().join("dist")).into_iter().flatten();
    let mut files = entries.map(|entry| entry.unwrap().path());
    let found = files.find(|file| file.to_string_lossy().ends_with(ending));
    found.unwrap_or_else(|| panic!("there is no {ending}: run `make dist`"))
}

/// A folder with `bin` and `share` from the tarball.
fn unpack_tarball() -> Scratch {
    let prefix = Scratch::new();
    let mut tar = Command::new("tar");
    tar.args(["--extract", "--strip-components=1", "--file"]).arg(packed(".tar.gz"));
    tar.current_dir(prefix.path()).run().success();
    prefix
}

/// Traces a program that uses a C module, where no other program, and so no compiler, can be found.
fn assert_both_do_their_job(folder: &Path) {
    let scratch = Scratch::new();
    scratch.write(
        "main.lua",
        r#"local cjson = require "cjson"
        local function round_trip(n) return cjson.decode(cjson.encode { n })[1] end
        local sum = 0
        for n = 1, 1009 do sum = sum + round_trip(n) end
        print(sum, pcall(cjson.decode, "[1,"))"#,
    );
    let run = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(folder.join(program));
        command.env_clear().env("PATH", folder).current_dir(scratch.path());
        command.args(arguments).run().success()
    };
    let printed = "509545.0\tfalse\tExpected value";
    run("vmlua", &["main.lua"]).stdout_has(printed);
    let arguments = ["latency", "--format", "json", "-o", "report", "--", "vmlua", "main.lua"];
    run("vmtrace", &arguments).stdout_has(printed);
    let report = serde_json::from_str(&scratch.read("report")).unwrap();
    assert_eq!(row(&report, "round_trip")["count"], 1009);
    assert_eq!(row(&report, "cjson.decode")["count"], 1010);

    let script = fs::read_to_string(paths::root().join("scripts/vm_calls.bt")).unwrap();
    assert_eq!(run("vmtrace", &["script", "vm_calls"]).stdout, script);
}

/// The options with a letter that the usage message of `vmlua` lists.
fn vmlua_options() -> Vec<String> {
    let usage = vmlua().arg("--help").run().code(1).stderr;
    let words = usage.lines().filter_map(|line| line.split_whitespace().next());
    let options = words.filter(|word| word.len() == 2 && word.starts_with('-') && *word != "--");
    let options: Vec<_> = options.map(String::from).collect();
    assert!(options.len() >= 6, "{usage}");
    options
}
