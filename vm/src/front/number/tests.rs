//! Conversions are held equal to the C library's, and arithmetic to wider integers.

use std::cmp::Ordering;
use std::ffi::CString;

use fastrand::Rng;

use super::Number::{Float, Integer};
use super::*;
use crate::front::bytecode::BinaryOp;

fn text(value: f64) -> String {
    String::from_utf8(NumberText::float(value).to_vec()).unwrap()
}

fn c_text(value: f64) -> String {
    let mut buffer = [0u8; 64];
    // SAFETY: the format takes one double, and the buffer's size is passed along.
    let length =
        unsafe { libc::snprintf(buffer.as_mut_ptr().cast(), 64, c"%.14g".as_ptr(), value) };
    let text = String::from_utf8(buffer[..length as usize].to_vec()).unwrap();
    if text.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit()) { text + ".0" } else { text }
}

fn c_parse(text: &str) -> f64 {
    let text = CString::new(text).unwrap();
    // SAFETY: the text ends in a NUL, and the end pointer is optional.
    unsafe { libc::strtod(text.as_ptr(), std::ptr::null_mut()) }
}

/// Of any size, often near a power of two.
fn any_integer(rng: &mut Rng) -> i64 {
    match rng.bool() {
        true => rng.i64(..) >> rng.u32(..64),
        false => (rng.i64(-1..=1) << rng.u32(..64)).wrapping_add(rng.i64(-2..=2)),
    }
}

#[test]
fn special_floats_have_their_usual_text() {
    let values = [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN.abs(), -f64::NAN.abs()];
    assert_eq!(values.map(text), ["0.0", "-0.0", "inf", "-inf", "nan", "-nan"]);
}

#[test]
fn float_text_equals_printf() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..20_000 {
        let power_of_ten = c_parse(&format!("1e{}", rng.i32(-20..20)));
        let values = [
            f64::from_bits(rng.u64(..)),
            rng.f64() * power_of_ten,
            f64::from_bits(power_of_ten.to_bits() + rng.u64(..800) - 400),
            // These have exact ties in the fifteenth digit.
            any_integer(&mut rng) as f64 / f64::from(1 << rng.u32(..12)),
        ];
        for value in values.into_iter().filter(|value| value.is_finite()) {
            assert_eq!(text(value), c_text(value), "{value:e}");
        }
    }
}

#[test]
fn integers_survive_a_round_trip() {
    let mut rng = Rng::with_seed(2);
    for value in (0..5000).map(|_| any_integer(&mut rng)).chain([i64::MIN, i64::MAX]) {
        assert_eq!(&*NumberText::integer(value), value.to_string().as_bytes());
        assert_eq!(parse(&NumberText::integer(value)), Some(Integer(value)));
    }
}

#[test]
fn numerals_have_the_right_kind_and_value() {
    for (text, number) in [
        (" \t\x0b+12\r\n", Integer(12)),
        ("9223372036854775808", Float(TWO_TO_THE_63)),
        ("-9223372036854775809", Float(-TWO_TO_THE_63)),
        ("0xffffffffffffffff", Integer(-1)),
        ("-0X10000000000000002", Integer(-2)),
        ("1.", Float(1.0)),
        ("-.5E+1", Float(-5.0)),
        ("0x.8", Float(0.5)),
        ("0xAp-1", Float(5.0)),
        ("1e999", Float(f64::INFINITY)),
        ("0x1p99999999999999999999999", Float(f64::INFINITY)),
        ("0x1p-1075", Float(0.0)),
        ("0x1.1p-1075", Float(f64::from_bits(1))),
    ] {
        assert_eq!(parse(text.as_bytes()), Some(number), "{text}");
    }
}

#[test]
fn other_text_is_not_a_number() {
    let texts =
        "| |.|-|--1|+-1|- 1|1 2|1e|1e+|e1|0x|0x.|0xp1|0x1p|0x1.2.3|0x-1|inf|-nan|1\0|1_0|1f";
    for text in texts.split('|') {
        assert_eq!(parse(text.as_bytes()), None, "{text:?}");
    }
}

#[test]
fn hexadecimal_floats_round_to_nearest() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..20_000 {
        let mut digits = |most| -> String {
            (0..rng.usize(1..most)).map(|_| char::from(b"00008ff13"[rng.usize(..9)])).collect()
        };
        let text = format!("0x{}.{}p{}", digits(20), digits(24), rng.i32(-1150..1050));
        let expected = c_parse(&text);
        // Some C libraries round subnormals twice; those have exact cases above.
        if !expected.is_subnormal() {
            assert_eq!(parse(text.as_bytes()), Some(Float(expected)), "{text}");
        }
    }
}

#[test]
fn only_exact_floats_become_integers() {
    let values = [-0.0, 3.0, -TWO_TO_THE_63, TWO_TO_THE_63, 0.5, -1e19, f64::NAN];
    let integers = [Some(0), Some(3), Some(i64::MIN), None, None, None, None];
    assert_eq!(values.map(float_to_integer), integers);
}

#[test]
fn division_rounds_down_and_modulo_matches_it() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..20_000 {
        let (left, right) = (any_integer(&mut rng), any_integer(&mut rng));
        if right == 0 {
            continue;
        }
        let (wide_left, wide_right) = (i128::from(left), i128::from(right));
        let quotient = (wide_left * wide_right.signum()).div_euclid(wide_right.abs());
        let remainder = (wide_left - quotient * wide_right) as i64;
        assert_eq!((floor_divide(left, right), modulo(left, right)), (quotient as i64, remainder));
        if left.unsigned_abs().max(right.unsigned_abs()) < 1 << 53 {
            assert_eq!(float_modulo(left as f64, right as f64), remainder as f64);
            assert_eq!(float_modulo(left as f64 / 4.0, right as f64 / 4.0), remainder as f64 / 4.0);
        }
    }
    assert_eq!(float_modulo(-1.0, f64::INFINITY), f64::INFINITY);
    assert!(float_modulo(1.0, 0.0).is_nan());
}

#[test]
fn integers_and_floats_compare_exactly() {
    let mut rng = Rng::with_seed(5);
    for _ in 0..20_000 {
        let integer = any_integer(&mut rng);
        let float = if rng.bool() { integer } else { any_integer(&mut rng) } as f64;
        let float = float + f64::from(rng.i32(-1..=1)) / 2.0;
        let order = (i128::from(integer) * 2).cmp(&((float * 2.0) as i128));
        let (integer, float) = (Integer(integer), Float(float));
        assert_eq!(less(integer, float), order == Ordering::Less);
        assert_eq!(less_equal(integer, float), order != Ordering::Greater);
        assert_eq!(less(float, integer), order == Ordering::Greater);
        assert_eq!(less_equal(float, integer), order != Ordering::Less);
        assert!(!less_equal(integer, Float(f64::NAN)) && !less_equal(Float(f64::NAN), integer));
    }
}

#[test]
fn operators_give_the_right_kind_or_error() {
    use ArithmeticError::*;
    for (op, left, right, result) in [
        (BinaryOp::Add, Integer(i64::MAX), Integer(1), Ok(Integer(i64::MIN))),
        (BinaryOp::Divide, Integer(4), Integer(2), Ok(Float(2.0))),
        (BinaryOp::Power, Integer(2), Integer(10), Ok(Float(1024.0))),
        (BinaryOp::FloorDivide, Float(-1.0), Integer(2), Ok(Float(-1.0))),
        (BinaryOp::FloorDivide, Integer(1), Integer(0), Err(DivideByZero)),
        (BinaryOp::Modulo, Integer(1), Integer(0), Err(ModuloByZero)),
        (BinaryOp::Or, Float(2.0), Integer(1), Ok(Integer(3))),
        (BinaryOp::And, Float(2.5), Integer(1), Err(NoIntegerRepresentation)),
        (BinaryOp::ShiftRight, Integer(-1), Integer(63), Ok(Integer(1))),
        (BinaryOp::ShiftRight, Integer(-1), Integer(i64::MIN), Ok(Integer(0))),
        (BinaryOp::ShiftLeft, Integer(1), Integer(64), Ok(Integer(0))),
    ] {
        assert_eq!(binary(op, left, right), result, "{left:?} {op:?} {right:?}");
    }
}
