//! The formats of `vmtrace heap`.

pub mod flame;
pub mod snapshot;
pub mod table;

use crate::model::Identity;
use crate::model::heap::{ProcessReport, Report};
use crate::render::count;

/// Names a process, as in `process #7 (worker app.lua:3)`.
fn process_label(id: u64, identity: Option<&Identity>) -> String {
    identity.map_or(format!("process #{id}"), |identity| format!("process #{id} ({identity})"))
}

/// Tells a process, or so many of its function, from the others of the report, if it has any. They
/// are in order of pid.
fn place(report: &Report, process: &ProcessReport, peers: u64) -> Option<String> {
    let [first, .., last] = &report.processes[..] else { return None };
    let label = match (peers, &process.identity) {
        (1, identity) => process_label(process.process, identity.as_ref()),
        (_, Some(identity)) => format!("{} processes ({identity})", count(peers)),
        (_, None) => format!("{} processes", count(peers)),
    };
    Some(if first.os_pid == last.os_pid {
        label
    } else {
        format!("{label} of pid {}", process.os_pid)
    })
}
