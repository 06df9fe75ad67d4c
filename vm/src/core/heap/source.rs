//! Where a heap gets its memory: from the VM's own allocators, or from a host's `lua_Alloc`.
//!
//! A host limits a state by refusing an allocation, and expects the VM to collect and try again. Here
//! an allocation cannot collect. So one that is refused is *overdrawn*: it is served from the VM's own
//! allocator, if a collection could free enough to pay for it, and fails at once otherwise.
//!
//! The heap's *debt* is the memory that it holds without the host's knowledge: what is overdrawn, and
//! compiled code, which lives outside the heap. It is paid with one untouched block from the host,
//! the *deposit*. After the debt has grown, the next safepoint enlarges the deposit, collecting if
//! it must, and raises the memory error if the host still refuses.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr::null_mut;

use super::{GRANULE, Heap, Mode, OutOfMemory, room};

/// `lua_Alloc`
pub type AllocatorFn = unsafe extern "C" fn(*mut c_void, *mut c_void, usize, usize) -> *mut c_void;

#[derive(Clone, Copy)]
pub struct HostAllocator {
    function: AllocatorFn,
    data: *mut c_void,
}

impl HostAllocator {
    /// # Safety
    /// `function` keeps the contract of `lua_Alloc` when it is given `data`. If it replaces another, it
    /// can free that one's blocks.
    pub unsafe fn new(function: AllocatorFn, data: *mut c_void) -> Self {
        Self { function, data }
    }

    pub fn parts(self) -> (AllocatorFn, *mut c_void) {
        (self.function, self.data)
    }

    /// # Safety
    /// `block` is null, or has `size` bytes from this allocator.
    #[inline]
    unsafe fn resize(self, block: *mut u8, size: usize, new_size: usize) -> *mut u8 {
        // SAFETY: the caller's promise, and that of `new`.
        unsafe { (self.function)(self.data, block.cast(), size, new_size).cast() }
    }

    /// Whether the host would give `size` bytes now.
    fn would_give(self, size: usize) -> bool {
        // SAFETY: the block is new, and is freed with its own size.
        unsafe {
            let block = self.resize(null_mut(), 0, size);
            !block.is_null() && self.resize(block, size, 0).is_null()
        }
    }
}

/// What `lua_getallocf` gives for a heap without a host's allocator. Its blocks are `malloc`'s too.
unsafe extern "C" fn reallocate(
    _data: *mut c_void,
    block: *mut c_void,
    _size: usize,
    new_size: usize,
) -> *mut c_void {
    // SAFETY: the block is null, or came from `malloc`.
    unsafe {
        if new_size > 0 {
            return libc::realloc(block, new_size);
        }
        libc::free(block);
    }
    null_mut()
}

#[derive(Default)]
pub struct Source {
    host: Cell<Option<HostAllocator>>,
    debt: Cell<usize>,
    /// Whether the debt has outgrown the deposit since the last safepoint.
    has_new_debt: Cell<bool>,
    deposit: Cell<(*mut u8, usize)>,
    /// The addresses of the overdrawn blocks.
    overdrawn: RefCell<foldhash::HashSet<usize>>,
}

impl Drop for Source {
    fn drop(&mut self) {
        self.resize_deposit(0);
    }
}

impl Source {
    fn unpaid(&self) -> usize {
        self.debt.get().saturating_sub(self.deposit.get().1)
    }

    /// Tells whether the host allowed it.
    fn resize_deposit(&self, new_size: usize) -> bool {
        let (block, size) = self.deposit.get();
        let Some(host) = self.host.get().filter(|_| new_size != size) else { return true };
        // SAFETY: the deposit is null, or the host's block of this size.
        let new = unsafe { host.resize(block, size, new_size) };
        let is_allowed = !new.is_null() || new_size == 0;
        if is_allowed {
            self.deposit.set((new, new_size));
        }
        is_allowed
    }

    #[inline]
    fn is_overdrawn(&self, memory: *mut u8) -> bool {
        let overdrawn = self.overdrawn.borrow();
        !overdrawn.is_empty() && overdrawn.contains(&memory.addr())
    }
}

fn layout(size: usize) -> Result<Layout, OutOfMemory> {
    Layout::from_size_align(size, GRANULE).map_err(|_| OutOfMemory)
}

fn checked(memory: *mut u8) -> Result<*mut u8, OutOfMemory> {
    if memory.is_null() { Err(OutOfMemory) } else { Ok(memory) }
}

#[inline]
fn allocate_own(size: usize) -> Result<*mut u8, OutOfMemory> {
    debug_assert!(size > 0);
    room::claim(size)?;
    // SAFETY: the size is not 0.
    checked(unsafe { System.alloc(layout(size)?) })
}

impl Heap {
    /// The heap of a state that C code makes. As in PUC Lua, it starts in incremental mode.
    pub(in crate::core) fn for_host(allocator: Option<HostAllocator>) -> Self {
        let heap = Self::new();
        heap.source.host.set(allocator);
        heap.set_mode(Mode::Incremental);
        heap.schedule();
        heap
    }

    pub fn allocator(&self) -> HostAllocator {
        self.source.host.get().unwrap_or(HostAllocator { function: reallocate, data: null_mut() })
    }

    /// Pages that the heap has from the pool still go back there.
    pub fn set_allocator(&self, allocator: HostAllocator) {
        self.source.host.set(Some(allocator));
    }

    /// Whether the heap may take pages from the pool, which no host would see.
    #[inline]
    pub(super) fn uses_pool(&self) -> bool {
        self.source.host.get().is_none()
    }

    /// Memory outside the pool, aligned at least as the host's allocator aligns. `size` is not 0.
    #[inline]
    pub(super) fn allocate_memory(&self, size: usize) -> Result<*mut u8, OutOfMemory> {
        let Some(host) = self.source.host.get() else {
            return allocate_own(size).inspect(|_| self.balance.allocating(size));
        };
        layout(size)?;
        // SAFETY: the block is new.
        checked(unsafe { host.resize(null_mut(), 0, size) }).or_else(|_| self.overdraw(size))
    }

    /// # Safety
    /// `memory` came from [`allocate_memory`](Self::allocate_memory) with this size, and is unused.
    #[inline]
    pub(super) unsafe fn free_memory(&self, memory: *mut u8, size: usize) {
        match self.source.host.get() {
            Some(_) if self.source.is_overdrawn(memory) => {
                self.source.overdrawn.borrow_mut().remove(&memory.addr());
                self.reduce_debt(size);
            }
            Some(host) => {
                // SAFETY: the caller's promise.
                unsafe { host.resize(memory, size, 0) };
                return;
            }
            None => self.balance.freed(size),
        }
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, Layout::from_size_align_unchecked(size, GRANULE)) }
    }

    /// Moves memory to a larger block. A failure leaves it as it was.
    ///
    /// # Safety
    /// `memory` came from [`allocate_memory`](Self::allocate_memory) with `size`.
    pub(super) unsafe fn grow_memory(
        &self,
        memory: *mut u8,
        size: usize,
        new_size: usize,
    ) -> Result<*mut u8, OutOfMemory> {
        let new_size = layout(new_size)?.size();
        // SAFETY: the caller's promise. The old block is freed after its bytes have been copied.
        unsafe {
            let Some(host) = self.source.host.get() else {
                room::claim(new_size - size)?;
                let grown = checked(System.realloc(memory, layout(size)?, new_size));
                return grown.inspect(|_| self.balance.allocating(new_size - size));
            };
            let new = match self.source.is_overdrawn(memory) {
                true => self.allocate_memory(new_size)?,
                false => match checked(host.resize(memory, size, new_size)) {
                    Ok(grown) => return Ok(grown),
                    Err(OutOfMemory) => self.overdraw(new_size)?,
                },
            };
            new.copy_from_nonoverlapping(memory, size);
            self.free_memory(memory, size);
            Ok(new)
        }
    }

    /// Whether the host might allow `size` more bytes, if all the heap were garbage.
    pub fn could_afford(&self, size: usize) -> bool {
        let source = &self.source;
        let Some(host) = source.host.get() else { return true };
        let from_host = self.size().saturating_sub(source.unpaid());
        let beyond = source.unpaid().saturating_add(size).saturating_sub(from_host);
        beyond == 0 || beyond <= isize::MAX as usize && host.would_give(beyond)
    }

    #[cold]
    fn overdraw(&self, size: usize) -> Result<*mut u8, OutOfMemory> {
        let mut overdrawn = self.source.overdrawn.borrow_mut();
        if !self.could_afford(size) || overdrawn.try_reserve(1).is_err() {
            return Err(OutOfMemory);
        }
        let memory = allocate_own(size)?;
        overdrawn.insert(memory.addr());
        self.add_debt(size);
        Ok(memory)
    }

    /// Counts memory that the heap holds, and that has not come from its source.
    pub(in crate::core) fn add_debt(&self, bytes: usize) {
        let source = &self.source;
        source.debt.set(source.debt.get() + bytes);
        if self.is_over_limit() {
            source.has_new_debt.set(true);
            self.set_credit(self.credit.get().min(-1));
        }
    }

    pub(in crate::core) fn reduce_debt(&self, bytes: usize) {
        self.source.debt.set(self.source.debt.get() - bytes);
    }

    /// Whether the debt has grown, and the next safepoint must pay it.
    #[inline(always)]
    pub(in crate::core) fn is_in_debt(&self) -> bool {
        self.source.has_new_debt.get()
    }

    /// Whether the heap holds memory that its host has refused.
    #[inline]
    pub(in crate::core) fn is_over_limit(&self) -> bool {
        self.source.host.get().is_some() && self.source.unpaid() > 0
    }

    /// Tries to make the deposit cover the debt, and tells whether it does. The safepoint that asks
    /// has then dealt with the debt either way.
    pub(in crate::core) fn pay_debt(&self) -> bool {
        let (source, debt) = (&self.source, self.source.debt.get());
        source.has_new_debt.set(false);
        // A little more saves a call to the host for each function that is compiled.
        source.unpaid() == 0
            || source.resize_deposit(debt + debt / 8 + 512)
            || source.resize_deposit(debt)
    }

    /// Gives back the part of the deposit that a collection has made needless.
    pub(super) fn trim_deposit(&self) {
        let debt = self.source.debt.get();
        if self.source.deposit.get().1 > debt + debt / 4 + 1024 {
            self.source.resize_deposit(debt);
        }
    }
}
