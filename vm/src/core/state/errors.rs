//! Raising errors, and wording them as PUC Lua does.
//!
//! An error is a Rust `Err` that says only what kind it is; its value waits in the [`Global`].
//! Frames stay as they are on the way, so a message handler sees where the error arose.
//!
//! [`Global`]: super::Global

use super::Lua;
use crate::core::heap::OutOfMemory;
use crate::core::heap::room::quoting;
use crate::core::object::{KeyError, Value};
use crate::core::probes;
use crate::front::bytecode::{Constant, Operand, Register, Source};

pub type Result<T, E = Unwind> = std::result::Result<T, E>;

/// Why a function leaves without a result. A native passes every kind on.
// Word-sized, so that a `Result<usize>` is returned in two registers.
#[repr(usize)]
#[must_use]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwind {
    /// No error: the frames or the current coroutine changed, and the interpreter goes on from there.
    Transfer,
    /// No error: the call that an interpreter loop was started for is over.
    Returned,
    /// No error: the process gives up its thread, and will go on from its innermost frame.
    Suspend,
    Error,
    Memory,
    /// An error in the handling of an error.
    Handler,
    /// The process is being ended from outside. Nothing catches this.
    Kill,
}

/// How a protected call ended, numbered as in the C API.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok = 0,
    Error = 2,
    Memory = 4,
    Handler = 5,
}

impl From<OutOfMemory> for Unwind {
    fn from(_: OutOfMemory) -> Self {
        Self::Memory
    }
}

impl From<std::collections::TryReserveError> for Unwind {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::Memory
    }
}

/// Where the current instruction got a bad value from, so that the message can name it.
#[derive(Clone, Copy)]
pub enum Origin {
    Unknown,
    Register(Register),
    Constant(u32),
    Upvalue(u8),
    /// The value is the function that the instruction calls.
    Callee,
}

impl From<Operand> for Origin {
    fn from(operand: Operand) -> Self {
        match operand.source() {
            Source::Register(register) => Self::Register(register),
            Source::Constant(index) => Self::Constant(index),
        }
    }
}

impl Lua {
    /// Raises `value`.
    pub fn throw(&self, value: impl Into<Value>) -> Unwind {
        let value = value.into();
        probes::raised(self, value);
        probes::throwing(self, false);
        self.unwind_with(value)
    }

    /// Passes on an error that was already raised once.
    pub fn rethrow(&self, value: Value) -> Unwind {
        probes::throwing(self, true);
        self.unwind_with(value)
    }

    fn unwind_with(&self, value: Value) -> Unwind {
        if value.as_string() == Some(self.global().out_of_memory_message()) {
            return Unwind::Memory;
        }
        self.global().error.set(value);
        Unwind::Error
    }

    /// Takes over an error: its status and value. What is not a catchable error is passed on.
    pub fn take_error(&self, unwind: Unwind) -> Result<(Status, Value)> {
        let global = self.global();
        match unwind {
            Unwind::Error => Ok((Status::Error, global.error.replace(Value::NIL))),
            Unwind::Handler => match self.string("error in error handling") {
                Ok(message) => Ok((Status::Handler, message.into())),
                Err(unwind) => self.take_error(unwind),
            },
            Unwind::Memory => {
                // A handler or a prologue may have failed with a top that it had no need to set.
                let top = self.top.get();
                self.keep_registers();
                self.top.set(self.top.get().max(top));
                global.heap.request_major();
                Ok((Status::Memory, global.out_of_memory_message().into()))
            }
            _ => Err(unwind),
        }
    }

    /// As [`take_error`](Self::take_error), for an error that has got as far as `stop`.
    #[inline]
    pub fn stop_error(&self, unwind: Unwind, stop: probes::Stop) -> Result<(Status, Value)> {
        self.take_error(unwind).inspect(|(_, error)| probes::error_stopped(self, *error, stop))
    }

    fn throw_at(&self, level: usize, message: &[u8]) -> Unwind {
        match self.heap().join_strings([&self.location(level), message].into_iter()) {
            Ok(message) => self.throw(message),
            Err(error) => error.into(),
        }
    }

    /// Raises `message` from a native, with the position of its caller in front.
    #[cold]
    pub fn error(&self, message: impl AsRef<[u8]>) -> Unwind {
        self.throw_at(1, message.as_ref())
    }

    /// Raises `message` from the VM itself, with the current position in front.
    #[cold]
    pub fn runtime_error(&self, message: impl AsRef<[u8]>) -> Unwind {
        match self.frame().code() {
            Some(code) if code.prototype.lines.is_empty() => self.throw_at(
                usize::MAX,
                &[&code.short_source(), &b":-1: "[..], message.as_ref()].concat(),
            ),
            _ => self.throw_at(0, message.as_ref()),
        }
    }

    #[cold]
    pub(in crate::core) fn key_error(&self, error: KeyError) -> Unwind {
        match error {
            KeyError::Nil => self.runtime_error("table index is nil"),
            KeyError::NotANumber => self.runtime_error("table index is NaN"),
            KeyError::OutOfMemory => Unwind::Memory,
        }
    }

    /// Names where a value came from, as in " (local 'x')". It is empty if that is unknown.
    pub(super) fn describe_origin(&self, origin: Origin) -> Vec<u8> {
        let frame = self.frame();
        let description = match (origin, frame.code()) {
            (Origin::Callee, _) => self.callee_name(frame),
            (Origin::Unknown, _) | (_, None) => None,
            (Origin::Register(register), Some(code)) => {
                code.prototype.describe_register(register, code.position(frame))
            }
            (Origin::Constant(index), Some(code)) => {
                match &code.prototype.constants[index as usize] {
                    Constant::String(text) => Some(("constant", text.to_vec())),
                    _ => None,
                }
            }
            (Origin::Upvalue(index), Some(code)) => Some((
                "upvalue",
                code.prototype.upvalues[usize::from(index)]
                    .name
                    .as_deref()
                    .unwrap_or(b"?")
                    .to_vec(),
            )),
        };
        description.map_or_else(Vec::new, |(kind, name)| {
            quoting(&[b" (", kind.as_bytes(), b" '", &name, b"')"])
        })
    }

    /// "attempt to `action` a nil value (global 'x')"
    #[cold]
    pub fn operand_error(&self, value: Value, action: &str, origin: Origin) -> Unwind {
        let (kind, origin) = (self.type_name_of(value), self.describe_origin(origin));
        self.runtime_error(quoting(&[
            b"attempt to ",
            action.as_bytes(),
            b" a ",
            kind,
            b" value",
            &origin,
        ]))
    }
}
