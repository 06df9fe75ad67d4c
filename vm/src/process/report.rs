//! What the VM says on standard error about processes: crashes, and a deadlock.

use std::sync::Once;

use hashlink::LinkedHashMap;

use super::context::Context;
use super::directory;
use super::outcome::Outcome;
use super::task::{Reason, Task};
use crate::core::{Event, Lua, Result, Value, quoting};
use crate::library::stdio::File;

/// How many of the processes that share a stack a deadlock report names.
const PROCESSES_NAMED: usize = 8;

/// Prints a message in one write, so that the reports of two processes never mix.
pub fn print_error(pieces: &[&[u8]]) {
    File::errors().show(&quoting(&[&[&b"vmlua: "[..]], pieces, &[b"\n"]].concat()));
}

/// The text of an error or an exit reason, which the caller keeps on the stack.
pub fn text_of(lua: &Lua, value: Value) -> Result<Vec<u8>> {
    let has_text = value.as_object().is_none()
        || value.as_string().is_some()
        || !lua.metamethod(value, Event::ToString).is_nil();
    if has_text && let Ok(text) = lua.protect(|| lua.display(value))? {
        return Ok(quoting(&[text.bytes()]));
    }
    Ok(format!("(error object is a {} value)", value.type_name()).into_bytes())
}

pub fn crash(task: &Task, outcome: &Outcome) {
    let traceback = outcome.traceback.as_deref().map(|text| [b"\n", text].concat());
    let heading = format!("process {} crashed: ", task.label());
    print_error(&[heading.as_bytes(), &outcome.text, &traceback.unwrap_or_default()]);
}

pub fn main_killed(outcome: &Outcome) {
    static SAID: Once = Once::new();
    let cause = outcome.linked.map(|id| format!(" by its link to process {id}"));
    let heading = format!("the main process was killed{}: ", cause.unwrap_or_default());
    SAID.call_once(|| print_error(&[heading.as_bytes(), &outcome.text]));
}

/// # Safety
/// Every process is parked, and none can be woken.
pub unsafe fn deadlock() {
    let mut groups = LinkedHashMap::<Vec<u8>, Vec<String>>::new();
    for task in directory::all() {
        // SAFETY: the caller's promise.
        let description = unsafe { describe(&task) };
        match groups.get_mut(&description) {
            Some(labels) => labels.push(task.label()),
            None => drop(groups.insert(description, vec![task.label()])),
        }
    }
    let mut text = b"deadlock: every process waits, and none has a timeout".to_vec();
    for (description, labels) in groups {
        let named = labels[..labels.len().min(PROCESSES_NAMED)].join(", ");
        let who = match labels.len() {
            1 => format!("process {named} waits"),
            count if count <= PROCESSES_NAMED => format!("processes {named} wait"),
            count => format!("processes {named} and {} more wait", count - PROCESSES_NAMED),
        };
        text.extend([b"\n\n", who.as_bytes(), b" ", &description].concat());
    }
    print_error(&[&text]);
}

/// # Safety
/// As for [`deadlock`].
unsafe fn describe(task: &Task) -> Vec<u8> {
    // SAFETY: the caller's promise.
    let global = unsafe { task.global() };
    let context = Context::of(global);
    let unmatched = context.mailbox.borrow().0.len();
    let shared = task.lock();
    let mut text = match (shared.wait.reason, context.joining.get()) {
        (Reason::Join, Some(id)) => format!("for process {id} to end"),
        (Reason::Receive, _) => "for a message".into(),
        _ => "in a sleep without end".into(),
    };
    if let queued @ 1.. = unmatched + shared.inbox.len() {
        text += &format!(", with {queued} in the mailbox");
    }
    let mut text = text.into_bytes();
    let resumers = std::iter::successors(Some(global.current()), |lua| lua.resumer());
    for (index, lua) in resumers.enumerate() {
        text.extend_from_slice(if index == 0 { b"\n" } else { b"\nresumed from this " });
        text.extend(lua.traceback(0));
    }
    text
}
