//! Records, and the batches that carry them to a tracer.
//!
//! A probe hit costs as much as forty calls, so each thread collects records for each slot, and
//! fires the slot's probe once for a full batch. Records are numbered, which lets a tracer take a
//! partial batch from a blocked thread without ever counting a record twice.

/// How many records a batch holds.
pub const BATCH_RECORDS: usize = 256;

/// What a record measures, which gives its `values` their meaning.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    /// A call of the subject: wall, run and self time.
    Call = 0,
    /// A pause of the collector: its length, twice, and the bytes freed. The id is a
    /// [`GcKind`](super::GcKind).
    Gc = 1,
    /// From a resume to the next yield or the end: wall and run time. The subject is the body.
    Resume = 2,
    /// From a yield to the next resume: its length. The subject is the coroutine's body.
    Suspension = 3,
    /// A message to the subject: its latency, the part spent waiting for a worker, and the length
    /// of the queue that it joined.
    Message = 4,
    /// The subject's wait in the run queue: its length.
    Schedule = 5,
    /// The subject ended with messages in its mailbox: how many.
    Undelivered = 6,
    /// A measurement whose meaning the VM and the tracer agree through a slot's payload.
    Custom = 7,
    /// Everything that happens. The slot's batches then hold [`Event`](super::Event)s, and no records.
    Event = 8,
}

impl RecordKind {
    /// This kind's bit in [`Slot::kinds`](super::Slot::kinds).
    pub const fn bit(self) -> u32 {
        1 << self as u32
    }
}

/// One measurement.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// The address of the [`Function`](super::Function) that names the subject, or 0.
    pub function: usize,
    /// The id that the descriptor had, or another number if there is no descriptor. The bits from
    /// [`Record::KEY_SHIFT`] up hold a key, which splits a subject's records into groups.
    pub id: u64,
    /// See [`RecordKind`].
    pub values: [u64; 3],
    /// A [`RecordKind`].
    pub kind: u32,
    /// In the low byte, the flags that this type defines. Above it, [`Record::others`].
    pub flags: u32,
}

impl Record {
    /// No other record of this subject covers the same time.
    pub const OUTERMOST: u32 = 1;
    /// It began before the tracer attached, so its values mean nothing.
    pub const BEFORE_ATTACH: u32 = 2;
    /// It only counts calls that were not timed. The first value is their number, as an `i64`: it is
    /// negative if earlier records stood for too many.
    pub const UNTIMED: u32 = 4;
    /// It counts no call, and only adds its time to the sum of the outermost calls.
    pub const TOTAL_ONLY: u32 = 8;
    /// The self time includes that of calls that were not timed.
    pub const PARTIAL_SELF: u32 = 16;
    /// The call ran without a frame, and its time is in the self time of its caller.
    pub const INLINE: u32 = 32;
    /// The call was a sample, and part of its time came after a tail call, when it had no frame.
    pub const TAIL_CALLED: u32 = 64;

    /// Where the key starts in `id`.
    pub const KEY_SHIFT: u32 = 48;
    /// The bits of `id` that are not the key.
    pub const SUBJECT_MASK: u64 = (1 << Self::KEY_SHIFT) - 1;

    /// How many bits of `flags` are flags.
    pub const FLAG_BITS: u32 = 8;
    /// The most other calls that a record can stand for.
    pub const MOST_OTHERS: u32 = u32::MAX >> Self::FLAG_BITS;

    /// How many untimed calls the record stands for, besides its own.
    pub const fn others(&self) -> u32 {
        self.flags >> Self::FLAG_BITS
    }

    /// The part of `flags` that gives [`others`](Self::others) this value.
    pub const fn standing_for(others: u32) -> u32 {
        others << Self::FLAG_BITS
    }
}

/// The latest records of one thread for one slot.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    /// The token of the request that the records answer.
    pub token: u64,
    /// How many records were ever written under that token. Record n is at n modulo
    /// [`BATCH_RECORDS`], and the probe fires whenever this reaches a multiple of that.
    pub written: u64,
    /// The records.
    pub records: [Record; BATCH_RECORDS],
}

/// Why a slot's probe fired.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketKind {
    /// The address is that of a [`Batch`].
    Batch = 0,
    /// The VM is exiting, and has handed over every batch. In place of an address is its last
    /// [`Root::overhead_ns`](super::Root::overhead_ns).
    Exit = 1,
    /// The address is that of `length` bytes, whose meaning the VM and the tracer agree.
    Bytes = 2,
    /// The address is that of a [`Process`](super::Process) that is about to leave its table. It is
    /// sent only to a slot with [`Slot::TIME_STATES`](super::Slot::TIME_STATES).
    ProcessEnd = 3,
    /// The VM is a new fork, and the address is that of its [`Root`](super::Root). It is sent only to
    /// a [`Follower`](super::Follower).
    Fork = 4,
}

/// What the one argument of a slot's probe points at.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Packet {
    /// The token of the request that this answers.
    pub token: u64,
    /// See [`PacketKind`].
    pub address: usize,
    /// See [`PacketKind`].
    pub length: u32,
    /// A [`PacketKind`].
    pub kind: u32,
}

codes!(RecordKind { Call, Gc, Resume, Suspension, Message, Schedule, Undelivered, Custom, Event });
codes!(PacketKind { Batch, Exit, Bytes, ProcessEnd, Fork });
plain!(Record { function, id, values, kind, flags });
plain!(Batch { token, written, records });
plain!(Packet { token, address, length, kind });
