//! Values as `vmtrace log` shows them: as `print` would, but a plain table shows what it holds.
//! A value whose `__tostring` fails or is refused is shown as if it had none. The text has a limit,
//! and so has the work of making it.

use crate::core::{Event, Gc, Lua, Result, Table, Value, View, sandbox};
use crate::front::number::Number;

/// The bytes for all the values of one event.
const ROOM: usize = 2000;
const MOST_VALUES: usize = 100;
const DEEPEST: usize = 2;
/// How many slots of each part of a table are looked at, and how many entries are shown.
const SLOTS: usize = 256;
const ENTRIES: usize = 20;
const CUT: &[u8] = b"...";

pub fn clipped(text: &[u8]) -> Vec<u8> {
    cut(text, ROOM)
}

/// At most `room` bytes of a text, and a mark if there were more.
pub fn cut(text: &[u8], room: usize) -> Vec<u8> {
    let mut output = Output::new(room, false);
    output.write(text);
    output.text
}

/// A value as it is without `__tostring`. This runs nothing, and allocates nothing on the heap.
pub fn plain(lua: &Lua, value: Value) -> Vec<u8> {
    let mut output = Output::new(ROOM, false);
    let _ = output.value(lua, value, 0);
    output.text
}

/// One value, in a sandbox of its own. If that cannot be had, the value is [`plain`].
pub fn guarded(lua: &Lua, value: Value) -> Vec<u8> {
    let shown = sandbox::run(lua, || all(lua, &[value]));
    shown.map_or_else(|_| plain(lua, value), |texts| texts.concat())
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
        let mut output = Output::new(room, true);
        output.value(lua, value, 0)?;
        room = output.room;
        shown.push(output.text);
    }
    Ok(shown)
}

struct Output {
    text: Vec<u8>,
    room: usize,
    /// Whether `__tostring` is called, which needs the sandbox.
    runs_code: bool,
}

impl Output {
    fn new(room: usize, runs_code: bool) -> Self {
        Self { text: Vec::new(), room, runs_code }
    }

    fn write(&mut self, bytes: &[u8]) {
        let (kept, rest) = bytes.split_at(bytes.len().min(self.room));
        self.text.extend_from_slice(kept);
        self.room -= kept.len();
        if self.room == 0 && !rest.is_empty() && !self.text.ends_with(CUT) {
            self.text.extend_from_slice(CUT);
        }
    }

    fn value(&mut self, lua: &Lua, value: Value, depth: usize) -> Result<()> {
        if self.runs_code
            && !lua.metamethod(value, Event::ToString).is_nil()
            && let Some(text) = sandbox::attempt(lua, || lua.display(value))?
        {
            self.write(text.bytes());
            return Ok(());
        }
        match value.view() {
            View::Table(table) if depth < DEEPEST => self.table(lua, table, depth + 1)?,
            View::Table(_) => self.write(b"{...}"),
            View::String(text) if depth > 0 => {
                [b"\"", text.bytes(), b"\""].into_iter().for_each(|part| self.write(part));
            }
            View::String(text) => self.write(text.bytes()),
            View::Nil => self.write(b"nil"),
            View::Boolean(truth) => self.write(truth.to_string().as_bytes()),
            View::Integer(integer) => self.write(&Lua::number_text(Number::Integer(integer))),
            View::Float(float) => self.write(&Lua::number_text(Number::Float(float))),
            _ => {
                self.write(lua.type_name_of(value));
                self.write(format!(": {:p}", value.address()).as_bytes());
            }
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

pub fn is_name(text: &[u8]) -> bool {
    text.len() <= ROOM
        && text.first().is_some_and(|byte| !byte.is_ascii_digit())
        && text.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
