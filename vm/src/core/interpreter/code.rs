//! A process's own copy of a function's code: its constants as values, and its words.
//!
//! Both are made at the first call, so code that never runs costs little. They lie in one block,
//! which [cold code](super::cold) gives back.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::mem::{MaybeUninit, offset_of};
use std::ptr::slice_from_raw_parts;
use std::rc::Rc;
use std::sync::Arc;

use vmtrace_provider::{layout, objects};

use super::site::{Site, Sites};
use super::trap::Traps;
use super::word::{Word, lower_word};
use super::{lower, opcodes};
use crate::core::heap::sampler::{Part, Resize};
use crate::core::heap::{Heap, OutOfMemory};
use crate::core::object::{Gc, Header, Kind, LuaString, Table, Value};
use crate::core::probes::CodeTrace;
use crate::core::state::Frame;
use crate::front::bytecode::{self, Constant, Instruction, Prototype};

#[repr(C)]
pub struct Code {
    // The fields down to `start` are a `layout::Code`.
    header: Header,
    parameters: u32,
    pub(in crate::core) descriptor: Cell<usize>,
    /// The word of the first instruction.
    start: Cell<*const Word>,

    /// Where a call starts: in the prologue, which lies before `start`.
    entry: Cell<*const Word>,
    frame_bytes: usize,
    pub prototype: Arc<Prototype>,
    /// The start of the block. These two are empty until the code is lowered.
    constants: Cell<*const [Value]>,
    children: Cell<*const [Child]>,
    /// The long constants of the whole chunk, if it has any, so that equal ones are one string.
    long_strings: Option<Gc<Table>>,
    sites: Sites,
    /// The size of its block, and in the code of a whole chunk that of the chunk too.
    outside_bytes: Cell<usize>,
    /// It is replaced only when the code gives back its block.
    trace: UnsafeCell<CodeTrace>,
    pub(super) traps: RefCell<Option<Rc<Traps>>>,
    /// Its place in the heap's list of code.
    pub(in crate::core) list_index: Cell<u32>,
    /// Whether it has been called again after a rest, and so keeps its block.
    pub(super) is_warm: Cell<bool>,
}

const _: () = assert!(offset_of!(Code, descriptor) == offset_of!(layout::Code, function));
const _: () = assert!(offset_of!(Code, start) == offset_of!(layout::Code, start));

type Child = Cell<Option<Gc<Code>>>;

/// The size of the block: the constants, the children, padding, and then the words. The first word
/// tells tracers of the call, and is skipped unless they asked.
fn block_bytes(prototype: &Prototype) -> usize {
    prototype.constants.len() * size_of::<Value>()
        + (prototype.children.len() + 1) * size_of::<Child>()
        + (prologue_length(prototype) + prototype.code.len()) * size_of::<Word>()
}

fn prologue_length(prototype: &Prototype) -> usize {
    1 + usize::from(prototype.is_vararg)
}

fn has_long_strings(prototype: &Prototype) -> bool {
    let is_long = |constant: &Constant| matches!(constant, Constant::String(text) if text.len() > LuaString::MAX_SHORT);
    prototype.constants.iter().any(is_long)
        || prototype.children.iter().any(|child| has_long_strings(child))
}

/// About how much memory a chunk holds.
fn chunk_bytes(prototype: &Prototype) -> usize {
    let texts = prototype.constants.iter().map(|constant| match constant {
        Constant::String(text) => text.len(),
        _ => 0,
    });
    size_of::<Prototype>()
        + size_of_val(&*prototype.code)
        + size_of_val(&*prototype.lines)
        + size_of_val(&*prototype.constants)
        + size_of_val(&*prototype.locals)
        + texts.sum::<usize>()
        + prototype.children.iter().map(|child| chunk_bytes(child)).sum::<usize>()
}

impl Code {
    /// The code of a chunk, or of a function that came from another process.
    pub fn new(heap: &Heap, prototype: Arc<Prototype>) -> Result<Gc<Self>, OutOfMemory> {
        let bytes = chunk_bytes(&prototype) + prototype.source.as_deref().map_or(0, <[u8]>::len);
        let long_strings = has_long_strings(&prototype).then(|| Table::new(heap, 0, 0));
        let code = Self::in_chunk(heap, prototype, long_strings.transpose()?)?;
        code.set_outside_bytes(heap, bytes);
        heap.count_allocated(bytes);
        heap.add_debt(bytes);
        Ok(code)
    }

    fn in_chunk(
        heap: &Heap,
        prototype: Arc<Prototype>,
        long_strings: Option<Gc<Table>>,
    ) -> Result<Gc<Self>, OutOfMemory> {
        let code = Self {
            header: Header::new(Kind::Code),
            parameters: prototype.parameters.into(),
            descriptor: Cell::new(0),
            start: Cell::new(std::ptr::null()),
            entry: Cell::new(lower_word()),
            frame_bytes: usize::from(prototype.frame_size) * size_of::<Value>(),
            prototype,
            constants: Cell::new(&[]),
            children: Cell::new(&[]),
            long_strings,
            sites: Sites::default(),
            outside_bytes: Cell::new(0),
            trace: UnsafeCell::default(),
            traps: RefCell::default(),
            list_index: Cell::new(0),
            is_warm: Cell::new(false),
        };
        heap.allocate_code(code)
    }

    fn set_outside_bytes(&self, heap: &Heap, bytes: usize) {
        let old_bytes = self.outside_bytes.replace(bytes);
        // SAFETY: all code is on the heap.
        let owner = unsafe { Gc::from_raw(self) }.erase();
        heap.offer_part(Resize { owner, part: Part::Code, old_bytes }, bytes);
    }

    /// Frees all that dead code holds.
    ///
    /// # Safety
    /// The code is unreachable, and is not used again.
    pub(in crate::core) unsafe fn destroy(code: Gc<Self>, heap: &Heap) {
        // SAFETY: the caller's promise.
        let chunk_bytes = code.outside_bytes.get() - unsafe { code.free_block(heap) };
        heap.count_freed(chunk_bytes);
        heap.reduce_debt(chunk_bytes);
        // SAFETY: as above.
        unsafe { code.as_ptr().drop_in_place() };
    }

    /// Makes the code as it was before its first call.
    ///
    /// # Safety
    /// No frame runs the code, it has no traps to disarm, and nothing borrows from it.
    pub(super) unsafe fn discard_block(&self, heap: &Heap) {
        // SAFETY: the caller's promise.
        self.set_outside_bytes(heap, self.outside_bytes.get() - unsafe { self.free_block(heap) });
    }

    /// Returns the size of the block, if there was one.
    ///
    /// # Safety
    /// As for [`discard_block`](Self::discard_block).
    unsafe fn free_block(&self, heap: &Heap) -> usize {
        if !self.is_lowered() {
            return 0;
        }
        self.start.set(std::ptr::null());
        self.entry.set(lower_word());
        self.descriptor.set(0);
        self.children.set(&[]);
        let (block, bytes) = (self.constants.replace(&[]), block_bytes(&self.prototype));
        // SAFETY: the caller's promise, and the block has that size.
        unsafe {
            *self.trace.get() = CodeTrace::default();
            self.sites.clear();
            heap.free_block(block.cast_mut().cast(), bytes);
        }
        bytes
    }

    #[inline(always)]
    #[cfg_attr(not(feature = "probes"), expect(dead_code))]
    pub(in crate::core) fn trace(&self) -> &CodeTrace {
        // SAFETY: see the field.
        unsafe { &*self.trace.get() }
    }

    pub fn is_lowered(&self) -> bool {
        !self.start.get().is_null()
    }

    /// The first word of lowered code, which tells tracers of the call.
    #[inline(always)]
    fn prologue(&self) -> *const Word {
        self.start.get().wrapping_sub(prologue_length(&self.prototype))
    }

    /// Whether the code is lowered, and no tracer has asked for its calls or its lines.
    pub(super) fn is_unwatched(&self) -> bool {
        self.is_lowered() && self.entry() != self.prologue() && self.traps.borrow().is_none()
    }

    /// Sends the next call to the handler that lowers code, which so learns of it.
    pub(super) fn rest(&self) {
        self.entry.set(lower_word());
    }

    pub(super) fn is_resting(&self) -> bool {
        self.is_lowered() && self.entry() == lower_word()
    }

    fn children(&self) -> &[Child] {
        // SAFETY: they lie in the block, or there are none.
        unsafe { &*self.children.get() }
    }

    #[inline(always)]
    pub fn parameters(&self) -> usize {
        self.parameters as usize
    }

    #[inline(always)]
    pub(in crate::core) fn frame_bytes(&self) -> usize {
        self.frame_bytes
    }

    #[inline(always)]
    pub(in crate::core) fn entry(&self) -> *const Word {
        self.entry.get()
    }

    /// Makes calls of lowered code go to `probes::enter`, or not.
    pub(in crate::core) fn set_traced(&self, is_traced: bool) {
        if self.is_lowered() {
            self.entry.set(self.prologue().wrapping_add(usize::from(!is_traced)));
        }
    }

    /// Makes the prologue of lowered code count calls down at this address, and send to
    /// `probes::enter` only those that find 0 there. It notes the number in each frame. With `None`,
    /// it sends them all.
    #[cfg(feature = "probes")]
    pub(in crate::core) fn set_counted(&self, counting: Option<(usize, u16)>) {
        if self.is_lowered() {
            // SAFETY: lowered code has that word.
            let prologue = unsafe { &*self.prologue() };
            let (countdown, number) = counting.unwrap_or_default();
            prologue.k.set(countdown as u64);
            prologue.c.set(number);
            prologue.op.set(counting.map_or(opcodes::Op::Enter, |_| opcodes::Op::Count));
        }
    }

    /// The word of the instruction at `position`.
    #[inline(always)]
    pub(in crate::core) fn word(&self, position: usize) -> *const Word {
        self.start.get().wrapping_add(position)
    }

    /// The position of the instruction that `frame`, which runs this code, is at.
    #[inline(always)]
    pub(in crate::core) fn position(&self, frame: &Frame) -> usize {
        let position =
            (frame.pc.get() as usize).wrapping_sub(self.word(1) as usize) / size_of::<Word>();
        if position < self.prototype.code.len() { position } else { 0 }
    }

    #[inline(always)]
    pub(in crate::core) fn instruction(&self, frame: &Frame) -> Instruction {
        self.prototype.code[self.position(frame)]
    }

    /// The chunk's name as messages show it.
    pub fn short_source(&self) -> Vec<u8> {
        self.prototype.source.as_deref().map_or_else(|| b"?".to_vec(), bytecode::chunk_id)
    }

    /// The constant at `index`, which is in range, of lowered code.
    #[inline(always)]
    pub(in crate::core) fn constant(&self, index: usize) -> Value {
        // SAFETY: only running code asks, and its operands were verified.
        unsafe { *(&*self.constants.get()).get_unchecked(index) }
    }

    pub(in crate::core) fn each_reference(&self, mut visit: impl FnMut(Gc<Header>)) {
        self.long_strings.into_iter().for_each(|table| visit(table.erase()));
        self.sites.iter().for_each(|site| site.each_reference(&mut visit));
        if let Some(traps) = &*self.traps.borrow() {
            traps.each_reference(&mut visit);
        }
        // SAFETY: they lie in the block, or there are none.
        let constants = unsafe { &*self.constants.get() };
        constants.iter().filter_map(|constant| constant.as_object()).for_each(&mut visit);
        self.children().iter().filter_map(Cell::get).for_each(|child| visit(child.erase()));
    }

    /// Keeps an allocation site for as long as the words live.
    pub(super) fn keep(&self, site: Site) -> *const Site {
        self.sites.add(site)
    }

    fn value_of(&self, heap: &Heap, constant: &Constant) -> Result<Value, OutOfMemory> {
        Ok(match *constant {
            Constant::Nil => Value::NIL,
            Constant::Boolean(truth) => truth.into(),
            Constant::Integer(integer) => integer.into(),
            Constant::Float(float) => float.into(),
            Constant::String(ref text) => {
                let string = heap.new_string(text)?;
                let Some(known) = self.long_strings.filter(|_| !string.is_short()) else {
                    return Ok(string.into());
                };
                if known.get(string.into()).is_nil() {
                    known.set_string(heap, string, string.into())?;
                }
                known.get(string.into())
            }
        })
    }
}

impl Gc<Code> {
    /// Makes the constants and the words, unless that is done. Tells whether it did.
    pub(super) fn lower(self, heap: &Heap) -> Result<bool, OutOfMemory> {
        if self.is_lowered() {
            return Ok(false);
        }
        let (prototype, bytes) = (&*self.prototype, block_bytes(&self.prototype));
        let block = heap.allocate_block(bytes)?;
        // SAFETY: the block has room for the three parts, and each is filled before it is read.
        unsafe {
            let constants = block.cast::<Value>();
            for (index, constant) in prototype.constants.iter().enumerate() {
                let value =
                    self.value_of(heap, constant).inspect_err(|_| heap.free_block(block, bytes));
                constants.add(index).write(value?);
            }
            let children = constants.add(prototype.constants.len()).cast::<Child>();
            children.write_bytes(0, prototype.children.len());
            let end = children.add(prototype.children.len()).cast::<u8>();
            let words = end.add(end.align_offset(align_of::<Word>())).cast::<MaybeUninit<Word>>();
            let count = prologue_length(prototype) + prototype.code.len();
            self.constants.set(slice_from_raw_parts(constants, prototype.constants.len()));
            self.children.set(slice_from_raw_parts(children, prototype.children.len()));
            let words = std::slice::from_raw_parts_mut(words, count);
            self.start.set(lower::lower(prototype, &*self.constants.get(), words));
            opcodes::fuse(words.assume_init_ref());
        }
        self.set_outside_bytes(heap, self.outside_bytes.get() + bytes);
        self.set_traced(false);
        heap.barrier_back(self);
        Ok(true)
    }

    /// The code of the child prototype at `index`, of lowered code.
    pub(super) fn child(self, heap: &Heap, index: usize) -> Result<Self, OutOfMemory> {
        let child = &self.children()[index];
        if let Some(child) = child.get() {
            return Ok(child);
        }
        let code =
            Code::in_chunk(heap, Arc::clone(&self.prototype.children[index]), self.long_strings)?;
        child.set(Some(code));
        heap.barrier_back(self);
        Ok(code)
    }
}

impl Code {
    pub(in crate::core) const LAYOUT: objects::Code = objects::Code {
        size: size_of::<Self>(),
        outside_bytes: offset_of!(Self, outside_bytes),
        frame_bytes: offset_of!(Self, frame_bytes),
        prototype: offset_of!(Self, prototype),
        long_strings: offset_of!(Self, long_strings),
        constants: offset_of!(Self, constants),
        children: offset_of!(Self, children),
    };
}
