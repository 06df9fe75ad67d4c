//! Marking: finding the reachable objects, in steps and then atomically.

use super::weak::{WeakTables, Weakness};
use super::{Heap, MAX_SMALL_OBJECT, Phase, room};
use crate::core::hint::prefetch;
use crate::core::interpreter::Code;
use crate::core::object::{
    Closure, Gc, Header, Kind, NativeClosure, Node, Slot, Table, Upvalue, Userdata, Value,
};
use crate::core::state::{Global, Lua};

/// A table with more slots than this is scanned this many at a time.
const SLICE: usize = 4096;

pub fn is_large(table: &Table) -> bool {
    table.array().len() + table.nodes().len() > SLICE
}

/// Objects that are yet to be marked, oldest first. Marking spends most of its time waiting for
/// memory, so a table's values wait here while the processor fetches them.
#[derive(Default)]
struct Fetching {
    objects: [Option<Gc<Header>>; 16],
    added: usize,
    taken: usize,
}

impl Fetching {
    /// Returns the oldest, if it has to make room.
    #[inline(always)]
    fn add(&mut self, object: Gc<Header>) -> Option<Gc<Header>> {
        prefetch(object.as_ptr());
        let oldest = self.objects[self.added % self.objects.len()].replace(object);
        self.added += 1;
        oldest
    }

    #[inline(always)]
    fn take(&mut self) -> Option<Gc<Header>> {
        self.taken = self.taken.max(self.added.saturating_sub(self.objects.len()));
        self.objects[self.taken % self.objects.len()].take().inspect(|_| self.taken += 1)
    }
}

/// One step of marking. It borrows the heap's gray list while it lasts.
pub struct Marker<'a> {
    global: &'a Global,
    heap: &'a Heap,
    color: u8,
    gray: Vec<Gc<Header>>,
    fetching: Fetching,
    /// Whether tables move their parts out of pages that are nearly empty.
    compacts: bool,
    /// The weak tables that were met; `None` until the atomic step.
    pub(super) weak: Option<WeakTables>,
    /// Roughly how many values have been looked at.
    work: usize,
}

impl Drop for Marker<'_> {
    fn drop(&mut self) {
        self.mark_fetched();
        self.heap.gray.replace(std::mem::take(&mut self.gray));
    }
}

impl<'a> Marker<'a> {
    pub fn new(global: &'a Global) -> Self {
        let heap = &global.heap;
        Self {
            global,
            heap,
            color: heap.color.get(),
            gray: heap.gray.take(),
            fetching: Fetching::default(),
            compacts: heap.phase.get() == Phase::Marking && heap.is_compacting(),
            weak: None,
            work: 0,
        }
    }

    #[inline(always)]
    pub(super) fn is_marked(&self, object: Gc<Header>) -> bool {
        object.color.get() & self.color != 0
    }

    #[inline(always)]
    pub fn mark<T>(&mut self, object: Gc<T>) {
        let object = object.erase();
        if !self.is_marked(object) {
            object.color.set(self.color);
            if !matches!(object.kind, Kind::ShortString | Kind::LongString) {
                if object.kind == Kind::Table {
                    // SAFETY: the kind says so.
                    let table = unsafe { object.cast::<Table>() };
                    prefetch(table.array().as_ptr());
                    prefetch(table.nodes().as_ptr());
                }
                self.heap.list_for_scan(&mut self.gray, object);
            }
        }
    }

    #[inline(always)]
    pub fn mark_value(&mut self, value: Value) {
        if let Some(object) = value.as_object() {
            self.mark(object);
        }
    }

    /// Marks `value` before the gray list is next found empty.
    #[inline(always)]
    fn mark_soon(&mut self, value: Value) {
        if let Some(oldest) = value.as_object().and_then(|object| self.fetching.add(object)) {
            self.mark(oldest);
        }
    }

    fn mark_fetched(&mut self) {
        while let Some(object) = self.fetching.take() {
            self.mark(object);
        }
    }

    #[inline(always)]
    fn mark_slots(&mut self, slots: &[Slot]) {
        self.work += slots.len();
        slots.iter().for_each(|slot| self.mark_soon(slot.get()));
    }

    #[inline(always)]
    fn mark_nodes(&mut self, nodes: &[Node]) {
        self.work += nodes.len();
        for node in nodes {
            if node.slot().is_nil() {
                node.release_key();
            } else {
                self.mark_value(node.key());
                self.mark_soon(node.value());
            }
        }
    }

    pub fn mark_roots(&mut self) {
        let (global, heap) = (self.global, self.heap);
        global.each_root(|value| self.mark_value(value));
        heap.to_finalize.borrow().iter().for_each(|&value| self.mark_value(value));
    }

    /// Scans gray objects until about `work` values are done. Tells whether none is left.
    pub fn propagate(&mut self, work: usize) -> bool {
        let limit = self.work.saturating_add(work);
        while self.work < limit {
            if let Some(object) = self.gray.pop() {
                self.scan(object);
            } else if let Some(object) = self.fetching.take() {
                self.mark(object);
            } else if let Some((table, position)) = self.heap.partly_scanned.take() {
                self.scan_slice(table, position);
            } else {
                return true;
            }
        }
        false
    }

    /// Scans all that is marked and unscanned, in the atomic step, whether or not it is listed.
    pub(super) fn propagate_all(&mut self) {
        self.propagate(usize::MAX);
        let heap = self.heap;
        while heap.has_overflowed.take() {
            heap.each_unscanned(|object| {
                self.scan_unlisted(object);
                self.propagate(usize::MAX);
            });
        }
    }

    #[inline(never)]
    fn scan_unlisted(&mut self, object: Gc<Header>) {
        self.scan(object);
    }

    /// Scans one gray object, and returns it.
    #[inline(never)]
    pub(super) fn scan_next(&mut self) -> Option<Gc<Header>> {
        self.mark_fetched();
        self.gray.pop().inspect(|&object| self.scan_unlisted(object))
    }

    #[inline(always)]
    fn scan(&mut self, object: Gc<Header>) {
        self.work += 2;
        object.scanned.set(true);
        // SAFETY: each kind is paired with its type.
        unsafe {
            match object.kind {
                Kind::Table => self.scan_table(object.cast()),
                Kind::Closure => {
                    let closure = object.cast::<Closure>();
                    self.mark(closure.code);
                    closure.upvalues().iter().for_each(|upvalue| self.mark(upvalue.get()));
                }
                Kind::Upvalue => self.mark_value(object.cast::<Upvalue>().get()),
                Kind::NativeClosure => self.mark_slots(object.cast::<NativeClosure>().values()),
                Kind::Userdata => {
                    let userdata = object.cast::<Userdata>();
                    self.mark_value(userdata.metatable().into());
                    self.mark_slots(userdata.values());
                }
                Kind::Code => object.cast::<Code>().each_reference(|object| {
                    self.work += 1;
                    self.mark(object);
                }),
                Kind::Coroutine => self.scan_coroutine(&object.cast::<Lua>()),
                Kind::ShortString | Kind::LongString | Kind::Free | Kind::Loan => {}
            }
        }
    }

    #[inline(always)]
    fn scan_table(&mut self, table: Gc<Table>) {
        if table.is_presized() {
            self.heap.presized_waste.update(|bytes| bytes + table.sparse_bytes());
        }
        if self.compacts {
            table.compact_parts(self.heap);
        }
        if let Some(metatable) = table.metatable() {
            self.mark(metatable);
            if let Some(weakness) = Weakness::of(self.global, metatable) {
                self.work += table.array().len() + table.nodes().len();
                return self.scan_weak(table, weakness);
            }
        }
        if is_large(&table) && self.weak.is_none() && self.heap.partly_scanned.get().is_none() {
            self.heap.partly_scanned.set(Some((table, 0)));
        } else {
            self.mark_slots(table.array());
            self.mark_nodes(table.nodes());
        }
    }

    /// An entry that moves within the table meanwhile may be missed here, but the move puts the
    /// table in the remembered set, and so the atomic step scans it whole.
    fn scan_slice(&mut self, table: Gc<Table>, position: usize) {
        let (array, nodes) = (table.array(), table.nodes());
        let end = position + SLICE;
        let within = |length: usize, skipped: usize| {
            position.saturating_sub(skipped).min(length)..end.saturating_sub(skipped).min(length)
        };
        self.mark_slots(&array[within(array.len(), 0)]);
        self.mark_nodes(&nodes[within(nodes.len(), array.len())]);
        if end < array.len() + nodes.len() {
            self.heap.partly_scanned.set(Some((table, end)));
        }
    }

    /// Puts off the rest of an object's scan until the atomic step.
    pub(super) fn defer(&mut self, object: Gc<Header>) {
        object.scanned.set(false);
        self.heap.list_for_scan(&mut self.heap.remembered.borrow_mut(), object);
    }

    /// Marks a value on a stack, in a minor collection. Making a large string is often what starts
    /// the collection, and marking would make it old just before it dies. So it is only *spared*,
    /// which its `scanned` flag says until the sweep, and stays young unless an object refers to it.
    #[inline(always)]
    fn mark_or_spare(&mut self, value: Value) {
        match value.as_string().filter(|string| string.len() > MAX_SMALL_OBJECT) {
            Some(string) if !self.is_marked(string.erase()) => string.erase().scanned.set(true),
            _ => self.mark_value(value),
        }
    }

    fn scan_coroutine(&mut self, coroutine: &Lua) {
        if self.heap.phase.get() == Phase::Marking {
            self.work += coroutine.live_slots().len();
            coroutine.live_slots().iter().for_each(|slot| self.mark_value(slot.get()));
        } else {
            coroutine.live_slots().iter().for_each(|slot| self.mark_or_spare(slot.get()));
        }
        self.mark_value(coroutine.resumer().into());
        coroutine.trace.each_value(|value| self.mark_value(value));
        coroutine.open_upvalues().for_each(|upvalue| self.mark(upvalue));
        if self.weak.is_some() {
            coroutine.clear_dead_slots(self.heap.phase.get() == Phase::Marking);
        }
    }

    /// Completes the marking, clears weak tables, and finds the objects to finalize. Afterwards an
    /// unmarked object is garbage.
    pub fn finish(&mut self) {
        let (global, heap) = (self.global, self.heap);
        heap.epoch.set(heap.epoch.get().wrapping_add(1));
        self.weak = Some(WeakTables::default());
        self.mark_roots();
        let mut remembered = heap.remembered.take();
        remembered.drain(..).for_each(|object| heap.list_for_scan(&mut self.gray, object));
        heap.remembered.replace(remembered);
        for coroutine in global.coroutines() {
            if self.is_marked(coroutine.erase()) {
                self.scan_coroutine(&coroutine);
                continue;
            }
            // A dead coroutine may have changed a variable that a live closure shares, and will not
            // be scanned.
            for upvalue in coroutine.open_upvalues() {
                if self.is_marked(upvalue.erase()) {
                    self.mark_value(upvalue.get());
                }
            }
        }
        self.converge();

        // Values leave weak tables before they are resurrected for their finalizers; keys after.
        self.clear_dead_values();
        if self.resurrect_finalizable() {
            self.converge();
            self.clear_dead_values();
        }
        self.clear_dead_keys();
        global.retire_coroutines(|coroutine| !self.is_marked(coroutine.erase()));
    }

    /// Marks the dead objects that have finalizers, and queues those. Tells whether there were any.
    fn resurrect_finalizable(&mut self) -> bool {
        let heap = self.heap;
        let mut finalizable = heap.finalizable.borrow_mut();
        let is_dead =
            |value: &mut Value| value.as_object().is_some_and(|object| !heap.is_marked(object));
        let old = heap.old_finalizable.get();
        let count = finalizable[old..].iter_mut().map(is_dead).filter(|&is_dead| is_dead).count();
        if count > 0 {
            // Memory may be short, so neither this queue nor the gray list grows more than it must.
            let mut queue = heap.to_finalize.borrow_mut();
            let waiting = queue.len();
            let mut reserve = |count: &usize| {
                room::collector_may_take(count * size_of::<Value>())
                    && queue.try_reserve_exact(*count).is_ok()
            };
            let queued = (0..usize::BITS).map(|halvings| count >> halvings).find(&mut reserve);
            queue.extend(finalizable.extract_if(old.., is_dead).take(queued.unwrap_or(0)));
            queue.make_contiguous()[waiting..].reverse();
            // Those that the queue has no room for stay alive until a later collection.
            let left = if queued == Some(count) { &[][..] } else { &finalizable[old..] };
            for &value in queue.range(waiting..).chain(left) {
                self.mark_value(value);
                self.propagate(usize::MAX);
            }
        }
        heap.old_finalizable.set(finalizable.len());
        count > 0
    }
}
