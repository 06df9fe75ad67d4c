//! The module `trace`, with which a program fires the `user-event` probe.

use crate::core::{Lua, Native, Result, probes};

static FUNCTIONS: [Native; 2] = [
    Native::new("trace.enabled", |lua| lua.give(probes::wants_user_events()))
        .quick(|_, _| Some(probes::wants_user_events().into())),
    Native::new("trace.event", event),
];

pub const NAME: &str = "trace";

pub static LOADER: Native =
    Native::new("trace.open", |lua| lua.give(lua.new_library(&FUNCTIONS, 0)?));

/// The arguments are checked even if nobody listens, so that attaching never breaks a program.
fn event(lua: &Lua) -> Result<usize> {
    probes::user_event(lua, lua.check_bytes(1)?, lua.bytes_or(2, b"")?, lua.integer_or(3, 0)?);
    Ok(0)
}
