//! The memory that tracers read.
//!
//! Everything is reached from one [`Root`], which fills the ELF section [`ROOT_SECTION`]:
//!
//! ```text
//! Root ─┬─ workers ──── Worker ─┬─ batches ── Batch of Records
//!       │                       └─ process
//!       ├─ processes ── Process ── Coroutine ── Frame ── Code ── Function
//!       ├─ timelines ── Timeline ── OpenCall ── Function
//!       ├─ counters ─── Counter ── Function
//!       ├─ functions ── Function
//!       ├─ heaps ────── Heaps
//!       ├─ followers ── Follower, which a tracer writes
//!       └─ slots ────── Slot, which a tracer writes
//! ```
//!
//! The tables are lists of [`Chunk`]s that are never freed, so a reader that races with the VM
//! finds stale entries there, and no wild ones. An entry whose id is 0 is vacant. Ids are never
//! reused: a reader that sees the same id before and after a read has read one object.
//!
//! Every type is plain data without padding. Any change to one needs a new [`VERSION`].

#[macro_use]
mod describe;

mod allocation;
mod batch;
mod clock;
mod counter;
mod event;
mod fork;
mod function;
mod glob;
mod heaps;
mod process;
mod root;
mod slot;
mod stack;

pub use allocation::{Allocation, ObjectType};
pub use batch::{BATCH_RECORDS, Batch, Packet, PacketKind, Record, RecordKind};
pub use clock::Clock;
pub use counter::{Counter, LONG_CALL_NS};
pub use describe::c_header;
pub use event::{Event, EventKind};
pub use fork::{CHANNEL_PROVIDER, CHANNELS, Follower, channel_of, channel_token};
pub use function::{Function, TEXT_LIMIT};
pub use glob::{glob_selects, glob_selects_with_path};
pub use heaps::Heaps;
pub use process::{GcKind, OpenCall, Process, ProcessState, Timeline, Worker, WorkerState};
pub use root::{Chunk, MAGIC, Phase, ROOT_SECTION, Root, VERSION};
pub use slot::{GATE_VARIABLE, SLOT_PROVIDER, SLOTS, Slot};
pub use stack::{Code, Coroutine, CoroutineStatus, Frame};
