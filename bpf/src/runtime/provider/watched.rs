//! Reads the watched calls that have not ended, with the arguments that the VM copied on entry.
//!
//! A call may end, and its copies be freed, at any point of this. So a call is kept only if it is still
//! there once all its parts have been read.

use std::collections::HashSet;
use std::rc::Rc;

use vmtrace_provider::layout::{OpenCall, Process, ProcessState};
use vmtrace_provider::points::{
    Argument, Copied, ValueKind, WatchLayout, WatchedCall, WatchedCalls,
};

use super::{Lease, Reader};
use crate::model::{Call, Identity};
use crate::os::ReadResult;

const WHAT: &str = "list of watched calls";
/// The length at which a string is cut.
const LONGEST_TEXT: usize = 200;
/// No sound VM copies more values for one call.
const MOST_VALUES: usize = 256;

/// What tells one call from every other in its VM: its coroutine, and when it began.
pub type CallId = (u64, u64);

pub struct Unfinished {
    pub id: CallId,
    pub process: u64,
    pub function: Identity,
    pub wall_ns: u64,
    /// `yielded`, or else the state of the process.
    pub state: String,
    pub arguments: Vec<Argument>,
    /// The call's own frame and the frames inside it, and those outside it. Both are innermost first.
    pub inside: Vec<Rc<Call>>,
    pub callers: Vec<Rc<Call>>,
}

/// Which calls to read.
pub struct Search<'a> {
    pub layout: &'a WatchLayout,
    pub least_ns: u64,
    /// The calls that earlier searches have found. Those that have ended are removed.
    pub known: &'a mut HashSet<CallId>,
    /// How many calls to read in full.
    pub most: usize,
}

impl Search<'_> {
    /// Returns the new calls of at least `least_ns`, and how many more there were than `most`.
    pub fn run(&mut self, lease: &Lease) -> ReadResult<(Vec<Unfinished>, u64)> {
        let Some(since) = lease.accepted_at()? else { return Ok((Vec::new(), 0)) };
        let mut reader = lease.vm.reader()?;
        let (timelines, now) = (reader.open_calls()?, lease.vm.now(&reader.root));
        let is_old = |started: u64| (since..=now.saturating_sub(self.least_ns)).contains(&started);
        let is_ours =
            |call: &&OpenCall| call.audience >> lease.slot & 1 != 0 && is_old(call.started);
        let (mut open, mut processes, mut coroutines) =
            (HashSet::new(), HashSet::new(), HashSet::new());
        for (timeline, calls) in timelines.iter().map(|it| (&it.timeline, &it.calls)) {
            for id in calls.iter().filter(is_ours).map(|call| (timeline.id, call.started)) {
                open.insert(id);
                if !self.known.contains(&id) {
                    processes.insert(timeline.process);
                    coroutines.insert(timeline.id);
                }
            }
        }
        self.known.retain(|id| open.contains(id));
        let (mut found, mut skipped) = (Vec::new(), 0);
        if processes.is_empty() {
            return Ok((found, skipped));
        }
        for (address, process) in
            reader.processes()?.iter().filter(|it| processes.contains(&it.1.id))
        {
            let process = reader.with_state(*address, process);
            let all = reader.coroutines(&process).unwrap_or_default();
            for (address, coroutine) in all.iter().filter(|it| coroutines.contains(&it.1.id)) {
                for call in self.calls(&mut reader, *address).unwrap_or_default().0 {
                    let id = (coroutine.id, call.started);
                    if !open.contains(&id) || self.known.contains(&id) {
                        continue;
                    }
                    if found.len() >= self.most {
                        skipped += 1;
                    } else if let Ok(Some(call)) =
                        self.read(&mut reader, &process, *address, id, now)
                    {
                        found.push(call);
                    } else {
                        continue;
                    }
                    self.known.insert(id);
                }
            }
        }
        Ok((found, skipped))
    }

    /// The watched calls of the coroutine at `address`, and the address of their values.
    fn calls(
        &self,
        reader: &mut Reader<'_>,
        address: usize,
    ) -> ReadResult<(Vec<WatchedCall>, usize)> {
        let list: usize = reader.read(address.wrapping_add(self.layout.calls_offset))?;
        let WatchedCalls { calls, count, values } = reader.read(list)?;
        Ok((reader.array(WHAT, calls, count, self.layout.call_size)?, values))
    }

    fn read(
        &self,
        reader: &mut Reader<'_>,
        process: &Process,
        address: usize,
        id @ (coroutine, started): CallId,
        now: u64,
    ) -> ReadResult<Option<Unfinished>> {
        let (calls, values) = self.calls(reader, address)?;
        let Some(call) = calls.into_iter().find(|call| call.started == started) else {
            return Ok(None);
        };
        let first = values.wrapping_add(call.first_value as usize * size_of::<Copied>());
        let count = (call.end_value.saturating_sub(call.first_value) as usize).min(MOST_VALUES);
        let copies = reader.array::<Copied>(WHAT, first, count, size_of::<Copied>())?;
        let arguments =
            Copied::arguments(&copies).map(|(copy, fields)| self.argument(reader, copy, fields));
        let arguments = arguments.collect::<ReadResult<_>>()?;

        let chain = reader.chain(process).unwrap_or_default().coroutines;
        let (mut frames, outer, state) =
            match chain.iter().position(|(link, _)| link.id == coroutine) {
                Some(index) => {
                    let outer = chain[..index].iter().map(|(_, calls)| calls.len()).sum();
                    let state = ProcessState::from_code(process.state).map(ProcessState::name);
                    (chain.into_iter().flat_map(|(_, calls)| calls).collect(), outer, state)
                }
                None => {
                    let frames = reader.frames(address)?;
                    (reader.calls(&frames)?, 0, Some("yielded".into()))
                }
            };
        let mut inside =
            frames.split_off((outer + call.depth as usize).saturating_sub(1).min(frames.len()));
        inside.reverse();
        frames.reverse();
        let (calls_after, values_after) = self.calls(reader, address)?;
        Ok((calls_after.contains(&call) && values_after == values).then(|| Unfinished {
            id,
            process: process.id,
            function: reader.identity(call.function),
            wall_ns: now.saturating_sub(started),
            state: state.unwrap_or_default(),
            arguments,
            inside,
            callers: frames,
        }))
    }

    fn argument(
        &self,
        reader: &mut Reader<'_>,
        copy: &Copied,
        fields: Option<&[Copied]>,
    ) -> ReadResult<Argument> {
        let name = read_text(reader, copy.key as usize, copy.name_length as usize)?;
        let (kind, mut value) = self.show(reader, copy.tag, copy.payload)?;
        if let Some(fields) = fields {
            let mut entries = Vec::new();
            for field in fields {
                let key = self.show(reader, field.key_tag, field.key)?;
                entries.push((key, self.show(reader, field.tag, field.payload)?));
            }
            value = table_text(entries);
        }
        Ok(Argument { name, kind: kind.into(), value, is_late: false })
    }

    fn show(&self, reader: &mut Reader<'_>, tag: u8, payload: u64) -> ReadResult<Shown<'_>> {
        let (kind, text) = match self.layout.tags.get(usize::from(tag)) {
            None | Some(ValueKind::Nil) => ("nil", "nil".into()),
            Some(ValueKind::Boolean(truth)) => ("boolean", truth.to_string()),
            Some(ValueKind::Integer) => ("number", (payload as i64).to_string()),
            Some(ValueKind::Float) => ("number", format!("{:?}", f64::from_bits(payload))),
            Some(ValueKind::Table) => ("table", "{...}".into()),
            Some(ValueKind::Other(kind)) => (kind.as_str(), format!("{kind}: {payload:#x}")),
            Some(ValueKind::String) => {
                let at = |offset: usize| (payload as usize).wrapping_add(offset);
                let length = reader.read(at(self.layout.length_offset))?;
                return Ok(("string", read_text(reader, at(self.layout.bytes_offset), length)?));
            }
        };
        Ok((kind, text.into()))
    }
}

/// The type of a value, and its text.
type Shown<'a> = (&'a str, Vec<u8>);

fn read_text(reader: &mut Reader<'_>, address: usize, length: usize) -> ReadResult<Vec<u8>> {
    let mut text = reader.array(WHAT, address, length.min(LONGEST_TEXT), 1)?;
    text.extend(if length > LONGEST_TEXT { &b"..."[..] } else { &[] });
    Ok(text)
}

/// A table as the VM would show it: its items in order, and then its fields by name.
fn table_text(mut entries: Vec<(Shown<'_>, Shown<'_>)>) -> Vec<u8> {
    let index = |(kind, key): &Shown<'_>| {
        str::from_utf8(key).ok().filter(|_| *kind == "number")?.parse::<i64>().ok()
    };
    entries.sort_by_cached_key(|(key, _)| (index(key).is_none(), index(key), key.1.clone()));
    let quoted = |(kind, text): &Shown<'_>| match *kind {
        "string" => [b"\"", &text[..], b"\""].concat(),
        _ => text.clone(),
    };
    let is_name = |(kind, key): &Shown<'_>| {
        *kind == "string"
            && key.first().is_some_and(|byte| !byte.is_ascii_digit())
            && key.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
    };
    let entries = (1..).zip(&entries).map(|(position, (key, value))| match index(key) {
        Some(index) if index == position => quoted(value),
        _ if is_name(key) => [&key.1[..], b" = ", &quoted(value)].concat(),
        _ => [b"[", &quoted(key)[..], b"] = ", &quoted(value)].concat(),
    });
    [b"{", &Vec::from_iter(entries).join(&b", "[..])[..], b"}"].concat()
}
