//! Binary chunks: the stored form of a function, which `docs/chunk-format.md` specifies.
//!
//! Chunks outlive releases. What a format version means never changes: a change to the bytecode
//! takes a new version, and a reader that translates the old ones.

mod envelope;
mod opcode;
mod read;
#[cfg(test)]
mod tests;
mod write;

use std::cell::RefCell;
use std::sync::Arc;

use super::Prototype;

/// The binary chunk of a function. `strip` leaves out its debug information.
pub fn dump(prototype: &Prototype, strip: bool) -> Vec<u8> {
    envelope::seal(&write::body(prototype, strip))
}

/// Loads a binary chunk, or gives a message that says what is wrong with it.
pub fn undump(bytes: &[u8], chunk_name: &[u8]) -> Result<Arc<Prototype>, Vec<u8>> {
    read_or_recall(bytes).map_err(|refusal| {
        let name = match chunk_name {
            [b'@' | b'=', name @ ..] => name,
            [0x1b, ..] => b"binary string",
            name => name,
        };
        [name, format!(": bad binary format ({refusal})").as_bytes()].concat()
    })
}

/// The size of the largest chunk that is remembered.
const SMALL_CHUNK: usize = 4 << 10;

type Loaded = (Box<[u8]>, Arc<Prototype>);

thread_local! {
    /// The last small chunk that this thread has read. A program copies a function, to give it other
    /// upvalues, by loading one dump many times.
    static LAST: RefCell<Option<Loaded>> = const { RefCell::new(None) };
}

fn read_or_recall(bytes: &[u8]) -> Result<Arc<Prototype>, LoadError> {
    let recall = |last: &RefCell<Option<Loaded>>| {
        last.borrow().as_ref().filter(|(known, _)| **known == *bytes).map(|(_, it)| it.clone())
    };
    if let Ok(Some(prototype)) = LAST.try_with(recall) {
        return Ok(prototype);
    }
    let prototype = envelope::open(bytes).and_then(read::body)?;
    if bytes.len() <= SMALL_CHUNK {
        // A thread whose locals are being destroyed keeps nothing.
        let _ = LAST.try_with(|last| last.replace(Some((bytes.into(), prototype.clone()))));
    }
    Ok(prototype)
}

#[derive(Debug, thiserror::Error)]
enum LoadError {
    #[error("truncated chunk")]
    Truncated,
    /// A part of the header that all Lua 5.4 chunks share, in PUC Lua's words.
    #[error("{0}")]
    Header(&'static str),
    #[error("compiled by luac or another Lua; load its source, or dump it again with vmlua")]
    Foreign,
    #[error("chunk format {0} is newer than this vmlua reads; upgrade vmlua, or load the source")]
    Newer(u8),
    #[error("corrupted chunk: {0}; dump it again from its source")]
    Corrupt(&'static str),
}
