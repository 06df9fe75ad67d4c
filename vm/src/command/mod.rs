//! The `vmlua` command. Its options, messages and exit statuses are those of `lua5.4`.

mod editor;
mod interrupt;
mod options;
mod repl;
mod session;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStringExt;

use options::{Options, USAGE};
use session::Session;

use crate::core::{MAIN_PROCESS, Process};
use crate::library::stdio::File;

/// Runs the `vmlua` command, and returns its exit status. `arguments` starts with the program's name.
///
/// It is meant to be all that a program does: it handles `SIGINT` and `SIGUSR1` unless they are
/// ignored or handled already, a script may exit, as does one that uses processes, and the memory
/// of the VM is left for the end of the program to free.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> i32 {
    crate::core::probes::command_started();
    crate::points::install();
    let words: Vec<Vec<u8>> = arguments.into_iter().map(OsString::into_vec).collect();
    let options = match Options::parse(&words, || std::io::stdin().is_terminal()) {
        Ok(options) => options,
        Err(problem) => {
            print_error(
                &words,
                &[&problem[..], b"\nusage: ", program_name(&words), USAGE.as_bytes()].concat(),
            );
            return 1;
        }
    };
    let Ok(process) = Process::new(MAIN_PROCESS) else {
        print_error(&words, b"cannot create state: not enough memory");
        return 1;
    };
    Session::new(words, options).run(process)
}

fn program_name(words: &[Vec<u8>]) -> &[u8] {
    words.first().filter(|name| !name.is_empty()).map_or(b"vmlua", |name| name)
}

fn print_error(words: &[Vec<u8>], message: &[u8]) {
    File::errors().show(&[program_name(words), b": ", message, b"\n"].concat());
}
