//! Debian's own interpreters, which are stripped and have no probes.

use std::path::PathBuf;
use std::process::Command;

use crate::{lua_command, paths};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stock {
    Lua51,
    Lua52,
    Lua53,
    Lua54,
    /// From Debian's testing suite.
    Lua55,
    /// The distribution's LuaJIT, which in Debian 12 is upstream's.
    Luajit,
    /// Debian 13's LuaJIT, which is OpenResty's.
    OpenResty,
}

impl Stock {
    pub const ALL: [Self; 7] = [
        Self::Lua51,
        Self::Lua52,
        Self::Lua53,
        Self::Lua54,
        Self::Lua55,
        Self::Luajit,
        Self::OpenResty,
    ];

    pub fn is_luajit(self) -> bool {
        matches!(self, Self::Luajit | Self::OpenResty)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Lua51 => "lua5.1",
            Self::Lua52 => "lua5.2",
            Self::Lua53 => "lua5.3",
            Self::Lua54 => "lua5.4",
            Self::Lua55 => "lua5.5",
            Self::Luajit | Self::OpenResty => "luajit",
        }
    }

    /// The launcher of `tools/unpack-servers` that starts it, unless it is installed.
    fn launcher(self) -> Option<PathBuf> {
        match self {
            Self::Lua55 => Some(paths::unpacked("newest-lua")),
            Self::OpenResty => Some(paths::unpacked("servers")),
            _ => None,
        }
    }

    /// The program that starts it.
    pub fn path(self) -> PathBuf {
        self.launcher().unwrap_or_else(|| self.name().into())
    }

    pub fn command(self) -> Command {
        let mut command = lua_command(self.path());
        command.args(self.launcher().map(|_| self.name()));
        command
    }
}
