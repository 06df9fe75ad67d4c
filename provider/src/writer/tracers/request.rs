//! The VM's own copy of what a tracer wrote in a slot.

use crate::layout::{PacketKind, RecordKind, SLOTS, Slot, glob_selects_with_path};
use crate::writer::memory::Shared;
use crate::writer::{overhead, probes};

/// The slots, which tracers write.
pub static SHARED_SLOTS: Shared<[Slot; SLOTS]> = Shared::zeroed();

/// A request that `vmtrace` has made, for as long as that tracer lives.
#[derive(Debug)]
pub struct Request {
    pub(crate) slot: usize,
    pub(crate) token: u64,
    pub(crate) flags: u32,
    kinds: u32,
    globs: Vec<Vec<u8>>,
    payload: Vec<u8>,
}

impl Request {
    /// Copies the request out of a slot.
    pub(super) fn read(slot: usize, token: u64) -> Self {
        let shared = &SHARED_SLOTS.items()[slot];
        let copy = |bytes: &[Shared<u8>], length: u32| -> Vec<u8> {
            bytes.iter().take(length as usize).map(|byte| byte.get()).collect()
        };
        let globs =
            copy(field!(shared, Slot.globs).items(), field!(shared, Slot.globs_length).get());
        let globs = globs.split(|byte| *byte == 0).filter(|glob| !glob.is_empty());
        let payload_length = field!(shared, Slot.payload_length).get();
        Self {
            slot,
            token,
            flags: field!(shared, Slot.flags).get(),
            kinds: field!(shared, Slot.kinds).get(),
            globs: globs.map(Vec::from).collect(),
            payload: copy(field!(shared, Slot.payload).items(), payload_length),
        }
    }

    pub(super) fn wants(&self, kind: RecordKind) -> bool {
        self.kinds & kind.bit() != 0
    }

    /// Whether the tracer is content with a sample of the calls' times.
    pub(super) fn samples(&self) -> bool {
        self.wants(RecordKind::Call) && self.flags & Slot::SAMPLE != 0 && self.globs.is_empty()
    }

    /// Whether the request's globs select this function. No globs select every function.
    pub(super) fn selects(&self, name: &[u8], file: &[u8], path: &[u8], line: u32) -> bool {
        self.globs.is_empty()
            || self.globs.iter().any(|glob| glob_selects_with_path(glob, name, file, path, line))
    }

    /// The request's bit in [`Function::slots`](crate::Function::slots), and its place in a call's keys.
    #[doc(hidden)]
    pub fn slot(&self) -> usize {
        self.slot
    }

    /// A random number that no other request has.
    pub fn token(&self) -> u64 {
        self.token
    }

    /// The part of the request that only this kind of VM understands. Often empty.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// Sends bytes to the tracer at once, for the price of a probe hit.
    pub fn send(&self, bytes: &[u8]) {
        let (address, length) = (bytes.as_ptr().expose_provenance(), bytes.len() as u32);
        overhead::measure_send(|| {
            probes::send(self.slot, self.token, PacketKind::Bytes, address, length)
        });
    }
}
