//! Positions and names of the calls under way, for messages and the debug interface.

use super::{Flags, Frame, Lua};
use crate::core::object::{Native, Node, Value};

/// The key in the registry of the table of loaded modules.
pub const LOADED: &str = "_LOADED";

impl Frame {
    /// The line that a Lua function is at, unless its code is stripped.
    pub fn line(&self) -> Option<u32> {
        let code = self.code()?;
        code.prototype.lines.get(code.position(self)).copied()
    }
}

impl Lua {
    /// The call `level` steps out from the innermost, which is 0.
    pub(in crate::core) fn level(&self, level: usize) -> Option<&Frame> {
        self.frames()[1..].iter().nth_back(level)
    }

    /// The first argument of each call of `native` among the innermost `levels`, innermost first.
    pub fn first_arguments_of(
        &self,
        native: &'static Native,
        levels: usize,
    ) -> impl Iterator<Item = Value> + use<> {
        let lua = self.as_gc();
        (0..levels.min(self.depth())).filter_map(move |level| {
            let frame = lua.level(level)?;
            frame
                .native()
                .filter(|&running| std::ptr::eq(running, native))
                .map(|_| frame.base.get().get())
        })
    }

    /// "file:line: " for the call at `level`; nothing if it is not in Lua code.
    pub fn location(&self, level: usize) -> Vec<u8> {
        let position = self.level(level).and_then(|frame| Some((frame.code()?, frame.line()?)));
        position.map_or_else(Vec::new, |(code, line)| {
            let mut location = code.short_source();
            location.push(b':');
            location.extend_from_slice(&crate::front::number::NumberText::integer(line.into()));
            location.extend_from_slice(b": ");
            location
        })
    }

    /// The kind and name of what `caller` is calling, such as "local" and "f".
    pub(super) fn callee_name(&self, caller: &Frame) -> Option<(&'static str, Vec<u8>)> {
        if caller.has(Flags::IN_HOOK) {
            Some(("hook", b"?".to_vec()))
        } else if caller.has(Flags::IN_FINALIZER) {
            Some(("metamethod", b"__gc".to_vec()))
        } else {
            let code = caller.code()?;
            code.prototype.describe_callee(code.position(caller))
        }
    }

    /// The kind and name by which the function at `level` was called.
    pub fn function_name(&self, level: usize) -> Option<(&'static str, Vec<u8>)> {
        self.level(level).filter(|frame| !frame.has(Flags::TAIL))?;
        self.callee_name(&self.frames()[self.depth() - level - 1])
    }

    /// The name of `function` in a loaded module, such as `string.rep` or `print`.
    pub(in crate::core) fn module_name_of(&self, function: Value) -> Option<Vec<u8>> {
        let loaded = self.raw_field(self.global().registry(), LOADED).ok()?.as_table()?;
        loaded.entries().find_map(|(module, contents)| {
            let module = module.as_string()?.bytes();
            if contents.raw_equals(function) {
                return Some(module.to_vec());
            }
            // Every traceback searches every module, so this looks at the nodes alone.
            let holds_it = |node: &&Node| {
                node.value().bits() == function.bits() && node.value().tag() == function.tag()
            };
            let key = contents
                .as_table()?
                .nodes()
                .iter()
                .filter(holds_it)
                .find_map(|node| node.key().as_string())?;
            Some(if module == b"_G" {
                key.bytes().to_vec()
            } else {
                [module, b".", key.bytes()].concat()
            })
        })
    }
}
