//! Making values and operating on them, for libraries.
//!
//! The methods that honour metamethods may run Lua code, and so the collector: see the rooting rule
//! in [`crate::core::object`].

use crate::core::object::{
    Gc, Native, NativeClosure, SharedFields, Str, Table, Userdata, Value, View,
};
use crate::core::probes;
use crate::core::state::{Event, Global, LOADED, Lua, Origin, Resolution, Result, Wanted};
use crate::front::bytecode::{BinaryOp, UnaryOp};
use crate::front::number::{Number, NumberText};

impl Lua {
    #[inline]
    pub fn string(&self, bytes: impl AsRef<[u8]>) -> Result<Str> {
        Ok(self.heap().new_string(bytes.as_ref())?)
    }

    /// A table with room for the keys 1 to `array`, and for `hash` others.
    #[inline]
    pub fn new_table(&self, array: usize, hash: usize) -> Result<Gc<Table>> {
        Ok(Table::new(self.heap(), array, hash)?)
    }

    pub fn new_userdata(&self, length: usize, values: u16) -> Result<Gc<Userdata>> {
        Ok(Userdata::new(self.heap(), length, values)?)
    }

    /// `native` must have been [declared](Self::declare).
    #[inline]
    pub fn new_closure(
        &self,
        native: &'static Native,
        values: &[Value],
    ) -> Result<Gc<NativeClosure>> {
        Ok(NativeClosure::new(self.heap(), native, values)?)
    }

    /// Makes a native's name known to tracers. Each must be declared before it is first called.
    #[inline]
    pub fn declare(&self, native: &'static Native) {
        probes::describe_native(native);
    }

    /// Leaves `loader` in `package.preload`, for `require(name)` to find.
    pub fn preload(&self, name: &str, loader: &'static Native) -> Result<()> {
        self.declare(loader);
        self.set_raw_field(
            self.subtable(self.global().registry(), Global::PRELOAD_KEY)?,
            name,
            loader,
        )
    }

    /// Declares `natives`, and stores each in `table` under its [key](Native::key).
    pub fn add_natives(&self, table: Gc<Table>, natives: &'static [Native]) -> Result<()> {
        natives.iter().try_for_each(|native| {
            self.declare(native);
            self.set_raw_field(table, native.key(), native)
        })
    }

    /// A table of `natives`, with room for `others` more fields.
    pub fn new_library(&self, natives: &'static [Native], others: usize) -> Result<Gc<Table>> {
        let table = self.new_table(0, natives.len() + others)?;
        self.add_natives(table, natives)?;
        Ok(table)
    }

    /// A new table with the fields that `build` gives, which are the same in every call. It takes no
    /// room for them until it is changed. They must be natives, numbers or shared names.
    pub fn shared_table(
        &self,
        fields: &'static SharedFields,
        build: impl FnOnce() -> Result<Gc<Table>>,
    ) -> Result<Gc<Table>> {
        fields.table(self.heap(), build)
    }

    /// The globals table, as the registry has it.
    pub fn globals(&self) -> Value {
        self.global().registry().get_integer(Global::GLOBALS_KEY)
    }

    pub fn raw_field(&self, table: Gc<Table>, name: impl AsRef<[u8]>) -> Result<Value> {
        Ok(table.get(self.string(name)?.into()))
    }

    pub fn set_raw_field(
        &self,
        table: Gc<Table>,
        name: impl AsRef<[u8]>,
        value: impl Into<Value>,
    ) -> Result<()> {
        Ok(table.set_string(self.heap(), self.string(name)?, value.into())?)
    }

    #[inline]
    pub fn raw_set(
        &self,
        table: Gc<Table>,
        key: impl Into<Value>,
        value: impl Into<Value>,
    ) -> Result<()> {
        table.set(self.heap(), key.into(), value.into()).map_err(|error| self.key_error(error))
    }

    /// The table at `name` in `parent`; a new one if there is none.
    pub fn subtable(&self, parent: Gc<Table>, name: impl AsRef<[u8]>) -> Result<Gc<Table>> {
        if let Some(table) = self.raw_field(parent, &name)?.as_table() {
            return Ok(table);
        }
        let table = self.new_table(0, 0)?;
        self.set_raw_field(parent, name, table)?;
        Ok(table)
    }

    /// The table of loaded modules.
    pub fn loaded(&self) -> Result<Gc<Table>> {
        self.subtable(self.global().registry(), LOADED)
    }

    /// The entry after `key`, as `next` gives it.
    #[inline]
    pub fn next_entry(&self, table: Gc<Table>, key: Value) -> Result<Option<(Value, Value)>> {
        let position =
            table.position_after(key).ok_or_else(|| self.runtime_error("invalid key to 'next'"))?;
        let entry = table.entry_from(position);
        self.charge(entry.map_or(table.capacity(), |(.., next)| next).saturating_sub(position));
        Ok(entry.map(|(key, value, _)| (key, value)))
    }

    #[inline]
    fn resolve_with(&self, resolution: Resolution) -> Result<Value> {
        match resolution {
            Resolution::Value(value) => Ok(value),
            Resolution::Call(function, arguments) => self.call_one(function, &arguments),
            Resolution::Negated(function, arguments) => {
                Ok((!self.call_one(function, &arguments)?.is_truthy()).into())
            }
        }
    }

    /// `object[key]`
    #[inline]
    pub fn get(&self, object: Value, key: impl Into<Value>) -> Result<Value> {
        self.resolve_with(self.resolve_get(object, key.into(), Origin::Unknown)?)
    }

    /// `object[key] = value`
    #[inline]
    pub fn set(&self, object: Value, key: impl Into<Value>, value: impl Into<Value>) -> Result<()> {
        let (key, value) = (key.into(), value.into());
        if let Some([handler, object]) = self.resolve_set(object, key, value, Origin::Unknown)? {
            [handler, object, key, value].into_iter().for_each(|value| self.push(value));
            self.call_pushed(3, Wanted::NONE)?;
        }
        Ok(())
    }

    pub fn field(&self, object: Value, name: impl AsRef<[u8]>) -> Result<Value> {
        self.get(object, self.string(name)?)
    }

    pub fn set_field(
        &self,
        object: Value,
        name: impl AsRef<[u8]>,
        value: impl Into<Value>,
    ) -> Result<()> {
        self.set(object, self.string(name)?, value)
    }

    pub fn binary(&self, op: BinaryOp, left: Value, right: Value) -> Result<Value> {
        self.resolve_with(self.resolve_binary(op, [left, right], [Origin::Unknown; 2])?)
    }

    pub fn unary(&self, op: UnaryOp, value: Value) -> Result<Value> {
        self.resolve_with(self.resolve_unary(op, value, Origin::Unknown)?)
    }

    /// `#value`, which must be an integer.
    #[inline]
    pub fn length(&self, value: Value) -> Result<i64> {
        match value.as_table() {
            Some(table) if table.metatable().is_none() => Ok(table.length()),
            _ => self
                .unary(UnaryOp::Length, value)?
                .to_integer()
                .ok_or_else(|| self.error("object length is not an integer")),
        }
    }

    pub fn equals(&self, left: Value, right: Value) -> Result<bool> {
        Ok(self.resolve_with(self.resolve_equal(left, right))?.is_truthy())
    }

    #[inline]
    pub fn less(&self, left: Value, right: Value) -> Result<bool> {
        match left.as_number().zip(right.as_number()) {
            Some((left, right)) => Ok(crate::front::number::less(left, right)),
            None => Ok(self.resolve_with(self.resolve_order(left, right, false)?)?.is_truthy()),
        }
    }

    pub fn less_equal(&self, left: Value, right: Value) -> Result<bool> {
        Ok(self.resolve_with(self.resolve_order(left, right, true)?)?.is_truthy())
    }

    /// Replaces the top `count` values, at least one, with their concatenation.
    pub fn concat(&self, mut count: usize) -> Result<()> {
        self.assert_holds(count);
        loop {
            let first = self.top.get() - count;
            count = self.concat_text(first, count)?;
            self.top.set(first + count);
            if count == 1 {
                return Ok(());
            }
            let (right, left) = (self.pop(), self.pop());
            self.push(
                self.resolve_with(self.resolve_concat([left, right], [Origin::Unknown; 2])?)?,
            );
            count -= 1;
        }
    }

    #[inline]
    pub fn number_text(number: Number) -> NumberText {
        match number {
            Number::Integer(integer) => NumberText::integer(integer),
            Number::Float(float) => {
                NumberText::float(float).with_point(crate::core::locale::decimal_point())
            }
        }
    }

    /// A string, or a number as one; `None` for anything else.
    #[inline]
    pub fn coerce_to_string(&self, value: Value) -> Result<Option<Str>> {
        match value.as_number() {
            Some(number) => self.string(&*Self::number_text(number)).map(Some),
            None => Ok(value.as_string()),
        }
    }

    /// What `tostring` gives.
    pub fn display(&self, value: Value) -> Result<Str> {
        let handler = self.metamethod(value, Event::ToString);
        if !handler.is_nil() {
            let text = self.coerce_to_string(self.call_one(handler, &[value])?)?;
            return text.ok_or_else(|| self.error("'__tostring' must return a string"));
        }
        match (self.coerce_to_string(value)?, value.view()) {
            (Some(string), _) => Ok(string),
            (_, View::Nil) => self.string("nil"),
            (_, View::Boolean(truth)) => self.string(if truth { "true" } else { "false" }),
            _ => {
                let name = self
                    .metamethod(value, Event::Name)
                    .as_string()
                    .map_or(value.type_name().as_bytes(), Str::bytes);
                crate::core::sandbox::reserve(name.len())?;
                let address = if value.address().is_null() {
                    ": (nil)".into()
                } else {
                    format!(": {:p}", value.address())
                };
                Ok(self.heap().join_strings([name, address.as_bytes()].into_iter())?)
            }
        }
    }
}
