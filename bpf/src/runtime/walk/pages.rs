//! A cache of another process's memory, as a system call for each object would take too long.

use bytemuck::Pod;

use crate::os::{Memory, ReadError, ReadResult};

pub const PAGE: usize = 4096;
/// How many pages the cache holds. They take no memory here until they are used.
const CAPACITY: usize = 1 << 16;

/// Each page has one place in the cache, which its address gives.
pub struct Pages<'a, M> {
    memory: &'a M,
    bytes: Vec<u8>,
    /// For each place, the number of the page in it, and the epoch in which that was read.
    tags: Vec<(usize, u64)>,
    epoch: u64,
}

impl<'a, M: Memory> Pages<'a, M> {
    pub fn new(memory: &'a M) -> Self {
        Self { memory, bytes: vec![0; CAPACITY * PAGE], tags: vec![(0, 0); CAPACITY], epoch: 1 }
    }

    /// Makes later reads see memory as it is from now on.
    pub fn forget(&mut self) {
        self.epoch += 1;
    }

    /// As [`forget`](Self::forget), for less than a page.
    pub fn refresh(&mut self, address: usize, length: usize) {
        for end in [address, address.wrapping_add(length)] {
            self.tags[end / PAGE % CAPACITY] = (0, 0);
        }
    }

    /// The bytes from `address` to the end of its page.
    fn rest_of_page(&mut self, address: usize) -> ReadResult<&[u8]> {
        let (number, place) = (address / PAGE, address / PAGE % CAPACITY);
        let page = &mut self.bytes[place * PAGE..][..PAGE];
        if self.tags[place] != (number, self.epoch) {
            self.tags[place] = (0, 0);
            self.memory.read_into(number * PAGE, page)?;
            self.tags[place] = (number, self.epoch);
        }
        Ok(&page[address % PAGE..])
    }

    /// Fills `bytes`. More than a page is read directly.
    pub fn read_into(&mut self, address: usize, bytes: &mut [u8]) -> ReadResult<()> {
        if bytes.len() > PAGE {
            return self.memory.read_into(address, bytes);
        }
        let mut done = 0;
        while done < bytes.len() {
            let next = address.checked_add(done).ok_or(ReadError::Unmapped(address))?;
            let rest = self.rest_of_page(next)?;
            let length = rest.len().min(bytes.len() - done);
            bytes[done..][..length].copy_from_slice(&rest[..length]);
            done += length;
        }
        Ok(())
    }

    pub fn read<T: Pod>(&mut self, address: usize) -> ReadResult<T> {
        if let Some(bytes) = self.rest_of_page(address)?.get(..size_of::<T>()) {
            return Ok(bytemuck::pod_read_unaligned(bytes));
        }
        let mut value = T::zeroed();
        self.read_into(address, bytemuck::bytes_of_mut(&mut value))?;
        Ok(value)
    }

    /// The field that lies `offset` bytes into the object at `address`.
    pub fn field<T: Pod>(&mut self, address: usize, offset: usize) -> ReadResult<T> {
        self.read(address.wrapping_add(offset))
    }
}
