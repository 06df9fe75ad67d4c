//! The interactive loop: read an expression or a statement, run it, and print its values.

use super::editor::Editor;
use super::session::{self, HANDLER, Session};
use crate::core::{Closure, Gc, Lua, Result, Status, Wanted};
use crate::library::stdio::File;
use crate::library::system::c_text;

type Compiled = std::result::Result<Gc<Closure>, Vec<u8>>;

/// Reads and runs one entry. The prompt is a session's last step, so the end of the input ends the
/// session.
pub fn read_eval_print(lua: &Lua, session: &'static Session) -> Result<usize> {
    loop {
        lua.set_count(HANDLER);
        match read(lua, session.editor.borrow_mut().get_or_insert_with(Editor::new))? {
            Some(Ok(function)) => lua.push(function),
            Some(Err(message)) => {
                print_error(&message);
                continue;
            }
            None => {
                File::output().show(b"\n");
                return lua.give(true);
            }
        }
        return session::call(lua, 0, Wanted::All, move |lua| print_results(lua, session));
    }
}

fn print_error(message: &[u8]) {
    File::errors().show(&[message, b"\n"].concat());
}

fn print_results(lua: &Lua, session: &'static Session) -> Result<usize> {
    if let Some(message) = session::failure(lua)? {
        print_error(&message);
    } else if let count @ 1.. = lua.count() - HANDLER {
        lua.reserve(1, "too many results to print")?;
        lua.insert(HANDLER + 1, lua.field(lua.globals(), "print")?);
        if lua.pcall(count, Wanted::NONE, None)? != Status::Ok {
            print_error(
                &[&b"error calling 'print' ("[..], &session::error_text(lua, lua.peek())?, b")"]
                    .concat(),
            );
        }
    }
    read_eval_print(lua, session)
}

fn read_line(
    lua: &Lua,
    editor: &mut Editor,
    variable: &str,
    default: &[u8],
) -> Result<Option<Vec<u8>>> {
    let prompt = lua.field(lua.globals(), variable)?;
    let prompt = if prompt.is_nil() { default } else { c_text(lua.display(prompt)?).to_bytes() };
    Ok(lua.blocking(|| editor.read(prompt)))
}

/// Reads lines until they make a whole expression or statement. `None` at the end of the input.
fn read(lua: &Lua, editor: &mut Editor) -> Result<Option<Compiled>> {
    let compile = |source: &[u8]| lua.load(source, b"=stdin", b"bt");
    let Some(mut source) = read_line(lua, editor, "_PROMPT", b"> ")? else { return Ok(None) };
    if let Some(expression) = source.strip_prefix(b"=") {
        source = [b"return ", expression].concat();
    }
    let mut compiled = compile(&[b"return ", &source[..], b";"].concat())?;
    if compiled.is_err() {
        compiled = compile(&source)?;
    }
    while compiled.as_ref().is_err_and(|message| message.ends_with(b"<eof>"))
        && let Some(line) = read_line(lua, editor, "_PROMPT2", b">> ")?
    {
        source.push(b'\n');
        source.extend(line);
        compiled = compile(&source)?;
    }
    editor.remember(&source);
    Ok(Some(compiled))
}
