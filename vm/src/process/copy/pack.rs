//! Packing: the sender's half of a copy. It only reads the heap, and runs no Lua code.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::modules::{self, Modules};
use super::{Extras, Fragment, Import, Shape, item, path};
use crate::core::{
    Closure, Gc, Lua, LuaString, Result, Slot, Str, Table, Tag, Unwind, Upvalue, Value, View, room,
};
use crate::front::short_bytes;
use crate::process::settings::settings;

/// Up to this many objects, searching their list is quicker than hashing.
const FEW_OBJECTS: usize = 8;

/// Short strings are looked for only among recent ones. Missing one costs bytes, not identity.
const RECENT_STRINGS: usize = 64;

/// Working memory beyond this many entries is freed after use.
const KEPT_CAPACITY: usize = 1 << 14;

const ITEM_BYTES: usize = 1 + size_of::<u64>();

/// Something that a fragment has numbered.
#[derive(Clone, Copy)]
pub(super) enum Object {
    Table(Gc<Table>, Shape),
    Closure(Gc<Closure>),
    Upvalue(Gc<Upvalue>),
    /// A long string or an import, by its address. It has no contents.
    Leaf(u64),
}

/// An object, with the index of the one in which it was first found; `None` for a root.
#[derive(Clone, Copy)]
pub(super) struct Visited {
    pub object: Object,
    pub parent: Option<u32>,
    number: u32,
}

impl Object {
    #[inline]
    pub fn address(self) -> u64 {
        match self {
            Self::Table(table, _) => table.as_ptr() as u64,
            Self::Closure(closure) => closure.as_ptr() as u64,
            Self::Upvalue(upvalue) => upvalue.as_ptr() as u64,
            Self::Leaf(address) => address,
        }
    }
}

enum PackError {
    Unsendable(Value),
    TooLarge,
    Raised(Unwind),
}

impl<T: Into<Unwind>> From<T> for PackError {
    fn from(error: T) -> Self {
        Self::Raised(error.into())
    }
}

type Packed = std::result::Result<(), PackError>;

/// A thread's working memory.
struct Scratch {
    items: Vec<u8>,
    visited: Vec<Visited>,
    /// The numbers of objects by address, once there are more than a few.
    numbers: HashMap<u64, u32>,
    /// The address and number of a string, and the fragment for which those hold.
    strings: [(u64, u32, u64); RECENT_STRINGS],
    fragments: u64,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::new(Scratch {
        items: Vec::new(),
        visited: Vec::new(),
        numbers: HashMap::default(),
        strings: [(0, 0, 0); _],
        fragments: 0,
    });
}

struct Packer<'a> {
    lua: &'a Lua,
    scratch: &'a mut Scratch,
    extras: Option<Box<Extras>>,
    /// The index of each prototype in the extras, by address.
    prototypes: Option<HashMap<usize, usize>>,
    modules: Modules,
    numbered: u32,
    /// The object whose contents are being packed.
    parent: Option<u32>,
    limit: usize,
}

/// Copies `values` out of the heap. In an error, `name` gives the start of the path to the value at
/// an index.
#[inline]
pub fn pack(lua: &Lua, positions: Range<usize>, name: fn(usize) -> String) -> Result<Fragment> {
    let first = lua.arg(positions.start);
    match positions.len() {
        0 => Ok(Fragment::Empty),
        1 if first.tag() < Tag::Native => Ok(Fragment::Scalar(first)),
        1 => pack_objects(lua, &[first], name),
        _ => pack_objects(lua, &lua.args(positions).collect::<Vec<_>>(), name),
    }
}

#[inline(never)]
fn pack_objects(lua: &Lua, values: &[Value], name: fn(usize) -> String) -> Result<Fragment> {
    SCRATCH.with_borrow_mut(|scratch| {
        scratch.fragments += 1;
        let mut packer = Packer {
            lua,
            scratch,
            extras: None,
            prototypes: None,
            modules: Modules::default(),
            numbered: 0,
            parent: None,
            limit: settings().max_message_bytes,
        };
        let result = match packer.walk(values) {
            Ok(()) => packer.seal(values.len()),
            Err(error) => Err(packer.explain(error, values, name)),
        };
        scratch.reset();
        result
    })
}

impl Scratch {
    fn reset(&mut self) {
        self.items.clear();
        self.visited.clear();
        if self.visited.capacity() > KEPT_CAPACITY || self.items.capacity() > 16 * KEPT_CAPACITY {
            (self.items, self.visited, self.numbers) = Default::default();
        } else if !self.numbers.is_empty() {
            self.numbers.clear();
        }
    }
}

impl Packer<'_> {
    fn walk(&mut self, values: &[Value]) -> Packed {
        self.reserve(values.len() * ITEM_BYTES)?;
        values.iter().try_for_each(|&value| self.value(value))?;
        let mut index = 0;
        while let Some(&Visited { object, .. }) = self.scratch.visited.get(index) {
            self.parent = Some(index as u32);
            match object {
                Object::Table(table, shape) => self.table_contents(table, shape)?,
                Object::Closure(closure) => self.closure_contents(closure)?,
                Object::Upvalue(upvalue) => self.value(upvalue.get())?,
                Object::Leaf(_) => {}
            }
            index += 1;
        }
        self.reserve(0)
    }

    fn seal(&mut self, count: usize) -> Result<Fragment> {
        let items = &mut self.scratch.items;
        self.lua.charge(items.len());
        let is_large = items.len() > 16 * KEPT_CAPACITY;
        room::claim(size_of::<Fragment>() + if is_large { 0 } else { items.len() })?;
        let items = if is_large { std::mem::take(items).into() } else { items[..].into() };
        Ok(Fragment::Packed { items, count: count as u32, extras: self.extras.take() })
    }

    #[cold]
    fn explain(&self, error: PackError, values: &[Value], name: fn(usize) -> String) -> Unwind {
        match error {
            PackError::Raised(unwind) => unwind,
            PackError::TooLarge => self.lua.error(format!(
                "cannot copy more than {} bytes to another process; send it in parts, or raise \
                 VMLUA_MAX_MESSAGE",
                self.limit
            )),
            PackError::Unsendable(value) => {
                let path = path::to(value, self.parent, &self.scratch.visited, values, name);
                self.lua.error(path::error_message(value, &path))
            }
        }
    }

    /// Makes room for `bytes` that the fragment is sure to need.
    #[inline(always)]
    fn reserve(&mut self, bytes: usize) -> Packed {
        if self.scratch.items.len() + bytes > self.limit {
            return Err(PackError::TooLarge);
        }
        Ok(room::reserve(&mut self.scratch.items, bytes)?)
    }

    #[inline(always)]
    fn item(&mut self, kind: u8, word: u64) -> Packed {
        room::reserve(&mut self.scratch.items, ITEM_BYTES)?;
        self.scratch.items.extend_from_slice(&item_bytes(kind, word));
        Ok(())
    }

    #[inline(always)]
    fn value(&mut self, value: Value) -> Packed {
        if value.tag() < Tag::Native {
            return self.item(value.tag() as u8, value.bits());
        }
        match value.as_short_string() {
            Some(string) => self.short_string(string),
            None => self.object(value),
        }
    }

    fn array(&mut self, slots: &[Slot]) -> Packed {
        let Some(tag) = slots.first().map(|first| first.get().tag()) else { return Ok(()) };
        if tag >= Tag::Native || !have_tag(slots, tag) {
            return self.slots(slots);
        }
        self.reserve(ITEM_BYTES + slots.len() * size_of::<u64>())?;
        self.item(item::UNIFORM, tag as u64)?;
        let items = &mut self.scratch.items;
        let (places, _) = items.spare_capacity_mut().as_chunks_mut::<{ size_of::<u64>() }>();
        for (place, slot) in places[..slots.len()].iter_mut().zip(slots) {
            place.write_copy_of_slice(&slot.get().bits().to_ne_bytes());
        }
        // SAFETY: that many payloads were just written.
        unsafe { items.set_len(items.len() + slots.len() * size_of::<u64>()) };
        Ok(())
    }

    fn slots(&mut self, slots: &[Slot]) -> Packed {
        self.reserve(slots.len() * ITEM_BYTES)?;
        slots.iter().try_for_each(|slot| self.value(slot.get()))
    }

    #[inline(always)]
    fn short_string(&mut self, string: Str) -> Packed {
        let (address, hash) = (string.as_ptr() as u64, string.short_hash());
        let mut kind = item::UNNUMBERED_STRING;
        // The tables of a list have the same keys, but one table alone repeats little.
        if self.scratch.visited.len() > 1 {
            let recent = &mut self.scratch.strings[hash as usize % RECENT_STRINGS];
            if let (known, number, fragment) = *recent
                && (known, fragment) == (address, self.scratch.fragments)
            {
                return self.item(item::BACK_REFERENCE, number.into());
            }
            *recent = (address, self.numbered, self.scratch.fragments);
            self.numbered += 1;
            kind = item::SHORT_STRING;
        }
        // The limit is checked for each table, which is often enough for texts as short as these.
        room::reserve(&mut self.scratch.items, ITEM_BYTES + string.len())?;
        short_bytes::append_after(
            &mut self.scratch.items,
            &string_item(kind, string),
            string.bytes(),
        );
        Ok(())
    }

    /// Packs a back reference to the object at `address`, if it has been visited. Otherwise the
    /// caller must [`visit`](Self::visit) it, or give up.
    #[inline]
    fn is_repeated(&mut self, address: u64) -> std::result::Result<bool, PackError> {
        let Scratch { visited, numbers, .. } = self.scratch;
        let number = if visited.len() <= FEW_OBJECTS {
            visited
                .iter()
                .find(|visited| visited.object.address() == address)
                .map(|visited| visited.number)
        } else {
            if numbers.is_empty() {
                numbers.extend(
                    visited.iter().map(|visited| (visited.object.address(), visited.number)),
                );
            }
            if numbers.len() == numbers.capacity() {
                // The new table has twice the entries, and is made before the old one is freed.
                room::claim(3 * numbers.len() * size_of::<(u64, u32)>())?;
                numbers.try_reserve(1)?;
            }
            match numbers.entry(address) {
                Entry::Occupied(entry) => Some(*entry.get()),
                Entry::Vacant(entry) => {
                    entry.insert(self.numbered);
                    None
                }
            }
        };
        Ok(number
            .map(|number| self.item(item::BACK_REFERENCE, number.into()))
            .transpose()?
            .is_some())
    }

    #[inline]
    fn visit(&mut self, object: Object, kind: u8, word: u64) -> Packed {
        room::reserve(&mut self.scratch.visited, 1)?;
        self.scratch.visited.push(Visited { object, parent: self.parent, number: self.numbered });
        self.numbered += 1;
        self.item(kind, word)
    }

    #[inline(never)]
    fn object(&mut self, value: Value) -> Packed {
        if let View::Native(native) = value.view()
            && !native.is_c_function()
        {
            return self.item(Tag::Native as u8, value.bits());
        }
        if self.is_repeated(value.bits())? {
            return Ok(());
        }
        let leaf = Object::Leaf(value.bits());
        match value.view() {
            View::String(string) => {
                self.reserve(ITEM_BYTES + string.len())?;
                self.visit(leaf, item::LONG_STRING, string.len() as u64)?;
                self.scratch.items.extend_from_slice(string.bytes());
                Ok(())
            }
            View::Table(_) if value.raw_equals(self.lua.globals()) => {
                self.visit(leaf, item::GLOBALS, 0)
            }
            View::Table(table) => match self.modules.name_of(self.lua, value)? {
                Some(module) => self.import(leaf, module, None),
                None => {
                    let shape @ Shape { array, hash, is_image } = Shape::of(table);
                    let kind = if is_image { item::TABLE_IMAGE } else { item::TABLE };
                    let object = Object::Table(table, shape);
                    self.visit(object, kind, u64::from(array) << 32 | u64::from(hash))
                }
            },
            View::Closure(closure) => match self.modules.name_of(self.lua, value)? {
                Some(module) => self.import(leaf, module, None),
                None => self.closure(closure),
            },
            _ => match modules::place_of(self.lua, value)? {
                Some((module, field)) => self.import(leaf, module, field),
                None => Err(PackError::Unsendable(value)),
            },
        }
    }

    fn import(&mut self, leaf: Object, module: Str, field: Option<Str>) -> Packed {
        let imports = &mut self.extras.get_or_insert_default().imports;
        let index = imports.len() as u64;
        room::reserve(imports, 1)?;
        imports.push(Import::new(self.lua, module, field)?);
        self.visit(leaf, item::IMPORT, index)
    }

    fn closure(&mut self, closure: Gc<Closure>) -> Packed {
        let prototype = &closure.code.prototype;
        let listed = &mut self.extras.get_or_insert_default().prototypes;
        let indices = self.prototypes.get_or_insert_default();
        room::reserve(listed, 1)?;
        indices.try_reserve(1)?;
        let index = *indices.entry(Arc::as_ptr(prototype).addr()).or_insert_with(|| {
            listed.push(Arc::clone(prototype));
            listed.len() - 1
        });
        self.visit(Object::Closure(closure), item::CLOSURE, index as u64)
    }

    fn table_contents(&mut self, table: Gc<Table>, shape: Shape) -> Packed {
        // SAFETY: packing changes no table, and does not collect.
        let (array, nodes) = unsafe { table.parts() };
        self.array(&array[..shape.array as usize])?;
        self.reserve(2 * shape.hash as usize * ITEM_BYTES)?;
        let is_alone = self.scratch.visited.len() == 1;
        for node in nodes {
            if shape.is_image {
                let items = &mut self.scratch.items;
                if is_alone && append_plain_node(items, node.chain(), [node.key(), node.value()]) {
                    continue;
                }
                room::reserve(items, size_of::<u64>())?;
                items.extend_from_slice(&node.chain().to_ne_bytes());
            } else if node.slot().is_nil() {
                continue;
            }
            self.value(node.key())?;
            self.value(node.value())?;
        }
        self.value(table.metatable().into())
    }

    fn closure_contents(&mut self, closure: Gc<Closure>) -> Packed {
        for upvalue in closure.each_upvalue() {
            if !self.is_repeated(upvalue.as_ptr() as u64)? {
                self.visit(Object::Upvalue(upvalue), item::UPVALUE, 0)?;
            }
        }
        Ok(())
    }
}

/// Packs a node of an image in one go, if it has only scalars and unnumbered strings, and there is
/// room.
#[inline(always)]
fn append_plain_node(items: &mut Vec<u8>, chain: u64, values: [Value; 2]) -> bool {
    const LARGEST: usize = size_of::<u64>() + 2 * (ITEM_BYTES + LuaString::MAX_SHORT);
    let Some(room) = items.spare_capacity_mut().first_chunk_mut::<LARGEST>() else { return false };
    let mut used = room[..size_of::<u64>()].write_copy_of_slice(&chain.to_ne_bytes()).len();
    for value in values {
        let (head, text) = match value.as_short_string() {
            Some(string) => (string_item(item::UNNUMBERED_STRING, string), string.bytes()),
            None if value.tag() < Tag::Native => {
                (item_bytes(value.tag() as u8, value.bits()), &[][..])
            }
            None => return false,
        };
        // SAFETY: a short string is no longer than that, which spares the checks below.
        unsafe { std::hint::assert_unchecked(text.len() <= LuaString::MAX_SHORT) };
        room[used..][..ITEM_BYTES].write_copy_of_slice(&head);
        short_bytes::copy(&mut room[used + ITEM_BYTES..], text);
        used += ITEM_BYTES + text.len();
    }
    // SAFETY: that many more bytes were just written.
    unsafe { items.set_len(items.len() + used) };
    true
}

#[inline(always)]
fn string_item(kind: u8, string: Str) -> [u8; ITEM_BYTES] {
    item_bytes(kind, u64::from(string.short_hash()) << 32 | string.len() as u64)
}

#[inline(always)]
fn item_bytes(kind: u8, word: u64) -> [u8; ITEM_BYTES] {
    let mut bytes = [kind; ITEM_BYTES];
    bytes[1..].copy_from_slice(&word.to_ne_bytes());
    bytes
}

/// Whether every slot has `tag`. There is no early exit, which lets the loop be unrolled.
#[inline]
fn have_tag(slots: &[Slot], tag: Tag) -> bool {
    slots.iter().fold(0, |differences, slot| differences | slot.get().tag() as u8 ^ tag as u8) == 0
}
