//! `--by`: the key that an expression gives to a call or to the hit of a line.
//!
//! A key is the text that `log` would show. The usual expression is a variable or a field of one, and
//! its usual value is a string or a number. Those are read in place, without the sandbox.

use std::cell::RefCell;

use smallvec::SmallVec;
use vmtrace_provider::points::{By, Message, key};

use super::expression::{Call, Compiled, Scope};
use super::keys::Keys;
use super::show;
use super::tracer::Tracer;
use crate::core::probes::Entered;
use crate::core::{Lua, Slot, Value, View};
use crate::front::number::Number;

/// The length at which a key is cut.
const LONGEST: usize = 200;

pub struct Grouping {
    expression: String,
    pub is_at_end: bool,
    /// The names in an expression such as `request.method`; empty for any other kind.
    path: Vec<Box<[u8]>>,
    keys: Keys,
}

impl Grouping {
    pub fn new(by: &By, secret: u64) -> Self {
        let names = by.expression.split('.').map(|name| name.trim().as_bytes());
        let is_path = names.clone().all(show::is_name);
        Self {
            expression: by.expression.clone(),
            is_at_end: by.is_at_end,
            path: names.filter(|_| is_path).map(Box::from).collect(),
            keys: Keys::new(by.most_keys, secret),
        }
    }

    /// The number of the key of a line's hit.
    pub fn of_hit(&self, tracer: &Tracer, scope: &Scope) -> u16 {
        let plain = self.of_path(tracer, scope.call.lua(), |name| scope.call.local(name));
        plain.unwrap_or_else(|| self.evaluate(tracer, scope))
    }

    /// The number of the key of a call that is about to begin.
    #[inline]
    pub fn of_call(
        &self,
        tracer: &Tracer,
        call: Entered,
        compiled: &RefCell<Vec<Compiled>>,
    ) -> u16 {
        self.of_path(tracer, call.lua, |name| call.parameter(name)).unwrap_or_else(|| {
            let arguments: SmallVec<[Value; 8]> = call.arguments().iter().map(Slot::get).collect();
            let entry = Call::Entry {
                lua: call.lua,
                closure: call.function().as_closure(),
                arguments: &arguments,
            };
            call.above_arguments(|| self.evaluate(tracer, &Scope { call: entry, compiled }))
        })
    }

    /// The key, if the expression is a path from a local variable that needs no metamethod, and its
    /// value is no object but a string.
    #[inline(always)]
    fn of_path(
        &self,
        tracer: &Tracer,
        lua: &Lua,
        local: impl FnOnce(&[u8]) -> Option<Value>,
    ) -> Option<u16> {
        let (variable, fields) = self.path.split_first()?;
        let value = fields.iter().try_fold(local(variable)?, |object, field| {
            let table = object.as_table()?;
            let value = lua.raw_field(table, field).ok()?;
            (!value.is_nil() || table.metatable().is_none()).then_some(value)
        })?;
        let number = |text: &[u8]| self.number(tracer, text);
        Some(match value.view() {
            View::String(text) => number(text.bytes()),
            View::Integer(integer) => number(&Lua::number_text(Number::Integer(integer))),
            View::Float(float) => number(&Lua::number_text(Number::Float(float))),
            View::Boolean(truth) => number(if truth { b"true" } else { b"false" }),
            View::Nil => number(b"nil"),
            _ => return None,
        })
    }

    #[inline(never)]
    fn evaluate(&self, tracer: &Tracer, scope: &Scope) -> u16 {
        let lua = scope.call.lua();
        match scope.evaluate(&self.expression, |values| show::all(lua, values)) {
            Ok(texts) if texts.is_empty() => self.number(tracer, b"nil"),
            Ok(texts) => self.number(tracer, &texts.join(&b", "[..])),
            Err(failure) => {
                tracer.send_failure(lua, failure);
                key::FAILED
            }
        }
    }

    #[inline]
    fn number(&self, tracer: &Tracer, text: &[u8]) -> u16 {
        // The byte after the cut keeps a key that is cut apart from one that just fits.
        let kept = &text[..text.len().min(LONGEST + 1)];
        self.keys.number(kept, |number| {
            tracer.send(&Message::Key { number, text: show::cut(text, LONGEST) });
        })
    }
}
