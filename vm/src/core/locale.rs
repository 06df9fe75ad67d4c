//! String order, character classes and the decimal point under a locale. Until a script sets one,
//! there is no call to C.

use std::cmp::Ordering;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering::Relaxed};

use crate::core::object::Str;
use crate::front::number::{self, Number};

static MAY_COLLATE: AtomicBool = AtomicBool::new(false);
static GENERATION: AtomicU32 = AtomicU32::new(0);
static DECIMAL_POINT: AtomicU8 = AtomicU8::new(b'.');

/// Reads the locale again. It must follow `setlocale`.
pub fn changed() {
    static CHANGES: AtomicU32 = AtomicU32::new(0);
    MAY_COLLATE.store(!is_plain(libc::LC_COLLATE), Relaxed);
    // SAFETY: the conventions always have a decimal point, which is a C string.
    DECIMAL_POINT.store(unsafe { *(*libc::localeconv()).decimal_point.cast() }, Relaxed);
    GENERATION
        .store(if is_plain(libc::LC_ALL) { 0 } else { CHANGES.fetch_add(1, Relaxed) + 1 }, Relaxed);
}

fn is_plain(category: libc::c_int) -> bool {
    // SAFETY: a null locale only asks, and the answer is a C string.
    let name = unsafe {
        libc::setlocale(category, std::ptr::null())
            .as_ref()
            .map(|name| std::ffi::CStr::from_ptr(name))
    };
    name.is_none_or(|name| name == c"C" || name == c"POSIX")
}

#[inline(always)]
pub fn may_collate() -> bool {
    MAY_COLLATE.load(Relaxed)
}

#[inline(always)]
pub fn decimal_point() -> u8 {
    DECIMAL_POINT.load(Relaxed)
}

/// The number that `text` spells, with either a dot or the locale's decimal point.
#[inline]
pub fn parse_number(text: &[u8]) -> Option<Number> {
    number::parse(text).or_else(|| parse_with_local_point(text))
}

#[inline(never)]
fn parse_with_local_point(text: &[u8]) -> Option<Number> {
    /// The copy below stays small, whatever a program tries to convert.
    const LONGEST: usize = 200;
    let point = Some(decimal_point()).filter(|&point| point != b'.' && text.len() <= LONGEST)?;
    let position = memchr::memchr(point, text)?;
    number::parse(&[&text[..position], b".", &text[position + 1..]].concat())
}

/// Orders strings by the locale. `strcoll` stops at a NUL, so they are compared piece by piece.
pub fn collate(left: Str, right: Str) -> Ordering {
    let pieces = |string: Str| string.bytes().split(|&byte| byte == 0);
    pieces(left)
        .zip(pieces(right))
        .map(|(left, right)| {
            // SAFETY: a NUL follows every piece, the last too.
            unsafe { libc::strcoll(left.as_ptr().cast(), right.as_ptr().cast()) }.cmp(&0)
        })
        .find(|order| order.is_ne())
        .unwrap_or_else(|| pieces(left).count().cmp(&pieces(right).count()))
}

/// A number that identifies the current locale, for caches. It is 0 in the C locale.
#[inline(always)]
pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

/// Whether `byte` is in the class that patterns name by `letter`.
pub fn is_in_class(letter: u8, byte: u8) -> bool {
    let test = match letter {
        b'a' => libc::isalpha,
        b'c' => libc::iscntrl,
        b'd' => libc::isdigit,
        b'g' => libc::isgraph,
        b'l' => libc::islower,
        b'p' => libc::ispunct,
        b's' => libc::isspace,
        b'u' => libc::isupper,
        b'w' => libc::isalnum,
        b'x' => libc::isxdigit,
        _ => return letter == b'z' && byte == 0,
    };
    // SAFETY: these take any unsigned char.
    unsafe { test(byte.into()) != 0 }
}

pub fn make_lowercase(bytes: &mut [u8]) {
    if generation() == 0 {
        return bytes.make_ascii_lowercase();
    }
    // SAFETY: it takes any unsigned char.
    bytes.iter_mut().for_each(|byte| *byte = unsafe { libc::tolower((*byte).into()) } as u8);
}

pub fn make_uppercase(bytes: &mut [u8]) {
    if generation() == 0 {
        return bytes.make_ascii_uppercase();
    }
    // SAFETY: it takes any unsigned char.
    bytes.iter_mut().for_each(|byte| *byte = unsafe { libc::toupper((*byte).into()) } as u8);
}
