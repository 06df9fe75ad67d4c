//! Function descriptors, which give tracers a function's name and place, and the counted handles
//! that keep them alive.

mod definition;
mod registry;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use definition::Definition;
use registry::REGISTRY;

use super::memory::{Shared, lock};
use super::records::Subject;
use super::sampling::policy::Share;
use super::tracers::{self, subscribers};
use crate::layout;

/// The name, place and line table of a function, kept where tracers can read them.
///
/// Cloning is cheap. Keep one for as long as the function can run.
#[repr(transparent)]
pub struct Function(&'static Descriptor);

/// An entry of the table of functions: what tracers read, and then the provider's own fields.
#[repr(C)]
#[derive(Default)]
pub struct Descriptor {
    shared: Shared<layout::Function>,
    /// A generation in the high half, and the subscribers in that generation in the low half.
    cached_selection: Shared<u64>,
    /// Its share of the allowance for timing calls, from when it is first sampled.
    share: OnceLock<Box<Share>>,
    /// How many [`Function`]s refer to it. The count reaches and leaves 0 only under the registry's
    /// lock.
    handles: AtomicUsize,
    state: Mutex<DescriptorState>,
}

#[derive(Default)]
struct DescriptorState {
    definition: Option<Arc<Definition>>,
    is_quarantined: bool,
}

impl Function {
    /// An interpreted function defined at `file:line`. `lines` has the line of each instruction,
    /// and may be empty.
    pub fn new(name: &[u8], file: &[u8], line: u32, lines: Arc<[u32]>) -> Self {
        Self::with_path(name, file, b"", line, lines)
    }

    /// As [`Function::new`], for a file whose real, absolute `path` is known. Reports then tell
    /// files apart by that path, and `-f` selects by it too.
    pub fn with_path(name: &[u8], file: &[u8], path: &[u8], line: u32, lines: Arc<[u32]>) -> Self {
        lock(&REGISTRY).intern(Definition::new(name, file, path, line, Some(lines)))
    }

    /// A native function. Its file is `[C]`.
    pub fn native(name: &[u8]) -> Self {
        lock(&REGISTRY).intern(Definition::new(name, b"[C]", b"", 0, None))
    }

    /// A function with the same file and line, and another name.
    pub(crate) fn renamed(&self, name: &[u8]) -> Self {
        let definition = self.0.definition();
        Self::with_path(name, definition.file(), definition.path(), definition.line, Arc::default())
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
        self.subscribers() != 0
    }

    /// Whether the tracers that want its calls are content to have them all counted, and a sample of
    /// them timed. The VM may then use a [`CallCounter`](crate::CallCounter).
    #[inline]
    pub fn is_sampled(&self) -> bool {
        self.subscribers() & subscribers::SAMPLED != 0
    }

    /// A bit for each slot that wants its calls.
    #[doc(hidden)]
    #[inline(always)]
    pub fn slots(&self) -> u32 {
        self.subscribers() & subscribers::ALL_SLOTS
    }

    /// Its name, its file and its path, as tracers see them, and the line of its definition.
    #[doc(hidden)]
    pub fn parts(&self) -> ([&[u8]; 3], u32) {
        let shared = &self.0.shared;
        // SAFETY: the texts are those of the definition, which a descriptor keeps while it has a handle.
        let text = |address, length: u32| unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address), length as usize)
        };
        let texts = [
            text(field!(shared, Function.name).get(), field!(shared, Function.name_length).get()),
            text(field!(shared, Function.file).get(), field!(shared, Function.file_length).get()),
            text(
                field!(shared, Function.path).get(),
                field!(shared, Function.path_length).get() as u32,
            ),
        ];
        (texts, field!(shared, Function.line).get())
    }

    /// The [`subscribers`] of this function's calls.
    #[inline(always)]
    pub(crate) fn subscribers(&self) -> u32 {
        let cached_selection = self.0.cached_selection.get();
        if (cached_selection >> 32) as u32 == tracers::generation() {
            cached_selection as u32
        } else {
            self.0.select_again()
        }
    }

    #[inline(always)]
    pub(crate) fn descriptor(&self) -> &'static Descriptor {
        self.0
    }

    /// How a record refers to a function, or to none.
    pub(crate) fn subject(function: Option<&Self>) -> Subject {
        function.map_or_else(Subject::default, |function| Subject {
            function: function.address(),
            id: function.0.id(),
        })
    }
}

impl Descriptor {
    /// The descriptor at an address.
    ///
    /// # Safety
    ///
    /// `address` came from [`Function::address`]. That function may since have been dropped, as
    /// descriptors are never freed.
    #[inline(always)]
    pub unsafe fn from_address(address: usize) -> &'static Self {
        // SAFETY: the address is that of an entry of a table, and those live for ever.
        unsafe { &*std::ptr::with_exposed_provenance(address) }
    }

    #[inline(always)]
    pub fn id(&self) -> u64 {
        field!(self.shared, Function.id).get()
    }

    #[inline]
    pub fn share(&self) -> &Share {
        self.share.get_or_init(Box::default)
    }

    /// File, name and line, as the probes take them.
    #[inline]
    pub fn probe_arguments(&self) -> (usize, usize, i64) {
        (
            field!(self.shared, Function.file).get(),
            field!(self.shared, Function.name).get(),
            field!(self.shared, Function.line).get().into(),
        )
    }

    /// A new handle on the descriptor, unless its last handle has been dropped.
    pub fn upgrade(&'static self) -> Option<Function> {
        let if_alive = |handles: usize| (handles > 0).then(|| handles + 1);
        let upgraded = self.handles.fetch_update(Ordering::Acquire, Ordering::Relaxed, if_alive);
        upgraded.is_ok().then(|| Function(self))
    }

    /// Works out the subscribers for a new generation. On a [`Function`], this would take the address
    /// of its caller's local, which keeps a handler of the VM from ending in a jump.
    #[cold]
    fn select_again(&self) -> u32 {
        let definition = self.definition();
        let (generation, subscribers) = subscribers::select(
            definition.name(),
            definition.file(),
            definition.path(),
            definition.line,
        );
        self.cached_selection.set(u64::from(generation) << 32 | u64::from(subscribers));
        subscribers
    }

    fn definition(&self) -> Arc<Definition> {
        lock(&self.state).definition.clone().expect("a descriptor with a handle has a definition")
    }

    /// Fills in a vacant descriptor. The id goes last, as it tells readers that the rest is valid.
    fn publish(&self, definition: &Arc<Definition>, id: u64) {
        let Definition { line, lines, .. } = &**definition;
        let (name, file, path) = (definition.name(), definition.file(), definition.path());
        let shared = &self.shared;
        field!(shared, Function.code.function).set(shared.address());
        field!(shared, Function.code.start).set(lines.is_some().into());
        field!(shared, Function.name).set(name.as_ptr().expose_provenance());
        field!(shared, Function.name_length).set(name.len() as u32);
        field!(shared, Function.file).set(file.as_ptr().expose_provenance());
        field!(shared, Function.file_length).set(file.len() as u32);
        field!(shared, Function.path).set(path.as_ptr().expose_provenance());
        field!(shared, Function.path_length).set(path.len());
        field!(shared, Function.line).set(*line);
        let lines = lines.as_deref().unwrap_or_default();
        field!(shared, Function.lines).set(lines.as_ptr().expose_provenance());
        field!(shared, Function.line_count).set(lines.len() as u32);
        self.cached_selection.set(0);
        lock(&self.state).definition = Some(definition.clone());
        field!(shared, Function.id).set(id);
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
        let definition = self.0.definition();
        let (name, file) = (definition.name().escape_ascii(), definition.file().escape_ascii());
        write!(formatter, "{name} at {file}:{}", definition.line)
    }
}
