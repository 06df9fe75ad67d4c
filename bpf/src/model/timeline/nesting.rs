//! Makes the slices of a track nest, as every viewer requires.
//!
//! They do so by nature, except around lost events. But viewers add a start and a length in floating
//! point, so two slices that end together, or touch, may seem to overlap. A slice therefore gives up
//! its last nanosecond, and ends before the one that it is in.

use std::cmp::Reverse;

use super::Slice;

/// Sorts slices so that each follows those that it is in, and ends it before them.
pub fn nest(slices: &mut [Slice<'_>]) {
    slices.sort_by_key(|slice| (slice.start, Reverse(slice.end)));
    let mut open_until: Vec<u64> = Vec::new();
    for slice in slices {
        while open_until.pop_if(|end| *end <= slice.start).is_some() {}
        let limit = open_until.last().map_or(slice.end, |outer| slice.end.min(*outer));
        slice.end = limit.saturating_sub(1).max(slice.start);
        open_until.push(slice.end);
    }
}
