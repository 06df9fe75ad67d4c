//! The messages of VMs, which `programs/messages.h` puts in a ring.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use libbpf_rs::{MapCore, MapFlags, MapHandle, RingBuffer, RingBufferBuilder};

use super::Loaded;

/// Some 130,000 short messages, which no VM sends between two looks of a tracer that runs.
pub const RING_BYTES: u32 = 8 << 20;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Envelope {
    /// Of the request that the message answers.
    pub token: u64,
    /// The VM's number.
    pub vm: u32,
    length: u32,
}

type Letters = Vec<(Envelope, Vec<u8>)>;

pub struct Inbox {
    ring: RingBuffer<'static>,
    /// What the current look has found, and how much of the ring that took.
    found: Rc<(RefCell<Letters>, Cell<usize>)>,
    lost: MapHandle,
}

impl Inbox {
    pub fn new(loaded: &Loaded) -> Result<Self> {
        let found = Rc::<(RefCell<Letters>, Cell<usize>)>::default();
        let (map, shared) = (loaded.map("messages")?, found.clone());
        let mut builder = RingBufferBuilder::new();
        builder.add(&map, move |record| {
            let (letters, bytes) = &*shared;
            if let Some((envelope, rest)) = record.split_at_checked(size_of::<Envelope>()) {
                let envelope: Envelope = bytemuck::pod_read_unaligned(envelope);
                let message = rest.get(..envelope.length as usize).unwrap_or_default();
                letters.borrow_mut().push((envelope, message.to_vec()));
            }
            bytes.set(bytes.get() + record.len());
            // A VM that sends as fast as this reads must not make a look endless.
            if bytes.get() > RING_BYTES as usize { -1 } else { 0 }
        })?;
        let lost = MapHandle::try_from(&loaded.map("lost_messages")?)?;
        Ok(Self { ring: builder.build()?, found, lost })
    }

    /// Everything that was waiting, in the order in which it was sent.
    pub fn take(&self) -> Letters {
        self.found.1.set(0);
        self.ring.consume_raw();
        self.found.0.take()
    }

    /// How many messages ever found the ring full.
    pub fn lost(&self) -> Result<u64> {
        let mut lost = [0; 8];
        self.lost.lookup_into(&[0; 4], &mut lost, MapFlags::ANY)?;
        Ok(u64::from_ne_bytes(lost))
    }
}
