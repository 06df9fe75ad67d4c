//! Checking a native's arguments, with PUC Lua's messages. Positions count from 1.

use crate::core::heap::room::quoting;
use crate::core::object::{Gc, Str, Table, Tag, Userdata, Value};
use crate::core::state::{Event, Lua, Result, Unwind};
use crate::front::number::Number;

impl Lua {
    /// "bad argument #1 to 'f' (`problem`)"
    #[cold]
    pub fn argument_error(&self, position: usize, problem: impl AsRef<[u8]>) -> Unwind {
        self.numbered_argument_error(position as i64, problem.as_ref())
    }

    /// C may name an argument by a negative index.
    #[cold]
    pub fn numbered_argument_error(&self, mut position: i64, problem: &[u8]) -> Unwind {
        let Some(frame) = self.level(0) else {
            return self
                .error([format!("bad argument #{position} (").as_bytes(), problem, b")"].concat());
        };
        let (kind, name) = self.function_name(0).unzip();
        let name =
            name.or_else(|| self.module_name_of(frame.function())).unwrap_or_else(|| b"?".to_vec());
        if kind == Some("method") {
            position -= 1;
            if position == 0 {
                return self
                    .error([&b"calling '"[..], &name, b"' on bad self (", problem, b")"].concat());
            }
        }
        self.error(
            [format!("bad argument #{position} to '").as_bytes(), &name, b"' (", problem, b")"]
                .concat(),
        )
    }

    /// "bad argument #1 to 'f' (`expected` expected, got nil)"
    #[cold]
    pub fn type_error(&self, position: usize, expected: impl AsRef<[u8]>) -> Unwind {
        self.argument_error(position, self.type_mismatch(self.try_arg(position), expected.as_ref()))
    }

    /// "`expected` expected, got nil"
    pub fn type_mismatch(&self, found: Option<Value>, expected: &[u8]) -> Vec<u8> {
        let found: &[u8] = match found {
            None => b"no value",
            Some(value) => match self.metamethod(value, Event::Name).as_string() {
                Some(name) => name.bytes(),
                None if value.tag() == Tag::LightUserdata => b"light userdata",
                None => value.type_name().as_bytes(),
            },
        };
        quoting(&[expected, b" expected, got ", found])
    }

    #[inline(always)]
    pub fn check(&self, holds: bool, position: usize, problem: &str) -> Result<()> {
        if holds { Ok(()) } else { Err(self.argument_error(position, problem)) }
    }

    /// The argument at `position`, converted by `convert`, or a type error.
    #[inline(always)]
    pub fn check_with<T>(
        &self,
        position: usize,
        expected: &str,
        convert: impl FnOnce(Value) -> Option<T>,
    ) -> Result<T> {
        convert(self.arg(position)).ok_or_else(|| self.type_error(position, expected))
    }

    /// `None` if the argument is nil or absent; else what `check` makes of it.
    #[inline(always)]
    pub fn optional<T>(
        &self,
        position: usize,
        check: impl FnOnce(&Self, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.arg(position).is_nil() { Ok(None) } else { check(self, position).map(Some) }
    }

    #[inline(always)]
    pub fn check_any(&self, position: usize) -> Result<Value> {
        self.try_arg(position).ok_or_else(|| self.argument_error(position, "value expected"))
    }

    #[inline(always)]
    pub fn check_integer(&self, position: usize) -> Result<i64> {
        self.arg(position).as_integer().map_or_else(|| self.convert_to_integer(position), Ok)
    }

    #[inline(never)]
    fn convert_to_integer(&self, position: usize) -> Result<i64> {
        let value = Value::from(self.check_number(position)?);
        value
            .to_integer()
            .ok_or_else(|| self.argument_error(position, "number has no integer representation"))
    }

    #[inline(always)]
    pub fn integer_or(&self, position: usize, default: i64) -> Result<i64> {
        Ok(self.optional(position, Self::check_integer)?.unwrap_or(default))
    }

    #[inline]
    pub(in crate::core) fn check_number(&self, position: usize) -> Result<Number> {
        self.check_with(position, "number", Value::to_number)
    }

    #[inline]
    pub fn check_float(&self, position: usize) -> Result<f64> {
        self.check_with(position, "number", Value::to_float)
    }

    /// A number is converted in its place, so the string is on the stack either way.
    #[inline(always)]
    pub fn check_string(&self, position: usize) -> Result<Str> {
        self.arg(position).as_string().map_or_else(|| self.convert_to_string(position), Ok)
    }

    #[inline(never)]
    fn convert_to_string(&self, position: usize) -> Result<Str> {
        let string = self
            .coerce_to_string(self.arg(position))?
            .ok_or_else(|| self.type_error(position, "string"))?;
        self.set_arg(position, string);
        Ok(string)
    }

    /// The bytes of a string argument, which last as long as it stays on the stack.
    #[inline(always)]
    pub fn check_bytes(&self, position: usize) -> Result<&[u8]> {
        Ok(self.check_string(position)?.bytes())
    }

    #[inline]
    pub fn bytes_or<'a>(&'a self, position: usize, default: &'a [u8]) -> Result<&'a [u8]> {
        Ok(self.optional(position, Self::check_string)?.map_or(default, Str::bytes))
    }

    #[inline(always)]
    pub fn check_table(&self, position: usize) -> Result<Gc<Table>> {
        self.check_with(position, "table", Value::as_table)
    }

    #[inline]
    pub fn check_function(&self, position: usize) -> Result<Value> {
        self.check_with(position, "function", |value| value.is_function().then_some(value))
    }

    /// The meaning of a string argument that must be one of `options`.
    pub fn check_option<T: Copy>(
        &self,
        position: usize,
        default: Option<&str>,
        options: &[(&str, T)],
    ) -> Result<T> {
        let name = match default {
            Some(default) => self.bytes_or(position, default.as_bytes())?,
            None => self.check_bytes(position)?,
        };
        let option = options.iter().find(|(option, _)| option.as_bytes() == name);
        option.map(|&(_, meaning)| meaning).ok_or_else(|| {
            self.argument_error(position, quoting(&[b"invalid option '", name, b"'"]))
        })
    }

    /// The userdata in `value`, if its metatable is the one that the registry has at `kind`.
    pub fn userdata_of_kind(
        &self,
        value: Value,
        kind: impl AsRef<[u8]>,
    ) -> Result<Option<Gc<Userdata>>> {
        let expected = self.raw_field(self.global().registry(), kind)?.as_table();
        Ok(value
            .as_userdata()
            .filter(|userdata| expected.is_some() && userdata.metatable() == expected))
    }
}
