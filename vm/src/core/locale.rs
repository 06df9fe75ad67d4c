//! String order, character classes and the decimal point under a locale.
//!
//! A program starts in the C locale, and until something may have set another, nothing here calls
//! the C library. From then on every answer is asked for afresh, because a host can change its locale,
//! or one thread's, without telling Lua.

use std::cmp::Ordering;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::core::object::Str;
use crate::front::number::{self, Number};

static MAY_BE_SET: AtomicBool = AtomicBool::new(false);

/// Says that a script or a host may set a locale from now on.
pub fn follow() {
    MAY_BE_SET.store(true, Relaxed);
}

/// A cheap test for a locale that orders strings its own way. It may give a false yes, but never a
/// false no.
#[inline(always)]
pub fn may_collate() -> bool {
    MAY_BE_SET.load(Relaxed)
}

/// Whether the locale orders strings otherwise than by their bytes.
#[inline]
pub fn collates() -> bool {
    /// glibc's `_NL_COLLATE_NRULES`. Other C libraries for Linux always order by bytes.
    const RULE_COUNT: libc::nl_item = libc::LC_COLLATE << 16;
    // SAFETY: the call has no precondition. This item is a number in the place of a pointer.
    may_collate()
        && cfg!(target_env = "gnu")
        && unsafe { libc::nl_langinfo(RULE_COUNT) } as u32 != 0
}

#[inline(always)]
pub fn decimal_point() -> u8 {
    if MAY_BE_SET.load(Relaxed) {
        // SAFETY: every locale has a decimal point, which is a C string.
        unsafe { *libc::nl_langinfo(libc::RADIXCHAR).cast() }
    } else {
        b'.'
    }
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
    if !collates() {
        return left.bytes().cmp(right.bytes());
    }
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

/// A number of 31 bits that stands for the locale's character classes and decimal point, for caches.
/// It is 0 in the C locale.
#[inline(always)]
pub fn identity() -> u32 {
    if MAY_BE_SET.load(Relaxed) { identify() } else { 0 }
}

/// A locale's data stays where it was loaded, so the address of an item identifies it.
#[inline(never)]
fn identify() -> u32 {
    const ITEMS: [libc::nl_item; 2] = [libc::CODESET, libc::RADIXCHAR];
    // SAFETY: the C locale always exists, and is never freed here.
    static IN_C: LazyLock<[usize; 2]> = LazyLock::new(|| unsafe {
        let locale = libc::newlocale(libc::LC_ALL_MASK, c"C".as_ptr(), std::ptr::null_mut());
        ITEMS.map(|item| libc::nl_langinfo_l(item, locale).addr())
    });
    // SAFETY: the call has no precondition.
    let [classes, numbers] = ITEMS.map(|item| unsafe { libc::nl_langinfo(item) }.addr());
    if [classes, numbers] == *IN_C { 0 } else { (classes ^ numbers << 7) as u32 >> 1 | 1 }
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
    if identity() == 0 {
        return bytes.make_ascii_lowercase();
    }
    // SAFETY: it takes any unsigned char.
    bytes.iter_mut().for_each(|byte| *byte = unsafe { libc::tolower((*byte).into()) } as u8);
}

pub fn make_uppercase(bytes: &mut [u8]) {
    if identity() == 0 {
        return bytes.make_ascii_uppercase();
    }
    // SAFETY: it takes any unsigned char.
    bytes.iter_mut().for_each(|byte| *byte = unsafe { libc::toupper((*byte).into()) } as u8);
}
