//! Lua 5.4, with processes and probes.

mod bytecode;
mod compile;
mod heap;
mod interpreter;
mod library;
mod limits;
mod locale;
mod number;
mod object;
mod pattern;
mod state;
mod trace;

/// Runs the script that the command line names.
pub fn main() -> std::process::ExitCode {
    let process = state::Process::new(1).expect("memory");
    let lua = process.main();
    let outcome = lua.protect(|| {
        library::open_all(lua)?;
        match lua.load_file(std::env::args().nth(1).as_deref().map(str::as_bytes), b"bt")? {
            Ok(closure) => lua.push(closure),
            Err(message) => return Err(lua.throw(lua.string(message)?)),
        }
        lua.call(0, state::Wanted::NONE)
    });
    if outcome != Ok(Ok(())) {
        eprintln!(
            "vmlua: {}",
            String::from_utf8_lossy(lua.display(lua.peek()).expect("message").bytes())
        );
    }
    let _ = lua.shut_down();
    u8::from(outcome != Ok(Ok(()))).into()
}
