//! Values as `vmtrace log` shows them: as `print` would, but a plain table shows what it holds.
//! The text has a limit, and so has the work of making it.

use crate::core::{Event, Gc, Lua, Native, Result, Table, Value};

/// The bytes for all the values of one event.
const ROOM: usize = 2000;
const MOST_VALUES: usize = 100;
const DEEPEST: usize = 2;
/// How many slots of each part of a table are looked at, and how many entries are shown.
const SLOTS: usize = 256;
const ENTRIES: usize = 20;
const CUT: &[u8] = b"...";

pub fn clipped(text: &[u8]) -> Vec<u8> {
    let mut output = Output { text: Vec::new(), room: ROOM };
    output.write(text);
    output.text
}

/// The text of an error's value, made without running any of the program's code.
pub fn error(value: Value) -> Vec<u8> {
    match (value.as_string(), value.as_number()) {
        (Some(text), _) => clipped(text.bytes()),
        (_, Some(number)) => Lua::number_text(number).to_vec(),
        _ => format!("(error object is a {} value)", value.type_name()).into(),
    }
}

pub fn all(lua: &Lua, values: &[Value]) -> Result<Vec<Vec<u8>>> {
    let (mut shown, mut room) = (Vec::new(), ROOM);
    for &value in values {
        if room == 0 || shown.len() == MOST_VALUES {
            shown.push(CUT.into());
            break;
        }
        let mut output = Output { text: Vec::new(), room };
        output.value(lua, value, 0)?;
        room = output.room;
        shown.push(output.text);
    }
    Ok(shown)
}

struct Output {
    text: Vec<u8>,
    room: usize,
}

impl Output {
    fn write(&mut self, bytes: &[u8]) {
        let (kept, rest) = bytes.split_at(bytes.len().min(self.room));
        self.text.extend_from_slice(kept);
        self.room -= kept.len();
        if self.room == 0 && !rest.is_empty() && !self.text.ends_with(CUT) {
            self.text.extend_from_slice(CUT);
        }
    }

    fn value(&mut self, lua: &Lua, value: Value, depth: usize) -> Result<()> {
        let handler = lua.metamethod(value, Event::ToString);
        // C code cannot run here, and one such object must not hide the rest of a table.
        if handler.native().is_some_and(Native::is_c_function) {
            self.write(lua.type_name_of(value));
            self.write(format!(": {:p}", value.address()).as_bytes());
            return Ok(());
        }
        let is_plain = handler.is_nil();
        match (value.as_table().filter(|_| is_plain), value.as_string()) {
            (Some(table), _) if depth < DEEPEST => self.table(lua, table, depth + 1)?,
            (Some(_), _) => self.write(b"{...}"),
            (_, Some(text)) if depth > 0 => {
                [b"\"", text.bytes(), b"\""].into_iter().for_each(|part| self.write(part));
            }
            _ => self.write(lua.display(value)?.bytes()),
        }
        Ok(())
    }

    fn table(&mut self, lua: &Lua, table: Gc<Table>, depth: usize) -> Result<()> {
        // SAFETY: the entries are copied out before any code runs.
        let (array, nodes) = unsafe { table.parts() };
        let mut is_cut = array.len().max(nodes.len()) > SLOTS;
        let items = (1_i64..).zip(array).map(|(index, slot)| (Value::from(index), slot.get()));
        let fields = nodes.iter().map(|node| (node.key(), node.value()));
        let entries = items.take(SLOTS).chain(fields.take(SLOTS));
        let mut entries: Vec<_> = entries.filter(|(_, value)| !value.is_nil()).collect();
        // Sorting gives the same order at every hit, whatever the hashes.
        entries.sort_by_key(|(key, _)| {
            let name = key.as_string().map(|name| &name.bytes()[..name.len().min(ROOM)]);
            (key.as_integer().is_none(), key.as_integer(), name)
        });
        is_cut |= entries.len() > ENTRIES;
        entries.truncate(ENTRIES);

        self.write(b"{");
        for (position, &(key, value)) in (1..).zip(&entries) {
            self.write(if position > 1 { b", " } else { b"" });
            if self.room == 0 {
                break;
            } else if let Some(name) = key.as_string().filter(|name| is_name(name.bytes())) {
                self.write(name.bytes());
                self.write(b" = ");
            } else if key.as_integer() != Some(position) {
                self.write(b"[");
                self.value(lua, key, DEEPEST)?;
                self.write(b"] = ");
            }
            self.value(lua, value, depth)?;
        }
        self.write(match (is_cut, entries.is_empty()) {
            (false, _) => b"}",
            (true, true) => b"...}",
            (true, false) => b", ...}",
        });
        Ok(())
    }
}

fn is_name(text: &[u8]) -> bool {
    text.len() <= ROOM
        && text.first().is_some_and(|byte| !byte.is_ascii_digit())
        && text.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
