//! The places where a word can keep an operand. A handler is generic over them.

use crate::core::interpreter::Word;
use crate::core::interpreter::machine::Machine;
use crate::core::object::{Tag, Value};

pub trait Operand {
    const IS_CONSTANT: bool;

    fn get(m: Machine) -> Value;

    /// Where a comparison with this operand jumps to. A constant takes up `k`.
    #[inline(always)]
    fn target(m: Machine) -> *const Word {
        m.pc.wrapping_byte_add(m.word().wide() as usize)
    }
}

macro_rules! operands {
    ($($(#[$doc:meta])* $name:ident($m:ident, constant $is_constant:literal) = $value:expr $(, target $target:expr)?;)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Operand for $name {
            const IS_CONSTANT: bool = $is_constant;

            #[inline(always)]
            fn get($m: Machine) -> Value {
                $value
            }

            $(#[inline(always)]
            fn target($m: Machine) -> *const Word {
                $target
            })?
        }
    )*};
}

operands! {
    /// The register `a`.
    A(m, constant false) = m.a().get();
    /// The register `b`.
    B(m, constant false) = m.b().get(), target m.target();
    /// The register `c`.
    C(m, constant false) = m.c().get();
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
    Embedded(m, constant true) = embedded(m);
}

#[inline(always)]
fn embedded(m: Machine) -> Value {
    // SAFETY: lowering took both from one constant of the code.
    unsafe { Value::from_parts(std::mem::transmute::<u8, Tag>(m.word().b as u8), m.k()) }
}
