//! A report's notes as text. A server may have a thousand forks, so the same note on many pids is
//! shown once.

use std::collections::HashMap;
use std::io::{self, Write};

use super::{count, duration, percent, wrapped};

/// How many further pids a merged note lists.
const LISTED_PIDS: usize = 3;

/// Writes each note as a paragraph.
pub fn notes(output: &mut dyn Write, notes: &[String]) -> io::Result<()> {
    merged(notes).iter().try_for_each(|note| write!(output, "{}", wrapped(note, "")))
}

/// The sentence on what a trace took from its VMs, if they have measured anything.
pub fn cost(overhead_ns: u64, duration_ns: u64) -> Option<String> {
    let (cost, share) = (duration(overhead_ns), percent(overhead_ns, duration_ns));
    (overhead_ns > 0).then(|| format!("Tracing cost about {cost} ({share} of the time)."))
}

/// The number after the first `pid ` or `Pid ` of a note.
fn pid_in(note: &str) -> Option<&str> {
    let start = note.to_ascii_lowercase().find("pid ")? + "pid ".len();
    note[start..]
        .split(|letter: char| !letter.is_ascii_digit())
        .next()
        .filter(|pid| !pid.is_empty())
}

fn merged(notes: &[String]) -> Vec<String> {
    let (mut groups, mut places) = (Vec::<(&String, Vec<&str>)>::new(), HashMap::new());
    for note in notes {
        let place = pid_in(note).map(|pid| {
            (pid, *places.entry(note.replace(&format!("id {pid}"), "")).or_insert(groups.len()))
        });
        match place {
            Some((pid, place)) if place < groups.len() => groups[place].1.push(pid),
            _ => groups.push((note, Vec::new())),
        }
    }
    let text = |(note, others): (&String, Vec<&str>)| match others.len() {
        0 => note.clone(),
        1..=LISTED_PIDS => format!("{note} The same goes for pid {}.", others.join(", pid ")),
        more => format!("{note} The same goes for {} more pids.", count(more as u64)),
    };
    groups.into_iter().map(text).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_notes_that_differ_in_nothing_but_a_pid_are_merged() {
        let notes =
            ["Pid 1 ended.", "No pid here.", "Pid 22 ended.", "Pid 3 slept.", "Pid 4 ended."];
        let expected =
            ["Pid 1 ended. The same goes for pid 22, pid 4.", "No pid here.", "Pid 3 slept."];
        assert_eq!(merged(&notes.map(String::from)), expected);
    }
}
