//! Arithmetic and bitwise operators on numbers.

use super::metamethods;
use super::operands::Operand;
use crate::core::interpreter::machine::{Dispatch, Machine, Next};
use crate::core::object::{Tag, Value};
use crate::core::state::{Event, Unwind};
use crate::front::number::float_to_integer;

/// What an operator gives. `None` leaves the case to the generic path.
pub trait Operator {
    /// Whether `floats` calls a function, which would burden the path for integers.
    const CALLS: bool;
    const EVENT: Event;
    fn integers(left: i64, right: i64) -> Option<Value>;
    fn floats(left: f64, right: f64) -> Option<f64>;
}

pub mod operator {
    use super::{Event, Operator, Value};
    use crate::front::number::{float_modulo, floor_divide, modulo, power, shift_left};

    macro_rules! operators {
        ($($name:ident($left:ident, $right:ident): $integers:expr, $floats:expr, calls $calls:literal;)*) => {$(
            pub struct $name;

            #[allow(unused_variables)]
            impl Operator for $name {
                const CALLS: bool = $calls;
                const EVENT: Event = Event::$name;

                #[inline(always)]
                fn integers($left: i64, $right: i64) -> Option<Value> {
                    $integers.map(Value::from)
                }

                #[inline(always)]
                fn floats($left: f64, $right: f64) -> Option<f64> {
                    $floats
                }
            }
        )*};
    }

    operators! {
        Add(a, b): Some(a.wrapping_add(b)), Some(a + b), calls false;
        Subtract(a, b): Some(a.wrapping_sub(b)), Some(a - b), calls false;
        Multiply(a, b): Some(a.wrapping_mul(b)), Some(a * b), calls false;
        Divide(a, b): Some(a as f64 / b as f64), Some(a / b), calls false;
        Modulo(a, b): (b != 0).then(|| modulo(a, b)), Some(float_modulo(a, b)), calls true;
        FloorDivide(a, b): (b != 0).then(|| floor_divide(a, b)), Some((a / b).floor()), calls true;
        Power(a, b): Some(power(a as f64, b as f64)), Some(power(a, b)), calls false;
        And(a, b): Some(a & b), None, calls false;
        Or(a, b): Some(a | b), None, calls false;
        Xor(a, b): Some(a ^ b), None, calls false;
        ShiftLeft(a, b): Some(shift_left(a, b)), None, calls false;
        ShiftRight(a, b): Some(shift_left(a, b.wrapping_neg())), None, calls false;
    }
}

#[inline(always)]
fn as_float(value: Value) -> Option<f64> {
    value.as_float().or_else(|| value.as_integer().map(|integer| integer as f64))
}

#[inline(always)]
fn exact_integer(value: Value) -> Option<i64> {
    value.as_integer().or_else(|| float_to_integer(value.as_float()?))
}

/// Both operands as floats, if one is a float and the other is one too, or a constant.
#[inline(always)]
fn floats<L: Operand, R: Operand>(m: Machine) -> Option<(f64, f64)> {
    let left = if L::IS_CONSTANT { as_float(L::get(m)) } else { L::float(m) }?;
    let right = if R::IS_CONSTANT { as_float(R::get(m)) } else { R::float(m) }?;
    Some((left, right))
}

/// `R[a] = L op R`
#[inline(always)]
pub fn binary<O: Operator, L: Operand, R: Operand, N: Next>(m: Machine) -> Unwind {
    // What follows a float is most likely one too, so it is not first tested for integers.
    if m.last_float.is_none() && L::is(m, Tag::Integer) && R::is(m, Tag::Integer) {
        return on_integers::<O, L, R, N>(m);
    }
    if !O::CALLS
        && let Some((left, right)) = floats::<L, R>(m)
        && let Some(result) = O::floats(left, right)
    {
        return m.give_float::<N>(result);
    }
    if m.last_float.is_some() && L::is(m, Tag::Integer) && R::is(m, Tag::Integer) {
        return on_integers::<O, L, R, N>(m);
    }
    m.outlined(on_mixed::<O, L, R>)
}

#[inline(always)]
fn on_integers<O: Operator, L: Operand, R: Operand, N: Next>(m: Machine) -> Unwind {
    let Some(result) = O::integers(L::get(m).bits() as i64, R::get(m).bits() as i64) else {
        return m.generic();
    };
    m.a().set(result);
    m.next::<N>()
}

/// An integer and a float, or two floats for which the operator calls a function.
#[inline(always)]
fn on_mixed<O: Operator, L: Operand, R: Operand>(m: Machine) -> Unwind {
    let operands = as_float(L::get(m)).zip(as_float(R::get(m)));
    match operands.and_then(|(left, right)| O::floats(left, right)) {
        Some(result) => m.give_float::<Dispatch>(result),
        None => m.cold(on_others::<O, L, R>),
    }
}

/// A bitwise operator on floats, or any operator on objects.
#[inline(always)]
fn on_others<O: Operator, L: Operand, R: Operand>(m: Machine) -> Unwind {
    let (left, right) = (L::get(m), R::get(m));
    if left.as_number().is_none() || right.as_number().is_none() {
        // `c` is 1 where lowering has moved a constant from the left of a commutative operator.
        let (left, right) =
            if R::IS_CONSTANT && m.word().c.get() == 1 { (right, left) } else { (left, right) };
        return metamethods::operator(m, O::EVENT, left, right);
    }
    let integers =
        exact_integer(left).zip(exact_integer(right)).filter(|_| O::floats(1.0, 1.0).is_none());
    let Some(result) = integers.and_then(|(left, right)| O::integers(left, right)) else {
        return m.generic();
    };
    m.a().set(result);
    m.next::<Dispatch>()
}

/// `R[a] = -R[b]`
#[inline(always)]
pub fn negate(m: Machine) -> Unwind {
    let value = m.b().get();
    match (value.as_integer(), value.as_float()) {
        (Some(integer), _) => m.a().set(integer.wrapping_neg().into()),
        (_, Some(float)) => m.a().set((-float).into()),
        _ => return metamethods::operator(m, Event::Negate, value, value),
    }
    m.next::<Dispatch>()
}

/// `R[a] = ~R[b]`
#[inline(always)]
pub fn complement(m: Machine) -> Unwind {
    let Some(integer) = exact_integer(m.b().get()) else { return m.generic() };
    m.a().set((!integer).into());
    m.next::<Dispatch>()
}

/// `R[a] = not R[b]`
#[inline(always)]
pub fn not(m: Machine) -> Unwind {
    m.a().set((!m.b().get().is_truthy()).into());
    m.next::<Dispatch>()
}
