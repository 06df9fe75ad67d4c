//! `vmtrace errors`: counts each error under the line that raised it, and describes the first.

use std::sync::atomic::{AtomicU8, Ordering};

use smallvec::SmallVec;
use vmtrace_provider::points::{Frame, Message, Outcome, Raised, key};

use super::keys::Keys;
use super::tracer::Tracer;
use super::{frames, show};
use crate::core::probes::{self, Catcher, StoppedError};

pub struct ErrorCounter {
    lines: Keys,
    /// For each key, which samples have been sent: bit 1 for a caught error, and bit 0 for another.
    /// It is empty if the tracer wants none.
    sampled: Box<[AtomicU8]>,
}

impl ErrorCounter {
    pub fn new(most_keys: u16, wants_samples: bool, secret: u64) -> Self {
        let samples = if wants_samples { usize::from(most_keys) } else { 0 };
        let sampled = (0..samples).map(|_| AtomicU8::new(0)).collect();
        Self { lines: Keys::new(most_keys, secret), sampled }
    }

    pub fn count(&self, tracer: &Tracer, error: &StoppedError) {
        // The functions on one line share a key. A native that no Lua has called has only a name.
        let (([name, file, path], _), line) = (error.place.function.parts(), error.place.line);
        let mut text = SmallVec::<[u8; 128]>::from_slice(&line.to_le_bytes());
        text.extend_from_slice(file);
        text.extend_from_slice(if line == 0 { name } else { path });
        let number = self.lines.number(&text, |number| {
            tracer.send(&Message::Site { number, place: frames::frame(&error.place) });
        });
        let is_caught = error.is_caught();
        let bit = 1 << u8::from(is_caught);
        let sampled =
            number.checked_sub(key::FIRST).and_then(|it| self.sampled.get(usize::from(it)));
        if sampled.is_some_and(|sent| {
            sent.load(Ordering::Relaxed) & bit == 0
                && sent.fetch_or(bit, Ordering::Relaxed) & bit == 0
        }) {
            tracer.send(&Message::Raised(Box::new(describe(error))));
        }
        tracer.tally_under(number, is_caught.into(), Outcome::Done, [0; 3]);
    }
}

fn describe(error: &StoppedError) -> Raised {
    let catcher = error.catcher().map(|catcher| match catcher {
        Catcher::Native(native, caller) => Frame {
            name: frames::frame(&native).name,
            ..frames::without_path(&caller.unwrap_or(native))
        },
        Catcher::Other(name) => Frame { name: name.into(), ..Frame::default() },
    });
    let stack = frames::stack(&error.backtrace());
    let message = (!probes::withholds_values()).then(|| show::guarded(error.lua, error.value));
    Raised { place: frames::frame(&error.place), catcher, message, stack }
}
