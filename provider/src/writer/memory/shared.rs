//! Atomic access to words that other threads and other OS processes use at the same time.
//!
//! The layout's types are plain integers, which suits their readers. On this side they are wrapped
//! in [`Shared`] and reached one atomic word at a time. Stores release and loads acquire, so a
//! reader sees them in program order; on x86-64 both are ordinary moves.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, AtomicUsize, Ordering};

use bytemuck::Pod;

/// Plain data that is read and written one atomic word at a time.
#[repr(transparent)]
pub struct Shared<T>(UnsafeCell<T>);

// SAFETY: the contents are plain data, and safe code reaches them only through atomics.
unsafe impl<T: Pod> Sync for Shared<T> {}

impl<T: Pod> Shared<T> {
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    pub const fn zeroed() -> Self {
        Self::new(bytemuck::zeroed())
    }

    pub fn pointer(&self) -> *mut T {
        self.0.get()
    }

    pub fn address(&self) -> usize {
        self.pointer().expose_provenance()
    }

    /// The field that starts `offset` bytes into the value. The function only gives its type. Use
    /// [`field!`], which is safe.
    ///
    /// # Safety
    ///
    /// `T` has a field of type `F` at `offset`.
    #[inline(always)]
    pub unsafe fn field_at<F: Pod>(&self, offset: usize, _: fn(&T) -> &F) -> &Shared<F> {
        // SAFETY: a field lies inside its value and is aligned, and `Shared` is transparent.
        unsafe { &*self.pointer().byte_add(offset).cast() }
    }
}

impl<T: Pod> Default for Shared<T> {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl<T: Pod, const N: usize> Shared<[T; N]> {
    #[inline(always)]
    pub fn items(&self) -> &[Shared<T>; N] {
        // SAFETY: `Shared` is transparent, so the two types have one layout.
        unsafe { &*self.pointer().cast() }
    }
}

/// One field of a [`Shared`] layout type, as in `field!(record, Process.state)`.
macro_rules! field {
    ($shared:expr, $type:ident $(.$field:ident)+) => {{
        let whole: &$crate::writer::memory::Shared<$crate::layout::$type> = &$shared;
        // SAFETY: the offset and the type both come from the same field.
        unsafe {
            whole.field_at(std::mem::offset_of!($crate::layout::$type, $($field).+), |value| {
                &value$(.$field)+
            })
        }
    }};
}

macro_rules! words {
    ($($word:ty => $atomic:ty),*) => {$(
        impl Shared<$word> {
            #[inline(always)]
            pub fn atomic(&self) -> &$atomic {
                // SAFETY: the word is aligned, lives as long as `self`, and is only used atomically.
                unsafe { <$atomic>::from_ptr(self.pointer()) }
            }

            #[inline(always)]
            pub fn get(&self) -> $word {
                self.atomic().load(Ordering::Acquire)
            }

            #[inline(always)]
            pub fn set(&self, value: $word) {
                self.atomic().store(value, Ordering::Release);
            }
        }
    )*};
}

words!(u8 => AtomicU8, u32 => AtomicU32, u64 => AtomicU64, usize => AtomicUsize);

impl Shared<u32> {
    /// Runs `change` with this sequence counter odd. A reader that finds the counter odd, or
    /// different after its read, tries again. Only one thread may write at a time.
    #[inline(always)]
    pub fn write_sequenced(&self, change: impl FnOnce()) {
        let odd = self.get() | 1;
        self.set(odd);
        change();
        self.set(odd.wrapping_add(1));
    }
}
