//! What functions are called, from all that has been learnt about them.
//!
//! A Lua function has no name of its own. The first of these that is known stands for one:
//!
//! 1. The global or the module's field that holds it.
//! 2. What its definition stores it in, if the function that defines it has been seen.
//! 3. The upvalue or the deeper field that holds it.
//! 4. What a caller calls it.
//! 5. For a C function, `coroutine.wrap` if that made it, and else the place of its machine code.
//!
//! The owner chooses an id for each function. What is learnt is kept when the code is collected.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::bytecode::{Dialect, Instruction};
use super::holders::Path;
use super::prototype::{NATIVE_FILE, Prototype};
use super::variables::{Definition, MAX_LOOK_BACK, Variables};
use super::{Reader, Vm};
use crate::model::{Identity, Text};
use crate::os::ReadResult;

/// A prototype's address and file. The file tells most later users of the address from this one.
type CodeKey = (usize, Text);

/// What is kept of a prototype.
struct Code {
    file: Text,
    extent: Range<u32>,
    has_lines: bool,
    is_method: bool,
    definition: Option<Definition>,
    /// The address of the first instruction.
    start: usize,
    instructions: Vec<u32>,
    lines: Vec<u32>,
    /// The indices of the instructions that a jump leads to.
    targets: HashSet<usize>,
    /// The name of the callee of each call, by the index of the instruction.
    callees: HashMap<usize, Text>,
}

#[derive(Default)]
struct Function {
    /// An index into the codes; `None` for a C function.
    code: Option<usize>,
    path: Option<Path>,
    called_as: Option<Text>,
    /// The address of a C function's machine code, and the name of that place.
    native: Option<(usize, Text)>,
}

pub struct Names {
    dialect: Dialect,
    functions: HashMap<u64, Function>,
    codes: Vec<Code>,
    /// The index of the latest code with each key.
    latest: HashMap<CodeKey, usize>,
    /// The definitions in the codes that have been seen.
    definitions: HashMap<CodeKey, Definition>,
    /// The machine code of the functions that `coroutine.wrap` returns.
    wrappers: HashSet<usize>,
    /// How many instructions are kept, as a measure of the memory in use.
    instructions: usize,
}

impl Code {
    /// Whether it is a whole chunk. LuaJIT gives every function of a stripped one the same line.
    fn is_chunk(&self) -> bool {
        self.extent.start == 0 && self.has_lines
    }

    fn define(&mut self, definition: Option<&Definition>) {
        let is_own = |definition: &&Definition| {
            (self.extent.start..=self.extent.end).contains(&definition.line)
        };
        self.definition = definition.filter(is_own).cloned().or(self.definition.take());
    }

    fn defined_name(&self) -> Option<Text> {
        let Definition { table, name, .. } = self.definition.as_ref()?;
        let Some(table) = table else { return Some(name.clone()) };
        let separator = if self.is_method { b":" } else { b"." };
        Some(Text::from(&[table.as_bytes(), separator, name.as_bytes()].concat()))
    }
}

impl Names {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            functions: HashMap::new(),
            codes: Vec::new(),
            latest: HashMap::new(),
            definitions: HashMap::new(),
            wrappers: HashSet::new(),
            instructions: 0,
        }
    }

    /// Whether it has as much as it should keep, which is some 200 MB.
    pub fn is_full(&self) -> bool {
        self.functions.len() >= 250_000 || self.instructions >= 16 << 20
    }

    pub fn has(&self, id: u64) -> bool {
        self.functions.contains_key(&id)
    }

    pub fn add_native(&mut self, id: u64, native: usize, place: Text) {
        self.functions
            .insert(id, Function { native: Some((native, place)), ..Function::default() });
    }

    /// Learns whether a C function's closure is one that `coroutine.wrap` has made.
    pub fn add_wrapper(&mut self, reader: &mut Reader, closure: usize, native: usize) {
        if reader.wraps_a_coroutine(closure, native) == Ok(true) {
            self.wrappers.insert(native);
        }
    }

    /// Reads the prototype at an address, and adds a function that runs it.
    pub fn add_lua(&mut self, id: u64, reader: &mut Reader, prototype: usize) -> ReadResult<()> {
        let prototype = reader.prototype(prototype)?;
        let code = self.add_code(reader, &prototype)?;
        self.add_closure(id, code);
        Ok(())
    }

    pub(super) fn add_closure(&mut self, id: u64, code: usize) {
        self.functions.insert(id, Function { code: Some(code), ..Function::default() });
    }

    /// Learns the names in a prototype, and returns the number by which closures refer to it.
    pub(super) fn add_code(
        &mut self,
        reader: &mut Reader,
        prototype: &Prototype,
    ) -> ReadResult<usize> {
        let variables = Variables::new(prototype, self.dialect.lists_upvalues);
        let mut callees = HashMap::new();
        for (index, instruction) in prototype.instructions.iter().enumerate() {
            if !matches!(instruction, Instruction::Call { .. } | Instruction::Closure { .. }) {
                continue;
            }
            reader.spend(prototype.locals.len() + MAX_LOOK_BACK)?;
            callees.extend(variables.callee(index).map(|name| (index, name)));
            if let Some((child, definition)) = variables.definition(index) {
                let key = (child, prototype.file.clone());
                if let Some(code) = self.latest.get(&key) {
                    self.codes[*code].define(Some(&definition));
                }
                self.definitions.insert(key, definition);
            }
        }
        let first_local = prototype.locals.first().and_then(|local| local.name.as_ref());
        let mut code = Code {
            file: prototype.file.clone(),
            extent: prototype.extent.clone(),
            has_lines: prototype.lines.len() > 1,
            is_method: first_local.is_some_and(|name| name.as_bytes() == b"self"),
            definition: None,
            start: prototype.start,
            instructions: prototype.code.clone(),
            lines: prototype.lines.clone(),
            targets: prototype.jumps().map(|jump| *jump.end()).collect(),
            callees,
        };
        let key = (prototype.address, prototype.file.clone());
        code.define(self.definitions.get(&key));
        self.latest.insert(key, self.codes.len());
        self.instructions += code.instructions.len();
        self.codes.push(code);
        Ok(self.codes.len() - 1)
    }

    /// Learns that `callee` was called by the instruction of `caller` before `pc`.
    pub fn add_call(&mut self, callee: u64, caller: u64, pc: usize) {
        let name = || {
            let code = &self.codes[self.functions.get(&caller)?.code?];
            let index = (pc.checked_sub(code.start)? / 4).checked_sub(1)?;
            let implicit = || self.dialect.implicit_callee(*code.instructions.get(index)?);
            code.callees.get(&index).cloned().or_else(|| implicit().map(Text::from))
        };
        if let Some((name, function)) = name().zip(self.functions.get_mut(&callee)) {
            function.called_as.get_or_insert(name);
        }
    }

    /// Searches a VM for what holds some functions, each given by its id and its closure.
    pub fn add_paths(
        &mut self,
        reader: &mut Reader,
        vm: &Vm,
        functions: &[(u64, usize)],
    ) -> ReadResult<()> {
        let closures: Vec<usize> = functions.iter().map(|(_, closure)| *closure).collect();
        let paths = reader.paths(vm, &closures)?;
        for (id, closure) in functions {
            if let Some((function, path)) = self.functions.get_mut(id).zip(paths.get(closure)) {
                function.path = Some(path.clone());
            }
        }
        Ok(())
    }

    /// The line of a function at a pc, as [`Prototype::line`] finds it.
    pub fn line(&self, id: u64, pc: usize, may_have_jumped: bool) -> Option<u32> {
        let code = &self.codes[self.functions.get(&id)?.code?];
        let next = pc.checked_sub(code.start)? / 4;
        let has_jumped = may_have_jumped && code.targets.contains(&next);
        code.lines.get(if has_jumped { next } else { next.saturating_sub(1) }).copied()
    }

    pub fn identity(&self, id: u64) -> Option<Identity> {
        let Function { code, path, called_as, native } = self.functions.get(&id)?;
        let code = code.map(|code| &self.codes[code]);
        let held_as = |path: &Path| path.text.clone();
        let of_native = |(address, place): &(usize, Text)| match self.wrappers.contains(address) {
            true => "coroutine.wrap".into(),
            false => place.clone(),
        };
        let name = (code.filter(|code| code.is_chunk()).map(|_| "<main>".into()))
            .or_else(|| path.as_ref().filter(|path| path.is_exported).map(held_as))
            .or_else(|| code?.defined_name())
            .or_else(|| path.as_ref().map(held_as))
            .or_else(|| called_as.clone().or(native.as_ref().map(of_native)))
            .unwrap_or_else(|| "<anonymous>".into());
        let (file, line) =
            code.map_or((NATIVE_FILE.into(), 0), |code| (code.file.clone(), code.extent.start));
        Some(Identity { name, file, line, ..Identity::default() })
    }
}
