//! The format strings of `string.pack`, read as a series of fields.

use std::ffi::c_long;

use super::MAX_SIZE;
use crate::core::{Lua, Result};

/// The widest integer that a format may name, in bytes.
pub const MAX_INTEGER_SIZE: usize = 16;

/// What `!` means without a number: the alignment of Lua's own widest type.
const NATIVE_ALIGNMENT: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Signed,
    Unsigned,
    Float,
    Double,
    /// `c`
    FixedString,
    /// `s`; the field's size is that of the length.
    CountedString,
    /// `z`
    TerminatedString,
    /// Bytes that stand for no value; there may be none.
    Padding,
}

pub struct Field {
    pub kind: Kind,
    /// The bytes that go before the field, to align it.
    pub gap: usize,
    pub size: usize,
}

pub struct Layout<'a> {
    lua: &'a Lua,
    rest: &'a [u8],
    pub is_little_endian: bool,
    max_alignment: usize,
}

impl<'a> Layout<'a> {
    /// The layout that the first argument describes.
    #[inline]
    pub fn new(lua: &'a Lua) -> Result<Self> {
        Ok(Self {
            lua,
            rest: lua.check_bytes(1)?,
            is_little_endian: cfg!(target_endian = "little"),
            max_alignment: 1,
        })
    }

    /// The next field, given that it would start at `offset` without a gap.
    #[inline(always)]
    pub fn next_field(&mut self, offset: usize) -> Result<Option<Field>> {
        let Some(letter) = self.letter() else { return Ok(None) };
        let (kind, size) = self.option(letter)?;
        let alignment = match kind {
            _ if letter == b'X' => self.alignment_of_next()?,
            Kind::FixedString => 1,
            _ => size,
        };
        let alignment = alignment.min(self.max_alignment).max(1);
        self.lua.check(
            alignment & (alignment - 1) == 0,
            1,
            "format asks for alignment not power of 2",
        )?;
        Ok(Some(Field { kind, gap: offset.wrapping_neg() & (alignment - 1), size }))
    }

    /// A format ends at a NUL too.
    #[inline(always)]
    fn letter(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied().filter(|&letter| letter != 0)
    }

    #[inline(never)]
    fn alignment_of_next(&mut self) -> Result<usize> {
        match self.letter().map(|letter| self.option(letter)).transpose()? {
            Some((kind, size @ 1..)) if kind != Kind::FixedString => Ok(size),
            _ => Err(self.lua.argument_error(1, "invalid next option for option 'X'")),
        }
    }

    #[inline(always)]
    fn option(&mut self, letter: u8) -> Result<(Kind, usize)> {
        let integer = if letter.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
        Ok(match letter {
            b'b' | b'B' => (integer, 1),
            b'h' | b'H' => (integer, 2),
            b'i' | b'I' => (integer, self.integer_size(4)?),
            b'l' | b'L' => (integer, size_of::<c_long>()),
            b'j' | b'J' => (integer, size_of::<i64>()),
            b'T' => (integer, size_of::<usize>()),
            b'f' => (Kind::Float, size_of::<f32>()),
            b'd' | b'n' => (Kind::Double, size_of::<f64>()),
            b'c' => (
                Kind::FixedString,
                self.number()
                    .ok_or_else(|| self.lua.error("missing size for format option 'c'"))?,
            ),
            b's' => (Kind::CountedString, self.integer_size(size_of::<usize>())?),
            b'z' => (Kind::TerminatedString, 0),
            b'x' => (Kind::Padding, 1),
            b'X' | b' ' => (Kind::Padding, 0),
            b'<' | b'>' | b'=' => {
                self.is_little_endian =
                    letter == b'<' || letter == b'=' && cfg!(target_endian = "little");
                (Kind::Padding, 0)
            }
            b'!' => {
                self.max_alignment = self.integer_size(NATIVE_ALIGNMENT)?;
                (Kind::Padding, 0)
            }
            _ => {
                return Err(self
                    .lua
                    .error([&b"invalid format option '"[..], &[letter], b"'"].concat()));
            }
        })
    }

    /// Takes digits for as long as another one is sure to fit.
    #[inline]
    fn number(&mut self) -> Option<usize> {
        let mut number = None;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.rest
            && number <= Some((MAX_SIZE - 9) / 10)
        {
            (number, self.rest) =
                (Some(number.unwrap_or(0) * 10 + usize::from(digit - b'0')), rest);
        }
        number
    }

    #[inline]
    fn integer_size(&mut self, default: usize) -> Result<usize> {
        match self.number().unwrap_or(default) {
            size @ 1..=MAX_INTEGER_SIZE => Ok(size),
            size => Err(self
                .lua
                .error(format!("integral size ({size}) out of limits [1,{MAX_INTEGER_SIZE}]"))),
        }
    }
}
