//! A list as the table library sees it: anything that can be indexed, with its metamethods. Items in
//! a table's array part are reached directly.

use crate::core::{Event, Gc, Lua, Result, Table, Value};

/// An argument of the running native, and so on the stack.
#[derive(Clone, Copy)]
pub struct List<'a> {
    lua: &'a Lua,
    pub value: Value,
}

impl<'a> List<'a> {
    #[inline(always)]
    pub fn unchecked(lua: &'a Lua, position: usize) -> Self {
        Self { lua, value: lua.arg(position) }
    }

    /// The argument at `position`: a table, or a value with metamethods for all the `events`.
    #[inline(always)]
    pub fn check(lua: &'a Lua, position: usize, events: &[Event]) -> Result<Self> {
        let list = Self::unchecked(lua, position);
        if list.value.as_table().is_none()
            && events.iter().any(|&event| lua.metamethod(list.value, event).is_nil())
        {
            return Err(lua.type_error(position, "table"));
        }
        Ok(list)
    }

    #[inline(always)]
    pub fn length(self) -> Result<i64> {
        self.lua.length(self.value)
    }

    /// The table, if it has no metamethods that could see a load or a store.
    #[inline(always)]
    pub fn plain_table(self) -> Option<Gc<Table>> {
        self.value.as_table().filter(|&table| {
            self.lua.frameless().lacks(table, Event::Index)
                && self.lua.frameless().lacks(table, Event::NewIndex)
        })
    }

    /// The table, if no metamethod fills its holes.
    #[inline(always)]
    pub fn readable_table(self) -> Option<Gc<Table>> {
        self.value.as_table().filter(|&table| self.lua.frameless().lacks(table, Event::Index))
    }

    #[inline(always)]
    pub fn get(self, index: i64) -> Result<Value> {
        match self.value.as_table().and_then(|table| table.item(index)) {
            Some(item) if !item.is_nil() => Ok(item),
            _ => self.get_slowly(index),
        }
    }

    #[inline(never)]
    fn get_slowly(self, index: i64) -> Result<Value> {
        self.lua.get(self.value, index)
    }

    #[inline(always)]
    pub fn set(self, index: i64, item: Value) -> Result<()> {
        match self.value.as_table() {
            Some(table) if self.lua.frameless().lacks(table, Event::NewIndex) => {
                Ok(table.set_integer(self.lua.heap(), index, item)?)
            }
            _ => self.set_slowly(index, item),
        }
    }

    #[inline(never)]
    fn set_slowly(self, index: i64, item: Value) -> Result<()> {
        self.lua.set(self.value, index, item)
    }

    /// Copies `count` items from index `from` to `target`'s index `to`, first item first, or last
    /// item first. The direction must be one in which no item is overwritten before it is read.
    pub fn copy(
        self,
        from: i64,
        count: i64,
        target: Self,
        to: i64,
        is_forward: bool,
    ) -> Result<()> {
        self.lua.charge(count as usize);
        let (mut low, mut high) = (0, count);
        while low < high {
            // Single stores grow the target as they would in a Lua loop. All else is done at once.
            if let Some(table) = target.plain_table()
                && let Some(room) = table
                    .array_capacity()
                    .checked_sub((to.wrapping_add(low) as usize).wrapping_sub(1))
                && let Ok(room @ 1..) = i64::try_from(room).map(|room| room.min(high - low))
                && (is_forward || room == high - low)
                && let Some(source) = self.readable_table()
                && table
                    .copy_items(
                        self.lua.heap(),
                        to + low,
                        source,
                        from + low,
                        from + (low + room - 1),
                    )
                    .is_some()
            {
                low += room;
                continue;
            }
            self.lua.spend_in_place()?;
            let offset = if is_forward { low } else { high - 1 };
            target.set(to + offset, self.get(from + offset)?)?;
            if is_forward { low += 1 } else { high -= 1 }
        }
        Ok(())
    }
}
