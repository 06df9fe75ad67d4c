//! How calls to the operating system come back to Lua: `errno`, and the status of a command.

use std::ffi::{CStr, c_int};

use crate::core::{Lua, Result, Str, Value, quoting};

/// A value of `errno`. It is read straight after the call that failed, before anything can change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub c_int);

pub type Outcome<T = ()> = std::result::Result<T, Errno>;

impl Errno {
    pub fn last() -> Self {
        Self(std::io::Error::last_os_error().raw_os_error().unwrap_or(0))
    }

    /// The outcome of the call just made.
    #[inline]
    pub fn unless(succeeded: bool) -> Outcome {
        if succeeded { Ok(()) } else { Err(Self::last()) }
    }

    pub fn text(self) -> Vec<u8> {
        if self.0 == 0 {
            return b"(no extra info)".to_vec();
        }
        let mut buffer = [0u8; 256];
        // SAFETY: the length leaves the buffer's last NUL in place.
        unsafe { libc::strerror_r(self.0, buffer.as_mut_ptr().cast(), buffer.len() - 1) };
        before_nul(&buffer).to_vec()
    }
}

/// What C sees of `bytes`.
pub fn before_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// What C sees of `string`, for as long as the rooting rule keeps it alive.
pub fn c_text<'a>(string: Str) -> &'a CStr {
    // SAFETY: a NUL follows every string.
    unsafe { CStr::from_ptr(string.as_c_pointer()) }
}

impl Lua {
    pub fn check_c_text(&self, position: usize) -> Result<&CStr> {
        self.check_string(position).map(c_text)
    }

    /// Gives fail, a message that starts with `subject`, and the error's number.
    #[cold]
    pub fn give_failure(&self, errno: Errno, subject: Option<&CStr>) -> Result<usize> {
        self.check_interrupt()?;
        let message = match subject {
            Some(subject) => quoting(&[subject.to_bytes(), b": ", &errno.text()]),
            None => errno.text(),
        };
        self.push(Value::NIL);
        self.push(self.string(message)?);
        self.push(i64::from(errno.0));
        Ok(3)
    }

    /// Gives true, or what [`give_failure`](Self::give_failure) does.
    pub fn give_outcome(&self, outcome: Outcome, subject: Option<&CStr>) -> Result<usize> {
        match outcome {
            Ok(()) => self.give(true),
            Err(errno) => self.give_failure(errno, subject),
        }
    }

    /// Gives how a command ended, from its wait status.
    pub fn give_command_status(&self, status: Outcome<c_int>) -> Result<usize> {
        let (how, number) = match status {
            Err(errno) => return self.give_failure(errno, None),
            Ok(status) if libc::WIFSIGNALED(status) => ("signal", libc::WTERMSIG(status)),
            Ok(status) if libc::WIFEXITED(status) => ("exit", libc::WEXITSTATUS(status)),
            Ok(status) => ("exit", status),
        };
        self.push((how == "exit" && number == 0).then_some(true));
        self.push(self.string(how)?);
        self.push(i64::from(number));
        Ok(3)
    }
}
