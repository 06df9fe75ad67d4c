//! Reports the heap's samples of allocations, and follows them until they die.
//!
//! Some handlers allocate without saving their `pc`, and save it only if a collection is due. So their
//! samples wait for the safepoint that ends the instruction, which the heap then calls for.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use vmtrace_provider::Function;
use vmtrace_provider::allocations::{self, Subscribers, Token};
use vmtrace_provider::layout::{Allocation, ObjectType};

use super::functions::with_frame;
use crate::core::heap::sampler::{Fate, Gap, Observer, Part, Resize, Sample};
use crate::core::object::{Gc, Header, Kind};
use crate::core::sandbox;
use crate::core::state::Global;

/// The address of a sample's object, and the sample's serial number.
type Key = (usize, u64);

struct Followed {
    object: Gc<Header>,
    /// The part that grew, and its size before.
    growth: Option<(Part, usize)>,
    _token: Token,
}

/// The samples of one process.
pub(super) struct Samples {
    /// The process, whose heap owns this.
    global: *const Global,
    subscribers: RefCell<Subscribers>,
    waiting: RefCell<Vec<Allocation>>,
    followed: RefCell<BTreeMap<Key, Followed>>,
    /// The followed samples that a minor collection may free.
    young: RefCell<Vec<Key>>,
}

/// Starts or stops sampling. Samples that a tracer follows outlast the changes of other tracers.
pub(super) fn follow_tracers(global: &Global) {
    let present = global.trace.samples.borrow().upgrade();
    match (present, Subscribers::now()) {
        (None, None) => {}
        (Some(_), None) => global.heap.set_observer(None),
        (Some(samples), Some(subscribers)) => {
            if !subscribers.follows() {
                samples.followed.take();
                samples.young.take();
            }
            samples.subscribers.replace(subscribers);
        }
        (None, Some(subscribers)) => {
            let (waiting, followed, young) = Default::default();
            let samples = Rc::new(Samples {
                global,
                subscribers: subscribers.into(),
                waiting,
                followed,
                young,
            });
            global.trace.samples.replace(Rc::downgrade(&samples));
            global.heap.set_observer(Some(samples));
        }
    }
}

fn type_of(kind: Kind) -> ObjectType {
    match kind {
        Kind::Table | Kind::Free | Kind::Loan => ObjectType::Table,
        Kind::ShortString | Kind::LongString => ObjectType::String,
        Kind::Closure | Kind::NativeClosure | Kind::Upvalue => ObjectType::Function,
        Kind::Userdata => ObjectType::Userdata,
        Kind::Coroutine => ObjectType::Thread,
        Kind::Code => ObjectType::Code,
    }
}

impl Samples {
    fn global(&self) -> &Global {
        // SAFETY: a process never moves, and outlives its heap's observer.
        unsafe { &*self.global }
    }

    fn follow(&self, sample: &Sample, allocation: &mut Allocation) {
        let token = Token::new(allocation);
        let key = (allocation.object, allocation.serial);
        let growth = sample.growth.map(|resize| (resize.part, resize.old_bytes));
        self.followed
            .borrow_mut()
            .insert(key, Followed { object: sample.object, growth, _token: token });
        self.young.borrow_mut().push(key);
    }

    /// An allocation in a native is placed at the line of Lua that led to it.
    fn report(&self, allocation: &Allocation) {
        let subscribers = self.subscribers.borrow();
        super::overhead(|| subscribers.send(allocation));
        if subscribers.has_probe() {
            let lua = self.global().current();
            let frame =
                lua.frames().iter().rfind(|frame| frame.code().is_some()).unwrap_or(lua.frame());
            let fire = |function: &Function| {
                allocations::object_alloc(function, frame.line().unwrap_or(0), allocation)
            };
            with_frame(frame, fire).unwrap_or_else(|| fire(&Function::native(b"<unknown>")));
        }
    }
}

impl Observer for Samples {
    fn next_gap(&self) -> Gap {
        let (bytes, mean) = allocations::draw_gap();
        Gap { bytes, mean }
    }

    fn sampled(&self, sample: Sample) -> bool {
        if sandbox::is_active() {
            return false;
        }
        let global = self.global();
        let mut allocation = Allocation {
            process: global.process_id,
            current_at: global.coroutine_words().0.addr(),
            object: sample.object.as_ptr().addr(),
            bytes: sample.bytes as u64,
            weight_bytes: allocations::weigh(sample.bytes, sample.mean_gap),
            object_type: type_of(sample.kind) as u64,
            ..Allocation::default()
        };
        if self.subscribers.borrow().follows() {
            self.follow(&sample, &mut allocation);
        }
        // Code that is being prepared for its first call has no instruction to end.
        let is_in_handler =
            || global.current().frame().code().is_some_and(|code| !code.word(0).is_null());
        let waits = sample.may_lack_pc && is_in_handler();
        if waits {
            self.waiting.borrow_mut().push(allocation)
        } else {
            self.report(&allocation)
        }
        waits
    }

    fn at_safepoint(&self) {
        self.waiting.borrow_mut().drain(..).for_each(|allocation| self.report(&allocation));
    }

    fn shrunk(&self, resize: Resize, new_bytes: usize) {
        let (owner, mut followed) = (resize.owner.as_ptr().addr(), self.followed.borrow_mut());
        let is_undone = |_: &Key, sample: &mut Followed| {
            sample.growth.is_some_and(|(part, from)| part == resize.part && from >= new_bytes)
        };
        followed.extract_if((owner, 0)..=(owner, u64::MAX), is_undone).for_each(drop);
    }

    fn marked(&self, is_major: bool, fate: &dyn Fn(Gc<Header>) -> Fate) {
        let (mut followed, mut young) = (self.followed.borrow_mut(), self.young.borrow_mut());
        if is_major {
            young.clear();
            return followed.retain(|_, sample| fate(sample.object) != Fate::Dies);
        }
        young.retain(|key| {
            let fate = followed.get(key).map(|sample| fate(sample.object));
            if fate == Some(Fate::Dies) {
                followed.remove(key);
            }
            fate == Some(Fate::StaysYoung)
        });
    }
}
