//! The receiver's side of a mailbox.
//!
//! Senders append to the task's inbox under its lock. The receiver takes all of that in one swap,
//! and works through it with no lock. Serial numbers rise from front to back, so a selective
//! receive can keep its place while its `match` runs any code, even another receive.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::copy::Fragment;
use super::outcome::Outcome;
use super::task::{Pid, Task};
use crate::core::{Gc, Lua, Result, Str, Table, Value, room};
use crate::process::probes::{self, Stamp};

/// An empty queue with more room than this is freed, so that a burst leaves nothing behind.
const KEPT_CAPACITY: usize = 1024;

/// The registry key of the unpacked messages that a `match` has rejected, by serial number.
const SKIPPED: &str = "_PASSED_OVER";

/// The packed bytes that have ever entered and left a mailbox. Tracers read the two in this order.
/// Each has one writer at a time: a sender that holds the task's lock, or the receiver.
#[derive(Default)]
#[repr(C)]
pub struct MailboxBytes {
    queued: AtomicUsize,
    taken: AtomicUsize,
}

impl MailboxBytes {
    #[inline(always)]
    pub fn count_queued(&self, fragment: &Fragment) {
        Self::add(&self.queued, fragment);
    }

    /// Counts a message that the process has taken, or has unpacked into its heap.
    #[inline(always)]
    fn count_taken(&self, fragment: &Fragment) {
        Self::add(&self.taken, fragment);
    }

    #[inline(always)]
    fn add(total: &AtomicUsize, fragment: &Fragment) {
        if let Fragment::Packed { items, .. } = fragment {
            total.store(total.load(Relaxed).wrapping_add(items.len()), Relaxed);
        }
    }

    /// The bytes that are there now. The caller holds the task's lock.
    #[inline(always)]
    pub fn held(&self) -> usize {
        self.queued.load(Relaxed).wrapping_sub(self.taken.load(Relaxed))
    }
}

pub struct Message {
    pub content: Content,
    pub from: Pid,
    pub serial: usize,
}

pub enum Content {
    Value(Fragment),
    /// The end of a monitored process, which counts as the sender.
    Down(Arc<Outcome>),
    /// A message that has been unpacked. Its value is in the table at [`SKIPPED`].
    Unpacked {
        bytes: usize,
    },
    /// A message that was sent while a tracer was attached.
    Stamped(Box<(Stamp, Content)>),
}

impl Content {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Value(fragment) => fragment.bytes(),
            Self::Down(outcome) => outcome.reason_bytes(),
            Self::Unpacked { bytes } => *bytes,
            Self::Stamped(stamped) => stamped.1.bytes(),
        }
    }

    pub fn missing_module(&self, lua: &Lua) -> Result<Option<Str>> {
        match self {
            Self::Value(fragment) => fragment.missing_module(lua),
            Self::Down(outcome) => outcome.reason().map_or(Ok(None), |it| it.missing_module(lua)),
            Self::Unpacked { .. } => Ok(None),
            Self::Stamped(stamped) => stamped.1.missing_module(lua),
        }
    }

    fn count_taken(&self, task: &Task) {
        if let Self::Value(fragment) = self {
            task.bytes.count_taken(fragment);
        }
    }

    fn push(&self, lua: &Lua, from: Pid, serial: usize) -> Result<()> {
        match self {
            Self::Value(fragment) => _ = fragment.unpack(lua)?,
            Self::Down(outcome) => outcome.push_down_message(lua, from)?,
            Self::Unpacked { .. } => lua.push(skipped(lua)?.get_integer(serial as i64)),
            Self::Stamped(stamped) => stamped.1.push(lua, from, serial)?,
        }
        Ok(())
    }
}

fn skipped(lua: &Lua) -> Result<Gc<Table>> {
    lua.subtable(lua.global().registry(), SKIPPED)
}

impl Message {
    /// Pushes the value and the sender.
    pub fn push(&self, lua: &Lua) -> Result<()> {
        self.content.push(lua, self.from, self.serial)?;
        lua.push(self.from as i64);
        Ok(())
    }

    /// Keeps the value at `position`, so that a message is unpacked once however often it is seen.
    pub fn keep_unpacked(&mut self, lua: &Lua, task: &Task, position: usize) -> Result<()> {
        let content = match &mut self.content {
            Content::Stamped(stamped) => &mut stamped.1,
            content => content,
        };
        let value = lua.arg(position);
        if value.as_object().is_some() && !matches!(content, Content::Unpacked { .. }) {
            skipped(lua)?.set_integer(lua.heap(), self.serial as i64, value)?;
            content.count_taken(task);
            *content = Content::Unpacked { bytes: content.bytes() };
        }
        Ok(())
    }

    /// Accounts for a message that has left the mailbox of `task`, which is the process of `lua`.
    pub fn note_receipt(self, lua: &Lua, task: &Task) -> Result<()> {
        let (stamp, content) = match self.content {
            Content::Stamped(stamped) => (Some(stamped.0), stamped.1),
            content => (None, content),
        };
        task.queued.fetch_sub(1, Relaxed);
        content.count_taken(task);
        probes::message_received(lua.global(), stamp, self.from, || content.bytes());
        if let Content::Unpacked { .. } = content {
            skipped(lua)?.set_integer(lua.heap(), self.serial as i64, Value::NIL)?;
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Mailbox(pub VecDeque<Message>);

impl Mailbox {
    /// Moves the task's inbox to the mailbox. Returns whether it held any message.
    #[inline]
    pub fn refill(&mut self, task: &Task) -> Result<bool> {
        if self.0.is_empty() && self.0.capacity() > KEPT_CAPACITY {
            self.0 = VecDeque::new();
        }
        if task.queued.load(Relaxed) == self.0.len() {
            return Ok(false);
        }
        let inbox = &mut task.lock().inbox;
        let has_arrivals = !inbox.is_empty();
        if self.0.is_empty() {
            std::mem::swap(&mut self.0, inbox);
        } else {
            room::reserve_in_queue(&mut self.0, inbox.len())?;
            self.0.append(inbox);
        }
        Ok(has_arrivals)
    }

    /// Takes the oldest message, if it is a value that needs no module and has no stamp.
    #[inline(always)]
    pub fn take_plain(&mut self, task: &Task) -> Option<(Fragment, Pid)> {
        let is_plain = |message: &mut Message| matches!(&message.content, Content::Value(fragment) if !fragment.has_imports());
        let Message { content: Content::Value(fragment), from, .. } =
            self.0.pop_front_if(is_plain)?
        else {
            unreachable!("the message is plain")
        };
        task.queued.fetch_sub(1, Relaxed);
        task.bytes.count_taken(&fragment);
        Some((fragment, from))
    }

    /// The index of the first message whose serial number is at least `serial`.
    #[inline]
    pub fn index_from(&self, serial: usize) -> usize {
        match self.0.front() {
            Some(first) if first.serial < serial => {
                // Unless some were taken from the middle, serial numbers have no gaps.
                let guess = serial - first.serial;
                match self.0.get(guess) {
                    Some(message) if message.serial == serial => guess,
                    _ => self.0.partition_point(|message| message.serial < serial),
                }
            }
            _ => 0,
        }
    }

    /// The index of the message with this serial number, if it is still there.
    pub fn index_of(&self, serial: usize) -> Option<usize> {
        let index = self.index_from(serial);
        self.0.get(index).is_some_and(|message| message.serial == serial).then_some(index)
    }
}
