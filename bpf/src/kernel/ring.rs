//! Reads a BPF ring buffer.

use std::cell::RefCell;
use std::os::fd::BorrowedFd;
use std::rc::Rc;

use anyhow::Result;
use libbpf_rs::{MapCore, RingBuffer, RingBufferBuilder};

use super::Loaded;

pub struct Ring {
    buffer: RingBuffer<'static>,
    /// The records that the current read has found, and their size in all.
    found: Rc<RefCell<(Vec<Vec<u8>>, usize)>>,
}

impl Ring {
    pub fn new(loaded: &Loaded, name: &str) -> Result<Self> {
        let (map, found) = (loaded.map(name)?, Rc::<RefCell<(Vec<_>, usize)>>::default());
        let (capacity, sink) = (map.max_entries() as usize, found.clone());
        let mut builder = RingBufferBuilder::new();
        builder.add(&map, move |record| {
            let (records, bytes) = &mut *sink.borrow_mut();
            records.push(record.to_vec());
            *bytes += record.len();
            // A program that writes as fast as this reads must not make a read endless.
            if *bytes > capacity { -1 } else { 0 }
        })?;
        Ok(Self { buffer: builder.build()?, found })
    }

    /// A descriptor that becomes readable when a program adds a record and asks for a wake-up.
    pub fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the buffer owns the descriptor, and closes it only when it is dropped.
        unsafe { BorrowedFd::borrow_raw(self.buffer.epoll_fd()) }
    }

    /// Takes every record that was waiting, oldest first.
    pub fn take(&self) -> Vec<Vec<u8>> {
        self.buffer.consume_raw();
        self.found.take().0
    }
}
