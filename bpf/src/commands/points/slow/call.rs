//! One slow call, in the shape of its JSON.

use std::rc::Rc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::Serialize;
use vmtrace_provider::points::{self, Times};

use crate::model::{Call, Identity, Text, identity_of};
use crate::render::SCHEMA;
use crate::runtime::provider::watched::Unfinished;

/// The most callers of an unfinished call, which is what a VM gives for one that has ended.
const MOST_FRAMES: usize = 48;

#[derive(Serialize)]
pub struct SlowCall {
    schema: u32,
    /// When it ended, or was found.
    pub unix_ns: u64,
    pub os_pid: i32,
    pub process: u64,
    pub coroutine: u64,
    #[serde(flatten)]
    pub function: Identity,
    pub ending: Ending,
    pub wall_ns: u64,
    #[serde(flatten)]
    pub progress: Progress,
    pub arguments: Vec<Argument>,
    /// The callers, innermost first.
    pub frames: Vec<Identity>,
    pub omitted_frames: u64,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Return,
    Error,
    Closed,
    Unfinished,
}

/// What is known of a call that has ended, or only of one that has not.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Progress {
    Ended {
        #[serde(flatten)]
        parts: Parts,
        cause: Cause,
        hottest: Option<Spot>,
        values: Vec<Shown>,
    },
    Unfinished {
        state: String,
        at: Option<Spot>,
    },
}

/// The parts of a call's wall time, which sum to it.
#[derive(Clone, Copy, Serialize)]
pub struct Parts {
    run_ns: u64,
    gc_ns: u64,
    yielded_ns: u64,
    sched_ns: u64,
    waiting_ns: u64,
}

/// One of those parts.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Run,
    Gc,
    Yielded,
    Sched,
    Waiting,
}

impl Parts {
    fn new(Times { wall_ns, gc_ns, yielded_ns, sched_ns, waiting_ns }: Times) -> Self {
        let run_ns = [gc_ns, yielded_ns, sched_ns, waiting_ns]
            .into_iter()
            .fold(wall_ns, u64::saturating_sub);
        Self { run_ns, gc_ns, yielded_ns, sched_ns, waiting_ns }
    }

    pub fn largest_first(self) -> [(Cause, u64); 5] {
        let mut parts = [
            (Cause::Run, self.run_ns),
            (Cause::Gc, self.gc_ns),
            (Cause::Yielded, self.yielded_ns),
            (Cause::Sched, self.sched_ns),
            (Cause::Waiting, self.waiting_ns),
        ];
        parts.sort_by_key(|(_, ns)| std::cmp::Reverse(*ns));
        parts
    }
}

/// A line of the call's own frame, and where that has led.
#[derive(Serialize)]
pub struct Spot {
    #[serde(flatten)]
    pub place: Identity,
    /// The time at that line, if the call has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wall_ns: Option<u64>,
    /// The innermost native and the innermost Lua function, unless those are the call itself.
    pub callees: Vec<Identity>,
}

impl Spot {
    /// `places` run from the innermost to the call's own.
    fn new(mut places: Vec<Identity>, wall_ns: Option<u64>) -> Option<Self> {
        Some(Self { place: places.pop()?, wall_ns, callees: places })
    }
}

#[derive(Serialize)]
pub struct Argument {
    /// It is `...` for an extra argument, an argument of a native, and in stripped code.
    pub name: Text,
    #[serde(rename = "type")]
    pub kind: Text,
    pub value: Text,
    /// Whether it is a table that was too large to copy on entry, and is shown as it was at the end.
    pub late: bool,
}

impl From<points::Argument> for Argument {
    fn from(points::Argument { name, kind, value, is_late }: points::Argument) -> Self {
        let name = if name.is_empty() { "...".into() } else { Text::from(&name) };
        Self { name, kind: (&kind).into(), value: (&value).into(), late: is_late }
    }
}

/// What an expression of `--show` gave.
#[derive(Serialize)]
pub struct Shown {
    pub expression: Text,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Value(Text),
    Error(Text),
}

impl SlowCall {
    pub fn ended(os_pid: i32, call: points::SlowCall, expressions: &[String]) -> Self {
        let parts = Parts::new(call.times);
        let hottest =
            Spot::new(call.hottest.iter().map(identity_of).collect(), Some(call.hottest_ns));
        let values = expressions.iter().zip(&call.values).map(|(expression, value)| {
            let outcome = match value {
                Ok(value) => Outcome::Value(value.into()),
                Err(error) => Outcome::Error(error.into()),
            };
            Shown { expression: expression.into(), outcome }
        });
        let (cause, values) = (parts.largest_first()[0].0, values.collect());
        Self {
            schema: SCHEMA,
            unix_ns: call.unix_ns,
            os_pid,
            process: call.process,
            coroutine: call.coroutine,
            function: identity_of(&call.function),
            ending: match call.ending {
                points::Ending::Returned => Ending::Return,
                points::Ending::Error => Ending::Error,
                points::Ending::Closed => Ending::Closed,
            },
            wall_ns: call.times.wall_ns,
            progress: Progress::Ended { parts, cause, hottest, values },
            arguments: call.arguments.into_iter().map(Argument::from).collect(),
            frames: call.callers.frames.iter().map(identity_of).collect(),
            omitted_frames: call.callers.omitted,
        }
    }

    pub fn unfinished(os_pid: i32, call: Unfinished) -> Self {
        let place = |frame: &Rc<Call>| Identity {
            line: frame.line,
            path: Text::default(),
            ..frame.function.clone()
        };
        let at = call.inside.split_last().and_then(|(own, inner)| {
            let native = inner.first().filter(|frame| frame.function.is_native());
            let lua = inner.iter().find(|frame| !frame.function.is_native());
            Spot::new(native.into_iter().chain(lua).chain([own]).map(place).collect(), None)
        });
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            schema: SCHEMA,
            unix_ns: now.as_nanos() as u64,
            os_pid,
            process: call.process,
            coroutine: call.id.0,
            function: call.function,
            ending: Ending::Unfinished,
            wall_ns: call.wall_ns,
            progress: Progress::Unfinished { state: call.state, at },
            arguments: call.arguments.into_iter().map(Argument::from).collect(),
            frames: call.callers.iter().take(MOST_FRAMES).map(place).collect(),
            omitted_frames: call.callers.len().saturating_sub(MOST_FRAMES) as u64,
        }
    }
}
