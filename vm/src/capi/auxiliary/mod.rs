//! `lauxlib.h` and `lualib.h`. Loading chunks and making states are with their `lua.h` kin.

mod arguments;
mod buffer;
mod messages;
mod metatables;
mod modules;
mod references;
