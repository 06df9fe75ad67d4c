//! Places and stacks, as messages carry them.

use vmtrace_provider::Function;
use vmtrace_provider::points::{Frame, Stack};

use crate::core::probes::{Backtrace, Place};

/// The bytes for the names in a stack. With the other parts of a message, they stay below
/// [`MESSAGE_LIMIT`](vmtrace_provider::points::MESSAGE_LIMIT).
const STACK_ROOM: usize = 2000;

/// A function, at the line of its definition.
pub fn definition(function: &Function) -> Frame {
    let ([name, file, path], line) = function.parts();
    Frame { name: name.into(), file: file.into(), path: path.into(), line }
}

pub fn frame(place: &Place) -> Frame {
    Frame { line: place.line, ..definition(&place.function) }
}

pub fn without_path(place: &Place) -> Frame {
    Frame { path: Vec::new(), ..frame(place) }
}

pub fn stack(backtrace: &Backtrace) -> Stack {
    let mut room = Some(STACK_ROOM);
    let fits = |frame: &Frame| {
        room = room.and_then(|room| room.checked_sub(frame.name.len() + frame.file.len()));
        room.is_some()
    };
    let frames: Vec<_> = backtrace.places.iter().map(without_path).take_while(fits).collect();
    Stack { omitted: (backtrace.omitted + backtrace.places.len() - frames.len()) as u64, frames }
}
