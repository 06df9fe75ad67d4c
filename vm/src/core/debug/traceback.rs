//! Tracebacks, in the form that programs and editors parse.

use super::FunctionInfo;
use crate::core::object::Value;
use crate::core::state::Lua;

/// How many of the innermost and of the outermost calls a long traceback shows.
const INNER_LEVELS: usize = 10;
const OUTER_LEVELS: usize = 11;

impl Lua {
    /// "stack traceback:", and a line for each call of this coroutine from `level` outwards.
    pub fn traceback(&self, level: usize) -> Vec<u8> {
        let mut text = b"stack traceback:".to_vec();
        let mut levels = level..self.depth();
        if levels.len() > INNER_LEVELS + OUTER_LEVELS + 1 {
            levels
                .by_ref()
                .take(INNER_LEVELS)
                .for_each(|level| self.describe_level(level, &mut text));
            // The count is PUC Lua's, which is one short.
            text.extend(
                format!("\n\t...\t(skipping {} levels)", levels.len() - OUTER_LEVELS - 1).bytes(),
            );
            levels.start = levels.end - OUTER_LEVELS;
        }
        levels.for_each(|level| self.describe_level(level, &mut text));
        text
    }

    /// `message`, and then the [traceback](Self::traceback).
    pub fn with_traceback(
        &self,
        message: &[u8],
        level: usize,
    ) -> crate::core::state::Result<Value> {
        Ok(self.heap().join_strings([message, b"\n", &self.traceback(level)].into_iter())?.into())
    }

    fn describe_level(&self, level: usize, text: &mut Vec<u8>) {
        let Some(call) = self.call_info(level) else { return };
        let function = FunctionInfo::of(call.function);
        let source = function.short_source();
        let line = call.line.map_or_else(String::new, |line| format!(":{line}"));
        let name = self.module_name_of(call.function).map(|name| ("function", name));
        let name = match (name.or_else(|| self.function_name(level)), function.what) {
            (Some((kind, name)), _) => [kind.as_bytes(), b" '", &name, b"'"].concat(),
            (None, "main") => b"main chunk".to_vec(),
            (None, "C") => b"?".to_vec(),
            (None, _) => {
                [&b"function <"[..], &source, format!(":{}>", function.first_line).as_bytes()]
                    .concat()
            }
        };
        text.extend([&b"\n\t"[..], &source, line.as_bytes(), b": in ", &name].concat());
        if call.is_tail_call {
            text.extend_from_slice(b"\n\t(...tail calls...)");
        }
    }
}
