//! Descriptions of a function, and of a call that is under way.

use crate::core::object::{Gc, Table, Value};
use crate::core::state::{Flags, Lua, Result};
use crate::front::bytecode::chunk_id;

/// What is known of a function without calling it. It borrows from the function.
pub struct FunctionInfo<'a> {
    /// The chunk's name, `=?` if it is stripped, or `=[C]`.
    pub source: &'a [u8],
    /// `Lua`, `main` or `C`.
    pub what: &'static str,
    /// The lines of the definition; -1 for a native.
    pub first_line: i64,
    pub last_line: i64,
    pub upvalues: usize,
    pub parameters: u8,
    pub is_vararg: bool,
}

impl FunctionInfo<'_> {
    pub fn of(function: Value) -> Self {
        let Some(closure) = function.as_closure() else {
            let upvalues = function.as_native_closure().map_or(0, |closure| closure.values().len());
            return Self {
                source: b"=[C]",
                what: "C",
                first_line: -1,
                last_line: -1,
                upvalues,
                parameters: 0,
                is_vararg: true,
            };
        };
        let prototype = &closure.code.borrow().prototype;
        Self {
            source: prototype.source.as_deref().unwrap_or(b"=?"),
            what: if prototype.first_line == 0 { "main" } else { "Lua" },
            first_line: prototype.first_line.into(),
            last_line: prototype.last_line.into(),
            upvalues: prototype.upvalues.len(),
            parameters: prototype.parameters,
            is_vararg: prototype.is_vararg,
        }
    }

    pub fn short_source(&self) -> Vec<u8> {
        chunk_id(self.source)
    }
}

/// What is known of a call. [`Lua::function_name`] has its name, which takes longer to find.
pub struct CallInfo {
    pub function: Value,
    /// `None` in a native, and in stripped code.
    pub line: Option<u32>,
    pub is_tail_call: bool,
    /// While its call or return hook runs: the first local that is passed, and their number.
    pub transfer: (usize, usize),
}

impl CallInfo {
    /// The description of a function that is not being called.
    pub fn idle(function: Value) -> Self {
        Self { function, line: None, is_tail_call: false, transfer: (0, 0) }
    }
}

impl Lua {
    pub fn call_info(&self, level: usize) -> Option<CallInfo> {
        self.level(level).map(|frame| CallInfo {
            function: frame.function(),
            line: frame.line(),
            is_tail_call: frame.has(Flags::TAIL),
            transfer: if frame.has(Flags::IN_HOOK) { self.hook_transfer() } else { (0, 0) },
        })
    }

    /// The set of lines on which `function` has code; `None` for a native.
    pub fn active_lines(&self, function: Value) -> Result<Option<Gc<Table>>> {
        let Some(closure) = function.as_closure() else { return Ok(None) };
        let table = self.new_table(0, 0)?;
        closure
            .code
            .prototype
            .lines
            .iter()
            .try_for_each(|&line| self.raw_set(table, i64::from(line), true))?;
        Ok(Some(table))
    }
}
