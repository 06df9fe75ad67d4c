//! Tables: their entries, their weakness, and their size.
//!
//! A table that grows moves its entries to new parts. So the parts of a table that matters are
//! believed only if its header was the same, and not resizing, before and after they were read.

use std::time::Duration;

use super::{FREED, Objects, Value, Walk};
use crate::model::heap::{Kind, Label};
use crate::os::{ReadError, ReadResult};
use crate::runtime::walk::{Measure, Object, PAGE};

/// How many entries are read at a time.
const BATCH: usize = 16 << 10;
/// A table that keeps changing is read again after a pause, which doubles each time.
const FIRST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// After so much waiting in one heap, a table gets only one more try.
const MOST_WAITING: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Default)]
pub struct Weakness {
    keys: bool,
    values: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Header {
    array: usize,
    array_length: usize,
    nodes: usize,
    node_count: usize,
    flags: usize,
}

impl Objects<'_, '_> {
    fn header(&self, walk: &mut Walk<'_, '_>, table: usize) -> ReadResult<Header> {
        let (layout, pages) = (&self.layout.table, &mut *walk.pages);
        Ok(Header {
            array: pages.field(table, layout.array)?,
            array_length: pages.field::<u32>(table, layout.array_length)? as usize,
            nodes: pages.field(table, layout.nodes)?,
            node_count: pages.field::<u32>(table, layout.mask)? as usize + 1,
            flags: pages.field::<u8>(table, layout.flags)?.into(),
        })
    }

    fn key_in(&self, node: &[u8]) -> Value {
        let layout = &self.layout.node;
        self.decode(node[layout.key_tag], bytemuck::pod_read_unaligned(&node[layout.key..][..8]))
    }

    /// The value at a key of the array part.
    pub(super) fn item(
        &self,
        walk: &mut Walk<'_, '_>,
        table: usize,
        key: usize,
    ) -> ReadResult<Value> {
        let header = self.header(walk, table)?;
        if key > header.array_length {
            return Ok(Value::Nil);
        }
        self.value_at(walk, header.array.wrapping_add((key - 1) * self.layout.value.size))
    }

    /// The values at some short names.
    pub(super) fn fields<const N: usize>(
        &self,
        walk: &mut Walk<'_, '_>,
        table: usize,
        names: [&str; N],
    ) -> ReadResult<[Value; N]> {
        let (header, size) = (self.header(walk, table)?, self.layout.node.size);
        walk.check_size(header.node_count * size)?;
        let (mut values, mut node, mut text) = ([Value::Nil; N], vec![0; size], [0; 16]);
        for index in 0..header.node_count {
            walk.pages.read_into(header.nodes.wrapping_add(index * size), &mut node)?;
            let (key, value) = (self.key_in(&node).object(), self.value_in(&node));
            if let Some(key) =
                key.filter(|key| key.kind == Kind::String && value.object().is_some())
                && let Ok((_, text)) = self.string_start(walk, key.address, &mut text)
                && let Some(place) = names.iter().position(|name| name.as_bytes() == text)
            {
                values[place] = value;
            }
        }
        Ok(values)
    }

    fn weakness(&mut self, walk: &mut Walk<'_, '_>, metatable: usize) -> ReadResult<Weakness> {
        /// Objects that each have their own metatable would fill the cache for nothing.
        const MOST_CACHED: usize = 1 << 16;
        if let Some(weakness) = self.weaknesses.get(&metatable) {
            return Ok(*weakness);
        }
        let (mut weakness, mut text) = (Weakness::default(), [0; 40]);
        let [mode] = self.fields(walk, metatable, ["__mode"])?;
        if let Some(mode) = mode.object().filter(|mode| mode.kind == Kind::String) {
            let (length, mode) = self.string_start(walk, mode.address, &mut text)?;
            let has = |letter| length == mode.len() && mode.contains(&letter);
            weakness = Weakness { keys: has(b'k'), values: has(b'v') };
        }
        if self.weaknesses.len() == MOST_CACHED {
            self.weaknesses.clear();
        }
        self.weaknesses.insert(metatable, weakness);
        Ok(weakness)
    }

    pub(super) fn table(&mut self, walk: &mut Walk<'_, '_>, address: usize) -> ReadResult<Measure> {
        let mut header = self.header(walk, address)?;
        if !walk.is_careful && self.part_bytes(header) <= PAGE {
            return self.read_table(walk, address, header, false);
        }
        let mut pause = FIRST_PAUSE;
        loop {
            let outcome = self.read_table(walk, address, header, true);
            if outcome.is_ok() || outcome.is_err_and(|error| error == ReadError::Gone) {
                return outcome;
            }
            walk.start_over();
            if pause > LONGEST_PAUSE || self.waited > MOST_WAITING && pause > FIRST_PAUSE {
                break;
            }
            std::thread::sleep(pause);
            (self.waited, pause) = (self.waited + pause, pause * 2);
            walk.pages.forget();
            let before = std::mem::replace(&mut header, self.header(walk, address)?);
            // What is steady and still makes no sense is memory that has been put to another use.
            if usize::from(walk.pages.read::<u8>(address)?) != self.layout.kinds.table
                || header == before && outcome.is_err_and(|error| error != FREED)
            {
                return Err(FREED);
            }
        }
        walk.losses.unsteady += 1;
        self.read_table(walk, address, header, false)
    }

    fn part_bytes(&self, header: Header) -> usize {
        header.array_length * self.layout.value.size + header.node_count * self.layout.node.size
    }

    fn read_table(
        &mut self,
        walk: &mut Walk<'_, '_>,
        address: usize,
        header: Header,
        verifies: bool,
    ) -> ReadResult<Measure> {
        let layout = self.layout;
        walk.check_size(self.part_bytes(header))?;
        let weakness = match walk.pages.field(address, layout.table.metatable)? {
            0 => Weakness::default(),
            address => {
                walk.refer(Label::Metatable, Object { kind: Kind::Table, address });
                self.weakness(walk, address).unwrap_or_default()
            }
        };
        let (mut buffer, mut entries) = (std::mem::take(&mut self.buffer), 0);
        for (is_array, start, count, size) in [
            (true, header.array, header.array_length, layout.value.size),
            (false, header.nodes, header.node_count, layout.node.size),
        ] {
            for first in (0..count).step_by(BATCH) {
                buffer.resize((count - first).min(BATCH) * size, 0);
                walk.pages.read_into(start.wrapping_add(first * size), &mut buffer)?;
                if verifies {
                    self.verify(walk, address, header)?;
                }
                for (index, bytes) in (first..).zip(buffer.chunks_exact(size)) {
                    let value = self.value_in(bytes);
                    if matches!(value, Value::Nil) {
                        continue;
                    }
                    entries += 1;
                    if is_array {
                        add_item(walk, index as u32 + 1, value, weakness);
                    } else {
                        add_entry(walk, self.key_in(bytes), value, weakness);
                    }
                }
            }
        }
        self.buffer = buffer;
        Ok(Measure { bytes: self.table_bytes(walk, address, header), detail: entries })
    }

    /// Fails unless the table still has this header, and is not resizing.
    fn verify(&self, walk: &mut Walk<'_, '_>, address: usize, header: Header) -> ReadResult<()> {
        walk.pages.refresh(address, self.layout.table.size);
        let is_steady = self.header(walk, address)? == header
            && header.flags & self.layout.table.is_resizing == 0;
        if is_steady { Ok(()) } else { Err(FREED) }
    }

    fn table_bytes(&mut self, walk: &mut Walk<'_, '_>, address: usize, header: Header) -> usize {
        let (layout, page) = (self.layout, &self.layout.page);
        let array_bytes = header.array_length * layout.value.size;
        let node_bytes = header.node_count * layout.node.size;
        // Parts that were made with the table lie in its cell.
        let end_within = |part: usize, bytes: usize| {
            let offset = part.wrapping_sub(address);
            if offset < page.largest_cell { offset + bytes } else { 0 }
        };
        let (mut cell, mut blocks) = (layout.table.size, 0);
        if header.flags & layout.table.owns_array != 0 {
            blocks += array_bytes.max(layout.table.least_array * layout.value.size);
        } else {
            cell = cell.max(end_within(header.array, array_bytes));
        }
        if header.flags & layout.table.owns_nodes != 0 {
            blocks += node_bytes;
        } else {
            cell = cell.max(end_within(header.nodes, node_bytes));
        }
        // The cell keeps the room of a part that the table has outgrown.
        let whole_cell = if blocks > 0 { self.cell_size(walk, address) } else { None };
        self.rounded(whole_cell.unwrap_or(cell).max(cell)) + blocks
    }

    /// The size of the cell at `address`, by the header of its page. Most pages are aligned to their
    /// size, and any other is the nearest thing below the cell that looks like its page.
    fn cell_size(&mut self, walk: &mut Walk<'_, '_>, address: usize) -> Option<usize> {
        let (page, least) = (self.layout.page, self.layout.table.size);
        let page_at = |distance: usize| {
            let start = address.checked_sub(distance)?;
            let size: usize = walk.pages.field(start, page.cell_size).ok()?;
            let has_this_cell = (least..=page.largest_cell).contains(&size)
                && size.is_multiple_of(page.granule)
                && distance.checked_sub(page.size)?.is_multiple_of(size);
            let length: usize =
                has_this_cell.then(|| walk.pages.field(start, page.length).ok())??;
            (distance + size..=page.usual_length)
                .contains(&length)
                .then(|| (start..start + length, size))
        };
        if !self.last_page.0.contains(&address) {
            let nearby = (page.size..page.usual_length).step_by(page.granule);
            self.last_page =
                [address % page.usual_length].into_iter().chain(nearby).find_map(page_at)?;
        }
        Some(self.last_page.1)
    }
}

/// The object in `value`, if a reference that may be weak keeps it. A string is never let go.
fn held(value: Value, is_weak: bool) -> Option<Object> {
    value.object().filter(|object| !is_weak || object.kind == Kind::String)
}

fn add_item(walk: &mut Walk<'_, '_>, index: u32, value: Value, weakness: Weakness) {
    if let Some(object) = held(value, weakness.values) {
        walk.refer(Label::Index(index), object);
    }
}

fn add_entry(walk: &mut Walk<'_, '_>, key: Value, value: Value, weakness: Weakness) {
    match (key, held(key, weakness.keys), held(value, weakness.values)) {
        (_, Some(key), value) => {
            let label = walk.refer_to_key(key);
            value.into_iter().for_each(|value| walk.refer(label, value));
        }
        (Value::Object(key), None, Some(value)) => walk.refer_through(key, value),
        (Value::Scalar(key), _, Some(value)) => {
            let label = walk.at_scalar(key);
            walk.refer(label, value);
        }
        _ => {}
    }
}
