//! Values, strings, closures and tables, in the same terms for every release.

use std::ops::RangeInclusive;

use super::{Reader, at};
use crate::model::Text;
use crate::os::{ReadError, ReadResult};
use crate::wire::stock::{
    ADDRESS_BITS, JIT_FUNCTION, JIT_PROTOTYPE, JIT_STRING, JIT_TABLE, JitPrototype, PUC_FUNCTION,
    PUC_LIGHT_FUNCTION, PUC_LONG_STRING, PUC_STRING, PUC_TABLE, TEXT_BYTES,
};

/// A string is read in aligned pieces of this size, so no read goes past its last page.
const TEXT_PIECE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    String(usize),
    Table(usize),
    Closure(usize),
    /// A C function that is no object, but only its address.
    LightFunction(usize),
    Other,
}

impl Value {
    fn of_puc(payload: usize, tag: u8) -> Self {
        match tag & 0xf {
            PUC_STRING => Self::String(payload),
            PUC_TABLE => Self::Table(payload),
            PUC_FUNCTION if tag == PUC_LIGHT_FUNCTION => Self::LightFunction(payload),
            PUC_FUNCTION => Self::Closure(payload),
            _ => Self::Other,
        }
    }

    pub fn of_luajit(word: usize) -> Self {
        let (tag, address) = split_luajit(word);
        match tag {
            Some(JIT_STRING) => Self::String(address),
            Some(JIT_TABLE) => Self::Table(address),
            Some(JIT_FUNCTION) => Self::Closure(address),
            _ => Self::Other,
        }
    }
}

/// The type tag of a LuaJIT value, unless it is a number, and the address in it.
pub fn split_luajit(word: usize) -> (Option<u8>, usize) {
    (u8::try_from(!word >> ADDRESS_BITS).ok(), word & ((1 << ADDRESS_BITS) - 1))
}

/// A function that can be on a stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// The closure or the light function. It is 0 if only the prototype is known.
    pub address: usize,
    /// The code of a Lua function, and `None` for a C function.
    pub code: Option<Code>,
    /// The address of a C function's machine code, and 0 for a Lua function.
    pub native: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code {
    pub prototype: usize,
    /// The values that the pc can have: from the first instruction to the end of the last.
    pub pcs: RangeInclusive<usize>,
}

impl Function {
    /// Whether `pc` points into this function's code.
    pub fn has(&self, pc: usize) -> bool {
        pc.is_multiple_of(4) && self.code.as_ref().is_some_and(|code| code.pcs.contains(&pc))
    }
}

impl Reader<'_> {
    /// The value in some bytes, whose payload and tag are at these offsets.
    pub(super) fn value_in(&self, bytes: &[u8], payload: u32, tag: u32) -> Value {
        match self.release.is_luajit() {
            true => Value::of_luajit(at(bytes, payload)),
            false => Value::of_puc(at(bytes, payload), at(bytes, tag)),
        }
    }

    pub(super) fn value(&mut self, address: usize) -> ReadResult<Value> {
        let mut bytes = [0; 9];
        let size = if self.release.is_luajit() { 8 } else { 9 };
        self.read_into(address, &mut bytes[..size])?;
        Ok(self.value_in(&bytes, 0, 8))
    }

    /// The text of a string object, up to its first NUL and at most [`TEXT_BYTES`] less one.
    pub(super) fn string(&mut self, address: usize) -> ReadResult<Text> {
        let tag = self.tag(address)?;
        // Both families give strings the same tag.
        if tag & 0xf != PUC_STRING {
            return Err(ReadError::Corrupt("string"));
        }
        let mut next = address + self.layout.string.text as usize;
        if self.layout.string.long_is_apart != 0 && tag == PUC_LONG_STRING {
            next = self.read(next)?;
        }
        let mut text = Vec::new();
        while text.len() < TEXT_BYTES && !text.contains(&0) {
            let piece = self.array::<u8>(next, TEXT_PIECE - next % TEXT_PIECE)?;
            next += piece.len();
            text.extend(piece);
        }
        text.truncate(TEXT_BYTES - 1);
        Ok(Text::until_nul(&text))
    }

    /// The function that a value is, or an error.
    pub(super) fn function(&mut self, value: Value) -> ReadResult<Function> {
        const NO_FUNCTION: ReadError = ReadError::Changing("stack");
        let address = match value {
            Value::Closure(address) => address,
            Value::LightFunction(address) => {
                return Ok(Function { address, code: None, native: address });
            }
            _ => return Err(NO_FUNCTION),
        };
        let (layout, is_luajit) = (&self.layout.closure, self.release.is_luajit());
        let closure = self.record(address, layout.native + 8)?;
        let tag = at::<u8>(&closure, self.layout.tag) & 0xf;
        if tag != if is_luajit { JIT_FUNCTION } else { PUC_FUNCTION } {
            return Err(NO_FUNCTION);
        }
        if u32::from(at::<u8>(&closure, layout.kind)) & layout.native_mask != 0 {
            return Ok(Function { address, code: None, native: at(&closure, layout.native) });
        }
        let header = if is_luajit { size_of::<JitPrototype>() } else { 0 };
        let prototype = at::<usize>(&closure, layout.prototype).wrapping_sub(header);
        Ok(Function { address, code: Some(self.code(prototype)?), native: 0 })
    }

    /// Whether a closure runs this machine code, and has one upvalue, which is a coroutine.
    pub(super) fn wraps_a_coroutine(&mut self, closure: usize, native: usize) -> ReadResult<bool> {
        let layout = &self.layout.closure;
        // A C function's upvalues follow its address.
        let upvalue = layout.native + 8;
        let bytes = self.record(closure, upvalue + 9)?;
        let tag = match self.release.is_luajit() {
            true => split_luajit(at(&bytes, upvalue)).0,
            false => Some(at::<u8>(&bytes, upvalue + 8) & 0xf),
        };
        Ok(at::<usize>(&bytes, layout.native) == native
            && at::<u8>(&bytes, layout.upvalue_count) == 1
            && tag.map(u32::from) == Some(self.layout.coroutine.tag))
    }

    /// The address of a closure's prototype, or 0 for anything else.
    pub fn prototype_of(&mut self, closure: usize) -> usize {
        let code = self.function(Value::Closure(closure)).ok().and_then(|function| function.code);
        code.map_or(0, |code| code.prototype)
    }

    pub(super) fn code(&mut self, prototype: usize) -> ReadResult<Code> {
        let (is_prototype, start, length) = if self.release.is_luajit() {
            let header: JitPrototype = self.read(prototype)?;
            (header.tag == JIT_PROTOTYPE, prototype + size_of_val(&header), header.code_length)
        } else {
            let layout = &self.layout.prototype;
            let header = self.record(prototype, layout.size)?;
            let is_prototype = u32::from(at::<u8>(&header, self.layout.tag)) == layout.tag;
            (is_prototype, at(&header, layout.code.pointer), at(&header, layout.code.length))
        };
        let end = start.checked_add(length as usize * 4).filter(|_| is_prototype);
        Ok(Code { prototype, pcs: start..=end.ok_or(ReadError::Corrupt("prototype"))? })
    }

    /// The values of a Lua function's upvalues.
    pub(super) fn upvalues(&mut self, closure: usize) -> ReadResult<Vec<Value>> {
        let layout = &self.layout.closure;
        let count: u8 = self.field(closure, layout.upvalue_count)?;
        let upvalues = self.array::<usize>(closure + layout.upvalues as usize, count.into())?;
        let mut value = |upvalue| {
            let address = self.field(upvalue, layout.upvalue_value)?;
            self.value(address)
        };
        Ok(upvalues.into_iter().map(|upvalue| value(upvalue).unwrap_or(Value::Other)).collect())
    }

    /// The fields of a table whose keys are strings, as the address of the key and the value.
    /// A table with more than `max_nodes` nodes reads as empty.
    pub(super) fn fields(
        &mut self,
        table: usize,
        max_nodes: usize,
    ) -> ReadResult<Vec<(usize, Value)>> {
        let layout = &self.layout.table;
        let (tag, count) = match self.release.is_luajit() {
            true => (JIT_TABLE, self.field::<u32>(table, layout.node_count)? as usize + 1),
            false => (PUC_TABLE, 1 << self.field::<u8>(table, layout.node_count)?.min(32)),
        };
        if self.tag(table)? != tag {
            return Err(ReadError::Corrupt("table"));
        }
        if count > max_nodes {
            return Ok(Vec::new());
        }
        let (address, size) = (self.field(table, layout.nodes)?, layout.node_size as usize);
        let nodes = self.array::<u8>(address, count * size)?;
        let field = |node: &[u8]| match (
            self.value_in(node, layout.key, layout.key_tag),
            self.value_in(node, 0, 8),
        ) {
            (Value::String(key), value) if value != Value::Other => Some((key, value)),
            _ => None,
        };
        Ok(nodes.chunks_exact(size).filter_map(field).collect())
    }
}
