//! `table.sort`: quicksort with the median of three as the pivot.
//!
//! It makes the same comparisons as PUC Lua's, since programs' output depends on where equal items
//! end up. Items only ever change places in pairs, so an order function that fails or contradicts
//! itself leaves all of them in the list.

use std::hash::{BuildHasher, RandomState};

use super::EDITING;
use super::list::List;
use crate::core::{Lua, Result, Value};

/// A shorter range always takes its middle item as a candidate for the pivot.
const SHORT_RANGE: i64 = 100;

/// A split in which one side is this many times the other makes later pivots random.
const IMBALANCE: i64 = 128;

/// Where the native's frame keeps the pivot, and an item while another is fetched or stored.
const PIVOT: usize = 3;
const HELD: usize = 4;

pub fn sort(lua: &Lua) -> Result<usize> {
    let list = List::check(lua, 1, EDITING)?;
    let length = list.length()?;
    if length <= 1 {
        return Ok(0);
    }
    lua.check(length < i32::MAX.into(), 1, "array too big")?;
    let order = lua.optional(2, Lua::check_function)?;
    lua.charge(length as usize * 32);
    if order.is_none()
        && let Some(table) = list.value.as_table()
        && table.sort_uniform(lua.heap(), length as usize)
    {
        return Ok(0);
    }
    lua.set_count(HELD);
    Sorter { lua, list, order }.sort(1, length, None)?;
    Ok(0)
}

struct Sorter<'a> {
    lua: &'a Lua,
    list: List<'a>,
    order: Option<Value>,
}

impl Sorter<'_> {
    #[inline(always)]
    fn is_less(&self, left: Value, right: Value) -> Result<bool> {
        match self.order {
            Some(order) => Ok(self.lua.call_one(order, &[left, right])?.is_truthy()),
            None => self.lua.less(left, right),
        }
    }

    /// Two items, of which the first stays on the stack.
    #[inline(always)]
    fn pair(&self, first: i64, second: i64) -> Result<(Value, Value)> {
        let item = self.list.get(first)?;
        self.lua.set_arg(HELD, item);
        Ok((item, self.list.get(second)?))
    }

    #[inline(always)]
    fn swap(&self, first: i64, second: i64) -> Result<()> {
        if let Some(table) = self.list.value.as_table()
            && table.swap_items(self.lua.heap(), first, second).is_some()
        {
            return Ok(());
        }
        self.swap_slowly(first, second)
    }

    #[inline(never)]
    fn swap_slowly(&self, first: i64, second: i64) -> Result<()> {
        let (left, right) = self.pair(first, second)?;
        self.list.set(first, right)?;
        self.list.set(second, left)
    }

    /// Swaps two items if the later one is less, and tells whether it did.
    fn put_in_order(&self, earlier: i64, later: i64) -> Result<bool> {
        let (first, second) = self.pair(earlier, later)?;
        let is_reversed = self.is_less(second, first)?;
        if is_reversed {
            self.swap(earlier, later)?;
        }
        Ok(is_reversed)
    }

    /// Recurses into the shorter side only, so the depth is logarithmic.
    fn sort(&self, mut low: i64, mut high: i64, mut chance: Option<u32>) -> Result<()> {
        while low < high {
            let span = high - low;
            self.put_in_order(low, high)?;
            if span == 1 {
                break;
            }
            let middle = match chance {
                Some(chance) if span >= SHORT_RANGE => {
                    low + span / 4 + i64::from(chance) % (span / 2)
                }
                _ => low + span / 2,
            };
            if !self.put_in_order(low, middle)? {
                self.put_in_order(middle, high)?;
            }
            if span == 2 {
                break;
            }
            let split = self.partition(low, middle, high)?;
            let shorter = (split - low).min(high - split);
            if split - low < high - split {
                self.sort(low, split - 1, chance)?;
                low = split + 1;
            } else {
                self.sort(split + 1, high, chance)?;
                high = split - 1;
            }
            if (high - low) / IMBALANCE > shorter {
                chance = Some(RandomState::new().hash_one(low) as u32);
            }
        }
        Ok(())
    }

    /// Moves the item at `middle` to its final place, which it returns, with no greater item before
    /// it and no lesser one after. Under a valid order the items at both ends stop the scans.
    fn partition(&self, low: i64, middle: i64, high: i64) -> Result<i64> {
        let (pivot, parked) = (self.list.get(middle)?, high - 1);
        self.lua.set_arg(PIVOT, pivot);
        self.swap(middle, parked)?;
        let invalid = || Err(self.lua.error("invalid order function for sorting"));
        let (mut up, mut down) = (low + 1, parked - 1);
        loop {
            while self.is_less(self.list.get(up)?, pivot)? {
                if up == parked {
                    return invalid();
                }
                up += 1;
            }
            while self.is_less(pivot, self.list.get(down)?)? {
                if down < up {
                    return invalid();
                }
                down -= 1;
            }
            if down < up {
                self.swap(parked, up)?;
                return Ok(up);
            }
            self.swap(up, down)?;
            (up, down) = (up + 1, down - 1);
        }
    }
}
