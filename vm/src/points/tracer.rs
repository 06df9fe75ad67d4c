//! One tracer's order, shared by all processes, and what each of its points does when it is hit.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Once};
use std::time::{SystemTime, UNIX_EPOCH};

use vmtrace_provider::layout::Record;
use vmtrace_provider::points::{
    Action, Finding, Inquiry, Message, Order, Outbox, Outcome, SHARED_PACKET, Scale, Tally,
    VERSION, key,
};
use vmtrace_provider::{self as provider, Request};

use super::by::Grouping;
use super::errors::ErrorCounter;
use super::expression::{self, Compiled, Failure, Scope};
use super::files::{File, Files, Full, Outline};
use super::spans::{Key, Spans};
use super::{coverage, show, slow};
use crate::core::probes::{self, SlowCall};
use crate::core::{Lua, lock, sandbox};
use crate::front::bytecode::Prototype;

const SECOND: u64 = 1_000_000_000;
/// The outbox is flushed early at most once in this time, which keeps the cost well under 1%.
const POST_COST: u64 = SECOND / 2000;
const POST_BURST: u64 = 64;

pub struct Tracer {
    request: Arc<Request>,
    /// What the tracer asked for; empty if that was refused.
    pub order: Order,
    files: Files,
    spans: Mutex<Spans>,
    /// For each point, the state of the rate limit on its events.
    empty_at: Vec<AtomicU64>,
    /// The state of the rate limit on slow calls, or on the failures of keys.
    inquiry_empty_at: AtomicU64,
    pub grouping: Option<Grouping>,
    pub errors: Option<ErrorCounter>,
    /// How many functions have been offered for coverage.
    pub functions: AtomicUsize,
    /// The buffer of messages that the tracer can read in place. Only coverage has one.
    outbox: Option<Mutex<Box<Outbox>>>,
    flushes_empty_at: AtomicU64,
}

static ALL: Mutex<Vec<Arc<Tracer>>> = Mutex::new(Vec::new());

extern "C" fn flush_outboxes() {
    for tracer in lock(&ALL).iter() {
        if let Some(outbox) = &tracer.outbox {
            lock(outbox).flush(|packet| tracer.request.send(packet));
        }
    }
}

impl Tracer {
    /// The tracers whose requests are in force.
    pub fn all() -> Vec<Arc<Self>> {
        let mut all = lock(&ALL);
        let mut requests = provider::requests();
        requests.retain(|request| !request.payload().is_empty());
        let is_gone = |tracer: &mut Arc<Self>| {
            let found = requests.iter().position(|request| Arc::ptr_eq(request, &tracer.request));
            found.map(|index| requests.swap_remove(index)).is_none()
        };
        // A process that sleeps holds on to a tracer, but need not hold all its memory.
        for gone in all.extract_if(.., is_gone) {
            gone.files.clear();
            *lock(&gone.spans) = Spans::default();
        }
        all.extend(requests.into_iter().map(|request| Arc::new(Self::accept(request))));
        all.clone()
    }

    fn accept(request: Arc<Request>) -> Self {
        let (order, answer) = match check(request.payload()) {
            Ok(order) => (order, Message::Ready),
            Err(refusal) => (Order::default(), refusal),
        };
        let (grouping, errors) = match &order.inquiry {
            Some(Inquiry::By(by)) => (Some(Grouping::new(by, request.token())), None),
            Some(Inquiry::Errors { most_keys, wants_samples }) => {
                (None, Some(ErrorCounter::new(*most_keys, *wants_samples, request.token())))
            }
            _ => (None, None),
        };
        let tracer = Self {
            request,
            inquiry_empty_at: AtomicU64::new(0),
            grouping,
            errors,
            empty_at: order.points.iter().map(|_| AtomicU64::new(0)).collect(),
            outbox: order.coverage.then(Mutex::default),
            order,
            files: Files::default(),
            spans: Mutex::default(),
            functions: AtomicUsize::new(0),
            flushes_empty_at: AtomicU64::new(0),
        };
        let outbox = tracer.outbox.as_ref().map(|outbox| {
            static AT_EXIT: Once = Once::new();
            // SAFETY: the handler is an ordinary function. It runs before the provider's own.
            AT_EXIT.call_once(|| _ = unsafe { libc::atexit(flush_outboxes) });
            Message::Outbox { address: (&raw const **lock(outbox)).expose_provenance() as u64 }
        });
        let layout = tracer.slow_threshold_ns().map(|_| Message::Watching(probes::watch_layout()));
        let is_withheld = tracer.order.inquiry.is_some() && probes::withholds_values();
        let withheld = is_withheld.then_some(Message::ValuesWithheld);
        tracer.send_all([Some(answer), outbox, layout, withheld].into_iter().flatten());
        tracer
    }

    /// The tracer's place among the subscribers and the keys of a call.
    pub fn slot(&self) -> usize {
        self.request.slot()
    }

    /// How long a call must last to be reported, if the tracer wants slow calls.
    pub fn slow_threshold_ns(&self) -> Option<u64> {
        match self.order.inquiry {
            Some(Inquiry::Slow { threshold_ns, .. }) => Some(threshold_ns),
            _ => None,
        }
    }

    /// Reports a call that has ended, if it is slow for this tracer.
    pub fn report_slow(&self, call: &SlowCall, compiled: &RefCell<Vec<Compiled>>) {
        let Some(Inquiry::Slow { threshold_ns, rate, expressions }) = &self.order.inquiry else {
            return;
        };
        if call.slots >> self.slot() & 1 == 0 || call.times.wall_ns < *threshold_ns {
            return;
        }
        if !within_rate(&self.inquiry_empty_at, SECOND / u64::from(*rate).max(1), SECOND) {
            return self.tally(0, Outcome::Skipped, [0; 3]);
        }
        self.send(&Message::Slow(Box::new(slow::describe(call, expressions, compiled))));
        self.tally(0, Outcome::Done, [0; 3]);
    }

    /// Sends the error of a key's expression, at most once a second.
    #[cold]
    pub fn send_failure(&self, lua: &Lua, failure: Failure) {
        if within_rate(&self.inquiry_empty_at, SECOND, SECOND) {
            self.send_event(lua, Err(failure));
        }
    }

    pub fn send(&self, message: &Message) {
        self.send_all([message]);
    }

    /// Sends messages in as few packets as they fit in, as each packet costs a probe hit.
    pub fn send_all(&self, messages: impl IntoIterator<Item = impl Borrow<Message>>) {
        let mut packet = Vec::with_capacity(64);
        for message in messages {
            let before = packet.len();
            message.borrow().append_to(&mut packet);
            if before > 0 && packet.len() > SHARED_PACKET {
                self.request.send(&packet[..before]);
                packet.drain(..before);
            }
        }
        if !packet.is_empty() {
            self.request.send(&packet);
        }
    }

    /// Sends short messages that may arrive twice. They are buffered only if many come at once.
    pub fn post(&self, messages: impl IntoIterator<Item = Message>) {
        let Some(outbox) = &self.outbox else { return self.send_all(messages) };
        let mut bytes = Vec::new();
        messages.into_iter().for_each(|message| message.append_to(&mut bytes));
        let (mut outbox, send) = (lock(outbox), |packet: &[u8]| self.request.send(packet));
        outbox.add(&bytes, send);
        if !bytes.is_empty()
            && within_rate(&self.flushes_empty_at, POST_COST, POST_BURST * POST_COST)
        {
            outbox.flush(send);
        }
    }

    pub fn tally(&self, point: usize, outcome: Outcome, values: [u64; 3]) {
        self.tally_under(key::NONE, point, outcome, values);
    }

    /// As [`tally`](Self::tally), in the group that has the key `number`.
    pub fn tally_under(&self, number: u16, point: usize, outcome: Outcome, values: [u64; 3]) {
        let id = Tally { point: point as u16, outcome }.id();
        self.request.record(id | u64::from(number) << Record::KEY_SHIFT, values);
    }

    pub fn file_of(&self, prototype: &Prototype) -> Option<Arc<File>> {
        self.files.find(&self.order, prototype).ok()?
    }

    /// Tells the tracer what these functions, and those inside them, mean for its order.
    #[inline(never)]
    pub fn survey(&self, roots: &[&Prototype]) {
        let mut found = Vec::new();
        for &root in roots {
            match self.files.find(&self.order, root) {
                Ok(file) => found.extend(file.map(|file| (file, root))),
                Err(Full) => self.tally(0, Outcome::Lost, [0; 3]),
            }
        }
        found.sort_by_key(|(file, _)| file.number);
        for group in found.chunk_by(|left, right| Arc::ptr_eq(&left.0, &right.0)) {
            let (file, roots) = (&group[0].0, group.iter().map(|&(_, root)| root));
            roots.clone().for_each(|root| coverage::describe(self, file, root));
            if file.is_unreported_namesake.swap(false, Ordering::Relaxed) {
                self.send(&Message::Namesake { path: file.names.path.clone() });
            }
            let mut outline = None;
            for (point, reported) in &file.points {
                let mut reported = lock(reported);
                if *reported == Some(Finding::Code) {
                    continue;
                }
                let outline =
                    outline.get_or_insert_with(|| Outline::of(&roots.clone().collect::<Vec<_>>()));
                let finding = outline.find(self.order.points[*point].line);
                if reported.replace(finding) != Some(finding) {
                    let (point, file) = (*point as u32, file.names.clone());
                    self.send(&Message::Matched { point, file, finding });
                }
            }
        }
    }

    /// Fires a point, whose line is starting in the innermost frame of the scope's coroutine.
    pub fn fire(&self, index: usize, scope: &Scope) {
        let (group, outcome, values) = self.act(index, scope).unwrap_or_else(|failure| {
            if self.may_send(index) {
                self.send_event(scope.call.lua(), Err(failure));
            }
            (key::NONE, Outcome::Failed, [0; 3])
        });
        self.tally_under(group, index, outcome, values);
    }

    /// The number of the key of a hit, if the order takes one at the start or at the end of a span.
    fn group(&self, scope: &Scope, is_at_end: bool) -> Option<u16> {
        let grouping = self.grouping.as_ref().filter(|grouping| grouping.is_at_end == is_at_end);
        grouping.map(|grouping| grouping.of_hit(self, scope))
    }

    /// Returns the hit's key, its outcome, and the values of its record.
    fn act(&self, index: usize, scope: &Scope) -> Result<(u16, Outcome, [u64; 3]), Failure> {
        let (point, lua) = (&self.order.points[index], scope.call.lua());
        if let Some(condition) = &point.condition
            && !scope.evaluate(condition, |values| Ok(expression::first(values).is_truthy()))?
        {
            return Ok((key::NONE, Outcome::Filtered, [0; 3]));
        }
        let text = point.expression.as_deref();
        let outcome = match point.action {
            Action::Count => {
                return Ok((self.group(scope, false).unwrap_or(key::NONE), Outcome::Done, [0; 3]));
            }
            Action::Log if !self.may_send(index) => Outcome::Skipped,
            Action::Log => {
                let shown =
                    scope.evaluate(text.unwrap_or_default(), |values| show::all(lua, values));
                let outcome = if shown.is_ok() { Outcome::Done } else { Outcome::Failed };
                self.send_event(lua, shown);
                outcome
            }
            Action::Measure => {
                let (scale, values) = Scale::split(number(scope, text.unwrap_or_default())?);
                return Ok((key::NONE, Outcome::Measured(scale), values));
            }
            Action::StartSpan => {
                let (key, depth) = span_key(scope, text, self.request.token())?;
                let group = self.group(scope, false).unwrap_or(key::NONE);
                let forgotten = lock(&self.spans).start(key, depth, group, provider::now);
                (0..forgotten).for_each(|_| self.tally(index, Outcome::Lost, [0; 3]));
                Outcome::Done
            }
            Action::EndSpan => {
                let (now, (key, depth)) =
                    (provider::now(), span_key(scope, text, self.request.token())?);
                let Some(start) = lock(&self.spans).end(key, depth) else {
                    return Ok((key::NONE, Outcome::Unmatched, [0; 3]));
                };
                let group = self.group(scope, true).unwrap_or(start.group);
                return Ok((group, Outcome::Done, [now.saturating_sub(start.time), 0, 0]));
            }
        };
        Ok((key::NONE, outcome, [0; 3]))
    }

    /// Whether the point's rate limit allows another event. It allows a burst of one second's
    /// worth.
    fn may_send(&self, index: usize) -> bool {
        let cost = SECOND / u64::from(self.order.points[index].rate.max(1));
        within_rate(&self.empty_at[index], cost, SECOND)
    }

    fn send_event(&self, lua: &Lua, values: Result<Vec<Vec<u8>>, Failure>) {
        let (process, coroutine) = (lua.global().process_id, lua.id);
        self.send(&Message::Event { unix_ns: unix_ns(), process, coroutine, values });
    }
}

pub fn unix_ns() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

/// A leaky bucket: adds `cost` to the time at which the bucket is empty, unless that is then over
/// `burst` away.
fn within_rate(empty_at: &AtomicU64, cost: u64, burst: u64) -> bool {
    let now = provider::now();
    let add = |empty_at: u64| Some(empty_at.max(now) + cost).filter(|&at| at <= now + burst);
    empty_at.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok()
}

/// The order in a payload, or the answer that refuses it.
fn check(payload: &[u8]) -> Result<Order, Message> {
    let order = Order::decode(payload).ok_or(Message::OtherVersion(VERSION))?;
    for text in order.expressions() {
        if probes::withholds_values() {
            return Err(Message::ExpressionsOff);
        }
        expression::check(text).map_err(|problem| Message::SyntaxError {
            expression: text.chars().take(200).collect(),
            problem,
        })?;
    }
    Ok(order)
}

fn number(scope: &Scope, text: &str) -> Result<f64, Failure> {
    let value = scope.evaluate(text, |values| Ok(expression::first(values)))?;
    match value.as_number().and_then(|_| value.to_float()) {
        Some(number) if number.is_finite() => Ok(number),
        Some(_) => Err("the value is not a finite number".into()),
        None => Err(format!("the value is a {}, and not a number", value.type_name()).into()),
    }
}

/// The key of a span, and the depth of the call, by which spans without a key nest.
fn span_key(scope: &Scope, text: Option<&str>, secret: u64) -> Result<(Key, usize), Failure> {
    let lua = scope.call.lua();
    let Some(text) = text else { return Ok((Key::Coroutine(lua.id), lua.depth())) };
    let key = scope.evaluate(text, |values| {
        sandbox::spend_on_text([expression::first(values)])?;
        Ok(Key::of(lua, expression::first(values), secret))
    })?;
    Ok((key.ok_or("the key is nil")?, 0))
}
