//! Messages that are too many to send one by one, and that do no harm if they arrive twice.
//!
//! The VM gathers them, and sends them as one packet when there is no more room. Meanwhile the
//! tracer reads them where they wait, so a VM that blocks hides nothing.

use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use super::SHARED_PACKET;
use crate::reader::{Memory, Result};

/// The low bits of a state are the number of bytes in use. The others count the packets sent.
const LENGTH: u64 = 0xffff;

#[repr(C)]
pub struct Outbox {
    state: AtomicU64,
    bytes: [u8; SHARED_PACKET],
}

impl Default for Outbox {
    fn default() -> Self {
        Self { state: AtomicU64::new(0), bytes: [0; _] }
    }
}

impl Outbox {
    /// Adds encoded messages of at most [`SHARED_PACKET`] bytes, after a flush if there is no room.
    pub fn add(&mut self, messages: &[u8], send: impl FnOnce(&[u8])) {
        if self.length() + messages.len() > SHARED_PACKET {
            self.flush(send);
        }
        let length = self.length();
        self.bytes[length..][..messages.len()].copy_from_slice(messages);
        self.state.fetch_add(messages.len() as u64, Ordering::Release);
    }

    pub fn flush(&mut self, send: impl FnOnce(&[u8])) {
        if self.length() > 0 {
            send(&self.bytes[..self.length()]);
            self.state.store((self.state.load(Ordering::Relaxed) | LENGTH) + 1, Ordering::Release);
            fence(Ordering::SeqCst);
        }
    }

    fn length(&self) -> usize {
        (self.state.load(Ordering::Relaxed) & LENGTH) as usize
    }
}

/// A tracer's view of an [`Outbox`].
pub struct Peeker {
    address: usize,
    /// The state up to which it has read.
    seen: u64,
}

impl Peeker {
    pub fn new(address: usize) -> Self {
        Self { address, seen: 0 }
    }

    /// The messages that wait, and that it has not returned before.
    pub fn news(&mut self, memory: &impl Memory) -> Result<Vec<u8>> {
        let state: u64 = memory.read(self.address)?;
        let is_same_packet = |other: u64| state | LENGTH == other | LENGTH;
        let start = if is_same_packet(self.seen) { (self.seen & LENGTH) as usize } else { 0 };
        let mut news = vec![0; ((state & LENGTH) as usize).saturating_sub(start)];
        memory
            .read_into(self.address.wrapping_add(offset_of!(Outbox, bytes) + start), &mut news)?;
        // If they were overwritten meanwhile, they have been sent.
        if !is_same_packet(memory.read(self.address)?) {
            return Ok(Vec::new());
        }
        self.seen = state;
        Ok(news)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn after_a_read_the_tracer_has_every_message(steps in prop::collection::vec((1..900usize, any::<bool>()), 0..40)) {
            let (mut outbox, mut peeker) = (Outbox::default(), Peeker::new(0));
            let (mut sent, mut peeked) = (Vec::new(), Vec::new());
            for (number, (length, looks)) in (0u8..).zip(steps) {
                outbox.add(&vec![number; length], |packet| sent.extend_from_slice(packet));
                if looks {
                    let memory = [&outbox.state.get_mut().to_ne_bytes()[..], &outbox.bytes].concat();
                    peeked.extend(peeker.news(&memory).unwrap());
                    prop_assert!((0..=number).all(|each| sent.contains(&each) || peeked.contains(&each)));
                    prop_assert_eq!(peeked.iter().filter(|byte| **byte == number).count(), length);
                    prop_assert!(peeker.news(&memory).unwrap().is_empty());
                }
            }
        }
    }
}
