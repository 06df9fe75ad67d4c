//! Reads PUC Lua and LuaJIT out of a process's memory, through the [`Layout`] of its release.
//!
//! The process is not trusted, and is usually running, so any word may be stale, torn or hostile.
//! Every pointer is checked before it is added to, every length has a limit, and a [`Reader`] has
//! one budget for all its work. Nothing here makes a system call.
//!
//! | Module | Reads |
//! |---|---|
//! | [`objects`] | Values, strings, closures and tables |
//! | [`coroutines`] | Coroutines and VMs, which it recognises by their shape |
//! | [`chain`] | Which coroutines an OS thread is in |
//! | [`puc`], [`luajit`], [`trace`] | The frames of a coroutine |
//! | [`prototype`], [`bytecode`] | A function's code and debug information |
//! | [`names`], [`variables`], [`holders`] | What functions are called |
//! | [`stacks`] | All of that, as the coroutines of a report |

mod bytecode;
mod chain;
mod coroutines;
mod holders;
mod layouts;
mod luajit;
mod names;
mod objects;
mod pages;
mod prototype;
mod puc;
mod stacks;
mod trace;
mod variables;

use bytemuck::Pod;

pub use chain::{Registers, ThreadState};
pub use coroutines::{Coroutine, Progress, Vm, coroutines_in};
pub use layouts::{PUC_RELEASES, Release};
pub use names::Names;
pub use pages::Pages;
use stacks::Frame;
pub use stacks::Stack;

use crate::os::{Memory, ReadError, ReadResult};
use crate::wire::stock::{ADDRESS_BITS, LOWEST_ADDRESS, Layout, RECORD_BYTES};

/// The work that one reader may do, in bytes read. A read costs at least `READ_COST`.
const BUDGET: usize = 1 << 30;
const READ_COST: usize = 64;

/// One look at a process.
pub struct Reader<'a> {
    memory: &'a dyn Memory,
    release: &'a Release,
    layout: &'a Layout,
    budget: usize,
}

impl<'a> Reader<'a> {
    pub fn new(memory: &'a dyn Memory, release: &'a Release) -> Self {
        Self { memory, release, layout: &release.layout, budget: BUDGET }
    }

    fn spend(&mut self, work: usize) -> ReadResult<()> {
        self.budget = self.budget.checked_sub(work).ok_or(ReadError::OverBudget)?;
        Ok(())
    }

    /// Fills `bytes`. Once this has succeeded, adding an offset to `address` cannot overflow.
    fn read_into(&mut self, address: usize, bytes: &mut [u8]) -> ReadResult<()> {
        self.spend(bytes.len().max(READ_COST))?;
        if !is_address(address) {
            return Err(ReadError::Unmapped(address));
        }
        self.memory.read_into(address, bytes)
    }

    fn read<T: Pod>(&mut self, address: usize) -> ReadResult<T> {
        let mut value = T::zeroed();
        self.read_into(address, bytemuck::bytes_of_mut(&mut value))?;
        Ok(value)
    }

    /// Reads the field at `offset` in the structure at `address`.
    fn field<T: Pod>(&mut self, address: usize, offset: u32) -> ReadResult<T> {
        self.read(address.saturating_add(offset as usize))
    }

    /// Reads `count` values. The caller limits `count`.
    fn array<T: Pod>(&mut self, address: usize, count: usize) -> ReadResult<Vec<T>> {
        let mut values = vec![T::zeroed(); count];
        if count > 0 {
            self.read_into(address, bytemuck::cast_slice_mut(&mut values))?;
        }
        Ok(values)
    }

    /// Reads the first `size` bytes of a structure.
    fn record(&mut self, address: usize, size: u32) -> ReadResult<[u8; RECORD_BYTES]> {
        let mut record = [0; RECORD_BYTES];
        self.read_into(address, &mut record[..size as usize])?;
        Ok(record)
    }

    fn tag(&mut self, object: usize) -> ReadResult<u8> {
        self.field(object, self.layout.tag)
    }
}

/// Finds a cycle in a linked list within a few times its length, by Brent's method.
#[derive(Default)]
struct CycleCheck {
    steps: usize,
    kept: Option<usize>,
}

impl CycleCheck {
    fn has_met(&mut self, address: usize) -> bool {
        let has_met = self.kept == Some(address);
        self.steps += 1;
        if self.steps.is_power_of_two() {
            self.kept = Some(address);
        }
        has_met
    }
}

/// The field at `offset` in the bytes of a structure.
fn at<T: Pod>(record: &[u8], offset: u32) -> T {
    bytemuck::pod_read_unaligned(&record[offset as usize..][..size_of::<T>()])
}

fn is_address(word: usize) -> bool {
    (LOWEST_ADDRESS..1 << ADDRESS_BITS).contains(&word)
}

/// Whether a word can be the address of an object.
fn is_pointer(word: usize) -> bool {
    is_address(word) && word.is_multiple_of(8)
}

/// Turns a failure to make sense of something into `None`, unless all further reads will fail too.
fn optional<T>(outcome: ReadResult<T>) -> ReadResult<Option<T>> {
    match outcome {
        Err(error @ (ReadError::Gone | ReadError::OverBudget)) => Err(error),
        outcome => Ok(outcome.ok()),
    }
}
