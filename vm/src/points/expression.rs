//! A tracer's expression, evaluated with the variables of a call that is under way.
//!
//! It is compiled as a function whose parameters are the locals and upvalues that it mentions, and
//! called with copies of their values, on top of the program's frames and in the [`sandbox`].

use std::cell::RefCell;
use std::sync::Arc;

use super::show;
use crate::core::{Closure, Gc, Header, Result, Stopped, Value, Wanted, sandbox};
use crate::front::bytecode::Prototype;
use crate::front::compile::compile;

pub const CHUNK_NAME: &[u8] = b"=(expression)";
const ENVIRONMENT: &[u8] = b"_ENV";

/// The message of an expression's error.
pub type Failure = Vec<u8>;

/// Where a point has been hit.
pub struct Scope<'a> {
    pub call: Stopped<'a>,
    /// The function's compiled expressions, which its code keeps alive.
    pub compiled: &'a RefCell<Vec<Compiled>>,
}

/// An expression, for one instruction.
pub struct Compiled {
    text: Box<str>,
    position: usize,
    closure: Gc<Closure>,
    inputs: Vec<Input>,
}

#[derive(Clone, Copy)]
enum Input {
    Register(usize),
    Upvalue(usize),
    /// The globals table, for `_ENV` in a function that uses no global.
    Globals,
    Varargs,
}

impl Compiled {
    pub fn object(&self) -> Gc<Header> {
        self.closure.erase()
    }
}

pub fn first(values: &[Value]) -> Value {
    values.first().copied().unwrap_or(Value::NIL)
}

/// Checks that `text` is a list of expressions, which can then be put in other source text.
pub fn check(text: &str) -> Result<(), Failure> {
    let source = format!("return {text}");
    compile(source.as_bytes(), CHUNK_NAME).map(drop).map_err(|message| without_position(&message))
}

/// Removes the position in the expression from a message, as it says nothing.
fn without_position(message: &[u8]) -> Failure {
    show::clipped(message.strip_prefix(b"(expression):1: ").unwrap_or(message))
}

/// The variables in scope at `position` whose names are words of `text`, and always `_ENV`.
fn variables<'a>(prototype: &'a Prototype, position: usize, text: &str) -> Vec<(&'a [u8], Input)> {
    let locals = prototype.locals.iter();
    let locals = locals.filter(|local| (local.start..local.end).contains(&(position as u32)));
    // The debug information of a binary chunk may claim anything.
    let locals = locals.take(prototype.frame_size.into()).enumerate();
    let locals = locals.map(|(register, local)| (&*local.name, Input::Register(register)));
    let upvalues = prototype.upvalues.iter().enumerate();
    let upvalues = upvalues
        .filter_map(|(index, upvalue)| Some((upvalue.name.as_deref()?, Input::Upvalue(index))));

    let words: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
    let mut chosen = vec![(ENVIRONMENT, Input::Globals)];
    for (name, input) in upvalues.chain(locals) {
        if let Some(shadowed) = chosen.iter_mut().find(|(other, _)| *other == name) {
            shadowed.1 = input;
        } else if words.iter().any(|word| !word.is_empty() && word.as_bytes() == name) {
            chosen.push((name, input));
        }
    }
    if prototype.is_vararg && text.contains("...") {
        chosen.push((b"...", Input::Varargs));
    }
    chosen
}

impl Scope<'_> {
    /// Gives the values of `text` to `finish`, which is in the sandbox too. Nothing is collected
    /// before the hit is over.
    pub fn evaluate<T>(
        &self,
        text: &str,
        finish: impl FnOnce(&[Value]) -> Result<T>,
    ) -> Result<T, Failure> {
        let lua = self.call.lua;
        let outcome = sandbox::run(self.call, || {
            let count = lua.count();
            let arguments = self.push_call(text)?;
            lua.call(arguments, Wanted::All)?;
            finish(&lua.args_from(count + 1).collect::<smallvec::SmallVec<[Value; 4]>>())
        });
        outcome.map_err(|failure| match failure {
            sandbox::Failure::Refused(reason) => without_position(&reason),
            sandbox::Failure::Raised(error) => without_position(&show::error(error)),
        })
    }

    /// Pushes the compiled expression and its arguments, and returns the number of those.
    fn push_call(&self, text: &str) -> Result<usize> {
        let (lua, mut all) = (self.call.lua, self.compiled.borrow_mut());
        let is_it = |compiled: &Compiled| {
            compiled.position == self.call.position && *compiled.text == *text
        };
        let index = all.iter().position(is_it).unwrap_or(all.len());
        if index == all.len() {
            all.push(self.compile(text)?);
            lua.heap().barrier_back(self.call.code);
        }
        let Compiled { closure, inputs, .. } = &all[index];
        let wants_varargs = matches!(inputs.last(), Some(Input::Varargs));
        let varargs = if wants_varargs { self.call.varargs().len() } else { 0 };
        sandbox::spend(varargs)?;
        lua.ensure_room(1 + inputs.len() + varargs)?;
        lua.push(*closure);
        let count = lua.count();
        for &input in inputs {
            match input {
                Input::Register(register) => lua.push(self.call.register(register as u8)),
                Input::Upvalue(index) => lua.push(self.call.upvalue(index).get()),
                Input::Globals => lua.push(lua.globals()),
                Input::Varargs => self.call.varargs().for_each(|value| lua.push(value)),
            }
        }
        Ok(lua.count() - count)
    }

    fn compile(&self, text: &str) -> Result<Compiled> {
        let lua = self.call.lua;
        let (names, inputs): (Vec<_>, _) =
            variables(&self.call.code.prototype, self.call.position, text).into_iter().unzip();
        let source =
            [b"return function(", &*names.join(&b','), b") return ", text.as_bytes(), b"\nend"];
        let chunk = lua.compile(&source.concat(), CHUNK_NAME);
        let chunk = chunk.map_err(|message| sandbox::refuse(without_position(&message)))?;
        let closure = lua.instantiate(Arc::clone(&chunk.children[0]))?;
        Ok(Compiled { text: text.into(), position: self.call.position, closure, inputs })
    }
}
