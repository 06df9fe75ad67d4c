//! perf lists and counts the probes once `tools/perf-probes` has defined them.

use std::collections::BTreeSet;
use std::{fs, process};

use harness::{Need, Run, paths, require, with_tracefs};

/// Event definitions belong to the whole kernel, so the group is this process's own, and is removed.
struct Group(String);

impl Drop for Group {
    fn drop(&mut self) {
        with_tracefs("perf").args(["probe", "--del", &format!("{}:*", self.0)]).run();
    }
}

#[test]
fn lists_and_counts_the_probes() {
    require!(Need::Bpf, Need::Program("perf"));
    // Ubuntu's perf is a wrapper, which fails without the package for the running kernel.
    let version = with_tracefs("perf").arg("--version").run();
    if !version.status.success() {
        return harness::skip(&version.stderr);
    }
    let group = Group(format!("vmtest{}", process::id()));
    let mut define = with_tracefs(paths::root().join("tools/perf-probes"));
    define.arg(paths::binary("vmlua")).arg(&group.0).run().success();

    let prefix = format!("{}:", group.0);
    let listing = with_tracefs("perf").args(["list", &format!("{prefix}*")]).run().success().stdout;
    let listed: BTreeSet<_> =
        listing.split_whitespace().filter_map(|word| word.strip_prefix(&prefix)).collect();
    let definition = fs::read_to_string(paths::root().join("probes.d")).unwrap();
    let names =
        definition.lines().filter_map(|line| line.strip_prefix("\tprobe ")?.split_once('('));
    let defined: BTreeSet<_> = names.map(|(name, _)| name.replace("__", "_")).collect();
    assert!(defined.contains("function_entry"));
    assert_eq!(listed, defined.iter().map(String::as_str).collect());

    let mut stat = with_tracefs("perf");
    stat.args(["stat", "-x", ",", "-e", &format!("{prefix}coroutine_create")]);
    stat.arg(paths::binary("vmlua")).args(["-e", "for _ = 1, 1009 do coroutine.create(print) end"]);
    stat.run().success().stderr_has(&format!("1009,,{prefix}coroutine_create"));
}
