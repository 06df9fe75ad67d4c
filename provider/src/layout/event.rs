//! Events: what happened and when, for a tracer that draws a timeline.
//!
//! The batches of a slot that asks for [`RecordKind::Event`](super::RecordKind::Event) hold
//! [`Event`]s in place of records. An event is written when it has ended.

use super::Record;

/// What an event reports, which gives its other fields their meaning. A code in `detail` is that of
/// the public probe for the same thing.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// A call of `subject`, which began at `value`, has ended. `detail` is how.
    Call = 0,
    /// A pause of the collector, which began at `value`, has freed `subject` bytes. `detail` is a
    /// [`GcKind`](super::GcKind).
    Gc = 1,
    /// A chunk has been compiled since `value`. The text is its file.
    Load = 2,
    /// The coroutine has been created, with `subject` as its body.
    Create = 3,
    /// Control has passed to the coroutine from coroutine `value`. `detail` is why, and `subject` is
    /// the body of the one that is resumed or returns.
    Switch = 4,
    /// The process has spawned process `value`, which runs `subject`.
    Spawn = 5,
    /// The process, which `subject` names, has got a worker after `value` ns in the run queue.
    Scheduled = 6,
    /// The process has given up its worker. `detail` is why.
    Unscheduled = 7,
    /// The process has ended. `detail` is the status, and the text is the reason.
    Exit = 8,
    /// The process has sent message `value`, of `subject_id` bytes, to process `subject`.
    Send = 9,
    /// The process has received message `value`, of `subject_id` bytes, from process `subject`.
    /// The message is 0 if it was sent before tracing began.
    Receive = 10,
    /// Line `value` of `subject` has raised an error. The text is the message.
    Error = 11,
    /// The program's own event, with the number `value`. The first `subject` bytes of the text are
    /// the label.
    User = 12,
    /// The next [`Event::TEXT_BYTES`] of the last event's text, in place of the fields before `kind`.
    Text = 13,
}

/// One thing that has happened.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Event {
    /// When it happened, or ended.
    pub at: u64,
    /// The id of the process.
    pub process: u64,
    /// The id of the coroutine, or 0 for whichever the process ran last.
    pub coroutine: u64,
    /// See [`EventKind`].
    pub value: u64,
    /// The address of a [`Function`](super::Function), unless [`EventKind`] says otherwise.
    pub subject: u64,
    /// The low half of the id that the descriptor had.
    pub subject_id: u32,
    /// An [`EventKind`].
    pub kind: u8,
    /// See [`EventKind`].
    pub detail: u8,
    /// How many bytes of text follow, in events of [`EventKind::Text`].
    pub text_length: u16,
}

impl Event {
    /// How many bytes of text one event of [`EventKind::Text`] holds.
    pub const TEXT_BYTES: usize = std::mem::offset_of!(Self, kind);
    /// The length at which an event's text is cut.
    pub const LONGEST_TEXT: usize = 12 * Self::TEXT_BYTES;
}

const _: () = assert!(size_of::<Event>() == size_of::<Record>());

codes!(EventKind {
    Call,
    Gc,
    Load,
    Create,
    Switch,
    Spawn,
    Scheduled,
    Unscheduled,
    Exit,
    Send,
    Receive,
    Error,
    User,
    Text
});
plain!(Event { at, process, coroutine, value, subject, subject_id, kind, detail, text_length });
