//! Writes the body of a chunk.

use foldhash::HashMap;

use super::opcode::{Stored, tag, text};
use crate::front::bytecode::{Capture, Constant, Prototype, Text};

pub fn body(prototype: &Prototype, strip: bool) -> Vec<u8> {
    let mut writer = Writer { strip, ..Writer::default() };
    writer.function(prototype);
    writer.bytes
}

#[derive(Default)]
pub struct Writer<'a> {
    bytes: Vec<u8>,
    strip: bool,
    /// The number that repeats each text written so far.
    by_contents: HashMap<&'a [u8], u64>,
    /// Those numbers by address, so that a long text that every function shares is hashed once.
    by_address: HashMap<*const u8, u64>,
}

impl<'a> Writer<'a> {
    pub fn byte(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    /// Unsigned LEB128.
    pub fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.byte(number as u8 | 0x80);
            number >>= 7;
        }
        self.byte(number as u8);
    }

    fn list<T>(&mut self, items: &'a [T], mut write: impl FnMut(&mut Self, &'a T)) {
        self.number(items.len() as u64);
        for item in items {
            write(self, item);
        }
    }

    fn text(&mut self, contents: &'a Text) {
        if let Some(&repeat) = self.by_address.get(&contents.as_ptr()) {
            return self.number(repeat);
        }
        let next = text::FIRST_REPEAT + self.by_contents.len() as u64;
        let repeat = *self.by_contents.entry(contents).or_insert(next);
        self.by_address.insert(contents.as_ptr(), repeat);
        if repeat != next {
            return self.number(repeat);
        }
        self.number(text::NEW);
        self.number(contents.len() as u64);
        self.bytes.extend_from_slice(contents);
    }

    fn debug_text(&mut self, contents: &'a Option<Text>) {
        match contents {
            Some(contents) if !self.strip => self.text(contents),
            _ => self.number(text::ABSENT),
        }
    }

    fn function(&mut self, function: &'a Prototype) {
        self.debug_text(&function.source);
        self.debug_text(&function.name);
        function.first_line.write(self);
        function.last_line.write(self);
        function.parameters.write(self);
        function.is_vararg.write(self);
        function.needs_close.write(self);
        function.frame_size.write(self);
        self.list(&function.code, |writer, instruction| instruction.write(writer));
        self.list(&function.constants, Self::constant);
        self.list(&function.upvalues, |writer, upvalue| {
            let (Capture::Register(index) | Capture::Upvalue(index)) = upvalue.capture;
            matches!(upvalue.capture, Capture::Register(_)).write(writer);
            index.write(writer);
            writer.debug_text(&upvalue.name);
        });
        self.list(&function.children, |writer, child| writer.function(child));
        let mut previous = function.first_line;
        self.list(if self.strip { &[] } else { &function.lines }, |writer, &line| {
            (i64::from(line) - i64::from(previous)).write(writer);
            previous = line;
        });
        self.list(if self.strip { &[] } else { &function.locals }, |writer, local| {
            writer.text(&local.name);
            local.start.write(writer);
            local.end.write(writer);
        });
    }

    fn constant(&mut self, constant: &'a Constant) {
        match constant {
            Constant::Nil => self.byte(tag::NIL),
            Constant::Boolean(false) => self.byte(tag::FALSE),
            Constant::Boolean(true) => self.byte(tag::TRUE),
            Constant::Integer(value) => {
                self.byte(tag::INTEGER);
                value.write(self);
            }
            Constant::Float(value) => {
                self.byte(tag::FLOAT);
                self.bytes.extend_from_slice(&value.to_le_bytes());
            }
            Constant::String(contents) => {
                self.byte(tag::STRING);
                self.text(contents);
            }
        }
    }
}
