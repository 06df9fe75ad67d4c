//! Closures and code, and the names of their variables.

use std::ops::Range;
use std::rc::Rc;

use vmtrace_provider::layout::{self, TEXT_LIMIT};

use super::{FREED, Objects, Walk};
use crate::model::Text;
use crate::model::heap::{Kind, Label, Name};
use crate::os::ReadResult;
use crate::runtime::walk::{Measure, Object};

/// The most upvalues that a function can have, and the most locals that are read of one.
const MOST_UPVALUES: usize = 255;
const MOST_LOCALS: usize = 1 << 16;

/// What has been read of one piece of code, or of a native.
pub struct Function {
    pub name: Name,
    /// The address of its first instruction; 0 in a native.
    pub start: usize,
    pub frame_bytes: usize,
    upvalues: Vec<Name>,
    /// Each local, with the instructions at which it is active.
    pub locals: Vec<(Name, Range<u32>)>,
}

impl Objects<'_, '_> {
    /// The shared text whose slice is at `address`, unless it is missing.
    fn text(&self, walk: &mut Walk<'_, '_>, address: usize) -> ReadResult<Option<Name>> {
        let [shared, length]: [usize; 2] = walk.pages.read(address)?;
        if shared == 0 {
            return Ok(None);
        }
        let mut bytes = vec![0; length.min(TEXT_LIMIT)];
        walk.pages.read_into(shared.wrapping_add(self.layout.prototype.shared), &mut bytes)?;
        Ok(Some(walk.name(&Text::from(&bytes).to_string())))
    }

    /// The code or the native at `address`.
    pub(super) fn function(
        &mut self,
        walk: &mut Walk<'_, '_>,
        address: usize,
    ) -> ReadResult<Rc<Function>> {
        if let Some(function) = self.functions.get(&address) {
            return Ok(function.clone());
        }
        let code: layout::Code = walk.pages.read(address)?;
        let name = match code.function {
            0 => walk.name("function"),
            descriptor => walk.name(&self.reader.identity(descriptor).to_string()),
        };
        let (upvalues, locals) = Default::default();
        let mut function = Function { name, start: code.start, frame_bytes: 0, upvalues, locals };
        if usize::from(walk.pages.read::<u8>(address)?) == self.layout.kinds.code {
            function.frame_bytes = walk.pages.field(address, self.layout.code.frame_bytes)?;
            let prototype: usize = walk.pages.field(address, self.layout.code.prototype)?;
            let prototype = prototype.wrapping_add(self.layout.prototype.shared);
            self.read_variables(walk, prototype, &mut function)?;
            if code.function == 0 {
                let name = self.text(walk, prototype.wrapping_add(self.layout.prototype.name))?;
                function.name = name.unwrap_or_else(|| walk.name("<anonymous>"));
            }
        }
        Ok(self.functions.entry(address).or_insert(Rc::new(function)).clone())
    }

    fn read_variables(
        &self,
        walk: &mut Walk<'_, '_>,
        prototype: usize,
        function: &mut Function,
    ) -> ReadResult<()> {
        let layout = &self.layout.prototype;
        let [upvalues, count]: [usize; 2] = walk.pages.field(prototype, layout.upvalues)?;
        for index in 0..count.min(MOST_UPVALUES) {
            let place = upvalues.wrapping_add(index * layout.upvalue_size + layout.upvalue_name);
            let name = self.text(walk, place)?;
            function.upvalues.push(name.unwrap_or_else(|| numbered(walk, index)));
        }
        let [locals, count]: [usize; 2] = walk.pages.field(prototype, layout.locals)?;
        for index in 0..count.min(MOST_LOCALS) {
            let local = locals.wrapping_add(index * layout.local_size);
            let name = self.text(walk, local.wrapping_add(layout.local_name))?.ok_or(FREED)?;
            let start = walk.pages.field(local, layout.local_start)?;
            function.locals.push((name, start..walk.pages.field(local, layout.local_end)?));
        }
        Ok(())
    }

    pub(super) fn closure(
        &mut self,
        walk: &mut Walk<'_, '_>,
        address: usize,
    ) -> ReadResult<Measure> {
        let (layout, upvalue_layout) = (self.layout.closure, self.layout.upvalue);
        let code = walk.pages.field(address, layout.code)?;
        let function = self.function(walk, code)?;
        if walk.pages.field::<u32>(address, layout.count)? as usize != function.upvalues.len() {
            return Err(FREED);
        }
        let mut bytes = self.rounded(layout.size + function.upvalues.len() * size_of::<usize>());
        for (index, name) in function.upvalues.iter().enumerate() {
            let upvalue = walk.pages.field(address, layout.size + index * size_of::<usize>())?;
            if usize::from(walk.pages.read::<u8>(upvalue)?) != self.layout.kinds.upvalue {
                return Err(FREED);
            }
            if walk.claim(upvalue) {
                bytes += self.rounded(upvalue_layout.size);
            }
            // An open upvalue points into a stack, which may have moved since.
            let location = walk.pages.field(upvalue, upvalue_layout.location)?;
            if let Some(object) = self.value_at(walk, location).ok().and_then(|it| it.object()) {
                walk.refer(Label::Upvalue(*name), object);
            }
        }
        walk.refer(Label::Code, Object { kind: Kind::Code, address: code });
        Ok(Measure { bytes, detail: function.name })
    }

    pub(super) fn native_closure(
        &mut self,
        walk: &mut Walk<'_, '_>,
        address: usize,
    ) -> ReadResult<Measure> {
        let layout = self.layout.native_closure;
        let count = (walk.pages.field::<u32>(address, layout.count)? as usize).min(MOST_UPVALUES);
        let native = walk.pages.field(address, layout.code)?;
        let name = self.function(walk, native)?.name;
        let values = (address.wrapping_add(layout.size), count);
        self.refer_to_values(walk, values, |walk, index| Label::Upvalue(numbered(walk, index)))?;
        Ok(Measure {
            bytes: self.rounded(layout.size + count * self.layout.value.size),
            detail: name,
        })
    }

    pub(super) fn code(&mut self, walk: &mut Walk<'_, '_>, address: usize) -> ReadResult<Measure> {
        let (layout, function) = (self.layout.code, self.function(walk, address)?);
        if function.start != 0 {
            let [constants, count]: [usize; 2] = walk.pages.field(address, layout.constants)?;
            self.refer_to_values(walk, (constants, count), |_, _| Label::Constant)?;
            let [children, count]: [usize; 2] = walk.pages.field(address, layout.children)?;
            walk.check_size(count.saturating_mul(size_of::<usize>()))?;
            for index in 0..count {
                match walk.pages.field(children, index * size_of::<usize>())? {
                    0 => {}
                    address => walk.refer(Label::Code, Object { kind: Kind::Code, address }),
                }
            }
        }
        let label = Label::Other(walk.name("long constants"));
        let long_strings = walk.pages.field(address, layout.long_strings)?;
        if long_strings != 0 {
            walk.refer(label, Object { kind: Kind::Table, address: long_strings });
        }
        let outside: usize = walk.pages.field(address, layout.outside_bytes)?;
        Ok(Measure { bytes: outside.saturating_add(layout.size), detail: function.name })
    }
}

/// The name of an upvalue that has none: one of a C function, or in stripped code.
fn numbered(walk: &mut Walk<'_, '_>, index: usize) -> Name {
    walk.name(&format!("#{}", index + 1))
}
