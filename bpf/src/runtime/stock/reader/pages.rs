//! A cache of pages, which turns many small reads of another process into a few system calls.

use std::cell::{Cell, RefCell};

use crate::os::{Memory, ReadError, ReadResult};

const PAGE: usize = 4096;
/// A page has one place in the cache, which it takes from whichever page was there.
const PLACES: usize = 4096;

#[derive(Clone, Default)]
struct Place {
    /// The page that `bytes` is a copy of.
    address: Option<usize>,
    bytes: Vec<u8>,
}

/// What it has read stays as it was, so make a new one to see the process's changes.
pub struct Pages<'a> {
    memory: &'a dyn Memory,
    places: RefCell<Vec<Place>>,
    fetches_left: Cell<usize>,
}

impl<'a> Pages<'a> {
    /// A cache that reads at most a gigabyte.
    pub fn new(memory: &'a dyn Memory) -> Self {
        Self::with_limit(memory, 1 << 30)
    }

    /// A cache that fails with [`ReadError::OverBudget`] once it has fetched `bytes`.
    pub fn with_limit(memory: &'a dyn Memory, bytes: usize) -> Self {
        let places = RefCell::new(vec![Place::default(); PLACES]);
        Self { memory, places, fetches_left: Cell::new(bytes / PAGE) }
    }
}

impl Memory for Pages<'_> {
    fn read_into(&self, mut address: usize, mut bytes: &mut [u8]) -> ReadResult<()> {
        let mut places = self.places.borrow_mut();
        while !bytes.is_empty() {
            let (page, offset) = (address & !(PAGE - 1), address % PAGE);
            let place = &mut places[page / PAGE % PLACES];
            if place.address != Some(page) {
                let left = self.fetches_left.get().checked_sub(1);
                self.fetches_left.set(left.ok_or(ReadError::OverBudget)?);
                place.address = None;
                place.bytes.resize(PAGE, 0);
                self.memory.read_into(page, &mut place.bytes)?;
                place.address = Some(page);
            }
            let (part, rest) = bytes.split_at_mut(bytes.len().min(PAGE - offset));
            part.copy_from_slice(&place.bytes[offset..][..part.len()]);
            (address, bytes) = (address + part.len(), rest);
        }
        Ok(())
    }
}
