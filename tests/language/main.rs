//! What `vmlua` does with Lua programs. These tests need no privilege.

mod harness_checks;
