//! What identifies a function, with its texts in the form that tracers read.

use std::borrow::Cow;
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::fast::FixedState;

use crate::layout::TEXT_LIMIT;

/// A native function has no lines.
#[derive(PartialEq, Eq)]
pub struct Definition {
    /// The hash of all the rest. It comes first, so that it settles most comparisons.
    hash: u64,
    /// The name, the file and the path, each with a NUL after it.
    texts: Box<[u8]>,
    name_length: u16,
    file_length: u16,
    pub line: u32,
    pub lines: Option<Arc<[u32]>>,
}

impl Hash for Definition {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.hash);
    }
}

impl Definition {
    pub fn new(
        name: &[u8],
        file: &[u8],
        path: &[u8],
        line: u32,
        lines: Option<Arc<[u32]>>,
    ) -> Self {
        let [name, file, path] = [name, file, path].map(c_text);
        let texts: Box<[u8]> = [&*name, &[0], &file, &[0], &path, &[0]].concat().into();
        Self {
            hash: FixedState::default().hash_one((&texts, line, &lines)),
            texts,
            name_length: name.len() as u16,
            file_length: file.len() as u16,
            line,
            lines,
        }
    }

    /// The name, without its NUL.
    pub fn name(&self) -> &[u8] {
        &self.texts[..self.name_length.into()]
    }

    /// The file, without its NUL.
    pub fn file(&self) -> &[u8] {
        &self.texts[self.name().len() + 1..][..self.file_length.into()]
    }

    /// The path, without its NUL.
    pub fn path(&self) -> &[u8] {
        &self.texts[self.name().len() + self.file().len() + 2..self.texts.len() - 1]
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.texts.len() + self.lines.as_deref().map_or(0, size_of_val)
    }
}

/// `original` with no NUL, and room for one within [`TEXT_LIMIT`].
/// Different originals give different texts.
fn c_text(original: &[u8]) -> Cow<'_, [u8]> {
    const KEPT: usize = TEXT_LIMIT / 2 - 16;
    if original.len() < TEXT_LIMIT && !original.contains(&0) {
        return original.into();
    }
    let mut hasher = DefaultHasher::new();
    original.hash(&mut hasher);
    let (head, rest) = original.split_at(original.len().min(KEPT));
    let tail = &rest[rest.len().saturating_sub(KEPT)..];
    let mark = format!("...{:016x}...", hasher.finish());
    let bytes = head.iter().chain(mark.as_bytes()).chain(tail);
    bytes.map(|byte| if *byte == 0 { b'?' } else { *byte }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_texts_stay_apart_wherever_they_differ() {
        let plain = vec![b'x'; 3000];
        for place in [0, 1500, 2999] {
            for byte in [b'y', 0] {
                let mut changed = plain.clone();
                changed[place] = byte;
                let changed = c_text(&changed);
                assert_ne!(changed, c_text(&plain));
                assert!(changed.len() < TEXT_LIMIT && !changed.contains(&0));
            }
        }
    }
}
