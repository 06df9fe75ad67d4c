//! The events that a trace keeps, which are bounded in number and may be bounded in age.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Ending, Event, What};

pub struct Window {
    /// In order of arrival, which is within a moment of the order of time.
    events: VecDeque<Event>,
    most_events: usize,
    /// For a flight recorder: how far back it reaches.
    length_ns: Option<u64>,
    /// Every event between these two times is kept.
    complete: Range<u64>,
    has_overflowed: bool,
}

impl Window {
    pub fn new(most_events: usize, length_ns: Option<u64>) -> Self {
        let events = VecDeque::new();
        Self { events, most_events, length_ns, complete: 0..u64::MAX, has_overflowed: false }
    }

    /// Keeps nothing after this time. Calls that are under way then are kept as unfinished.
    pub fn stop_at(&mut self, end: u64) {
        self.complete.end = self.complete.end.min(end);
    }

    /// Adds an event. When there is no room, a flight recorder drops its oldest event, and any
    /// other window stops.
    pub fn add(&mut self, mut event: Event) {
        if self.length_ns.is_none() && self.events.len() >= self.most_events && !self.has_overflowed
        {
            self.has_overflowed = true;
            self.stop_at(event.at.saturating_sub(1));
        }
        if event.at > self.complete.end {
            if let What::Call { start, ending, .. } = &mut event.what
                && *start < self.complete.end
            {
                (event.at, *ending) = (self.complete.end, Ending::Unfinished);
                self.events.push_back(event);
            }
            return;
        }
        if let Some(length_ns) = self.length_ns {
            let start = event.at.saturating_sub(length_ns);
            while self.events.pop_front_if(|oldest| oldest.at < start).is_some() {}
            if self.events.len() >= self.most_events {
                let oldest = self.events.pop_front().map_or(0, |oldest| oldest.at);
                (self.complete.start, self.has_overflowed) =
                    (self.complete.start.max(oldest), true);
            }
        }
        self.events.push_back(event);
    }

    /// Whether an event has been dropped for want of room.
    pub fn has_overflowed(&self) -> bool {
        self.has_overflowed
    }

    /// Whether it has stopped for want of room, which a flight recorder never does.
    pub fn is_full(&self) -> bool {
        self.has_overflowed && self.length_ns.is_none()
    }

    /// The part of a trace's span that the window has kept, and its events in order of time.
    pub fn finish(self, trace: Range<u64>) -> (Range<u64>, Vec<Event>) {
        let end = trace.end.min(self.complete.end);
        let reach = self.length_ns.map_or(0, |length_ns| end.saturating_sub(length_ns));
        let start = trace.start.max(self.complete.start).max(reach).min(end);
        let mut events = Vec::from(self.events);
        events.retain(|event| (start..=end).contains(&event.at));
        events.sort_by_key(|event| event.at);
        (start..end, events)
    }
}
