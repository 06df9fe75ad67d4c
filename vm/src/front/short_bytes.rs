//! Comparing and copying a few bytes inline, where a call to the C library costs more than the work.
//!
//! Bytes are covered with pieces of a fixed size from both ends, which may overlap.

use std::mem::MaybeUninit;

#[inline(always)]
fn ends<const SIZE: usize>(bytes: &[u8]) -> Option<(&[u8; SIZE], &[u8; SIZE])> {
    bytes.first_chunk().zip(bytes.last_chunk())
}

/// `left == right`.
#[inline(always)]
pub fn equal(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len()
        && match left.len() {
            0 => true,
            length @ 1..4 => [0, length / 2, length - 1].iter().all(|&at| left[at] == right[at]),
            4..8 => ends::<4>(left) == ends(right),
            8..16 => ends::<8>(left) == ends(right),
            16..=32 => ends::<16>(left) == ends(right),
            _ => left == right,
        }
}

#[inline(always)]
fn copy_ends<const SIZE: usize>(target: &mut [MaybeUninit<u8>], bytes: &[u8]) {
    let last = bytes.len() - SIZE;
    target[..SIZE].write_copy_of_slice(&bytes[..SIZE]);
    target[last..last + SIZE].write_copy_of_slice(&bytes[last..]);
}

/// Initialises the start of `target` with `bytes`, with no call for up to 32 of them.
#[inline(always)]
pub fn copy(target: &mut [MaybeUninit<u8>], bytes: &[u8]) {
    let target = &mut target[..bytes.len()];
    match bytes.len() {
        0 => {}
        length @ 1..4 => {
            [0, length / 2, length - 1].iter().for_each(|&at| _ = target[at].write(bytes[at]))
        }
        4..8 => copy_ends::<4>(target, bytes),
        8..16 => copy_ends::<8>(target, bytes),
        16..=32 => copy_ends::<16>(target, bytes),
        _ => _ = target.write_copy_of_slice(bytes),
    }
}

/// Appends `bytes` to a vector that has room for them.
#[inline(always)]
pub fn append(vector: &mut Vec<u8>, bytes: &[u8]) {
    copy(vector.spare_capacity_mut(), bytes);
    // SAFETY: that many more bytes were just written.
    unsafe { vector.set_len(vector.len() + bytes.len()) };
}

/// Appends `head` and then `bytes` to a vector that has room for both.
#[inline(always)]
pub fn append_after<const SIZE: usize>(vector: &mut Vec<u8>, head: &[u8; SIZE], bytes: &[u8]) {
    let length = vector.len() + SIZE + bytes.len();
    let (start, rest) = vector.spare_capacity_mut()[..SIZE + bytes.len()].split_at_mut(SIZE);
    start.write_copy_of_slice(head);
    copy(rest, bytes);
    // SAFETY: the bytes up to there were just written.
    unsafe { vector.set_len(length) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_every_length_counts() {
        for length in 0..70 {
            let bytes: Vec<u8> = (1..=length).collect();
            let mut target = [MaybeUninit::new(0); 71];
            copy(&mut target, &bytes);
            // SAFETY: every byte was initialised from the start.
            let (copied, rest) = unsafe { target.assume_init_ref() }.split_at(bytes.len());
            assert_eq!(copied, bytes);
            assert!(rest.iter().all(|&byte| byte == 0));
            assert!(equal(copied, &bytes));
            for at in 0..bytes.len() {
                let mut changed = bytes.clone();
                changed[at] = 0;
                assert!(!equal(&changed, &bytes) && !equal(&bytes[..at], &bytes));
            }
        }
    }
}
