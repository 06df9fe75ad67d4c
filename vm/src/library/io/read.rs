//! Reading by formats, and the iterator of `lines`.

use super::handle::{self, Handle};
use crate::core::{Lua, Native, Result, Unwind, Value, locale};
use crate::front::number::Number;
use crate::library::stdio::{File, Locked};
use crate::library::system::Outcome;

/// The most formats that `lines` takes: they are upvalues, which a byte counts.
const MAX_LINES_FORMATS: usize = 250;

/// The longest numeral that the `n` format accepts.
const MAX_NUMERAL: usize = 200;

#[derive(Clone, Copy)]
enum Format {
    Number,
    Line { keeps_newline: bool },
    Bytes(usize),
    All,
}

impl Format {
    const DEFAULT: Self = Self::Line { keeps_newline: false };

    fn check(lua: &Lua, position: usize) -> Result<Self> {
        if lua.arg(position).as_number().is_some() {
            return usize::try_from(lua.check_integer(position)?)
                .map(Self::Bytes)
                .map_err(|_| Unwind::Memory);
        }
        let name = lua.check_bytes(position)?;
        match name.strip_prefix(b"*").unwrap_or(name).first() {
            Some(b'n') => Ok(Self::Number),
            Some(b'l') => Ok(Self::DEFAULT),
            Some(b'L') => Ok(Self::Line { keeps_newline: true }),
            Some(b'a') => Ok(Self::All),
            _ => Err(lua.argument_error(position, "invalid format")),
        }
    }
}

enum Item {
    Missing,
    Number(Number),
    Text(Vec<u8>),
}

/// Reads by the formats from position `first` on, up to the first that finds nothing.
pub fn read(lua: &Lua, file: File, first: usize) -> Result<usize> {
    let last = lua.count();
    lua.reserve(last + 3, "too many arguments")?;
    for position in first..=last.max(first) {
        let format = if position > last { Format::DEFAULT } else { Format::check(lua, position)? };
        match read_value(lua, file, format)? {
            Ok(value) => lua.push(value),
            Err(errno) => return lua.give_failure(errno, None),
        }
        if lua.peek().is_nil() {
            break;
        }
    }
    Ok(lua.count() - last)
}

#[inline]
fn read_value(lua: &Lua, file: File, format: Format) -> Result<Outcome<Value>> {
    if let Some(mut file) = file.try_lock()
        && let Some((kept, consumed)) = measure(file.pending(), format)
    {
        let text = lua.string(&file.pending()[..kept])?;
        file.consume(consumed);
        return Ok(Ok(text.into()));
    }
    fetch_value(lua, file, format)
}

/// If `pending` holds all that `format` asks for: the length of the result, and of what it uses up.
#[inline]
fn measure(pending: &[u8], format: Format) -> Option<(usize, usize)> {
    match format {
        Format::Line { keeps_newline } => {
            memchr::memchr(b'\n', pending).map(|end| (end + usize::from(keeps_newline), end + 1))
        }
        Format::Bytes(count) if count < pending.len() => Some((count, count)),
        _ => None,
    }
}

#[inline(never)]
fn fetch_value(lua: &Lua, file: File, format: Format) -> Result<Outcome<Value>> {
    let (item, outcome) = lua.blocking(|| {
        let mut file = file.lock();
        file.clear_error();
        (fetch(&mut file, format), file.outcome())
    });
    let value = match item? {
        Item::Missing => Value::NIL,
        Item::Number(number) => number.into(),
        Item::Text(text) => lua.string(text)?.into(),
    };
    Ok(outcome.map(|()| value))
}

fn fetch(file: &mut Locked, format: Format) -> Result<Item> {
    let unless_empty =
        |text: Vec<u8>| if text.is_empty() { Item::Missing } else { Item::Text(text) };
    Ok(match format {
        Format::Number => Numeral::scan(file).map_or(Item::Missing, Item::Number),
        Format::Line { keeps_newline } => {
            let mut line = file.read_line()?;
            match line.pop_if(|last| *last == b'\n' && !keeps_newline) {
                Some(_) => Item::Text(line),
                None => unless_empty(line),
            }
        }
        Format::Bytes(0) => file.read_byte().map_or(Item::Missing, |byte| {
            file.unread(byte);
            Item::Text(Vec::new())
        }),
        Format::Bytes(count) => unless_empty(file.read_up_to(count)?),
        Format::All => Item::Text(file.read_up_to(usize::MAX)?),
    })
}

/// Takes the longest prefix of the input that could start a numeral, with one byte of look-ahead.
struct Numeral<'a> {
    file: &'a mut Locked,
    next: Option<u8>,
    text: Vec<u8>,
    is_too_long: bool,
}

impl Numeral<'_> {
    fn scan(file: &mut Locked) -> Option<Number> {
        let next = std::iter::from_fn(|| file.read_byte())
            .find(|byte| !matches!(byte, b' ' | b'\t'..=b'\r'));
        let mut numeral = Numeral { file, next, text: Vec::with_capacity(32), is_too_long: false };
        numeral.accept_one_of(b"+-");
        let has_zero = numeral.accept_one_of(b"0");
        let is_hexadecimal = has_zero && numeral.accept_one_of(b"xX");
        let mut has_digits = numeral.accept_digits(is_hexadecimal) || has_zero && !is_hexadecimal;
        if numeral.accept_one_of(&[b'.', locale::decimal_point()]) {
            has_digits |= numeral.accept_digits(is_hexadecimal);
        }
        if has_digits && numeral.accept_one_of(if is_hexadecimal { b"pP" } else { b"eE" }) {
            numeral.accept_one_of(b"+-");
            numeral.accept_digits(false);
        }
        if let Some(byte) = numeral.next {
            numeral.file.unread(byte);
        }
        locale::parse_number(&numeral.text).filter(|_| !numeral.is_too_long)
    }

    fn accept(&mut self, is_wanted: impl Fn(&u8) -> bool) -> bool {
        let Some(byte) = self.next.filter(is_wanted) else { return false };
        self.is_too_long |= self.text.len() == MAX_NUMERAL;
        if !self.is_too_long {
            self.text.push(byte);
            self.next = self.file.read_byte();
        }
        !self.is_too_long
    }

    fn accept_one_of(&mut self, bytes: &[u8]) -> bool {
        self.accept(|byte| bytes.contains(byte))
    }

    fn accept_digits(&mut self, is_hexadecimal: bool) -> bool {
        let start = self.text.len();
        while self.accept(if is_hexadecimal { u8::is_ascii_hexdigit } else { u8::is_ascii_digit }) {
        }
        self.text.len() > start
    }
}

/// The iterator of `lines`. Its upvalues are the file, whether to close it at the end, and the
/// formats.
static NEXT_LINE: Native = Native::new("io.lines iterator", next_line);

/// An iterator over the file in the first argument, by the formats in the others.
pub fn lines(lua: &Lua, closes: bool) -> Result<Value> {
    lua.check(lua.count() - 1 <= MAX_LINES_FORMATS, MAX_LINES_FORMATS + 2, "too many arguments")?;
    let formats = lua.args_from(2);
    let values: Vec<Value> = [lua.arg(1), closes.into()].into_iter().chain(formats).collect();
    lua.declare(&NEXT_LINE);
    Ok(lua.new_closure(&NEXT_LINE, &values)?.into())
}

fn next_line(lua: &Lua) -> Result<usize> {
    let Some(closure) = lua.running_closure() else { return Ok(0) };
    let [handle, closes, formats @ ..] = closure.values() else { return Ok(0) };
    let file = Handle::of(lua, handle.get())?.and_then(Handle::file);
    let file = file.ok_or_else(|| lua.error("file is already closed"))?;
    lua.set_count(0);
    lua.reserve(formats.len() + 1, "too many arguments")?;
    lua.push(handle.get());
    formats.iter().for_each(|format| lua.push(format.get()));

    let count = read(lua, file, 2)?;
    let first = lua.count() - count + 1;
    if lua.arg(first).is_truthy() {
        return Ok(count);
    }
    if let Some(message) = lua.arg(first + 1).as_string() {
        return Err(lua.error(message.bytes()));
    }
    if closes.get().is_truthy() {
        lua.set_count(1);
        handle::close(lua)?;
    }
    Ok(0)
}
