//! The standard warning function: `@on` and `@off` switch it, and warnings go to standard error.

use std::cell::RefCell;
use std::rc::Rc;

use super::stdio::File;
use super::system::before_nul;
use crate::core::{Global, quoting};

/// Gives the process the standard warning function.
pub fn install(global: &Global) {
    // A warning is written when it is whole, so that those of two processes never mix.
    let unfinished = RefCell::new(Vec::new());
    global.set_warning_function(Some(Rc::new(move |global, piece, continues| {
        let (mut text, is_on) = (unfinished.borrow_mut(), &global.shows_warnings);
        match before_nul(piece) {
            [b'@', control @ ..] if text.is_empty() && !continues => match control {
                b"on" => is_on.set(true),
                b"off" => is_on.set(false),
                _ => {}
            },
            piece if is_on.get() => {
                if text.is_empty() {
                    text.extend_from_slice(b"Lua warning: ");
                }
                text.extend(quoting(&[piece]));
                if !continues {
                    text.push(b'\n');
                    File::errors().show(&std::mem::take(&mut *text));
                }
            }
            _ => {}
        }
        Ok(())
    })));
}
