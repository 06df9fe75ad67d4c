//! Unpacking: the receiver's half of a copy.
//!
//! Nothing here collects or runs Lua code, so new objects need no roots until they are pushed, and
//! no barrier.

use std::cell::RefCell;

use super::{Extras, Fragment, Shape, item, modules};
use crate::core::{Closure, Code, Gc, Lua, Result, Slot, Table, Tag, Upvalue, Value, room};

/// Working memory beyond this many entries is freed after use.
const KEPT_CAPACITY: usize = 1 << 14;

#[derive(Clone, Copy)]
enum Numbered {
    Value(Value),
    Upvalue(Gc<Upvalue>),
}

/// An object whose contents are yet to come.
#[derive(Clone, Copy)]
enum Unfilled {
    Table(Gc<Table>, Shape),
    Closure(Gc<Closure>),
    Upvalue(Gc<Upvalue>),
}

/// A thread's working memory.
#[derive(Default)]
struct Scratch {
    numbered: Vec<Numbered>,
    unfilled: Vec<Unfilled>,
    /// Tables with their metatables, which are set when both are whole.
    metatables: Vec<(Gc<Table>, Gc<Table>)>,
    code: Vec<Gc<Code>>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

struct Unpacker<'a> {
    lua: &'a Lua,
    items: &'a [u8],
    extras: Option<&'a Extras>,
    scratch: &'a mut Scratch,
}

impl Fragment {
    /// Pushes copies of the values, and returns their number. No module may be
    /// [missing](Self::missing_module).
    #[inline]
    pub fn unpack(&self, lua: &Lua) -> Result<usize> {
        match self {
            Self::Empty => Ok(0),
            Self::Scalar(value) => lua.give(*value),
            Self::Packed { items, count, extras } => {
                unpack_objects(lua, items, *count as usize, extras.as_deref())
            }
        }
    }
}

#[inline(never)]
fn unpack_objects(lua: &Lua, items: &[u8], count: usize, extras: Option<&Extras>) -> Result<usize> {
    if count > 1 {
        lua.reserve(count + 1, "too many values from another process")?;
    }
    lua.charge(items.len());
    SCRATCH.with_borrow_mut(|scratch| {
        let result = Unpacker { lua, items, extras, scratch }.walk(count);
        if scratch.numbered.capacity() > KEPT_CAPACITY {
            *scratch = Scratch::default();
        }
        scratch.numbered.clear();
        scratch.unfilled.clear();
        scratch.metatables.clear();
        scratch.code.clear();
        result.map(|()| count)
    })
}

impl<'a> Unpacker<'a> {
    fn walk(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            let value = self.value()?;
            self.lua.push(value);
        }
        let mut index = 0;
        while let Some(&unfilled) = self.scratch.unfilled.get(index) {
            match unfilled {
                Unfilled::Table(table, shape) => self.fill_table(table, shape)?,
                Unfilled::Closure(closure) => self.fill_closure(closure)?,
                Unfilled::Upvalue(upvalue) => upvalue.set(self.lua.heap(), self.value()?),
            }
            index += 1;
        }
        for &(table, metatable) in &self.scratch.metatables {
            self.lua.set_metatable(table.into(), Some(metatable));
        }
        Ok(())
    }

    #[inline(always)]
    fn item(&mut self) -> (u8, u64) {
        let (&[kind, word @ ..], rest) = self.items.split_first_chunk::<9>().expect("a whole item");
        self.items = rest;
        (kind, u64::from_ne_bytes(word))
    }

    #[inline(always)]
    fn text(&mut self, length: usize) -> &'a [u8] {
        self.items.split_off(..length).expect("a whole string")
    }

    #[inline(always)]
    fn value(&mut self) -> Result<Value> {
        let (kind, word) = self.item();
        match kind {
            ..item::BACK_REFERENCE => Ok(scalar(kind, word)),
            item::UNNUMBERED_STRING => self.short_string(word),
            _ => self.object(kind, word),
        }
    }

    #[inline(always)]
    fn short_string(&mut self, word: u64) -> Result<Value> {
        let text = self.text(word as u32 as usize);
        let string = self.lua.heap().intern_hashed(text, (word >> 32) as u32)?;
        // SAFETY: interned strings are the short ones.
        Ok(unsafe { Value::from_parts(Tag::ShortString, string.as_ptr() as u64) })
    }

    #[inline(always)]
    fn number(&mut self, object: Numbered) -> Result<()> {
        room::reserve(&mut self.scratch.numbered, 1)?;
        self.scratch.numbered.push(object);
        Ok(())
    }

    #[inline(always)]
    fn expect_contents(&mut self, unfilled: Unfilled) -> Result<()> {
        room::reserve(&mut self.scratch.unfilled, 1)?;
        self.scratch.unfilled.push(unfilled);
        Ok(())
    }

    fn object(&mut self, kind: u8, word: u64) -> Result<Value> {
        let (lua, heap) = (self.lua, self.lua.heap());
        let (high, low) = ((word >> 32) as u32, word as u32);
        let value: Value = match kind {
            item::BACK_REFERENCE => match self.scratch.numbered[word as usize] {
                Numbered::Value(value) => return Ok(value),
                Numbered::Upvalue(_) => unreachable!("only a closure refers to an upvalue"),
            },
            item::SHORT_STRING => self.short_string(word)?,
            item::LONG_STRING => heap.new_string(self.text(word as usize))?.into(),
            item::TABLE | item::TABLE_IMAGE => {
                let table = lua.new_table(high as usize, low as usize)?;
                let shape = Shape { array: high, hash: low, is_image: kind == item::TABLE_IMAGE };
                self.expect_contents(Unfilled::Table(table, shape))?;
                table.into()
            }
            item::CLOSURE => self.closure(word as usize)?.into(),
            item::GLOBALS => lua.globals(),
            item::IMPORT => modules::resolve(lua, &self.extras().imports[word as usize])?,
            _ => unreachable!("every kind of item is listed"),
        };
        self.number(Numbered::Value(value))?;
        Ok(value)
    }

    fn extras(&self) -> &'a Extras {
        self.extras.expect("a fragment has the extras that it refers to")
    }

    /// Makes a closure. Prototypes are listed in the order in which they are first used.
    fn closure(&mut self, prototype: usize) -> Result<Gc<Closure>> {
        let heap = self.lua.heap();
        if prototype == self.scratch.code.len() {
            let code = Code::new(heap, self.extras().prototypes[prototype].clone())?;
            room::reserve(&mut self.scratch.code, 1)?;
            self.scratch.code.push(code);
        }
        let placeholder = Upvalue::holding(heap, Value::NIL)?;
        let closure = Closure::new(heap, self.scratch.code[prototype], |_| Ok(placeholder))?;
        self.expect_contents(Unfilled::Closure(closure))?;
        Ok(closure)
    }

    fn fill_closure(&mut self, closure: Gc<Closure>) -> Result<()> {
        for index in 0..closure.each_upvalue().len() {
            let upvalue = match self.item() {
                (item::UPVALUE, _) => {
                    let upvalue = Upvalue::holding(self.lua.heap(), Value::NIL)?;
                    self.number(Numbered::Upvalue(upvalue))?;
                    self.expect_contents(Unfilled::Upvalue(upvalue))?;
                    upvalue
                }
                (_, number) => match self.scratch.numbered[number as usize] {
                    Numbered::Upvalue(upvalue) => upvalue,
                    Numbered::Value(_) => unreachable!("a closure refers only to upvalues"),
                },
            };
            closure.join(self.lua.heap(), index, upvalue);
        }
        Ok(())
    }

    fn fill_array(&mut self, slots: &[Slot]) -> Result<()> {
        // SAFETY: the slots are in a table that this unpacking has made.
        let fill = |slot: &Slot, value: Value| unsafe { slot.initialize(value) };
        if slots.is_empty() || self.items[0] != item::UNIFORM {
            return slots.iter().try_for_each(|slot| self.value().map(|value| fill(slot, value)));
        }
        let (_, tag) = self.item();
        let (payloads, _) = self.text(slots.len() * size_of::<u64>()).as_chunks();
        for (slot, &payload) in slots.iter().zip(payloads) {
            fill(slot, scalar(tag as u8, u64::from_ne_bytes(payload)));
        }
        Ok(())
    }

    fn fill_table(&mut self, table: Gc<Table>, shape: Shape) -> Result<()> {
        // SAFETY: the table gains keys only after the last use of these, and nothing here collects.
        let (array, nodes) = unsafe { table.parts() };
        self.fill_array(&array[..shape.array as usize])?;
        if shape.is_image {
            assert_eq!(nodes.len(), shape.hash as usize);
            for node in nodes {
                let (&chain, rest) = self.items.split_first_chunk().expect("a whole node");
                self.items = rest;
                let (key, value) = (self.value()?, self.value()?);
                // SAFETY: every node is restored from one hash part of this size, whose keys have
                // the same hashes in every heap. If that fails, the table is never used.
                unsafe { node.restore(u64::from_ne_bytes(chain), key, value) };
            }
        } else {
            for _ in 0..shape.hash {
                let (key, value) = (self.value()?, self.value()?);
                self.lua.raw_set(table, key, value)?;
            }
        }
        if let Some(metatable) = self.value()?.as_table() {
            room::reserve(&mut self.scratch.metatables, 1)?;
            self.scratch.metatables.push((table, metatable));
        }
        Ok(())
    }
}

#[inline(always)]
fn scalar(kind: u8, word: u64) -> Value {
    debug_assert!(kind < item::BACK_REFERENCE);
    // SAFETY: such a kind is a tag, and was packed with this payload, which belongs to no heap.
    unsafe { Value::from_parts(std::mem::transmute::<u8, Tag>(kind), word) }
}
