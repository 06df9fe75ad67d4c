//! Instruction counts, which unlike times are the same on a busy machine, and the control build
//! that they are compared with.

use std::path::PathBuf;
use std::process::Command;

use harness::{Scratch, paths};

use crate::measure;

/// `vmlua` built with `--no-default-features`, or why it is absent.
pub fn control_build() -> Result<PathBuf, String> {
    let path = paths::target().join("control/release/vmlua");
    if path.is_file() {
        return Ok(path);
    }
    Err(format!("{} is not built; `make bench` builds it", path.display()))
}

/// How many instructions the command executes. Needs `valgrind`.
pub fn instructions(command: &Command) -> u64 {
    let scratch = Scratch::new();
    let mut valgrind = Command::new("valgrind");
    valgrind.arg("--tool=callgrind");
    valgrind.arg(format!("--callgrind-out-file={}/counts", scratch.path().display()));
    valgrind.arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => valgrind.env(name, value),
            None => valgrind.env_remove(name),
        };
    }
    if let Some(folder) = command.get_current_dir() {
        valgrind.current_dir(folder);
    }
    measure::sample(&mut valgrind);
    let counts = scratch.read("counts");
    let total = counts.lines().find_map(|line| line.strip_prefix("summary:")?.trim().parse().ok());
    total.expect("callgrind writes a summary line")
}
