//! How a fuzz target runs a program: in a state of its own, with bounded time and memory, and with no
//! way to files or other programs.

use std::cell::Cell;

use crate::core::{Lua, MAIN_PROCESS, Process, Result, Scheduler, Unwind, Value, Wanted};
use crate::library;

const MAX_POLLS: u32 = 24;
const MAX_HEAP_BYTES: usize = 4 << 20;

/// Kills the process when it has used its share.
#[derive(Default)]
struct Limits {
    polls: Cell<u32>,
}

impl Scheduler for Limits {
    fn poll(&self, lua: &Lua) -> Result<()> {
        self.polls.set(self.polls.get() + 1);
        if self.polls.get() > MAX_POLLS || lua.heap().size() > MAX_HEAP_BYTES {
            lua.poll_within(0);
            return Err(Unwind::Kill);
        }
        Ok(())
    }

    fn before_blocking(&self) {}

    fn after_blocking(&self, _: &Lua) {}

    fn tracers_changed(&self) {}
}

fn run_in(lua: &Lua, source: &str) -> Result<()> {
    library::open_all(lua)?;
    for name in ["io", "os", "package", "require", "dofile", "loadfile", "print"] {
        lua.set_field(lua.globals(), name, Value::NIL)?;
        lua.set_raw_field(lua.loaded()?, name, Value::NIL)?;
    }
    match lua.load(source.as_bytes(), b"=fuzz", b"t")? {
        Ok(program) => lua.push(program),
        Err(message) => panic!("{}\n{source}", message.escape_ascii()),
    }
    lua.pcall(0, Wanted::NONE, None)?;
    lua.shut_down()
}

/// Runs `source`, which must be valid Lua.
pub fn run(source: &str) {
    let process = Process::new(MAIN_PROCESS).expect("there is memory for a state");
    process.global().enrol(|| Box::new(Limits::default()));
    let _ = run_in(process.main(), source);
}
