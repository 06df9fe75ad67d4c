//! Which coroutines an OS thread is in.
//!
//! PUC Lua does not record which coroutine runs, and neither family records who resumed it. But C
//! code holds a pointer to each of them, in a register or on the C stack. And each has an anchor,
//! its innermost protected call or C frame, which points into the C stack of the thread that runs
//! it. So the chain of resumers is the active coroutines that the thread points to, in the order
//! of their anchors. `programs/stock_chain.h` does the same in BPF.

use std::ops::Range;

use super::{Coroutine, Progress, Reader, is_pointer, optional};
use crate::os::ReadResult;
use crate::wire::stock::{MAX_CHAIN, STACK_SEARCH_BYTES};

/// The registers of x86-64.
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    pub ip: usize,
    pub rbx: usize,
    pub rbp: usize,
    pub r12_to_r15: [usize; 4],
    pub rdx: usize,
    pub others: [usize; 8],
}

impl Registers {
    /// The general registers. Those that calls preserve are first, as they hold what lives longest.
    pub(super) fn values(&self) -> impl Iterator<Item = usize> {
        let preserved = [self.rbx, self.rbp].into_iter().chain(self.r12_to_r15);
        preserved.chain([self.rdx]).chain(self.others)
    }
}

/// What is known of an OS thread that stands still.
#[derive(Clone, Debug)]
pub struct ThreadState {
    /// From the stack pointer to the end of the C stack.
    pub stack: Range<usize>,
    /// A thread that is blocked in a system call does not show them.
    pub registers: Option<Registers>,
}

impl ThreadState {
    /// The address of each word of the C stack, from the newest, as far as it is searched.
    pub(super) fn slots(&self) -> impl Iterator<Item = usize> + use<> {
        let end = self.stack.end.min(self.stack.start.saturating_add(STACK_SEARCH_BYTES));
        (self.stack.start..end).step_by(8)
    }
}

impl Reader<'_> {
    /// The coroutine that a thread runs, and then those that resumed it.
    pub fn chain(&mut self, thread: &ThreadState) -> ReadResult<Vec<Coroutine>> {
        let mut found = Vec::new();
        for word in thread.registers.iter().flat_map(Registers::values) {
            self.consider(word, thread.stack.start, thread, &mut found)?;
        }
        for slot in thread.slots() {
            // Whatever a main coroutine has resumed is held below its anchor.
            if found.iter().any(|link: &Link| link.is_main && link.order < slot) {
                break;
            }
            let Some(word) = optional(self.read(slot))? else { break };
            self.consider(word, slot, thread, &mut found)?;
        }
        found.sort_by_key(|link| link.order);
        let global = found.first().map(|link| link.coroutine.global);
        found.retain(|link| Some(link.coroutine.global) == global);
        let length =
            found.iter().position(|link| link.is_main).map_or(found.len(), |last| last + 1);
        Ok(found.into_iter().take(length).map(|link| link.coroutine).collect())
    }

    /// Adds `word`, which was found at `slot`, if it points to a coroutine that this thread is in.
    fn consider(
        &mut self,
        word: usize,
        slot: usize,
        thread: &ThreadState,
        found: &mut Vec<Link>,
    ) -> ReadResult<()> {
        if !is_pointer(word)
            || thread.stack.contains(&word)
            || found.len() == MAX_CHAIN
            || found.iter().any(|link| link.coroutine.address == word)
        {
            return Ok(());
        }
        let is_here = |coroutine: &Coroutine| {
            coroutine.progress == Progress::Active
                && (coroutine.anchor == 0 || thread.stack.contains(&coroutine.anchor))
        };
        let Some(coroutine) = optional(self.coroutine(word))?.filter(is_here) else {
            return Ok(());
        };
        let Some(main) = optional(self.main_coroutine(coroutine.global))? else { return Ok(()) };
        let is_main = main.address == word;
        // An unprotected `lua_call` leaves no anchor.
        let order = match coroutine.anchor {
            0 if is_main => usize::MAX,
            0 => slot,
            anchor => anchor,
        };
        found.push(Link { coroutine, order, is_main });
        Ok(())
    }
}

struct Link {
    coroutine: Coroutine,
    /// An inner coroutine has a lower one.
    order: usize,
    is_main: bool,
}
