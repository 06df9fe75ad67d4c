//! Forward jumps. Each conditional one jumps if its outcome is `EXPECT`.

use super::metamethods;
use super::operands::{A, Integer, Operand};
use crate::core::interpreter::machine::{Dispatch, Machine, Next};
use crate::core::object::{Str, Tag, Value};
use crate::core::state::{Event, Unwind};

#[inline(always)]
pub fn jump(m: Machine) -> Unwind {
    m.at(m.target()).dispatch()
}

/// The truth of `R[a]`.
#[inline(always)]
pub fn test<const EXPECT: bool, N: Next>(m: Machine) -> Unwind {
    m.branch::<N>(m.a().get().is_truthy() == EXPECT, || m.target())
}

/// The truth of `R[b]`, which goes to `R[a]` if the jump is taken.
#[inline(always)]
pub fn test_and_move<const EXPECT: bool>(m: Machine) -> Unwind {
    let value = m.b().get();
    m.branch::<Dispatch>(value.is_truthy() == EXPECT, || {
        m.a().set(value);
        m.target()
    })
}

/// Whether `R[a]` has the tag `b`: is nil, false or true.
#[inline(always)]
pub fn tag<const EXPECT: bool, N: Next>(m: Machine) -> Unwind {
    m.branch::<N>((m.a().get().tag() as u8 == m.word().b as u8) == EXPECT, || m.target())
}

/// Whether `R[a]` is the short string in `k`.
#[inline(always)]
pub fn equal_string<const EXPECT: bool, N: Next>(m: Machine) -> Unwind {
    let value = m.a().get();
    m.branch::<N>((value.bits() == m.k() && value.tag() == Tag::ShortString) == EXPECT, || {
        Integer::target(m)
    })
}

/// `R[a] == R[b]`
#[inline(always)]
pub fn equal<const EXPECT: bool, N: Next>(m: Machine) -> Unwind {
    let (left, right) = (m.a().get(), m.b().get());
    let lacks_metamethod = |value: Value| {
        let metatable = value.as_table().and_then(|table| table.metatable());
        metatable.is_none_or(|metatable| metatable.is_known_to_lack(Event::Equal.bit()))
    };
    let is_same = left.bits() == right.bits();
    let is_equal = if left.tag() != right.tag() {
        if left.as_number().is_some() && right.as_number().is_some() {
            return m.outlined(equal_numbers::<EXPECT>);
        }
        false
    } else if matches!(left.tag(), Tag::Integer | Tag::ShortString)
        || left.tag() == Tag::Table
            && (is_same || lacks_metamethod(left) && lacks_metamethod(right))
    {
        is_same
    } else {
        return m.cold(equal_of_one_type::<EXPECT>);
    };
    m.branch::<N>(is_equal == EXPECT, || m.target())
}

/// An integer and a float.
#[inline(always)]
fn equal_numbers<const EXPECT: bool>(m: Machine) -> Unwind {
    let (Some(left), Some(right)) = (exact_float(m.a().get()), exact_float(m.b().get())) else {
        return m.generic();
    };
    m.branch::<Dispatch>((left == right) == EXPECT, || m.target())
}

#[inline(always)]
fn equal_of_one_type<const EXPECT: bool>(m: Machine) -> Unwind {
    let (left, right) = (m.a().get(), m.b().get());
    let is_equal = match left.tag() {
        Tag::Nil | Tag::False | Tag::True => true,
        Tag::Float => left.as_float() == right.as_float(),
        Tag::Table | Tag::Userdata if left.bits() != right.bits() => {
            return metamethods::comparison(m, Event::Equal, [left, right], EXPECT, m.target());
        }
        Tag::LongString => {
            return m.outlined(|m| {
                m.branch::<Dispatch>(m.a().get().raw_equals(m.b().get()) == EXPECT, || m.target())
            });
        }
        _ => left.bits() == right.bits(),
    };
    m.branch::<Dispatch>(is_equal == EXPECT, || m.target())
}

pub trait Order {
    const EVENT: Event;
    /// Whether the metamethod takes the operands in the other order.
    const IS_REVERSED: bool;
    fn holds<T: PartialOrd>(left: T, right: T) -> bool;
}

pub mod order {
    use crate::core::state::Event;

    macro_rules! orders {
        ($($name:ident $operator:tt $event:ident $is_reversed:literal;)*) => {$(
            pub struct $name;

            impl super::Order for $name {
                const EVENT: Event = Event::$event;
                const IS_REVERSED: bool = $is_reversed;

                #[inline(always)]
                fn holds<T: PartialOrd>(left: T, right: T) -> bool {
                    left $operator right
                }
            }
        )*};
    }

    orders! {
        Equal == Equal false;
        Less < Less false;
        AtMost <= LessEqual false;
        Greater > Less true;
        AtLeast >= LessEqual true;
    }
}

/// A number as a float, if that is exact.
#[inline(always)]
fn exact_float(value: Value) -> Option<f64> {
    const EXACT: i64 = 1 << f64::MANTISSA_DIGITS;
    value.as_float().or_else(|| {
        value
            .as_integer()
            .filter(|integer| (-EXACT..=EXACT).contains(integer))
            .map(|integer| integer as f64)
    })
}

/// `R[a] order R`, for numbers.
#[inline(always)]
pub fn compare<O: Order, R: Operand, const EXPECT: bool, N: Next>(m: Machine) -> Unwind {
    if A::is(m, Tag::Integer) && R::is(m, Tag::Integer) {
        let holds = O::holds(A::get(m).bits() as i64, R::get(m).bits() as i64);
        return m.branch::<N>(holds == EXPECT, || R::target(m));
    }
    if let Some(left) = A::float(m)
        && let Some(right) = if R::IS_CONSTANT { exact_float(R::get(m)) } else { R::float(m) }
    {
        return m.branch::<Dispatch>(O::holds(left, right) == EXPECT, || R::target(m));
    }
    m.outlined(compare_mixed::<O, R, EXPECT>)
}

#[inline(always)]
fn compare_mixed<O: Order, R: Operand, const EXPECT: bool>(m: Machine) -> Unwind {
    let (left, right) = (m.a().get(), R::get(m));
    let holds = match (left.as_number(), right.as_number()) {
        // Rounding an integer can make two numbers equal, but cannot reverse their order.
        (Some(one), Some(other)) if one.to_float() != other.to_float() => {
            O::holds(one.to_float(), other.to_float())
        }
        (Some(_), Some(_)) if exact_float(left).and(exact_float(right)).is_some() => O::holds(0, 0),
        (Some(_), Some(_)) => return m.generic(),
        _ if O::EVENT == Event::Equal => false,
        _ => return m.outlined(compare_objects::<O, R, EXPECT>),
    };
    m.branch::<Dispatch>(holds == EXPECT, || R::target(m))
}

/// `R[a] order R`, for strings and through metamethods.
#[inline(always)]
fn compare_objects<O: Order, R: Operand, const EXPECT: bool>(m: Machine) -> Unwind {
    let (left, right) = (m.a().get(), R::get(m));
    if let Some((left, right)) = left.as_string().zip(right.as_string()) {
        let holds = O::holds(left.collate(right) as i8, 0);
        return m.branch::<Dispatch>(holds == EXPECT, || R::target(m));
    }
    let operands = if O::IS_REVERSED { [right, left] } else { [left, right] };
    metamethods::comparison(m, O::EVENT, operands, EXPECT, R::target(m))
}

/// Whether `R[a]` equals the long string in `k`.
#[inline(always)]
pub fn equal_long_string<const EXPECT: bool>(m: Machine) -> Unwind {
    let is_equal = |string: Str| string == m.key() || string.bytes() == m.key().bytes();
    let is_equal = m.a().get().as_string().is_some_and(is_equal);
    m.branch::<Dispatch>(is_equal == EXPECT, || Integer::target(m))
}

/// `R[a] order` the short string in `k`.
#[inline(always)]
pub fn compare_string<O: Order, const EXPECT: bool>(m: Machine) -> Unwind {
    let Some(left) = m.a().get().as_string() else { return m.generic() };
    m.branch::<Dispatch>(O::holds(left.collate(m.key()) as i8, 0) == EXPECT, || Integer::target(m))
}
