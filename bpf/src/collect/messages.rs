//! The messages of VMs, which `programs/messages.h` puts in a ring.

use anyhow::Result;
use libbpf_rs::MapHandle;

use crate::kernel::{self, Loaded, Ring, decode};
use crate::wire::messages::MessageHeader;

/// Room for some 130,000 short messages, more than a VM sends between two reads.
pub const RING_BYTES: u32 = 8 << 20;

pub struct Messages {
    ring: Ring,
    lost: MapHandle,
}

impl Messages {
    pub fn new(loaded: &Loaded) -> Result<Self> {
        let lost = MapHandle::try_from(&loaded.map("lost_messages")?)?;
        Ok(Self { ring: Ring::new(loaded, "messages")?, lost })
    }

    /// Takes the messages that are waiting, in the order in which they were sent.
    pub fn take(&self) -> Vec<(MessageHeader, Vec<u8>)> {
        let split = |record: Vec<u8>| {
            let header: MessageHeader = decode(&record)?;
            let bytes = record[size_of::<MessageHeader>()..].get(..header.length as usize);
            Some((header, bytes.unwrap_or_default().to_vec()))
        };
        self.ring.take().into_iter().filter_map(split).collect()
    }

    /// How many messages have found the ring full.
    pub fn lost(&self) -> Result<u64> {
        kernel::read_single(&self.lost)
    }
}
