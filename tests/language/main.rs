//! What `vmlua` does with Lua programs. These tests need no privilege.

mod c_api;
mod checked;
mod command;
mod differential;
mod dispatch;
mod exhaustion;
mod guest;
mod harness_checks;
mod layers;
mod library;
mod lua_libraries;
mod lua_scripts;
mod platforms;
mod probes_off;
mod processes;
mod stored_chunks;
