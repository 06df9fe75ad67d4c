//! Function descriptors: interned, counted, and recycled only after a quarantine.
//!
//! Equal definitions share a descriptor, so code that is loaded again and again is one row in a
//! report. A descriptor that loses its last handle stays as it is until many others have followed
//! it, which gives tracers time to read the names in records that they have not yet seen.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use foldhash::fast::FixedState;

use crate::control::{self, Interest};
use crate::layout::{self, TEXT_LIMIT};
use crate::root::ROOT;
use crate::shared::{Shared, lock};
use crate::table::Table;

/// The memory that unused descriptors may hold, without a tracer and with one.
const QUARANTINE_BYTES: usize = 1 << 20;
const TRACED_QUARANTINE_BYTES: usize = 16 << 20;

/// The name, place and line table of a function, kept where tracers can read them.
///
/// Cloning is cheap. Keep one for as long as the function can run.
#[repr(transparent)]
pub struct Function(&'static Descriptor);

#[repr(C)]
#[derive(Default)]
pub struct Descriptor {
    shared: Shared<layout::Function>,
    /// A generation in the high half, and the audience in that generation in the low half.
    verdict: Shared<u64>,
    /// It goes to 0 and back only under the registry's lock.
    handles: AtomicUsize,
    life: Mutex<Life>,
}

#[derive(Default)]
struct Life {
    definition: Option<Arc<Definition>>,
    is_quarantined: bool,
}

/// The texts end in a NUL.
#[derive(PartialEq, Eq, Hash)]
struct Definition {
    name: Vec<u8>,
    file: Vec<u8>,
    line: u32,
    lines: Option<Arc<[u32]>>,
}

struct Registry {
    table: Table<Descriptor>,
    interned: HashMap<Arc<Definition>, &'static Descriptor, FixedState>,
    quarantine: VecDeque<&'static Descriptor>,
    quarantine_bytes: usize,
    last_id: u64,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    table: Table::new(),
    interned: HashMap::with_hasher(FixedState::with_seed(0)),
    quarantine: VecDeque::new(),
    quarantine_bytes: 0,
    last_id: 0,
});

impl Function {
    /// An interpreted function defined at `file:line`. `lines` has the line of each instruction,
    /// and may be empty.
    pub fn new(name: &[u8], file: &[u8], line: u32, lines: Arc<[u32]>) -> Self {
        let definition =
            Definition { name: text(name), file: text(file), line, lines: Some(lines) };
        lock(&REGISTRY).intern(definition)
    }

    /// A native function. Its file is `[C]`.
    pub fn native(name: &[u8]) -> Self {
        let definition = Definition { name: text(name), file: text(b"[C]"), line: 0, lines: None };
        lock(&REGISTRY).intern(definition)
    }

    /// Another name for the same place.
    pub(crate) fn renamed(&self, name: &[u8]) -> Self {
        let definition = self.0.definition();
        Self::new(name, without_nul(&definition.file), definition.line, Arc::default())
    }

    /// The value for [`layout::Code::function`].
    #[inline]
    pub fn address(&self) -> usize {
        std::ptr::from_ref(self.0).expose_provenance()
    }

    /// Views a [`layout::Code::function`] as the function that it is the address of.
    ///
    /// # Safety
    ///
    /// `address` came from [`Function::address`], and that function or a clone of it is alive.
    #[inline]
    pub unsafe fn from_address(address: &usize) -> &Self {
        // SAFETY: `Function` is a transparent wrapper of a pointer with that value.
        unsafe { &*std::ptr::from_ref(address).cast() }
    }

    /// Whether any tracer wants this function's calls, as of the last [`poll`](crate::poll).
    #[inline]
    pub fn is_traced(&self) -> bool {
        self.audience() != 0
    }

    #[inline(always)]
    pub(crate) fn audience(&self) -> u32 {
        let verdict = self.0.verdict.get();
        if (verdict >> 32) as u32 == control::generation() { verdict as u32 } else { self.judge() }
    }

    #[cold]
    fn judge(&self) -> u32 {
        let Definition { name, file, line, .. } = &*self.0.definition();
        let (generation, audience) = control::judge(without_nul(name), without_nul(file), *line);
        self.0.verdict.set(u64::from(generation) << 32 | u64::from(audience));
        audience
    }

    #[inline(always)]
    pub(crate) fn descriptor(&self) -> &'static Descriptor {
        self.0
    }

    /// How a record refers to a function, or to none.
    pub(crate) fn subject(function: Option<&Self>) -> (usize, u64) {
        function.map_or((0, 0), |function| (function.address(), function.0.id()))
    }
}

impl Descriptor {
    #[inline(always)]
    pub fn id(&self) -> u64 {
        field!(self.shared, Function.id).get()
    }

    /// File, name and line, as the probes take them.
    #[inline]
    pub fn arguments(&self) -> (usize, usize, i64) {
        (
            field!(self.shared, Function.file).get(),
            field!(self.shared, Function.name).get(),
            field!(self.shared, Function.line).get().into(),
        )
    }

    /// A new handle, unless the last one has gone.
    pub fn revive(&'static self) -> Option<Function> {
        let if_alive = |handles: usize| (handles > 0).then(|| handles + 1);
        let revived = self.handles.fetch_update(Ordering::Acquire, Ordering::Relaxed, if_alive);
        revived.is_ok().then(|| Function(self))
    }

    fn definition(&self) -> Arc<Definition> {
        lock(&self.life).definition.clone().expect("a descriptor with a handle has a definition")
    }

    fn publish(&self, definition: &Arc<Definition>, id: u64) {
        let Definition { name, file, line, lines } = &**definition;
        let shared = &self.shared;
        field!(shared, Function.code.function).set(shared.address());
        field!(shared, Function.code.start).set(lines.is_some().into());
        field!(shared, Function.name).set(name.as_ptr().expose_provenance());
        field!(shared, Function.name_length).set(name.len() as u32 - 1);
        field!(shared, Function.file).set(file.as_ptr().expose_provenance());
        field!(shared, Function.file_length).set(file.len() as u32 - 1);
        field!(shared, Function.line).set(*line);
        let lines = lines.as_deref().unwrap_or_default();
        field!(shared, Function.lines).set(lines.as_ptr().expose_provenance());
        field!(shared, Function.line_count).set(lines.len() as u32);
        self.verdict.set(0);
        lock(&self.life).definition = Some(definition.clone());
        field!(shared, Function.id).set(id);
    }
}

impl Registry {
    fn intern(&mut self, definition: Definition) -> Function {
        let descriptor = *self.interned.entry(Arc::new(definition)).or_insert_with_key(|key| {
            let descriptor = self.table.take(field!(ROOT, Root.functions));
            self.last_id += 1;
            descriptor.publish(key, self.last_id);
            descriptor
        });
        descriptor.handles.fetch_add(1, Ordering::Relaxed);
        Function(descriptor)
    }

    fn retire(&mut self, descriptor: &'static Descriptor) {
        if !std::mem::replace(&mut lock(&descriptor.life).is_quarantined, true) {
            self.quarantine_bytes += descriptor.definition().footprint();
            self.quarantine.push_back(descriptor);
        }
        let is_traced = control::enabled(Interest::ANYTHING);
        let limit = if is_traced { TRACED_QUARANTINE_BYTES } else { QUARANTINE_BYTES };
        while self.quarantine_bytes > limit
            && let Some(oldest) = self.quarantine.pop_front()
        {
            let definition = oldest.definition();
            self.quarantine_bytes -= definition.footprint();
            lock(&oldest.life).is_quarantined = false;
            // It may have been defined again while it waited.
            if oldest.handles.load(Ordering::Acquire) == 0 {
                field!(oldest.shared, Function.id).set(0);
                lock(&oldest.life).definition = None;
                self.interned.remove(&definition);
                self.table.give_back(oldest);
            }
        }
    }
}

impl Definition {
    fn footprint(&self) -> usize {
        let lines = self.lines.as_deref().map_or(0, size_of_val);
        size_of::<Descriptor>() + size_of::<Self>() + self.name.len() + self.file.len() + lines
    }
}

impl Clone for Function {
    fn clone(&self) -> Self {
        self.0.handles.fetch_add(1, Ordering::Relaxed);
        Self(self.0)
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        let unless_last = |handles: usize| (handles > 1).then(|| handles - 1);
        if self.0.handles.fetch_update(Ordering::Release, Ordering::Relaxed, unless_last).is_err() {
            let mut registry = lock(&REGISTRY);
            if self.0.handles.fetch_sub(1, Ordering::AcqRel) == 1 {
                registry.retire(self.0);
            }
        }
    }
}

impl std::fmt::Debug for Function {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Definition { name, file, line, .. } = &*self.0.definition();
        let (name, file) = (without_nul(name).escape_ascii(), without_nul(file).escape_ascii());
        write!(formatter, "{name} at {file}:{line}")
    }
}

/// `original` as C text within [`TEXT_LIMIT`]. Different originals give different texts.
fn text(original: &[u8]) -> Vec<u8> {
    const KEPT: usize = TEXT_LIMIT / 2 - 16;
    if original.len() < TEXT_LIMIT && !original.contains(&0) {
        return [original, &[0]].concat();
    }
    let mut hasher = DefaultHasher::new();
    original.hash(&mut hasher);
    let (head, rest) = original.split_at(original.len().min(KEPT));
    let tail = &rest[rest.len().saturating_sub(KEPT)..];
    let mark = format!("...{:016x}...", hasher.finish());
    let bytes = head.iter().chain(mark.as_bytes()).chain(tail);
    bytes.map(|byte| if *byte == 0 { b'?' } else { *byte }).chain([0]).collect()
}

fn without_nul(text: &[u8]) -> &[u8] {
    &text[..text.len() - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_definitions_share_a_descriptor() {
        let define = |line| Function::new(b"f", b"shared.lua", line, [line].into());
        let (first, second, other) = (define(1), define(1), define(2));
        assert_eq!(first.address(), second.address());
        assert_ne!(first.address(), other.address());
    }

    #[test]
    fn long_texts_stay_apart_wherever_they_differ() {
        let plain = vec![b'x'; 3000];
        for place in [0, 1500, 2999] {
            for byte in [b'y', 0] {
                let mut changed = plain.clone();
                changed[place] = byte;
                let changed = text(&changed);
                assert_ne!(changed, text(&plain));
                assert!(changed.len() <= TEXT_LIMIT);
                assert_eq!(changed.iter().position(|byte| *byte == 0), Some(changed.len() - 1));
            }
        }
    }

    #[test]
    fn endless_definitions_use_bounded_memory_and_spare_the_living() {
        let kept = Function::native(b"kept");
        drop(Function::native(b"revived"));
        let revived = Function::native(b"revived");
        let mut last_id = 0;
        for number in 0..50_000 {
            let function = Function::native(format!("f{number}").as_bytes());
            assert!(function.0.id() > last_id);
            last_id = function.0.id();
        }
        assert!(lock(&REGISTRY).table.entries().count() < 10_000);
        assert_eq!(format!("{kept:?}, {revived:?}"), "kept at [C]:0, revived at [C]:0");
    }
}
