//! Where calls have got to, as a debugger reports it.

use vmtrace_provider::Function;

use super::functions::with_frame;
use crate::core::object::Gc;
use crate::core::state::{Frame, Lua};

/// The most frames in a [`Backtrace`].
const DEEPEST: usize = 48;

/// A function, and the line that a call of it has reached; 0 in a native.
#[derive(Clone)]
pub struct Place {
    pub function: Function,
    pub line: u32,
}

impl Place {
    pub(super) fn of(frame: &Frame) -> Option<Self> {
        let line = frame.line().unwrap_or(0);
        with_frame(frame, |function| Self { function: function.clone(), line })
    }
}

/// The innermost calls of a stack that goes on through the resumers of its coroutine.
#[derive(Default)]
pub struct Backtrace {
    pub places: Vec<Place>,
    pub omitted: usize,
}

impl Backtrace {
    /// The stack from the frame of `lua` at `depth` outwards.
    pub(super) fn of(lua: &Lua, depth: usize) -> Self {
        let places: Vec<_> =
            frames_outwards(lua, depth).filter_map(Place::of).take(DEEPEST).collect();
        let all = depth + resumers(lua).map(|resumer| resumer.depth()).sum::<usize>();
        Self { omitted: all - places.len(), places }
    }
}

/// The coroutines that wait for `lua`, innermost first.
pub(super) fn resumers(lua: &Lua) -> impl Iterator<Item = Gc<Lua>> + use<> {
    std::iter::successors(lua.resumer(), |resumer| resumer.resumer())
}

/// The frames of `lua` from `depth` outwards, and then those of its resumers.
pub(super) fn frames_outwards(lua: &Lua, depth: usize) -> impl Iterator<Item = &Frame> {
    let outer = resumers(lua).flat_map(|resumer| resumer.borrow().frames()[1..].iter().rev());
    lua.frames()[..=depth][1..].iter().rev().chain(outer)
}

/// The innermost of those frames that is a Lua function's. What a native does is placed there.
pub(super) fn lua_frame(lua: &Lua, depth: usize) -> Option<&Frame> {
    frames_outwards(lua, depth).find(|frame| frame.code().is_some())
}
