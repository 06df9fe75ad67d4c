//! What surrounds a chunk's body: PUC Lua's header, our marker, a version, a length and a checksum.

use super::LoadError;

/// The header of every Lua 5.4 chunk, each part with the error for when it differs. Programs test
/// for it to tell binary chunks from text.
const LUA_HEADER: [(&[u8], &str); 9] = [
    (b"\x1bLua", "not a binary chunk"),
    (&[0x54], "version mismatch"),
    (&[0], "format mismatch"),
    (b"\x19\x93\r\n\x1a\n", "corrupted chunk"),
    (&[4], "Instruction size mismatch"),
    (&[8], "lua_Integer size mismatch"),
    (&[8], "lua_Number size mismatch"),
    (&0x5678_i64.to_le_bytes(), "integer format mismatch"),
    (&370.5_f64.to_le_bytes(), "float format mismatch"),
];

const MARKER: &[u8] = b"\0vmlua";
const VERSION: u8 = 1;

pub fn seal(body: &[u8]) -> Vec<u8> {
    let mut chunk = Vec::with_capacity(body.len() + 64);
    for (part, _) in LUA_HEADER {
        chunk.extend_from_slice(part);
    }
    chunk.extend_from_slice(MARKER);
    chunk.push(VERSION);
    chunk.extend_from_slice(&(body.len() as u64).to_le_bytes());
    chunk.extend_from_slice(&crc32fast::hash(body).to_le_bytes());
    chunk.extend_from_slice(body);
    chunk
}

/// The body of a chunk. Bytes after it are ignored, as they are by PUC Lua.
pub fn open(mut chunk: &[u8]) -> Result<&[u8], LoadError> {
    let mut take = |length: usize| chunk.split_off(..length).ok_or(LoadError::Truncated);
    for (part, problem) in LUA_HEADER {
        if take(part.len())? != part {
            return Err(LoadError::Header(problem));
        }
    }
    if take(MARKER.len())? != MARKER {
        return Err(LoadError::Foreign);
    }
    match take(1)?[0] {
        0 => return Err(LoadError::Corrupt("there is no format 0")),
        VERSION => {}
        newer => return Err(LoadError::Newer(newer)),
    }
    let length = little_endian(take(8)?);
    let checksum = little_endian(take(4)?);
    let body = take(usize::try_from(length).unwrap_or(usize::MAX))?;
    if u64::from(crc32fast::hash(body)) != checksum {
        return Err(LoadError::Corrupt("wrong checksum"));
    }
    Ok(body)
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
