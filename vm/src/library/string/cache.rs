//! The patterns that a thread compiled lately. They hold nothing of any heap, so all the processes
//! that run on the thread share them.

use std::cell::RefCell;
use std::rc::Rc;

use crate::locale;
use crate::object::Str;
use crate::pattern::{Classes, Pattern};
use crate::short_bytes;
use crate::state::{Result, Unwind};

/// A pattern's hash picks one of this many pairs of entries.
const PAIRS: usize = 128;

/// A longer pattern is compiled each time. An item takes 80 bytes, so this bounds the cache.
const MAX_CACHED_LENGTH: usize = 512;

struct Entry {
    text: Box<[u8]>,
    /// The text's hash, whether it may anchor, and the locale's generation.
    key: u64,
    pattern: Rc<Pattern>,
}

/// The newer of a pair is first.
type Pairs = [[Option<Entry>; 2]; PAIRS];

thread_local! {
    static CACHE: RefCell<Option<Box<Pairs>>> = const { RefCell::new(None) };
}

#[inline(always)]
pub fn compiled(text: Str, may_anchor: bool) -> Result<Rc<Pattern>> {
    let key = u64::from(if text.is_short() { text.short_hash() } else { text.hash() })
        | u64::from(may_anchor) << 32
        | u64::from(locale::generation()) << 33;
    let cached = CACHE.try_with(|cache| {
        let cache = cache.borrow_mut();
        let mut pair = cache.as_ref()?[key as usize % PAIRS].iter().flatten();
        pair.find(|entry| entry.key == key && short_bytes::equal(&entry.text, text.bytes()))
            .map(|entry| entry.pattern.clone())
    });
    cached.ok().flatten().map_or_else(|| compile(text.bytes(), may_anchor, key), Ok)
}

#[inline(never)]
fn compile(text: &[u8], may_anchor: bool, key: u64) -> Result<Rc<Pattern>> {
    let pattern = match locale::generation() {
        0 => Pattern::compile(text, may_anchor, &Classes::ASCII),
        _ => Pattern::compile(text, may_anchor, &Classes::from_test(locale::is_in_class)),
    };
    let pattern = Rc::new(pattern.map_err(|_| Unwind::Memory)?);
    if text.len() <= MAX_CACHED_LENGTH {
        // A thread that is ending keeps nothing.
        let _ = CACHE.try_with(|cache| {
            let mut cache = cache.borrow_mut();
            let [newer, older] = &mut cache
                .get_or_insert_with(|| Box::new([const { [None, None] }; _]))[key as usize % PAIRS];
            *older = newer.replace(Entry { text: text.into(), key, pattern: pattern.clone() });
        });
    }
    Ok(pattern)
}
