//! The names and strings in bytecode.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;

/// Lua text, which need not be UTF-8.
pub type Text = Arc<[u8]>;

/// The longest text that chunks may share.
const LONGEST_SHARED: usize = 24;

thread_local! {
    /// The short texts that this thread has made lately, each in the place that its hash selects.
    static RECENT: [Cell<Option<Text>>; 64] = const { [const { Cell::new(None) }; _] };
}

/// A text of `bytes`. Small chunks mostly have the same few names, and so share them.
pub fn text(bytes: &[u8]) -> Text {
    let shared = |recent: &[Cell<Option<Text>>; 64]| {
        let entry = &recent[FixedState::default().hash_one(bytes) as usize % recent.len()];
        let text = entry.take().filter(|text| **text == *bytes).unwrap_or_else(|| bytes.into());
        entry.set(Some(text.clone()));
        text
    };
    let is_short = bytes.len() <= LONGEST_SHARED;
    is_short.then(|| RECENT.try_with(shared).ok()).flatten().unwrap_or_else(|| bytes.into())
}
