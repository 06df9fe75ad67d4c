//! The report for people. Processes that run the same function share a row.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};

use super::report::{ProcessRow, Report, State, States, WaitPlace, WorkerRow};
use crate::model::Labels;
use crate::render::{self, count, duration, percent, table, wrapped};

/// The heading of each [`State`].
const HEADINGS: [&str; State::NAMES.len()] =
    ["LUA", "NAT", "BLOCK", "GC", "QUEUE", "OS", "RECV", "JOIN", "SLEEP", "HOST"];
const LEGEND: &str = "In % of TIME. NAT: native code on a CPU. BLOCK: blocked in it.";
const ALONE_LEGEND: &str = "OS: waiting for a CPU.";
const SCHEDULED_LEGEND: &str = "QUEUE: waiting for a worker. OS: its worker waiting for a CPU.";
/// Up to this many processes of one function have a row each.
const FEW: usize = 4;
const MOST_WORKERS: usize = 32;

struct Group<'a> {
    label: String,
    states: States,
    members: Vec<&'a ProcessRow>,
}

fn groups<'a>(report: &'a Report, labels: &Labels<'_>) -> Vec<Group<'a>> {
    let has_many_vms =
        report.processes.iter().map(|row| row.os_pid).collect::<HashSet<_>>().len() > 1;
    let mut alike = BTreeMap::<_, Vec<&ProcessRow>>::new();
    report
        .processes
        .iter()
        .for_each(|row| alike.entry((row.os_pid, &row.identity)).or_default().push(row));
    let mut namesakes = BTreeMap::<_, HashSet<_>>::new();
    alike.keys().for_each(|(_, it)| _ = namesakes.entry(&it.name).or_default().insert(*it));
    let mut groups = Vec::new();
    for rows in alike.values() {
        for members in rows.chunks(if rows.len() <= FEW { 1 } else { rows.len() }) {
            let ProcessRow { os_pid, process, identity, .. } = members[0];
            let vm = if has_many_vms { format!("{os_pid}:") } else { String::new() };
            // Room is short, so a place is shown only where a name does not say enough.
            let whole = labels.of(identity);
            let name = match whole.strip_prefix("<anonymous> ") {
                Some(place) => place.into(),
                None if namesakes[&identity.name].len() > 1 => whole,
                None => identity.name.to_string(),
            };
            let label = match members.len() {
                1 => format!("{vm}{process} {name}"),
                many => format!("{vm}{name} x{}", count(many as u64)),
            };
            let mut states = States::default();
            members.iter().for_each(|row| states.merge(&row.states));
            groups.push(Group { label, states, members: members.to_vec() });
        }
    }
    groups.sort_by_key(|group| {
        let on_cpu =
            [State::Lua, State::NativeCpu, State::Gc].map(|state| u128::from(group.states[state]));
        (Reverse(on_cpu.iter().sum::<u128>()), group.members[0].process)
    });
    groups
}

/// Whether some process was spawned, and so is neither a main one nor a host's state.
fn has_spawned(report: &Report) -> bool {
    report.processes.iter().any(|row| row.process != 1 && row.states[State::Host] == 0)
}

/// The states that get a column. Without spawned processes, the scheduler's have one only if used.
fn columns(report: &Report) -> Vec<State> {
    use State::*;
    let has_spawned = has_spawned(report);
    // A process is in the queue for an instant as it starts.
    let is_used = |state| report.processes.iter().any(|row| row.states[state] > row.alive_ns / 200);
    let is_shown = |state: &State| match state {
        Runnable | Receive | Join | Sleep => has_spawned || is_used(*state),
        Host => report.processes.iter().any(|row| row.states[Host] > 0),
        Lua | NativeCpu | NativeBlocked | Gc | OsWait => true,
    };
    let all = [Lua, NativeCpu, NativeBlocked, Gc, Runnable, OsWait, Receive, Join, Sleep, Host];
    all.into_iter().filter(is_shown).collect()
}

/// Formats shares as whole numbers, so that nine fit the width. A dot means no time at all.
fn cells(states: &States, columns: &[State]) -> Vec<String> {
    let total = states.total();
    let part = |ns: u64| match ns as f64 * 100.0 / total as f64 {
        _ if ns == 0 => ".".into(),
        ..0.5 => "<1".into(),
        part => format!("{part:.0}"),
    };
    [duration(total)].into_iter().chain(columns.iter().map(|state| part(states[*state]))).collect()
}

pub fn write(output: &mut dyn Write, report: &Report, top: usize) -> io::Result<()> {
    let places = report.processes.iter().flat_map(|row| &row.waited_in).map(|wait| &wait.place);
    let waiting = places.flat_map(|place| place.caller.iter().chain([&place.function]));
    let labels = Labels::new(report.processes.iter().map(|row| &row.identity).chain(waiting));
    let (groups, columns) = (groups(report, &labels), columns(report));
    let cells = |states: &States| cells(states, &columns);
    let headings = columns.iter().map(|state| HEADINGS[*state as usize]);
    let (shown, rest) = groups.split_at(groups.len().min(top));
    let mut others = States::default();
    rest.iter().for_each(|group| others.merge(&group.states));
    let hidden = rest.iter().map(|group| group.members.len() as u64).sum();
    let others = (hidden > 0).then(|| (format!("({} more)", count(hidden)), cells(&others)));
    table(
        output,
        &Vec::from_iter(["PROCESS", "TIME"].into_iter().chain(headings)),
        shown.iter().map(|group| (group.label.clone(), cells(&group.states))).chain(others),
    )?;
    let more = if columns.contains(&State::Runnable) { SCHEDULED_LEGEND } else { ALONE_LEGEND };
    write!(output, "{}", wrapped(&format!("{LEGEND} {more}"), ""))?;
    waits(output, shown, &labels, top)?;
    if has_spawned(report) {
        workers(output, &report.workers)?;
    }

    let sum = |time: fn(&ProcessRow) -> u64| {
        report.processes.iter().map(time).fold(0, u64::saturating_add)
    };
    let (accounted, alive) = (sum(|row| row.states.total()), sum(|row| row.alive_ns));
    let (traced, share) = (duration(report.duration_ns), percent(accounted, alive));
    writeln!(
        output,
        "\nTraced for {traced}. The states add up to {share} of the processes' lives in it."
    )?;
    render::notes(output, &report.notes)
}

/// Writes the waits that took at least a hundredth of their process's time.
fn waits(
    output: &mut dyn Write,
    groups: &[Group<'_>],
    labels: &Labels<'_>,
    top: usize,
) -> io::Result<()> {
    let mut rows = Vec::new();
    for group in groups {
        let mut places = BTreeMap::<&WaitPlace, u64>::new();
        for wait in group.members.iter().flat_map(|row| &row.waited_in) {
            let total = places.entry(&wait.place).or_default();
            *total = total.saturating_add(wait.ns);
        }
        let mut places = Vec::from_iter(places);
        places.sort_by_key(|(_, ns)| Reverse(*ns));
        let total = group.states.total();
        for (place, ns) in places.into_iter().take(top).filter(|(_, ns)| *ns >= total / 100) {
            let label = match &place.caller {
                Some(caller) => {
                    format!("{}: {} in {}", group.label, place.function.name, labels.of(caller))
                }
                None => format!("{}: {}", group.label, labels.of(&place.function)),
            };
            rows.push((label, vec![place.state.name().into(), percent(ns, total)]));
        }
    }
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(output)?;
    table(output, &["WAITED IN", "STATE", "OF TIME"], rows.into_iter())
}

fn workers(output: &mut dyn Write, workers: &[WorkerRow]) -> io::Result<()> {
    let row = |worker: &WorkerRow| {
        let times = [worker.states.running, worker.states.scheduling, worker.states.idle];
        let total = times.into_iter().fold(0, u64::saturating_add);
        let cells = [duration(total)].into_iter().chain(times.map(|ns| percent(ns, total)));
        (format!("{} (thread {})", worker.worker, worker.thread), cells.collect())
    };
    let hidden = workers.len().saturating_sub(MOST_WORKERS);
    let more = (hidden > 0)
        .then(|| (format!("({} more in --format json)", count(hidden as u64)), Vec::new()));
    writeln!(output)?;
    let headings = ["WORKER", "TIME", "RUNNING", "SCHEDULING", "IDLE"];
    table(output, &headings, workers.iter().take(MOST_WORKERS).map(row).chain(more))?;
    writeln!(output, "RUNNING: holding a process, even one that is blocked.")
}
