//! Strings that are made from others, written once and in place.

use std::mem::MaybeUninit;

use super::{Heap, OutOfMemory};
use crate::core::object::{Slot, Str};
use crate::front::short_bytes;

/// Writes `bytes` at the start of `rest`, and moves past them.
#[inline(always)]
fn write(rest: &mut &mut [MaybeUninit<u8>], bytes: &[u8]) {
    let (now, later) = std::mem::take(rest).split_at_mut(bytes.len());
    short_bytes::copy(now, bytes);
    *rest = later;
}

impl Heap {
    /// A copy of `bytes` that `change` has changed.
    #[inline]
    pub fn edited_string(
        &self,
        bytes: &[u8],
        change: impl FnOnce(&mut [u8]),
    ) -> Result<Str, OutOfMemory> {
        // SAFETY: the copy initialises every byte.
        unsafe {
            self.build_string(bytes.len(), |target| change(target.write_copy_of_slice(bytes)))
        }
    }

    /// The first `length` bytes of `parts`, repeated without end.
    pub fn cycled_string(&self, parts: [&[u8]; 2], length: usize) -> Result<Str, OutOfMemory> {
        let period = parts[0].len() + parts[1].len();
        assert!(period > 0 || length == 0, "nothing to repeat");
        let fill = |target: &mut [MaybeUninit<u8>]| {
            if let [&[byte], []] = parts {
                return target.fill(MaybeUninit::new(byte));
            }
            let mut rest = &mut *target;
            for part in parts {
                let count = part.len().min(rest.len());
                write(&mut rest, &part[..count]);
            }
            let mut done = period;
            while done < length {
                let count = done.min(length - done);
                target.copy_within(..count, done);
                done += count;
            }
        };
        // SAFETY: one period is written, and then doubled until the string is full.
        unsafe { self.build_string(length, fill) }
    }

    /// The strings in `slots` with `separator` between them; `None` if any slot holds something else.
    pub(in crate::core) fn join_slots(
        &self,
        slots: &[Slot],
        separator: &[u8],
    ) -> Result<Option<Str>, OutOfMemory> {
        let between = separator.len().saturating_mul(slots.len().saturating_sub(1));
        let length = slots.iter().try_fold(between, |length, slot| {
            Some(length.saturating_add(slot.get().as_string()?.len()))
        });
        let Some(length) = length else { return Ok(None) };
        let fill = |mut rest: &mut [MaybeUninit<u8>]| {
            for (index, slot) in slots.iter().enumerate() {
                write(&mut rest, if index > 0 { separator } else { b"" });
                write(&mut rest, slot.get().as_string().map_or(b"", Str::bytes));
            }
        };
        // SAFETY: the parts add up to the length, as allocating changes no slot.
        unsafe { self.build_string(length, fill) }.map(Some)
    }
}
