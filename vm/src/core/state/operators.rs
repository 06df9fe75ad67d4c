//! The meaning of Lua's operators, metamethods and errors included.
//!
//! Each is *resolved* to a value or to a metamethod that must be called. The interpreter makes that
//! call as a frame; the methods for libraries, in `values`, make it by recursion.

use std::cmp::Ordering;

use super::{Event, Lua, Origin, Result, StackPtr};
use crate::core::heap::room::quoting;
use crate::core::object::{Str, Tag, Value};
use crate::front::bytecode::{BinaryOp, UnaryOp};
use crate::front::limits::MAX_METATABLE_CHAIN;
use crate::front::number::{self, ArithmeticError, Number, NumberText};

#[derive(Clone, Copy)]
pub enum Resolution {
    Value(Value),
    /// The first result of this function, called with these two.
    Call(Value, [Value; 2]),
    /// The negation of the first result of such a call.
    Negated(Value, [Value; 2]),
}

impl Str {
    /// Orders strings as `<` does: by the locale's collation, which in the C locale is by bytes.
    #[inline]
    pub(in crate::core) fn collate(self, other: Self) -> Ordering {
        if !crate::core::locale::may_collate() {
            return self.bytes().cmp(other.bytes());
        }
        crate::core::locale::collate(self, other)
    }
}

fn is_text(value: Value) -> bool {
    matches!(value.tag(), Tag::ShortString | Tag::LongString | Tag::Integer | Tag::Float)
}

impl Lua {
    #[inline]
    pub(in crate::core) fn resolve_get(
        &self,
        mut object: Value,
        key: Value,
        mut origin: Origin,
    ) -> Result<Resolution> {
        for _ in 0..MAX_METATABLE_CHAIN {
            let value = object.as_table().map(|table| table.get(key));
            if let Some(value) = value.filter(|value| !value.is_nil()) {
                return Ok(Resolution::Value(value));
            }
            let handler = self.metamethod(object, Event::Index);
            if handler.is_nil() {
                return value
                    .map(Resolution::Value)
                    .ok_or_else(|| self.operand_error(object, "index", origin));
            } else if handler.is_function() {
                return Ok(Resolution::Call(handler, [object, key]));
            }
            self.spend_on_link(key, 0)?;
            (object, origin) = (handler, Origin::Unknown);
        }
        Err(self.runtime_error("'__index' chain too long; possible loop"))
    }

    /// Stores, or returns the `__newindex` function to call and the object to call it with.
    #[inline]
    pub(in crate::core) fn resolve_set(
        &self,
        mut object: Value,
        key: Value,
        value: Value,
        mut origin: Origin,
    ) -> Result<Option<[Value; 2]>> {
        for _ in 0..MAX_METATABLE_CHAIN {
            let handler = self.metamethod(object, Event::NewIndex);
            match object.as_table() {
                Some(table) if handler.is_nil() || !table.get(key).is_nil() => {
                    return table
                        .set(self.heap(), key, value)
                        .map(|()| None)
                        .map_err(|error| self.key_error(error));
                }
                _ if handler.is_nil() => return Err(self.operand_error(object, "index", origin)),
                _ if handler.is_function() => return Ok(Some([handler, object])),
                _ => (object, origin) = (handler, Origin::Unknown),
            }
        }
        Err(self.runtime_error("'__newindex' chain too long; possible loop"))
    }

    fn binary_metamethod(&self, event: Event, operands: [Value; 2]) -> Option<Resolution> {
        let mut handler = self.metamethod(operands[0], event);
        if handler.is_nil() {
            handler = self.metamethod(operands[1], event);
        }
        (!handler.is_nil()).then_some(Resolution::Call(handler, operands))
    }

    /// `op` on `numbers`, or else the metamethod for `event` on `operands`.
    fn resolve_arithmetic(
        &self,
        op: BinaryOp,
        numbers: Option<(Number, Number)>,
        event: Event,
        operands: [Value; 2],
        origins: [Origin; 2],
    ) -> Result<Resolution> {
        match numbers.map(|(left, right)| number::binary(op, left, right)) {
            Some(Ok(number)) => return Ok(Resolution::Value(number.into())),
            Some(Err(ArithmeticError::DivideByZero)) => {
                return Err(self.runtime_error("attempt to divide by zero"));
            }
            Some(Err(ArithmeticError::ModuloByZero)) => {
                return Err(self.runtime_error("attempt to perform 'n%0'"));
            }
            Some(Err(ArithmeticError::NoIntegerRepresentation)) | None => {}
        }
        if let Some(resolution) = self.binary_metamethod(event, operands) {
            return Ok(resolution);
        }
        if numbers.is_some() {
            let origin =
                self.describe_origin(origins[usize::from(operands[0].to_integer().is_some())]);
            return Err(self.runtime_error(
                [&b"number"[..], &origin, b" has no integer representation"].concat(),
            ));
        }
        let culprit = usize::from(operands[0].as_number().is_some());
        let action = match op {
            BinaryOp::And
            | BinaryOp::Or
            | BinaryOp::Xor
            | BinaryOp::ShiftLeft
            | BinaryOp::ShiftRight => "perform bitwise operation on",
            _ => "perform arithmetic on",
        };
        Err(self.operand_error(operands[culprit], action, origins[culprit]))
    }

    pub(in crate::core) fn resolve_binary(
        &self,
        op: BinaryOp,
        operands: [Value; 2],
        origins: [Origin; 2],
    ) -> Result<Resolution> {
        self.resolve_arithmetic(
            op,
            operands[0].as_number().zip(operands[1].as_number()),
            op.into(),
            operands,
            origins,
        )
    }

    pub(in crate::core) fn resolve_unary(
        &self,
        op: UnaryOp,
        value: Value,
        origin: Origin,
    ) -> Result<Resolution> {
        let with_all_ones = |op: BinaryOp, event: Event| {
            let numbers = value.as_number().map(|number| (number, Number::Integer(-1)));
            self.resolve_arithmetic(op, numbers, event, [value; 2], [origin; 2])
        };
        match (op, value.as_float(), value.as_string()) {
            (UnaryOp::Not, ..) => Ok(Resolution::Value((!value.is_truthy()).into())),
            (UnaryOp::Negate, Some(float), _) => Ok(Resolution::Value((-float).into())),
            (UnaryOp::Negate, ..) => with_all_ones(BinaryOp::Multiply, Event::Negate),
            (UnaryOp::Complement, ..) => with_all_ones(BinaryOp::Xor, Event::Complement),
            (UnaryOp::Length, _, Some(string)) => {
                Ok(Resolution::Value((string.len() as i64).into()))
            }
            (UnaryOp::Length, ..) => {
                match (self.metamethod(value, Event::Length), value.as_table()) {
                    (handler, _) if !handler.is_nil() => Ok(Resolution::Call(handler, [value; 2])),
                    (_, Some(table)) => Ok(Resolution::Value(table.length().into())),
                    (_, None) => Err(self.operand_error(value, "get length of", origin)),
                }
            }
        }
    }

    pub(in crate::core) fn resolve_equal(&self, left: Value, right: Value) -> Resolution {
        let is_equal = left.raw_equals(right);
        let may_differ = !is_equal
            && left.tag() == right.tag()
            && matches!(left.tag(), Tag::Table | Tag::Userdata);
        let call =
            may_differ.then(|| self.binary_metamethod(Event::Equal, [left, right])).flatten();
        call.unwrap_or(Resolution::Value(is_equal.into()))
    }

    /// `left < right`, or `left <= right` if `or_equal`.
    pub(in crate::core) fn resolve_order(
        &self,
        left: Value,
        right: Value,
        or_equal: bool,
    ) -> Result<Resolution> {
        if let Some((left, right)) = left.as_number().zip(right.as_number()) {
            let holds =
                if or_equal { number::less_equal(left, right) } else { number::less(left, right) };
            return Ok(Resolution::Value(holds.into()));
        }
        if let Some((left, right)) = left.as_string().zip(right.as_string()) {
            let order = left.collate(right);
            return Ok(Resolution::Value((order.is_lt() || or_equal && order.is_eq()).into()));
        }
        if let Some(resolution) = self
            .binary_metamethod(if or_equal { Event::LessEqual } else { Event::Less }, [left, right])
        {
            return Ok(resolution);
        }
        // As in Lua 5.3, `a <= b` falls back on `not (b < a)`.
        if or_equal
            && let Some(Resolution::Call(handler, operands)) =
                self.binary_metamethod(Event::Less, [right, left])
        {
            return Ok(Resolution::Negated(handler, operands));
        }
        let (left, right) = (self.type_name_of(left), self.type_name_of(right));
        Err(self.runtime_error(match left == right {
            true => quoting(&[b"attempt to compare two ", left, b" values"]),
            false => quoting(&[b"attempt to compare ", left, b" with ", right]),
        }))
    }

    /// Concatenates `count` values from the right, for as long as they are strings or numbers.
    /// Returns how many are left; if more than one, the last two need a metamethod.
    #[inline]
    pub(in crate::core) fn concat_text(&self, first: StackPtr, count: usize) -> Result<usize> {
        if let [left, right] = first.slots(count)
            && let (Some(left), Some(right)) = (left.get().as_string(), right.get().as_string())
        {
            first.set(
                self.heap().join_strings([left.bytes(), right.bytes()].iter().copied())?.into(),
            );
            return Ok(1);
        }
        let run = first.slots(count).iter().rev().take_while(|slot| is_text(slot.get())).count();
        if run < 2 {
            return Ok(count);
        }
        let start = first + (count - run);
        let (heap, parts) = (self.heap(), start.slots(run));
        let string = match parts.iter().all(|part| part.get().as_string().is_some()) {
            true => heap.join_strings(
                parts.iter().map(|part| part.get().as_string().map_or(&[][..], Str::bytes)),
            )?,
            false => self.join_with_numbers(start, run)?,
        };
        start.set(string.into());
        Ok(count - run + 1)
    }

    #[inline(never)]
    fn join_with_numbers(&self, first: StackPtr, count: usize) -> Result<Str> {
        let mut numbers: smallvec::SmallVec<[NumberText; 4]> = smallvec::SmallVec::new();
        numbers.extend(
            first
                .slots(count)
                .iter()
                .filter_map(|part| part.get().as_number())
                .map(Self::number_text),
        );
        let parts = first.slots(count).iter().scan(numbers.iter(), |numbers, part| {
            part.get().as_string().map(Str::bytes).or_else(|| numbers.next().map(|text| &**text))
        });
        Ok(self.heap().join_strings(parts)?)
    }

    pub(in crate::core) fn resolve_concat(
        &self,
        operands: [Value; 2],
        origins: [Origin; 2],
    ) -> Result<Resolution> {
        let culprit = usize::from(is_text(operands[0]));
        self.binary_metamethod(Event::Concat, operands)
            .ok_or_else(|| self.operand_error(operands[culprit], "concatenate", origins[culprit]))
    }
}
