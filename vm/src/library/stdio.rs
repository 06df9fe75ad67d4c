//! C's standard streams, which Lua code and C modules must share.

use std::io;

use crate::state::Lua;

unsafe extern "C" {
    #[cfg_attr(target_os = "macos", link_name = "__stdinp")]
    static stdin: *mut libc::FILE;
    #[cfg_attr(target_os = "macos", link_name = "__stdoutp")]
    static stdout: *mut libc::FILE;
}

pub fn write_out(lua: &Lua, bytes: &[u8], flush: bool) {
    // SAFETY: the stream is C's own, and the bytes are valid.
    unsafe {
        libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), stdout);
        if flush {
            libc::fflush(stdout);
        }
    }
    lua.after_blocking();
}

/// Appends all that is left of standard input.
pub fn read_input(contents: &mut Vec<u8>) -> io::Result<()> {
    let mut buffer = [0u8; 4096];
    loop {
        // SAFETY: the stream is C's own, and the buffer has that size.
        let (count, has_failed) = unsafe {
            (
                libc::fread(buffer.as_mut_ptr().cast(), 1, buffer.len(), stdin),
                libc::ferror(stdin) != 0,
            )
        };
        if has_failed {
            return Err(io::Error::last_os_error());
        }
        contents.try_reserve(count)?;
        contents.extend_from_slice(&buffer[..count]);
        if count < buffer.len() {
            return Ok(());
        }
    }
}

/// What `strerror` says.
pub fn describe(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}
