//! The `vmlua` command, as a shell and a person use it.

mod locale;
mod memory;
mod options;
mod prompt;
mod signals;
mod sources;

use std::os::unix::process::CommandExt;
use std::process::Command;

use harness::{Output, Run, Scratch, lua_command, paths, vmlua};

/// Runs both interpreters under the name `lua`, and requires the same output and exit status.
#[track_caller]
fn same_as_reference(folder: &Scratch, input: &str, prepare: impl Fn(&mut Command)) -> Output {
    let [ours, theirs] = [vmlua(), lua_command(paths::reference_lua())].map(|mut lua| {
        prepare(lua.arg0("lua").current_dir(folder.path()));
        lua.run_with_input(input)
    });
    let outcome = |output: &Output| {
        let lines = output.stdout.split_inclusive('\n');
        let stdout: String = lines
            .map(|line| if line.starts_with("Lua 5.4.") { "version\n" } else { line })
            .collect();
        (output.status, stdout, output.stderr.clone())
    };
    assert!(outcome(&ours) == outcome(&theirs), "{ours}\n=== differs from ===\n{theirs}");
    ours
}
