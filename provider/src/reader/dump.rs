//! A [`Snapshot`] as text. Processes that look alike are shown once, and so are coroutines.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};
use std::hash::Hash;
use std::rc::Rc;

use super::{Call, CoroutineView, ProcessView, Snapshot};
use crate::layout::Process;

/// How many lines of a long stack are shown, at its inner end and at its outer end.
const INNER_LINES: usize = 40;
const OUTER_LINES: usize = 10;
const MOST_RANGES: usize = 6;
const WIDEST_NAME: usize = 32;

/// The items with equal keys, in the order in which each key first appears.
fn groups<'a, T, K: Hash + Eq>(items: &'a [T], key: impl Fn(&'a T) -> K) -> Vec<Vec<&'a T>> {
    let (mut places, mut groups) = (HashMap::new(), Vec::<Vec<_>>::new());
    for item in items {
        let place = *places.entry(key(item)).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[place].push(item);
    }
    groups
}

/// The key by which coroutines are grouped.
fn grouping_key(coroutine: &CoroutineView) -> (u32, &[Rc<Call>]) {
    (coroutine.status as u32, &coroutine.calls)
}

/// Names the members of a group, such as `process 7`, or `4 processes (2-4, 9)`.
fn members(one: &str, many: &str, ids: impl Iterator<Item = u64>) -> String {
    let mut ids: Vec<u64> = ids.collect();
    if let [id] = ids[..] {
        return format!("{one} {id}");
    }
    ids.sort_unstable();
    let runs = ids.chunk_by(|left, right| left.wrapping_add(1) == *right);
    let mut ranges: Vec<String> = runs
        .take(MOST_RANGES + 1)
        .map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        })
        .collect();
    if let Some(rest) = ranges.get_mut(MOST_RANGES) {
        *rest = "...".into();
    }
    format!("{} {many} ({})", ids.len(), ranges.join(", "))
}

impl Display for Snapshot {
    fn fmt(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let counted = |count: usize, one: &str, many: &str| {
            format!("{count} {}", if count == 1 { one } else { many })
        };
        let coroutines = self.processes.iter().map(|process| process.coroutines.len()).sum();
        writeln!(
            output,
            "{} and {}, innermost call first",
            counted(self.processes.len(), "process", "processes"),
            counted(coroutines, "coroutine", "coroutines")
        )?;
        let alike = groups(&self.processes, |process| {
            let coroutines: Vec<_> = process.coroutines.iter().map(grouping_key).collect();
            (&process.state, &process.identity, &process.incomplete, coroutines)
        });
        alike.iter().try_for_each(|group| {
            writeln!(output)?;
            processes(output, group, self.processes.len() > 1)
        })
    }
}

impl Display for ProcessView {
    fn fmt(&self, output: &mut Formatter<'_>) -> fmt::Result {
        processes(output, &[self], self.id > 1)
    }
}

fn processes(output: &mut Formatter<'_>, group: &[&ProcessView], has_peers: bool) -> fmt::Result {
    let first = group[0];
    write!(output, "{}", members("process", "processes", group.iter().map(|process| process.id)))?;
    if let Some(identity) = &first.identity {
        write!(output, " {}", identity.name)?;
    }
    let least = group.iter().map(|process| process.mailbox).min().unwrap_or(0);
    let state = if first.state == Process::IN_HOST { "in the host" } else { &first.state };
    write!(output, ": {state}")?;
    if has_peers && first.has_mailbox || least > 0 {
        write!(output, ", mailbox {least}")?;
    }
    match group.iter().max_by_key(|process| process.mailbox) {
        Some(most) if most.mailbox > least => {
            writeln!(output, " to {} (process {})", most.mailbox, most.id)?;
        }
        _ => writeln!(output)?,
    }
    if let Some(reason) = &first.incomplete {
        writeln!(output, "  incomplete: {reason}")?;
    }
    for alike in groups(&first.coroutines, grouping_key) {
        let who = match (group.len(), alike.len()) {
            (1, _) => members("coroutine", "coroutines", alike.iter().map(|each| each.id)),
            (_, 1) => "a coroutine in each".into(),
            (_, count) => format!("{count} coroutines in each"),
        };
        writeln!(output, "  {who}: {}", alike[0].status.name())?;
        calls(output, &alike[0].calls)?;
    }
    Ok(())
}

fn calls(output: &mut Formatter<'_>, calls: &[Rc<Call>]) -> fmt::Result {
    if calls.is_empty() {
        return writeln!(output, "    (no call has begun)");
    }
    let runs: Vec<_> = calls.chunk_by(|left, right| left == right).collect();
    let (inner, rest) = runs.split_at(runs.len().min(INNER_LINES));
    let (hidden, outer) = rest.split_at(rest.len().saturating_sub(OUTER_LINES));
    let names = inner.iter().chain(outer).map(|run| run[0].function.name.to_string());
    let width = names.map(|name| name.chars().count()).max().unwrap_or(0).min(WIDEST_NAME);
    let line = |output: &mut Formatter<'_>, run: &[Rc<Call>]| {
        let Call { function, line } = &*run[0];
        write!(output, "    {:<width$}  {}", function.name, function.file)?;
        if *line != 0 {
            write!(output, ":{line}")?;
        }
        if run.len() > 1 { writeln!(output, " ({} times)", run.len()) } else { writeln!(output) }
    };
    inner.iter().try_for_each(|run| line(output, run))?;
    if !hidden.is_empty() {
        writeln!(
            output,
            "    ... {} more calls",
            hidden.iter().map(|run| run.len()).sum::<usize>()
        )?;
    }
    outer.iter().try_for_each(|run| line(output, run))
}
