//! The form of an instruction that handlers run.

use std::cell::Cell;

use super::opcodes::Op;

/// Sixteen bytes, laid out so that each operand is one load. A register is its offset in bytes from
/// the frame's base. Each handler's comment says what the fields mean to it.
#[repr(C, align(16))]
pub struct Word {
    pub(super) op: Cell<Op>,
    pub(super) a: u16,
    pub(super) b: u16,
    /// A register, or a hint that the handler keeps up to date.
    pub(super) c: Cell<u16>,
    /// A constant's payload, or an address.
    pub(super) k: Cell<u64>,
}

impl Word {
    pub(super) const fn new(op: Op, a: u16, b: u16, c: u16, k: u64) -> Self {
        Self { op: Cell::new(op), a, b, c: Cell::new(c), k: Cell::new(k) }
    }

    pub(super) const fn bare(op: Op) -> Self {
        Self::new(op, 0, 0, 0, 0)
    }

    /// A word whose `b` and `c` together are `wide`.
    pub(super) const fn with_wide(op: Op, a: u16, wide: u32, k: u64) -> Self {
        let [b0, b1, c0, c1] = wide.to_ne_bytes();
        Self::new(op, a, u16::from_ne_bytes([b0, b1]), u16::from_ne_bytes([c0, c1]), k)
    }

    /// The distance in bytes to a jump's target, or a call's shape.
    #[inline(always)]
    pub(super) fn wide(&self) -> u32 {
        // SAFETY: the two fields are adjacent, and aligned as one.
        unsafe {
            std::ptr::from_ref(self).byte_add(std::mem::offset_of!(Self, b)).cast::<u32>().read()
        }
    }
}

struct SharedWord(Word);

// SAFETY: the handlers of these words write to no field.
unsafe impl Sync for SharedWord {}

macro_rules! shared_words {
    ($($(#[$doc:meta])* $name:ident $op:ident)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name() -> *const Word {
            static WORD: SharedWord = SharedWord(Word::bare(Op::$op));
            &raw const WORD.0
        }
    )*};
}

shared_words! {
    /// The entry of code that has not run yet.
    lower_word Lower
    /// Where a native's frame starts.
    invoke_word Invoke
    /// Where a native's frame goes on with its continuation.
    continue_word Continue
    /// Where a protected frame goes on unwinding after a `__close`.
    recover_word Recover
}
