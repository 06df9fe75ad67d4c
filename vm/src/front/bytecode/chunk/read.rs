//! Reads the body of a chunk. It trusts no count: memory grows only with the bytes consumed.

use std::sync::Arc;

use smallvec::SmallVec;

use super::LoadError;
use super::opcode::{Stored, tag, text};
use crate::front::bytecode::{self, Capture, Constant, LocalInfo, Prototype, Text, UpvalueInfo};
use crate::front::limits::MAX_NESTING;

const ENDS_EARLY: LoadError = LoadError::Corrupt("its body ends early");

pub fn body(bytes: &[u8]) -> Result<Arc<Prototype>, LoadError> {
    let mut reader = Reader { bytes, texts: SmallVec::new() };
    let prototype = reader.function(0)?;
    if !reader.bytes.is_empty() {
        return Err(LoadError::Corrupt("its body goes on after the function"));
    }
    prototype.verify().map_err(LoadError::Corrupt)?;
    Ok(prototype)
}

pub struct Reader<'a> {
    bytes: &'a [u8],
    texts: SmallVec<[Text; 16]>,
}

impl Reader<'_> {
    #[inline(always)]
    pub fn byte(&mut self) -> Result<u8, LoadError> {
        self.bytes.split_off_first().copied().ok_or(ENDS_EARLY)
    }

    /// Unsigned LEB128.
    #[inline(always)]
    pub fn number(&mut self) -> Result<u64, LoadError> {
        match self.bytes.first() {
            Some(..0x80) => self.byte().map(u64::from),
            _ => self.long_number(),
        }
    }

    fn long_number(&mut self) -> Result<u64, LoadError> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            let bits = u64::from(byte & 0x7f);
            if bits.leading_zeros() < shift {
                break;
            }
            number |= bits << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(LoadError::Corrupt("a number is too large"))
    }

    fn list<T>(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<T, LoadError>,
    ) -> Result<Box<[T]>, LoadError> {
        /// The most items that a count alone can make room for.
        const TRUSTED: u32 = 1024;
        let count = u32::read(self)?;
        let mut items = Vec::with_capacity(count.min(TRUSTED) as usize);
        for _ in 0..count {
            items.push(read(self)?);
        }
        Ok(items.into())
    }

    fn optional_text(&mut self) -> Result<Option<Text>, LoadError> {
        match self.number()? {
            text::ABSENT => Ok(None),
            text::NEW => {
                let length = u32::read(self)? as usize;
                let contents = bytecode::text(self.bytes.split_off(..length).ok_or(ENDS_EARLY)?);
                self.texts.push(contents.clone());
                Ok(Some(contents))
            }
            repeat => usize::try_from(repeat - text::FIRST_REPEAT)
                .ok()
                .and_then(|index| self.texts.get(index))
                .map(|contents| Some(contents.clone()))
                .ok_or(LoadError::Corrupt("a text repeats one that does not exist")),
        }
    }

    fn text(&mut self) -> Result<Text, LoadError> {
        self.optional_text()?.ok_or(LoadError::Corrupt("a text is missing"))
    }

    fn function(&mut self, depth: usize) -> Result<Arc<Prototype>, LoadError> {
        if depth > MAX_NESTING {
            return Err(LoadError::Corrupt("functions nest too deeply"));
        }
        let (source, name) = (self.optional_text()?, self.optional_text()?);
        let first_line = u32::read(self)?;
        Ok(Arc::new(Prototype {
            provenance: Default::default(),
            source,
            name,
            first_line,
            last_line: Stored::read(self)?,
            parameters: Stored::read(self)?,
            is_vararg: Stored::read(self)?,
            needs_close: Stored::read(self)?,
            frame_size: Stored::read(self)?,
            code: self.list(Stored::read)?,
            constants: self.list(Self::constant)?,
            upvalues: self.list(Self::upvalue)?,
            children: self.list(|reader| reader.function(depth + 1))?,
            lines: self.lines(first_line)?,
            locals: self.list(Self::local)?,
        }))
    }

    fn constant(&mut self) -> Result<Constant, LoadError> {
        Ok(match self.byte()? {
            tag::NIL => Constant::Nil,
            tag::FALSE => Constant::Boolean(false),
            tag::TRUE => Constant::Boolean(true),
            tag::INTEGER => Constant::Integer(Stored::read(self)?),
            tag::FLOAT => {
                let (bytes, rest) = self.bytes.split_first_chunk().ok_or(ENDS_EARLY)?;
                self.bytes = rest;
                Constant::Float(f64::from_le_bytes(*bytes))
            }
            tag::STRING => Constant::String(self.text()?),
            _ => return Err(LoadError::Corrupt("unknown kind of constant")),
        })
    }

    fn upvalue(&mut self) -> Result<UpvalueInfo, LoadError> {
        let (is_register, index) = (bool::read(self)?, self.byte()?);
        let capture = if is_register { Capture::Register(index) } else { Capture::Upvalue(index) };
        Ok(UpvalueInfo { capture, name: self.optional_text()? })
    }

    fn lines(&mut self, mut line: u32) -> Result<Arc<[u32]>, LoadError> {
        // Each line takes a byte at least.
        let count = Some(u32::read(self)? as usize).filter(|&count| count <= self.bytes.len());
        let mut lines: Arc<[u32]> = std::iter::repeat_n(0, count.ok_or(ENDS_EARLY)?).collect();
        for place in Arc::make_mut(&mut lines) {
            let next = i64::read(self)?.saturating_add(line.into());
            line = next.try_into().map_err(|_| LoadError::Corrupt("a line is out of range"))?;
            *place = line;
        }
        Ok(lines)
    }

    fn local(&mut self) -> Result<LocalInfo, LoadError> {
        Ok(LocalInfo { name: self.text()?, start: Stored::read(self)?, end: Stored::read(self)? })
    }
}
