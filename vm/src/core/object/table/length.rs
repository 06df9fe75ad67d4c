//! The length operator: finding a border, an index whose value is not nil and whose successor's is.

use super::Table;

/// A border from `present`, which is 0 or has a value, up to `absent`, which has none.
fn bisect(mut present: u64, mut absent: u64, is_nil: impl Fn(u64) -> bool) -> u64 {
    while absent - present > 1 {
        let middle = present + (absent - present) / 2;
        if is_nil(middle) { absent = middle } else { present = middle }
    }
    present
}

impl Table {
    #[inline(always)]
    pub fn length(&self) -> i64 {
        self.nearby_border().unwrap_or_else(|| self.search_border())
    }

    /// The length, if it is where it last was, or one away: after a push or a pop.
    #[inline(always)]
    pub fn nearby_border(&self) -> Option<i64> {
        let array = self.array();
        let last = self.border.get() as usize;
        let is_present =
            |index: usize| array.get(index.wrapping_sub(1)).is_none_or(|slot| !slot.is_nil());
        let border = if !is_present(last) {
            is_present(last - 1).then_some(last - 1)?
        } else if last >= array.len() {
            return (!self.may_hash_integers()).then_some(last as i64);
        } else if array[last].is_nil() {
            return Some(last as i64);
        } else {
            (!is_present(last + 2) && !is_present(array.len())).then_some(last + 1)?
        };
        self.border.set(border as u32);
        Some(border as i64)
    }

    #[inline(never)]
    fn search_border(&self) -> i64 {
        let is_nil = |index: u64| self.get_integer(index as i64).is_nil();
        let (last, size) = (u64::from(self.border.get()), u64::from(self.array_size.get()));
        let range = if last > 0 && is_nil(last) {
            Some((0, last))
        } else {
            (size > 0 && is_nil(size)).then_some((last, size))
        };
        if let Some((present, absent)) = range {
            let border = bisect(present, absent, is_nil);
            self.border.set(border as u32);
            return border as i64;
        }
        self.border.set(size as u32);
        if is_nil(size + 1) {
            return size as i64;
        }
        const LARGEST: u64 = i64::MAX as u64;
        let mut present = size.max(1);
        loop {
            let probe = (present * 2).min(LARGEST);
            if is_nil(probe) {
                return bisect(present, probe, is_nil) as i64;
            }
            if probe == LARGEST {
                return i64::MAX;
            }
            present = probe;
        }
    }
}
