//! A tracer's expression, evaluated with the variables of a call: at one of its lines, or as they
//! were on entry.
//!
//! It is compiled as a function whose parameters are the locals and upvalues that it mentions, and
//! called with copies of their values, on top of the program's frames and in the [`sandbox`].

use std::cell::RefCell;
use std::sync::Arc;

use super::show;
use crate::core::{Closure, Gc, Lua, Result, Stopped, Value, Wanted, sandbox};
use crate::front::bytecode::Prototype;
use crate::front::compile::compile;

pub const CHUNK_NAME: &[u8] = b"=(expression)";
const ENVIRONMENT: &[u8] = b"_ENV";

/// The message of an expression's error.
pub type Failure = Vec<u8>;

/// How many compiled expressions a process keeps for the entries of calls.
const MOST_AT_ENTRY: usize = 256;

/// The call whose variables an expression sees.
#[derive(Clone, Copy)]
pub enum Call<'a> {
    /// A point has been hit.
    Stopped(Stopped<'a>),
    /// A function, with the arguments that it had on entry. A native has no closure.
    Entry { lua: &'a Lua, closure: Option<Gc<Closure>>, arguments: &'a [Value] },
}

impl<'a> Call<'a> {
    pub fn lua(self) -> &'a Lua {
        match self {
            Self::Stopped(Stopped { lua, .. }) | Self::Entry { lua, .. } => lua,
        }
    }

    /// The call's function, unless that is a native.
    fn prototype(&self) -> Option<&Arc<Prototype>> {
        match self {
            Self::Stopped(call) => Some(&call.code.prototype),
            Self::Entry { closure, .. } => Some(&closure.as_ref()?.code.prototype),
        }
    }

    /// The instruction that is about to run, or `None` on entry.
    fn position(self) -> Option<usize> {
        match self {
            Self::Stopped(call) => Some(call.position),
            Self::Entry { .. } => None,
        }
    }

    /// The locals in scope, in the order of their registers.
    fn locals(&self) -> impl Iterator<Item = &[u8]> {
        self.prototype().into_iter().flat_map(move |prototype| {
            let position = self.position().map(|position| position as u32);
            let locals = prototype.locals.iter();
            let locals =
                locals.filter(move |it| position.is_none_or(|at| (it.start..it.end).contains(&at)));
            // The debug information of a binary chunk may claim anything.
            let most = if position.is_some() { prototype.frame_size } else { prototype.parameters };
            locals.take(most.into()).map(|local| &*local.name)
        })
    }

    fn register(self, register: usize) -> Value {
        match self {
            Self::Stopped(call) => call.register(register as u8),
            Self::Entry { arguments, .. } => first(arguments.get(register..).unwrap_or_default()),
        }
    }

    /// The innermost local that has this name.
    pub fn local(self, name: &[u8]) -> Option<Value> {
        let named = self.locals().enumerate().filter(|(_, local)| *local == name);
        named.last().map(|(register, _)| self.register(register))
    }

    fn upvalue(self, index: usize) -> Value {
        match self {
            Self::Stopped(call) => call.upvalue(index).get(),
            Self::Entry { closure, .. } => {
                let upvalue = closure.and_then(|closure| closure.each_upvalue().nth(index));
                upvalue.map_or(Value::NIL, |upvalue| upvalue.get())
            }
        }
    }

    fn varargs(self) -> Vec<Value> {
        match self {
            Self::Stopped(call) => call.varargs().collect(),
            Self::Entry { arguments, .. } => {
                let parameters = self.prototype().map_or(0, |it| it.parameters.into());
                arguments.get(parameters..).unwrap_or_default().to_vec()
            }
        }
    }

    fn count_varargs(self) -> usize {
        match self {
            Self::Stopped(call) => call.varargs().len(),
            Self::Entry { arguments, .. } => arguments.len(),
        }
    }
}

/// Where an expression is evaluated.
pub struct Scope<'a> {
    pub call: Call<'a>,
    /// The expressions compiled so far. The function's code keeps those of points alive, and the
    /// debugger the others.
    pub compiled: &'a RefCell<Vec<Compiled>>,
}

/// An expression, for one instruction or entry.
pub struct Compiled {
    text: Box<str>,
    prototype: Option<Arc<Prototype>>,
    position: Option<usize>,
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
    pub fn closure(&self) -> Gc<Closure> {
        self.closure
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

/// The call's variables whose names are words of `text`, and always `_ENV`.
fn variables<'a>(call: &'a Call, text: &str) -> Vec<(&'a [u8], Input)> {
    let locals =
        call.locals().enumerate().map(|(register, name)| (name, Input::Register(register)));
    let upvalues = call.prototype().into_iter().flat_map(|it| it.upvalues.iter().enumerate());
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
    if call.prototype().is_none_or(|prototype| prototype.is_vararg) && text.contains("...") {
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
        let lua = self.call.lua();
        let outcome = sandbox::run(lua, || {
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
        let (lua, mut all) = (self.call.lua(), self.compiled.borrow_mut());
        let place = (self.call.prototype().map(Arc::as_ptr), self.call.position());
        let is_it = |it: &Compiled| {
            (it.prototype.as_ref().map(Arc::as_ptr), it.position) == place && *it.text == *text
        };
        let index = match all.iter().position(is_it) {
            Some(index) => index,
            None => {
                match self.call {
                    Call::Stopped(call) => lua.heap().barrier_back(call.code),
                    Call::Entry { .. } if all.len() >= MOST_AT_ENTRY => all.clear(),
                    Call::Entry { .. } => {}
                }
                all.push(self.compile(text)?);
                all.len() - 1
            }
        };
        let Compiled { closure, inputs, .. } = &all[index];
        let wants_varargs = matches!(inputs.last(), Some(Input::Varargs));
        let varargs = if wants_varargs { self.call.count_varargs() } else { 0 };
        sandbox::spend(varargs)?;
        lua.ensure_room(1 + inputs.len() + varargs)?;
        lua.push(*closure);
        let count = lua.count();
        for &input in inputs {
            match input {
                Input::Register(register) => lua.push(self.call.register(register)),
                Input::Upvalue(index) => lua.push(self.call.upvalue(index)),
                Input::Globals => lua.push(lua.globals()),
                Input::Varargs => self.call.varargs().into_iter().for_each(|value| lua.push(value)),
            }
        }
        Ok(lua.count() - count)
    }

    fn compile(&self, text: &str) -> Result<Compiled> {
        let lua = self.call.lua();
        let (names, inputs): (Vec<_>, _) = variables(&self.call, text).into_iter().unzip();
        let source =
            [b"return function(", &*names.join(&b','), b") return ", text.as_bytes(), b"\nend"];
        let chunk = lua.compile(&source.concat(), CHUNK_NAME);
        let chunk = chunk.map_err(|message| sandbox::refuse(without_position(&message)))?;
        let closure = lua.instantiate(Arc::clone(&chunk.children[0]))?;
        let (prototype, position) = (self.call.prototype().cloned(), self.call.position());
        Ok(Compiled { text: text.into(), prototype, position, closure, inputs })
    }
}
