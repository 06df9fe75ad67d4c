//! Instruction counts, which unlike times are the same on a busy machine.

use std::process::Command;

use crate::{Run, Scratch, under};

/// How many instructions the command executes. It must succeed. Needs `valgrind`.
#[track_caller]
pub fn instructions(command: &Command) -> u64 {
    let scratch = Scratch::new();
    let file = format!("--callgrind-out-file={}/counts", scratch.path().display());
    under(&["valgrind", "--tool=callgrind", &file], command).run().success();
    let counts = scratch.read("counts");
    let total = counts.lines().find_map(|line| line.strip_prefix("summary:")?.trim().parse().ok());
    total.expect("callgrind writes a summary line")
}
