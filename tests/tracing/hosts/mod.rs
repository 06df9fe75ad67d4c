//! Tracing programs that embed Lua, through the drop-in library.

mod own;
mod servers;

use harness::items;
use serde_json::Value;

use crate::profile::stacks;

/// The share of a profile's time, in percent, in the stacks whose frames have all these names.
fn share(report: &Value, names: &[&str]) -> f64 {
    let stacks = stacks(report);
    let has_all = |stack: &str| names.iter().all(|name| stack.split(';').any(|it| it == *name));
    let chosen = stacks.iter().filter(|(stack, _)| has_all(stack)).map(|(_, time)| time);
    100.0 * chosen.sum::<f64>() / stacks.iter().map(|(_, time)| time).sum::<f64>()
}

/// The calls of the functions with this name, in all OS processes.
fn calls(report: &Value, name: &str) -> u64 {
    let rows = items(&report["rows"]).iter().filter(|row| row["name"] == name);
    rows.map(|row| row["count"].as_u64().unwrap()).sum()
}
