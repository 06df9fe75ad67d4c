//! The places where a word can keep an operand. A handler is generic over them.

use crate::core::hint::keep_branch;
use crate::core::interpreter::Word;
use crate::core::interpreter::machine::Machine;
use crate::core::object::{Tag, Value};

pub trait Operand {
    const IS_CONSTANT: bool;

    fn get(m: Machine) -> Value;

    /// The offset of the operand's register, if it is one.
    #[inline(always)]
    fn register(_: Machine) -> Option<u16> {
        None
    }

    /// Where a comparison with this operand jumps to. A constant takes up `k`.
    #[inline(always)]
    fn target(m: Machine) -> *const Word {
        match Self::register(m) {
            Some(_) => m.target(),
            None => m.pc.wrapping_byte_add(m.word().wide() as usize),
        }
    }

    #[inline(always)]
    fn is(m: Machine, tag: Tag) -> bool {
        Self::get(m).tag() == tag
    }

    /// The operand, if it is a float. The payload goes straight to a floating-point register.
    #[inline(always)]
    fn float(m: Machine) -> Option<f64> {
        let previous = || m.at(m.pc.wrapping_sub(1)).word().a;
        if m.last_float.is_some() && Self::register(m).is_some_and(|own| own == previous()) {
            return m.last_float;
        }
        if !Self::is(m, Tag::Float) {
            return None;
        }
        keep_branch();
        Some(f64::from_bits(Self::get(m).bits()))
    }
}

macro_rules! registers {
    ($($(#[$doc:meta])* $name:ident($m:ident) = $offset:expr;)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Operand for $name {
            const IS_CONSTANT: bool = false;

            #[inline(always)]
            fn get($m: Machine) -> Value {
                $m.base.add_bytes($offset.into()).get()
            }

            #[inline(always)]
            fn register($m: Machine) -> Option<u16> {
                Some($offset)
            }
        }
    )*};
}

macro_rules! operands {
    ($($(#[$doc:meta])* $name:ident($m:ident, constant $is_constant:literal) = $value:expr;)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Operand for $name {
            const IS_CONSTANT: bool = $is_constant;

            #[inline(always)]
            fn get($m: Machine) -> Value {
                $value
            }
        }
    )*};
}

registers! {
    /// The register `a`.
    A(m) = m.word().a;
    /// The register `b`.
    B(m) = m.word().b;
    /// The register `c`.
    C(m) = m.word().c.get();
}

operands! {
    /// The upvalue numbered `a`.
    UpvalueA(m, constant false) = m.upvalue(m.word().a).get();
    /// The upvalue numbered `b`.
    UpvalueB(m, constant false) = m.upvalue(m.word().b).get();
    /// The integer in `k`.
    Integer(m, constant true) = (m.k() as i64).into();
    /// The float in `k`.
    Float(m, constant true) = f64::from_bits(m.k()).into();
    /// The constant numbered `b`.
    Pooled(m, constant true) = m.code().constant(m.word().b.into());
    /// The constant whose tag is `b` and whose payload is `k`.
    Embedded(m, constant true) = embedded(m.word().b, m.k());
    /// The constant whose tag is `c` and whose payload is `k`.
    EmbeddedC(m, constant true) = embedded(m.word().c.get(), m.k());
}

#[inline(always)]
fn embedded(tag: u16, payload: u64) -> Value {
    // SAFETY: lowering took both from one constant of the code.
    unsafe { Value::from_parts(std::mem::transmute::<u8, Tag>(tag as u8), payload) }
}
