//! One thread's events, from the batches that carry them to the model.
//!
//! A batch may be seen several times, as it fills. Its events are numbered, so each is taken once,
//! and a gap in the numbers is a loss of known size and place.

use std::rc::Rc;

use vmtrace_provider::layout::{self, BATCH_RECORDS, Batch, EventKind, GcKind};

use crate::model::timeline::{Ending, Event, Raised, Switch, UserEvent, Wait, What};
use crate::model::{Identity, Text};

/// Finds the function that has a descriptor at this address, with this low half of an id.
pub type Names<'a> = dyn FnMut(u64, u32) -> Rc<Identity> + 'a;

pub struct Stream {
    worker: u32,
    /// What takes a time from the VM's clock to the timeline's.
    shift_ns: i64,
    /// How many events have been taken or lost.
    taken: u64,
    last_at: u64,
    /// An event that waits for the rest of its text.
    unfinished: Option<(layout::Event, Vec<u8>)>,
}

impl Stream {
    pub fn new(worker: u32, shift_ns: i64) -> Self {
        Self { worker, shift_ns, taken: 0, last_at: 0, unfinished: None }
    }

    pub fn worker(&self) -> u32 {
        self.worker
    }

    /// Whether a batch with this many events written follows what has been taken, with no gap.
    pub fn continues_with(&self, written: u64) -> bool {
        self.taken < written
            && self.taken / BATCH_RECORDS as u64 == (written - 1) / BATCH_RECORDS as u64
    }

    /// Whether a batch with this many events written has any that are new.
    fn is_behind(&self, written: u64) -> bool {
        self.taken < written
    }

    /// Gives the new events of a batch to `keep`.
    pub fn take(&mut self, batch: &Batch, names: &mut Names<'_>, keep: &mut impl FnMut(Event)) {
        if !self.is_behind(batch.written) {
            return;
        }
        let held = (batch.written - 1) as usize % BATCH_RECORDS + 1;
        let first = batch.written - held as u64;
        let events: &[layout::Event] = bytemuck::cast_slice(&batch.records[..held]);
        if self.taken < first {
            self.finish(names, keep);
            let next = events.iter().find(|event| event.kind != EventKind::Text as u8);
            let (start, count) = (self.last_at, first - self.taken);
            let (at, what) =
                (next.map_or(start, |next| self.shifted(*next).at), What::Lost { start, count });
            keep(Event { at, worker: self.worker, process: 0, coroutine: 0, what });
        }
        for event in &events[self.taken.saturating_sub(first) as usize..] {
            if event.kind != EventKind::Text as u8 {
                self.finish(names, keep);
                let event = self.shifted(*event);
                (self.unfinished, self.last_at) =
                    (Some((event, Vec::new())), self.last_at.max(event.at));
            } else if let Some((_, text)) = &mut self.unfinished {
                text.extend_from_slice(&bytemuck::bytes_of(event)[..layout::Event::TEXT_BYTES]);
            }
            let is_whole = |(event, text): &(layout::Event, Vec<u8>)| {
                text.len() >= usize::from(event.text_length)
            };
            if self.unfinished.as_ref().is_some_and(is_whole) {
                self.finish(names, keep);
            }
        }
        self.taken = batch.written;
    }

    /// The event with its times on the timeline's clock.
    fn shifted(&self, event: layout::Event) -> layout::Event {
        let has_start = [EventKind::Call, EventKind::Gc, EventKind::Load].map(|kind| kind as u8);
        let shift = |time: u64| time.wrapping_add_signed(self.shift_ns);
        let value = if has_start.contains(&event.kind) { shift(event.value) } else { event.value };
        layout::Event { at: shift(event.at), value, ..event }
    }

    fn finish(&mut self, names: &mut Names<'_>, keep: &mut impl FnMut(Event)) {
        let Some((event, mut text)) = self.unfinished.take() else { return };
        text.truncate(event.text_length.into());
        if let Some(what) = decode(&event, &text, names) {
            let layout::Event { at, process, coroutine, .. } = event;
            keep(Event { at, worker: self.worker, process, coroutine, what });
        }
    }
}

/// What an event says, or `None` if it has a code that is not known.
fn decode(event: &layout::Event, text: &[u8], names: &mut Names<'_>) -> Option<What> {
    fn by_code<T: Copy>(event: &layout::Event, values: &[T]) -> Option<T> {
        values.get(usize::from(event.detail)).copied()
    }
    let layout::Event { value, subject, subject_id, .. } = *event;
    let mut function = || names(subject, subject_id);
    Some(match EventKind::from_code(event.kind.into())? {
        EventKind::Call => {
            let endings = [Ending::Return, Ending::Error, Ending::TailCall, Ending::Closed];
            What::Call { start: value, function: function(), ending: by_code(event, &endings)? }
        }
        EventKind::Gc => {
            What::Gc { start: value, kind: by_code(event, GcKind::ALL)?, freed_bytes: subject }
        }
        EventKind::Load => What::Load { start: value, file: Rc::new(text.into()) },
        EventKind::Create => What::Create { body: function() },
        EventKind::Switch => {
            use Switch::{End, Resume, Yield};
            let why = by_code(event, &[Resume, Yield, End, End, Resume, End])?;
            What::Switch { from: value, why, body: (subject != 0).then(function) }
        }
        EventKind::Spawn => What::Spawn { child: value, entry: function() },
        EventKind::Scheduled => {
            What::Scheduled { waited_ns: value, name: (subject != 0).then(function) }
        }
        EventKind::Unscheduled => {
            use Wait::{Host, Join, Receive, Sleep, Worker};
            let waits = [Some(Worker), Some(Receive), Some(Sleep), None, Some(Join), Some(Host)];
            What::Unscheduled(by_code(event, &waits)?)
        }
        EventKind::Exit => {
            let status = by_code(event, &["normal", "error", "killed"])?;
            What::Exit { status, reason: text.into() }
        }
        EventKind::Send => What::Send { message: value, to: subject, bytes: subject_id },
        EventKind::Receive => What::Receive { message: value, from: subject, bytes: subject_id },
        EventKind::Error => What::Error(Box::new(Raised {
            function: function(),
            line: value,
            message: text.into(),
        })),
        EventKind::User => {
            let (label, text) = text.split_at(text.len().min(subject as usize));
            let (label, text) = (Text::from(label), Text::from(text));
            What::User(Box::new(UserEvent { label, text, number: value as i64 }))
        }
        EventKind::Text => return None,
    })
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The batch as it is after `written` sends, the n-th of which is at time n.
    fn batch_after(written: u64) -> Batch {
        let mut batch = Batch { written, ..Batch::zeroed() };
        for at in written.saturating_sub(BATCH_RECORDS as u64)..written {
            let event = layout::Event { at, kind: EventKind::Send as u8, ..Default::default() };
            batch.records[at as usize % BATCH_RECORDS] = bytemuck::cast(event);
        }
        batch
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]
        #[test]
        fn each_event_is_taken_once_or_counted_as_lost(looks in prop::collection::vec(0..2000u64, 1..20)) {
            let (mut stream, mut next) = (Stream::new(0, 0), 0);
            for written in &looks {
                stream.take(&batch_after(*written), &mut |_, _| Rc::default(), &mut |event| {
                    next += if let What::Lost { count, .. } = event.what { count } else { 0 };
                    assert_eq!(event.at, next);
                    next += u64::from(matches!(event.what, What::Send { .. }));
                });
            }
            prop_assert_eq!(Some(&next), looks.iter().max());
        }

        #[test]
        fn any_bytes_are_decoded_or_passed_over(words: Vec<[u64; 6]>, written: u64) {
            let mut batch = Batch { written, ..Batch::zeroed() };
            for (record, words) in batch.records.iter_mut().zip(words) {
                let event: layout::Event = bytemuck::cast(words);
                *record = bytemuck::cast(layout::Event { kind: event.kind % 16, detail: event.detail % 8, ..event });
            }
            let mut kept = 0;
            Stream::new(0, 0).take(&batch, &mut |_, _| Rc::default(), &mut |_| kept += 1);
            prop_assert!(kept <= BATCH_RECORDS + 1);
        }
    }
}
