//! The short form of a chunk's name that messages and tracebacks show.

use crate::front::limits::MAX_CHUNK_ID;

/// `=text` gives the start of the text, `@path` the end of the path, and source code
/// `[string "its first line"]`. Like a C string, a name ends at its first NUL.
pub fn chunk_id(source: &[u8]) -> Vec<u8> {
    const CUT: &[u8] = b"...";
    const OPEN: &[u8] = b"[string \"";
    const CLOSE: &[u8] = b"\"]";
    // Only a path is shown by its end, and a name may be megabytes of code.
    let reach = if source.starts_with(b"@") { source.len() } else { MAX_CHUNK_ID + 1 };
    let source = &source[..source.len().min(reach)];
    let source = &source[..memchr::memchr(0, source).unwrap_or(source.len())];
    match source {
        [b'=', text @ ..] => text[..text.len().min(MAX_CHUNK_ID)].to_vec(),
        [b'@', path @ ..] if path.len() <= MAX_CHUNK_ID => path.to_vec(),
        [b'@', path @ ..] => [CUT, &path[path.len() - (MAX_CHUNK_ID - CUT.len())..]].concat(),
        code => {
            let room = MAX_CHUNK_ID - OPEN.len() - CUT.len() - CLOSE.len();
            let shown = memchr::memchr(b'\n', code).unwrap_or(code.len()).min(room);
            let is_whole = shown == code.len() && shown < room;
            [OPEN, &code[..shown], if is_whole { b"" } else { CUT }, CLOSE].concat()
        }
    }
}
