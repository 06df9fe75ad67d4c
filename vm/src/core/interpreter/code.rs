//! A process's own copy of a function's code: its constants as values, and its words.
//!
//! Both are made at the first call, so code that never runs costs little.

use std::cell::{Cell, OnceCell, RefCell};
use std::mem::offset_of;
use std::rc::Rc;
use std::sync::Arc;

use vmtrace_provider::{layout, objects};

use super::site::Site;
use super::trap::Traps;
use super::word::{Word, lower_word};
use super::{lower, opcodes};
use crate::core::heap::sampler::{Part, Resize};
use crate::core::heap::{Heap, OutOfMemory};
use crate::core::object::{Gc, Header, Kind, Table, Value};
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
    lowered: OnceCell<Lowered>,
    /// The address and the length of two parts of `lowered`, where tracers can find them.
    shown_constants: Cell<[usize; 2]>,
    shown_children: Cell<[usize; 2]>,
    /// The long constants of the whole chunk, so that equal ones are one string.
    long_strings: Gc<Table>,
    /// Boxed, as words point at them.
    #[expect(clippy::vec_box)]
    sites: RefCell<Vec<Box<Site>>>,
    outside_bytes: Cell<usize>,
    pub(in crate::core) trace: CodeTrace,
    pub(super) traps: RefCell<Option<Rc<Traps>>>,
    /// Its place in the heap's list of code.
    pub(in crate::core) list_index: Cell<usize>,
}

const _: () = assert!(offset_of!(Code, descriptor) == offset_of!(layout::Code, function));
const _: () = assert!(offset_of!(Code, start) == offset_of!(layout::Code, start));

struct Lowered {
    constants: Vec<Value>,
    /// The first tells tracers of the call, and is skipped unless they asked.
    words: Vec<Word>,
    children: Box<[Cell<Option<Gc<Code>>>]>,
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
        let code = Self::in_chunk(heap, prototype, Table::new(heap, 0, 0)?)?;
        code.hold(
            heap,
            chunk_bytes(&code.prototype)
                + code.prototype.source.as_ref().map_or(0, |source| source.len()),
        );
        Ok(code)
    }

    fn in_chunk(
        heap: &Heap,
        prototype: Arc<Prototype>,
        long_strings: Gc<Table>,
    ) -> Result<Gc<Self>, OutOfMemory> {
        let code = Self {
            header: Header::new(Kind::Code),
            parameters: prototype.parameters.into(),
            descriptor: Cell::new(0),
            start: Cell::new(std::ptr::null()),
            entry: Cell::new(lower_word()),
            frame_bytes: usize::from(prototype.frame_size) * size_of::<Value>(),
            prototype,
            lowered: OnceCell::new(),
            shown_constants: Cell::default(),
            shown_children: Cell::default(),
            long_strings,
            sites: RefCell::default(),
            outside_bytes: Cell::new(0),
            trace: CodeTrace::default(),
            traps: RefCell::default(),
            list_index: Cell::new(0),
        };
        heap.allocate_code(code)
    }

    fn hold(&self, heap: &Heap, bytes: usize) {
        let old_bytes = self.outside_bytes.replace(self.outside_bytes.get() + bytes);
        // SAFETY: all code is on the heap.
        let owner = unsafe { Gc::from_raw(self) }.erase();
        heap.offer_part(Resize { owner, part: Part::Code, old_bytes }, old_bytes + bytes);
        heap.count_allocated(bytes);
        heap.add_debt(bytes);
    }

    /// The memory that it holds, and that the heap's size includes.
    pub(in crate::core) fn outside_bytes(&self) -> usize {
        self.outside_bytes.get()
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
        if let Some(lowered) = self.lowered.get() {
            self.entry.set(lowered.words.as_ptr().wrapping_add(usize::from(!is_traced)));
        }
    }

    /// Makes the prologue of lowered code count calls down at this address, and send to
    /// `probes::enter` only those that find 0 there. With `None`, it sends them all.
    #[cfg(feature = "probes")]
    pub(in crate::core) fn set_counted(&self, countdown: Option<usize>) {
        if let Some(prologue) = self.lowered.get().and_then(|lowered| lowered.words.first()) {
            prologue.k.set(countdown.unwrap_or(0) as u64);
            prologue.op.set(countdown.map_or(opcodes::Op::Enter, |_| opcodes::Op::Count));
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
        unsafe { *self.lowered.get().unwrap_unchecked().constants.get_unchecked(index) }
    }

    pub(in crate::core) fn each_reference(&self, mut visit: impl FnMut(Gc<Header>)) {
        visit(self.long_strings.erase());
        self.sites.borrow().iter().for_each(|site| site.each_reference(&mut visit));
        if let Some(traps) = &*self.traps.borrow() {
            traps.each_reference(&mut visit);
        }
        if let Some(lowered) = self.lowered.get() {
            lowered
                .constants
                .iter()
                .filter_map(|constant| constant.as_object())
                .for_each(&mut visit);
            lowered.children.iter().filter_map(Cell::get).for_each(|child| visit(child.erase()));
        }
    }

    /// Keeps an allocation site for as long as the code lives.
    pub(super) fn keep(&self, site: Site) -> *const Site {
        &raw const **self.sites.borrow_mut().push_mut(Box::new(site))
    }

    fn value_of(&self, heap: &Heap, constant: &Constant) -> Result<Value, OutOfMemory> {
        Ok(match *constant {
            Constant::Nil => Value::NIL,
            Constant::Boolean(truth) => truth.into(),
            Constant::Integer(integer) => integer.into(),
            Constant::Float(float) => float.into(),
            Constant::String(ref text) => {
                let string = heap.new_string(text)?;
                if string.is_short() {
                    return Ok(string.into());
                }
                if self.long_strings.get(string.into()).is_nil() {
                    self.long_strings.set_string(heap, string, string.into())?;
                }
                self.long_strings.get(string.into())
            }
        })
    }
}

impl Gc<Code> {
    /// Makes the constants and the words, unless that is done. Tells whether it did.
    pub(super) fn lower(self, heap: &Heap) -> Result<bool, OutOfMemory> {
        if self.lowered.get().is_some() {
            return Ok(false);
        }
        let prototype = &*self.prototype;
        let (mut constants, mut words) = (Vec::new(), Vec::new());
        constants.try_reserve_exact(prototype.constants.len()).map_err(|_| OutOfMemory)?;
        words.try_reserve_exact(prototype.code.len() + 2).map_err(|_| OutOfMemory)?;
        for constant in &prototype.constants {
            constants.push(self.value_of(heap, constant)?);
        }
        let start = lower::lower(prototype, &constants, &mut words);
        opcodes::fuse(&words);
        self.hold(heap, size_of_val(&*constants) + size_of_val(&*words));
        self.start.set(start);
        let children = prototype.children.iter().map(|_| Cell::new(None)).collect();
        let lowered = self.lowered.get_or_init(|| Lowered { constants, words, children });
        self.shown_constants.set([lowered.constants.as_ptr().addr(), lowered.constants.len()]);
        self.shown_children.set([lowered.children.as_ptr().addr(), lowered.children.len()]);
        self.set_traced(false);
        heap.barrier_back(self);
        Ok(true)
    }

    /// The code of the child prototype at `index`, of lowered code.
    pub(super) fn child(self, heap: &Heap, index: usize) -> Result<Self, OutOfMemory> {
        let child = &self.lowered.get().expect("running code is lowered").children[index];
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
        constants: offset_of!(Self, shown_constants),
        children: offset_of!(Self, shown_children),
    };
}
