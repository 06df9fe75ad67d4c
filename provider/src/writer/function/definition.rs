//! What identifies a function, with its texts in the form that tracers read.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::layout::TEXT_LIMIT;

/// The name, the file and the path each end in a NUL. A native function has no lines.
#[derive(PartialEq, Eq, Hash)]
pub struct Definition {
    pub name: Vec<u8>,
    /// The file, and then the path.
    pub file_and_path: Vec<u8>,
    file_size: usize,
    pub line: u32,
    pub lines: Option<Arc<[u32]>>,
}

impl Definition {
    pub fn new(
        name: &[u8],
        file: &[u8],
        path: &[u8],
        line: u32,
        lines: Option<Arc<[u32]>>,
    ) -> Self {
        let file = c_text(file);
        Self {
            name: c_text(name),
            file_size: file.len(),
            file_and_path: [file, c_text(path)].concat(),
            line,
            lines,
        }
    }

    /// The name, without its NUL.
    pub fn name(&self) -> &[u8] {
        without_nul(&self.name)
    }

    /// The file, without its NUL.
    pub fn file(&self) -> &[u8] {
        without_nul(&self.file_and_path[..self.file_size])
    }

    /// The path, without its NUL.
    pub fn path(&self) -> &[u8] {
        without_nul(&self.file_and_path[self.file_size..])
    }
}

/// `original` as C text within [`TEXT_LIMIT`]. Different originals give different texts.
fn c_text(original: &[u8]) -> Vec<u8> {
    const KEPT: usize = TEXT_LIMIT / 2 - 16;
    if original.len() < TEXT_LIMIT && !original.contains(&0) {
        return [original, &[0]].concat();
    }
    let mut hasher = DefaultHasher::new();
    original.hash(&mut hasher);
    let (head, rest) = original.split_at(original.len().min(KEPT));
    let tail = &rest[rest.len().saturating_sub(KEPT)..];
    let mark = format!("...{:016x}...", hasher.finish());
    let bytes = head.iter().chain(mark.as_bytes()).chain(tail);
    bytes.map(|byte| if *byte == 0 { b'?' } else { *byte }).chain([0]).collect()
}

fn without_nul(text: &[u8]) -> &[u8] {
    &text[..text.len() - 1]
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
                assert!(changed.len() <= TEXT_LIMIT);
                assert_eq!(changed.iter().position(|byte| *byte == 0), Some(changed.len() - 1));
            }
        }
    }
}
