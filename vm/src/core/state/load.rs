//! Turning source or a binary chunk into a function.

use std::sync::Arc;

use super::{Lua, Result};
use crate::core::heap::room::{self, quoting};
use crate::core::interpreter::Code;
use crate::core::object::{Closure, Gc, Upvalue, Value};
use crate::core::probes;
use crate::front::bytecode::{self, Constant, Prototype};
use crate::front::compile;

/// The first byte of a binary chunk.
const BINARY_MARK: u8 = 0x1b;

/// About the most bytes that a function and those inside it take in a binary chunk.
fn dumped_size(function: &Prototype) -> usize {
    let text =
        |constant: &Constant| if let Constant::String(text) = constant { text.len() } else { 0 };
    let parts = function.code.len() + function.constants.len() + function.locals.len() + 1;
    let texts = function
        .constants
        .iter()
        .map(text)
        .chain(function.locals.iter().map(|local| local.name.len()));
    16 * parts
        + texts.chain(function.children.iter().map(|child| dumped_size(child))).sum::<usize>()
}

impl Lua {
    /// The binary chunk of a function. `strip` leaves out its debug information.
    pub fn dump(&self, function: &Prototype, strip: bool) -> Result<Vec<u8>> {
        // The body grows by doubling, and is then copied into its envelope.
        let size = dumped_size(function) + function.source.as_ref().map_or(0, |name| name.len());
        room::claim(size.saturating_mul(3))?;
        self.charge(size);
        Ok(bytecode::dump(function, strip))
    }

    /// Compiles or undumps `chunk`, as `mode` ("t", "b" or "bt") allows. Its first upvalue is the
    /// globals table. The inner error is the message of a syntax error.
    pub fn load(
        &self,
        chunk: &[u8],
        name: &[u8],
        mode: &[u8],
    ) -> Result<Result<Gc<Closure>, Vec<u8>>> {
        let is_binary = chunk.first() == Some(&BINARY_MARK);
        let kind: &[u8] = if is_binary { b"binary" } else { b"text" };
        if !mode.contains(&kind[0]) {
            return Ok(Err(quoting(&[
                b"attempt to load a ",
                kind,
                b" chunk (mode is '",
                mode,
                b"')",
            ])));
        }
        // The compiler asks for the room that its output needs as it goes.
        let copies = if is_binary { 16 } else { 3 };
        room::claim(chunk.len().saturating_mul(copies).saturating_add(name.len()))?;
        self.charge(chunk.len().saturating_mul(8));
        let prototype = probes::loading(chunk, || match is_binary {
            true => bytecode::undump(chunk, name),
            false => self.compile(chunk, name),
        });
        let closure = match prototype {
            Ok(prototype) => self.instantiate(prototype)?,
            Err(message) => return Ok(Err(message)),
        };
        if let Some(environment) = closure.upvalues().first() {
            environment.get().set(self.heap(), self.globals());
        }
        Ok(Ok(closure))
    }

    /// Compiles source, with the native stack and the memory that this process has left.
    pub fn compile(&self, source: &[u8], name: &[u8]) -> Result<Arc<Prototype>, Vec<u8>> {
        compile::compile_within(
            source,
            name,
            self.global().loops.get() as usize,
            room::is_available,
        )
    }

    /// A closure of `prototype` whose upvalues are new, and nil.
    pub fn instantiate(&self, prototype: Arc<Prototype>) -> Result<Gc<Closure>> {
        let heap = self.heap();
        probes::instantiating(self.global(), &prototype);
        Ok(Closure::new(heap, Code::new(heap, prototype)?, |_| Upvalue::holding(heap, Value::NIL))?)
    }
}
