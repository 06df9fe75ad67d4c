//! Messages between processes, timed from send to receive.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{Process, Status};
use crate::layout::{Event, EventKind, RecordKind};
use crate::writer::clock::now;
use crate::writer::overhead::Hook;
use crate::writer::probes::Probe;
use crate::writer::tracers::{Interest, enabled, subscribers};
use crate::writer::{event_log, probes, records};

/// What travels with a message, from [`Status::message_send`] to
/// [`Process::message_receive`]. It is one word, and is empty while untraced.
#[derive(Debug, Default)]
pub struct Stamp(Option<Box<Sent>>);

/// What was known of a message when it was sent.
#[derive(Debug)]
struct Sent {
    id: u64,
    at: u64,
    /// The receiver's total wait for a worker, when the message was sent.
    runnable_ns: u64,
    queue_length: u64,
}

fn next_message_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Completes the event of a send or a receive. `peer` is the process at the other end.
fn with_message(event: Event, id: u64, peer: u64, bytes: u64) -> Event {
    Event { value: id, subject: peer, subject_id: bytes.try_into().unwrap_or(u32::MAX), ..event }
}

impl Status {
    /// A message from process `from` is about to join this one's mailbox, making `queue_length`.
    #[inline]
    pub fn message_send(&self, from: u64, bytes: usize, queue_length: usize) -> Stamp {
        if !enabled(Interest::MESSAGES) {
            return Stamp(None);
        }
        Hook::Message.run(|| self.stamp(from, bytes as u64, queue_length as u64))
    }

    #[cold]
    fn stamp(&self, from: u64, bytes: u64, queue_length: u64) -> Stamp {
        let id = next_message_id();
        probes::message_send(id, from, self.id(), bytes, queue_length);
        let at = now();
        event_log::log(|| {
            with_message(Event::at(at, EventKind::Send, from, 0), id, self.id(), bytes)
        });
        Stamp(Some(Box::new(Sent { id, at, runnable_ns: self.runnable_ns(at), queue_length })))
    }
}

impl Process {
    /// The process takes a message from its mailbox.
    #[inline]
    pub fn message_receive(&self, stamp: Stamp, from: u64, bytes: usize) {
        if enabled(Interest::MESSAGES) {
            Hook::Message.run(|| self.time_receive(stamp, from, bytes as u64));
        }
    }

    #[cold]
    fn time_receive(&self, stamp: Stamp, from: u64, bytes: u64) {
        let (to, subject) = (self.status.id(), self.status.subject());
        event_log::log(|| {
            let id = stamp.0.as_ref().map_or(0, |sent| sent.id);
            with_message(Event::now(EventKind::Receive, to, 0), id, from, bytes)
        });
        let Some(sent) = stamp.0 else {
            records::publish(RecordKind::Message, subject, 0, [0; 3]);
            return probes::message_receive(next_message_id(), from, to, bytes, -1, -1);
        };
        let now = now();
        let latency = now.saturating_sub(sent.at);
        let sched = self.status.runnable_ns(now).saturating_sub(sent.runnable_ns).min(latency);
        records::publish(
            RecordKind::Message,
            subject,
            sent.at,
            [latency, sched, sent.queue_length],
        );
        let is_known =
            sent.at >= subscribers::attached_since(&[Probe::MessageSend, Probe::MessageReceive]);
        let (latency, sched) = if is_known { (latency as i64, sched as i64) } else { (-1, -1) };
        probes::message_receive(sent.id, from, to, bytes, latency, sched);
    }
}
