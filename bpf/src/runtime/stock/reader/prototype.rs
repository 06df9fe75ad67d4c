//! A Lua function's code and debug information, in one form for every release.
//!
//! An array that cannot be read is empty, as it is in a stripped chunk.

use std::ops::{Range, RangeInclusive};

use bytemuck::Pod;

use super::bytecode::Instruction;
use super::objects::Value;
use super::{Reader, at, optional};
use crate::model::Text;
use crate::os::{ReadError, ReadResult};
use crate::wire::stock::{ArrayLayout, JitPrototype};

/// The file of a function that is built in.
pub const NATIVE_FILE: &str = "[C]";
/// Instructions beyond this many have no line and name nothing.
const MAX_INSTRUCTIONS: usize = 1 << 18;
/// The same for a function's constants, locals and inner functions.
const MAX_ELEMENTS: usize = 1 << 14;
/// How much of a chunk that was loaded from a string stands for its file.
const QUOTED_BYTES: usize = 45;

#[derive(Debug, Default)]
pub struct Prototype {
    pub address: usize,
    /// The address of the first instruction.
    pub start: usize,
    /// The chunk's name, as a traceback shows it but in full.
    pub file: Text,
    /// The lines of the definition. The first is 0 for a whole chunk.
    pub extent: Range<u32>,
    pub code: Vec<u32>,
    pub instructions: Vec<Instruction>,
    /// The line of each instruction.
    pub lines: Vec<u32>,
    /// The constants that are strings.
    pub strings: Vec<Option<Text>>,
    /// The addresses of the inner functions, as a closure instruction numbers them.
    pub children: Vec<usize>,
    /// In the order of their declarations.
    pub locals: Vec<Local>,
    pub upvalues: Vec<Option<Text>>,
}

#[derive(Debug)]
pub struct Local {
    /// `None` for the hidden variables of a LuaJIT loop.
    pub name: Option<Text>,
    /// The instructions in which it is live.
    pub scope: Range<usize>,
}

impl Prototype {
    /// The line of the instruction before `pc`, or that of the definition if there is none.
    ///
    /// If the function `may_have_jumped` and a jump leads to `pc`, the instruction before it is on a
    /// line that need not have run. The line of `pc` itself is about to.
    pub fn line(&self, pc: usize, may_have_jumped: bool) -> u32 {
        let Some(next) = pc.checked_sub(self.start).map(|bytes| bytes / 4) else {
            return self.extent.start;
        };
        let has_jumped = may_have_jumped && self.jumps().any(|jump| *jump.end() == next);
        let index = if has_jumped { next } else { next.saturating_sub(1) };
        self.lines.get(index).copied().unwrap_or(self.extent.start)
    }

    /// The index of each jump, and that of its target.
    pub fn jumps(&self) -> impl Iterator<Item = RangeInclusive<usize>> {
        self.instructions.iter().enumerate().filter_map(|(index, instruction)| match instruction {
            Instruction::Jump { offset } => {
                Some(index..=(index + 1).checked_add_signed(*offset as isize)?)
            }
            _ => None,
        })
    }
}

/// The file that a chunk's name stands for.
fn file_of(source: Option<Text>) -> Text {
    match source.as_ref().map(Text::as_bytes) {
        None => "?".into(),
        Some([b'@' | b'=', name @ ..]) => name.into(),
        Some(code) => {
            let line = code.split(|byte| *byte == b'\n').next().unwrap_or_default();
            let shown = &line[..line.len().min(QUOTED_BYTES)];
            let end: &[u8] = if shown == code { b"\"]" } else { b"...\"]" };
            Text::from(&[b"[string \"", shown, end].concat())
        }
    }
}

impl Reader<'_> {
    pub(super) fn prototype(&mut self, address: usize) -> ReadResult<Prototype> {
        let start = *self.code(address)?.pcs.start();
        let prototype = match self.release.is_luajit() {
            true => self.luajit_prototype(address, start)?,
            false => self.puc_prototype(address)?,
        };
        let instructions = self.release.dialect.decode(&prototype.code);
        Ok(Prototype { address, start, instructions, ..prototype })
    }

    /// The names of a function's upvalues, which cost much less to read than all of it.
    pub(super) fn upvalue_names(&mut self, prototype: usize) -> ReadResult<Vec<Option<Text>>> {
        if self.release.is_luajit() {
            let header: JitPrototype = self.read(prototype)?;
            let names = self.luajit_bytes(header.upvalue_names..header.locals)?;
            let names = names.split(|byte| *byte == 0).take(header.upvalue_count.into());
            return Ok(names.map(|name| (!name.is_empty()).then(|| name.into())).collect());
        }
        let layout = &self.layout.prototype;
        let header = self.record(prototype, layout.size)?;
        let upvalues = self.puc_array::<usize>(&header, layout.upvalues, MAX_ELEMENTS)?;
        let names = upvalues.into_iter().step_by(layout.upvalues.stride as usize / 8);
        names.map(|name| optional(self.string(name))).collect()
    }

    /// The first `limit` elements of one of a prototype's arrays, as values of a smaller type.
    fn puc_array<T: Pod>(
        &mut self,
        header: &[u8],
        layout: ArrayLayout,
        limit: usize,
    ) -> ReadResult<Vec<T>> {
        let length = (at::<u32>(header, layout.length) as usize).min(limit);
        let count = length * layout.stride as usize / size_of::<T>();
        Ok(optional(self.array(at(header, layout.pointer), count))?.unwrap_or_default())
    }

    fn puc_prototype(&mut self, address: usize) -> ReadResult<Prototype> {
        let layout = &self.layout.prototype;
        let header = self.record(address, layout.size)?;
        let extent = at(&header, layout.first_line)..at(&header, layout.last_line);
        let mut strings = Vec::new();
        for constant in self.puc_array::<[u8; 16]>(&header, layout.constants, MAX_ELEMENTS)? {
            strings.push(match self.value_in(&constant, 0, 8) {
                Value::String(string) => optional(self.string(string))?,
                _ => None,
            });
        }
        let mut locals = Vec::new();
        for local in self.puc_array::<[u8; 16]>(&header, layout.locals, MAX_ELEMENTS)? {
            let scope = at::<u32>(&local, 8) as usize..at::<u32>(&local, 12) as usize;
            locals.push(Local { name: optional(self.string(at(&local, 0)))?, scope });
        }
        Ok(Prototype {
            file: file_of(optional(self.string(at(&header, layout.source)))?),
            code: self.puc_array(&header, layout.code, MAX_INSTRUCTIONS)?,
            lines: self.puc_lines(&header, extent.start)?,
            children: self.puc_array(&header, layout.children, MAX_ELEMENTS)?,
            upvalues: self.upvalue_names(address)?,
            extent,
            strings,
            locals,
            ..Prototype::default()
        })
    }

    /// From 5.4 on, each line is a difference from the one before, or a mark for an absolute one.
    fn puc_lines(&mut self, header: &[u8], mut line: u32) -> ReadResult<Vec<u32>> {
        let layout = &self.layout.prototype;
        if layout.absolute_lines.stride == 0 {
            return self.puc_array(header, layout.lines, MAX_INSTRUCTIONS);
        }
        let absolute =
            self.puc_array::<[u32; 2]>(header, layout.absolute_lines, MAX_INSTRUCTIONS)?;
        let mut absolute = absolute.into_iter().map(|[_, line]| line);
        let next_line = |difference: i8| {
            line = match difference {
                i8::MIN => absolute.next()?,
                _ => line.wrapping_add_signed(difference.into()),
            };
            Some(line)
        };
        let differences = self.puc_array(header, layout.lines, MAX_INSTRUCTIONS)?;
        Ok(differences.into_iter().map_while(next_line).collect())
    }

    /// Some of the debug information of a LuaJIT prototype.
    fn luajit_bytes(&mut self, range: Range<usize>) -> ReadResult<Vec<u8>> {
        let length = range.len().min(4 * MAX_INSTRUCTIONS);
        Ok(optional(self.array(range.start, length))?.unwrap_or_default())
    }

    fn luajit_prototype(&mut self, address: usize, start: usize) -> ReadResult<Prototype> {
        let header: JitPrototype = self.read(address)?;
        let length = (header.code_length as usize).min(MAX_INSTRUCTIONS);
        let count = (header.object_count as usize).min(MAX_ELEMENTS);
        let objects = self.array::<usize>(header.constants.wrapping_sub(8 * count), count);
        let mut children = optional(objects)?.unwrap_or_default();
        children.reverse();
        let strings = children.iter().map(|object| optional(self.string(*object)));
        let strings = strings.collect::<Result<_, ReadError>>()?;

        // Each instruction but the header has its distance from the first line, in as few bytes as fit.
        let width =
            [1 << 8, 1 << 16].into_iter().filter(|limit| header.line_count >= *limit).count();
        let distances = self.luajit_bytes(header.lines..header.upvalue_names)?;
        let distances = distances.chunks_exact(1 << width).map(|bytes| {
            bytes.iter().rev().fold(0u32, |distance, byte| distance << 8 | u32::from(*byte))
        });
        // A builtin that is written in Lua has no lines, and is shown as the others are.
        let (file, first) = match header.first_line {
            u32::MAX => (NATIVE_FILE.into(), 0),
            first => (file_of(optional(self.string(header.source))?), first),
        };
        let locals = self.luajit_bytes(header.locals..address + header.size as usize)?;
        Ok(Prototype {
            file,
            extent: first..first.saturating_add(header.line_count),
            code: optional(self.array(start, length))?.unwrap_or_default(),
            lines: [0]
                .into_iter()
                .chain(distances)
                .map(|lines| first.wrapping_add(lines))
                .collect(),
            strings,
            children,
            locals: luajit_locals(&locals),
            upvalues: self.upvalue_names(address)?,
            ..Prototype::default()
        })
    }
}

/// Each local is a name or the code of a hidden one, the distance of its start from the previous
/// local's, and its length.
fn luajit_locals(mut bytes: &[u8]) -> Vec<Local> {
    const LAST_HIDDEN: u8 = 6;
    let mut start = 0usize;
    let next_local = || {
        let length = match *bytes.first()? {
            0 => return None,
            1..=LAST_HIDDEN => 0,
            _ => bytes.iter().position(|byte| *byte == 0)?,
        };
        let name = (length > 0).then(|| Text::from(&bytes[..length]));
        bytes = &bytes[length + 1..];
        start += take_leb128(&mut bytes)? as usize;
        Some(Local { name, scope: start..start + take_leb128(&mut bytes)? as usize })
    };
    std::iter::from_fn(next_local).take(MAX_ELEMENTS).collect()
}

fn take_leb128(bytes: &mut &[u8]) -> Option<u32> {
    let (digits, rest) = bytes.split_at(bytes.iter().position(|byte| *byte < 0x80)? + 1);
    *bytes = rest;
    Some(digits.iter().rev().fold(0, |number, digit| number << 7 | u32::from(digit & 0x7f)))
}
