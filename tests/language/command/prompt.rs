//! The interactive prompt, on a pipe and on a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::ptr::{null, null_mut};

use harness::{Child, Need, Run, Scratch, require, vmlua};

use super::same_as_reference;

#[test]
fn piped_sessions_read_as_under_puc_lua() {
    require!(Need::ReferenceLua);
    let sessions = [
        "1 + 1\nx = 5\nx, nil, 'three'\n=x\n\nreturn\n",
        "function f(a)\nreturn [[\ntext]] .. a\nend\nf(1)\n",
        "local gone = 1\ngone\n",
        "error 'first'\nx = = 1\nerror{}\n'still here'\n",
        "_PROMPT, _PROMPT2 = 'one ', 2\nif x then\nend\n",
        "print = nil\n1\n",
        "os.exit(4)\n",
    ];
    for input in sessions {
        same_as_reference(&Scratch::new(), input, |lua| {
            lua.arg("-i");
        });
    }
}

struct Terminal {
    child: Child,
    keyboard: File,
    /// What has been shown since the last text that was waited for.
    screen: String,
}

impl Terminal {
    fn start() -> Self {
        let (mut ours, mut theirs) = (0, 0);
        let size = libc::winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: `openpty` gives two new descriptors.
        let (keyboard, line) = unsafe {
            assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null(), &size), 0);
            libc::fcntl(ours, libc::F_SETFL, libc::O_NONBLOCK);
            (File::from_raw_fd(ours), File::from_raw_fd(theirs))
        };
        let mut lua = vmlua();
        // SAFETY: these calls are safe between `fork` and `exec`.
        unsafe {
            lua.env("TERM", "xterm").pre_exec(move || {
                libc::setsid();
                libc::ioctl(line.as_raw_fd(), libc::TIOCSCTTY, 0);
                for descriptor in 0..3 {
                    libc::dup2(line.as_raw_fd(), descriptor);
                }
                Ok(())
            });
        }
        let mut terminal = Self { child: lua.start(), keyboard, screen: String::new() };
        terminal.expect("Lua 5.4.8");
        terminal
    }

    #[track_caller]
    fn expect(&mut self, text: &str) {
        self.child.wait_until(&format!("{text:?} on the terminal"), |_| {
            let mut bytes = [0; 4096];
            let count = self.keyboard.read(&mut bytes).unwrap_or(0);
            self.screen += &String::from_utf8_lossy(&bytes[..count]);
            self.screen.contains(text)
        });
        self.screen = self.screen.split_once(text).unwrap().1.into();
    }

    /// Waits for a new prompt, which follows the switch to bracketed paste, and types.
    #[track_caller]
    fn enter(&mut self, prompt: &str, keys: &str) {
        self.expect("\x1b[?2004h");
        self.expect(prompt);
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }
}

#[test]
fn a_terminal_has_editing_and_history() {
    let mut terminal = Terminal::start();
    terminal.enter("> ", "11 * 3\x01101\r");
    terminal.expect("30333\r\n");
    terminal.enter("> ", "\x1b[A\x7f2\r");
    terminal.expect("20222\r\n");
    terminal.enter("> ", "for i = 6, 6 do\r");
    terminal.enter(">> ", "print(i * 111) end\r");
    terminal.expect("666\r\n");
    terminal.enter("> ", "\x04");
    terminal.child.finish().success();
}

#[test]
fn ctrl_c_stops_a_statement_and_at_the_prompt_the_program() {
    let mut terminal = Terminal::start();
    terminal.enter("> ", "kept = 12 print(kept * 2) while true do end\r");
    terminal.expect("24\r\n");
    terminal.keyboard.write_all(b"\x03").unwrap();
    terminal.expect("interrupted!");
    terminal.enter("> ", "kept * 3\r");
    terminal.expect("36\r\n");
    terminal.enter("> ", "\x03");
    assert_eq!(terminal.child.finish().status.signal(), Some(libc::SIGINT));
}
