//! Trace points: what `vmtrace` asks of `vmlua` in a slot's payload, and what comes back.
//!
//! Whatever can happen millions of times comes back as a [`Tally`] in a batch, and is summed in the
//! kernel. Whatever has text comes back as a [`Message`]. This is private to the two programs: any
//! change but an addition at the end needs a new [`VERSION`], and leaves [`Message::OtherVersion`]
//! first.

#![allow(missing_docs)]

mod inquiry;
mod outbox;
mod watched;

use serde::{Deserialize, Serialize};

pub use inquiry::{Argument, By, Ending, Frame, Inquiry, Raised, SlowCall, Stack, Times, key};
pub use outbox::{Outbox, Peeker};
pub use watched::{Copied, ValueKind, WatchLayout, WatchedCall, WatchedCalls};

/// The first byte of a payload that has an [`Inquiry`].
pub const VERSION: u8 = 2;
/// The first byte of any other payload, which VMs of the first release take too.
const WITHOUT_INQUIRY: u8 = 1;

/// The most bytes in an encoded [`Message`]; `programs/messages.h` has the same number.
pub const MESSAGE_LIMIT: usize = 12 << 10;

/// The most bytes in a packet of several messages.
pub const SHARED_PACKET: usize = 2500;

/// A tracer's request for trace points, which is the payload of its slot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub points: Vec<Point>,
    /// Report each line of each file when it first runs.
    pub coverage: bool,
    /// It is encoded before the rest, if there is one.
    #[serde(skip)]
    pub inquiry: Option<Inquiry>,
}

/// One line to watch, and what to do when it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// The end of a path, in whole components.
    pub file: Vec<u8>,
    /// The real path of the file that the user's name leads to, if that does not end in `file`.
    #[serde(skip)]
    pub real_path: Option<Vec<u8>>,
    pub line: u32,
    pub action: Action,
    /// The value to log or measure, or the key of a span.
    pub expression: Option<String>,
    pub condition: Option<String>,
    /// How many [`Message::Event`]s it may send in a second.
    pub rate: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Count,
    Log,
    Measure,
    StartSpan,
    EndSpan,
}

/// What the VM tells the tracer in text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// The VM knows only this version.
    OtherVersion(u8),
    /// The order is in force.
    Ready,
    /// The order has an expression, and the VM's operator allows none.
    ExpressionsOff,
    SyntaxError {
        expression: String,
        problem: Vec<u8>,
    },
    /// A file has the name that a point gives.
    Matched {
        point: u32,
        file: File,
        finding: Finding,
    },
    /// A file has the last part of the name that a point gives, in another folder.
    Namesake {
        path: Vec<u8>,
    },
    /// The values of a logged expression, or the error of any expression.
    Event {
        unix_ns: u64,
        process: u64,
        coroutine: u64,
        values: Result<Vec<Vec<u8>>, Vec<u8>>,
    },
    /// The address of the [`Outbox`] in which `Called` and `Ran` wait. This message and those down to
    /// `Ran` are for coverage.
    Outbox {
        address: u64,
    },
    /// Gives a file its number.
    File {
        number: u32,
        file: File,
    },
    Function {
        file: u32,
        id: u64,
        name: Vec<u8>,
        line: u32,
    },
    /// Some of the lines that have code.
    Lines {
        file: u32,
        lines: Vec<u32>,
    },
    Called {
        file: u32,
        id: u64,
    },
    Ran {
        file: u32,
        line: u32,
    },
    /// The name of a chunk only looks like a path, and the file may not exist.
    Guessed {
        file: u32,
    },
    /// Gives a number to a value of [`By::expression`].
    Key {
        number: u16,
        text: Vec<u8>,
    },
    /// Gives a number to a line that raises errors.
    Site {
        number: u16,
        place: Frame,
    },
    Raised(Box<Raised>),
    Slow(Box<SlowCall>),
    /// How to read the calls that are watched for [`Inquiry::Slow`].
    Watching(WatchLayout),
    /// The VM's operator allows no arguments and no error values to be shown.
    ValuesWithheld,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    /// The name that the program gave the chunk.
    pub name: Vec<u8>,
    /// The absolute path, if the chunk came from a file.
    pub path: Vec<u8>,
}

/// Whether a point's line has code in a file that matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Finding {
    Code,
    /// The line has no code, and these are the nearest lines that have some. That is not certain
    /// while the VM has seen only functions that lie beside the line.
    NoCode {
        before: Option<u32>,
        after: Option<u32>,
        is_certain: bool,
    },
}

impl Order {
    pub fn encode(&self) -> Vec<u8> {
        // The real paths come last, where a VM that does not know of them ignores them.
        let points = self.points.iter().enumerate();
        let real_paths: Vec<_> =
            points.filter_map(|(index, point)| Some((index, point.real_path.as_ref()?))).collect();
        let payload = match &self.inquiry {
            Some(inquiry) => postcard::to_extend(&(inquiry, self, real_paths), vec![VERSION]),
            None => postcard::to_extend(&(self, real_paths), vec![WITHOUT_INQUIRY]),
        };
        payload.expect("a vector takes any order")
    }

    /// Reads a payload, or gives `None` if it is of another version.
    pub fn decode(payload: &[u8]) -> Option<Self> {
        let (inquiry, rest) = match payload.split_first()? {
            (&WITHOUT_INQUIRY, rest) => (None, rest),
            (&VERSION, rest) => {
                postcard::take_from_bytes(rest).map(|(it, rest)| (Some(it), rest)).ok()?
            }
            _ => return None,
        };
        let (mut order, rest): (Self, _) = postcard::take_from_bytes(rest).ok()?;
        for (index, path) in postcard::from_bytes::<Vec<(usize, _)>>(rest).unwrap_or_default() {
            order.points.get_mut(index)?.real_path = Some(path);
        }
        Some(Self { inquiry, ..order })
    }

    /// The text of every expression that the VM is to evaluate.
    pub fn expressions(&self) -> impl Iterator<Item = &String> {
        let at_points = self.points.iter().flat_map(|it| it.expression.iter().chain(&it.condition));
        at_points.chain(match &self.inquiry {
            Some(Inquiry::By(by)) => std::slice::from_ref(&by.expression),
            Some(Inquiry::Slow { expressions, .. }) => expressions,
            _ => &[],
        })
    }
}

impl Message {
    /// Adds it to a packet, which holds any number of messages.
    pub fn append_to(&self, packet: &mut Vec<u8>) {
        *packet =
            postcard::to_extend(self, std::mem::take(packet)).expect("a vector takes any message");
    }

    /// Takes the first message off a packet. `None` if that is garbled.
    pub fn take_from(packet: &mut &[u8]) -> Option<Self> {
        let (message, rest) = postcard::take_from_bytes(packet).ok()?;
        *packet = rest;
        Some(message)
    }
}

/// What became of one hit of a point. Each hit has exactly one of the first six.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// It was counted or logged, or it started a span, or ended one: the value is the span's length.
    Done,
    /// The condition was false.
    Filtered,
    /// It was over the rate.
    Skipped,
    /// An expression failed.
    Failed,
    /// No span was open for it to end.
    Unmatched,
    /// The values are those of [`Scale::split`].
    Measured(Scale),
    /// The VM had no room for an open span, or for a function's coverage.
    Lost,
}

/// What a record counts: the hits of one point that had one outcome. It is encoded as the id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tally {
    pub point: u16,
    pub outcome: Outcome,
}

impl Tally {
    pub fn id(self) -> u64 {
        let (code, scale) = match self.outcome {
            Outcome::Done => (0, Scale::default()),
            Outcome::Filtered => (1, Scale::default()),
            Outcome::Skipped => (2, Scale::default()),
            Outcome::Failed => (3, Scale::default()),
            Outcome::Unmatched => (4, Scale::default()),
            Outcome::Measured(scale) => (5, scale),
            Outcome::Lost => (6, Scale::default()),
        };
        let ([low, high], Scale { page, is_negative, is_whole }) =
            (self.point.to_le_bytes(), scale);
        u64::from_le_bytes([low, high, code, page as u8, is_negative.into(), is_whole.into(), 0, 0])
    }

    pub fn from_id(id: u64) -> Option<Self> {
        let [low, high, code, page, sign, whole, 0, 0] = id.to_le_bytes() else { return None };
        let scale = Scale { page: page as i8, is_negative: sign != 0, is_whole: whole != 0 };
        let outcomes = [
            Outcome::Done,
            Outcome::Filtered,
            Outcome::Skipped,
            Outcome::Failed,
            Outcome::Unmatched,
            Outcome::Measured(scale),
            Outcome::Lost,
        ];
        let outcome = *outcomes.get(usize::from(code))?;
        Some(Self { point: u16::from_le_bytes([low, high]), outcome })
    }
}

/// The kernel's histograms hold unsigned integers. So a number is split into a magnitude of 28 to
/// 43 bits, and a scale that has a histogram to itself. Buckets then fit any finite number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scale {
    /// The magnitude counts units of 2 to the power of 16 times this.
    pub page: i8,
    pub is_negative: bool,
    /// The number has no fraction.
    pub is_whole: bool,
}

impl Scale {
    /// The width of the low half of a magnitude. A record has both halves, whose sums cannot
    /// overflow.
    pub const LOW_BITS: u32 = 22;

    /// The scale of a finite number, and a record's values: the magnitude and its two halves.
    pub fn split(number: f64) -> (Self, [u64; 3]) {
        let exponent = (number.abs().to_bits() >> 52) as i32 - 1023;
        let page = (exponent - 27).div_euclid(16) as i8;
        let scale = Self { page, is_negative: number < 0.0, is_whole: number.fract() == 0.0 };
        let magnitude = (number.abs() / scale.half_unit() / scale.half_unit()) as u64;
        (scale, [magnitude, magnitude >> Self::LOW_BITS, magnitude % (1 << Self::LOW_BITS)])
    }

    /// The number that has this magnitude.
    pub fn join(self, magnitude: f64) -> f64 {
        let number = magnitude * self.half_unit() * self.half_unit();
        if self.is_negative { -number } else { number }
    }

    /// The unit's square root, which is a normal float even where the unit is not.
    fn half_unit(self) -> f64 {
        256_f64.powi(self.page.into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::num::f64::{NEGATIVE, NORMAL, POSITIVE, ZERO};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn a_number_survives_its_record(number in POSITIVE | NEGATIVE | NORMAL | ZERO, point: u16) {
            let (scale, [magnitude, high, low]) = Scale::split(number);
            let tally = Tally { point, outcome: Outcome::Measured(scale) };
            prop_assert_eq!(Tally::from_id(tally.id()), Some(tally));
            prop_assert!(magnitude < 1 << 43 && magnitude == high << Scale::LOW_BITS | low);
            prop_assert!((scale.join(magnitude as f64) - number).abs() <= number.abs() * 1e-8);
        }

        #[test]
        fn any_bytes_decode_or_are_refused(kind in 0..20u8, rest: Vec<u8>) {
            if let Some(message) = Message::take_from(&mut &[&[kind], &*rest].concat()[..]) {
                let mut packet = Vec::new();
                (0..2).for_each(|_| message.append_to(&mut packet));
                let mut rest = &packet[..];
                let found = [(); 3].map(|()| Message::take_from(&mut rest));
                prop_assert_eq!(found, [Some(message.clone()), Some(message), None]);
            }
        }
    }
}
