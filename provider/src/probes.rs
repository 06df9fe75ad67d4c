//! The probe sites and their semaphores.
//!
//! Each probe has one site, out of line: a tracer's time to attach and detach grows with the number
//! of sites. Text is passed as an address, because the `usdt` crate would copy a string on each hit.

use std::hint::black_box;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::layout::{Packet, PacketKind, SLOTS};

usdt::dtrace_provider!("probes.d");

// Makes Cargo rebuild the crate when the definition changes.
const _: &str = include_str!("../probes.d");

/// The kernel finds a semaphore by its offset in the file. If that page of the file is also mapped
/// as the end of the read-only data, it raises the wrong copy, so the section gets its own page.
#[repr(align(4096))]
struct PageAligned(#[allow(dead_code)] u8);

#[unsafe(link_section = ".probes")]
static mut ALIGNMENT: PageAligned = PageAligned(0);

/// As much as a cache line holds.
pub type Line = [u64; 8];

/// The line that holds all the public semaphores, or else one that is never 0.
static SEMAPHORES: AtomicPtr<Line> = AtomicPtr::new(std::ptr::from_ref(&[1; _]).cast_mut());

/// 0 only if [`attached`] is, in a quarter of its instructions.
#[inline(always)]
pub fn glance() -> u64 {
    // SAFETY: an aligned line lies within one page, which is mapped for the sake of its semaphores.
    unsafe { any_bits(SEMAPHORES.load(Ordering::Relaxed)) }
}

/// Merges words that are written from outside. Each volatile read becomes the operand of an `or`,
/// which an atomic load does not.
///
/// # Safety
/// The line can be read.
#[inline(always)]
pub unsafe fn any_bits(line: *const Line) -> u64 {
    let words = size_of::<Line>() / size_of::<u64>();
    // SAFETY: the caller's promise.
    (0..words).fold(0, |any, index| any | unsafe { line.cast::<u64>().add(index).read_volatile() })
}

macro_rules! public_probes {
    ($($variant:ident $function:ident $site:ident $semaphore:ident ($($argument:ident: $type:ty),*);)*) => {
        #[derive(Clone, Copy)]
        pub enum Probe { $($variant),* }

        unsafe extern "C" { $(static $semaphore: u16;)* }

        /// A [`Probe::bit`] for each probe that a tracer is attached to.
        pub fn attached() -> u32 {
            // SAFETY: each site defines its semaphore, and only the kernel writes it.
            let raised = unsafe { [$((&raw const $semaphore).read_volatile()),*] };
            raised.iter().rev().fold(0, |bits, count| bits << 1 | u32::from(*count != 0))
        }

        /// Lets [`glance`] give 0, if the linker has put the semaphores side by side.
        pub fn find_semaphores() {
            let lines = [$((&raw const $semaphore).expose_provenance() & !(size_of::<Line>() - 1)),*];
            if lines.iter().all(|line| *line == lines[0]) {
                SEMAPHORES.store(std::ptr::with_exposed_provenance_mut(lines[0]), Ordering::Relaxed);
            }
        }

        $(
            #[inline(never)]
            pub fn $function($($argument: $type),*) {
                vm::$site!(|| ($($argument),*));
            }
        )*

        /// The linker would drop the site of a probe that this VM never fires, but keep its note.
        pub fn keep_sites() {
            black_box(([$($function as *const ()),*], &raw const ALIGNMENT));
        }
    };
}

public_probes! {
    FunctionEntry function_entry function__entry __usdt_sema_vm_function__entry
        (file: usize, name: usize, line: i64, coroutine: u64, depth: u64, process: u64);
    FunctionReturn function_return function__return __usdt_sema_vm_function__return
        (file: usize, name: usize, line: i64, coroutine: u64, depth: u64, how: u64);
    FunctionTime function_time function__time __usdt_sema_vm_function__time
        (file: usize, name: usize, line: i64, wall_ns: u64, run_ns: u64, self_ns: u64);
    FunctionContext function_context function__context __usdt_sema_vm_function__context
        (coroutine: u64, process: u64, depth: u64, outermost: u64);
    ErrorRaise error_raise error__raise __usdt_sema_vm_error__raise
        (file: usize, name: usize, line: i64, coroutine: u64, message: usize);
    GcStart gc_start gc__start __usdt_sema_vm_gc__start
        (process: u64, kind: u64, heap_bytes: u64);
    GcDone gc_done gc__done __usdt_sema_vm_gc__done
        (process: u64, kind: u64, heap_bytes: u64, freed_bytes: u64, pause_ns: u64);
    CoroutineCreate coroutine_create coroutine__create __usdt_sema_vm_coroutine__create
        (coroutine: u64, parent: u64, file: usize, name: usize, line: i64, process: u64);
    CoroutineSwitch coroutine_switch coroutine__switch __usdt_sema_vm_coroutine__switch
        (from: u64, to: u64, why: u64);
    ProcessSpawn process_spawn process__spawn __usdt_sema_vm_process__spawn
        (process: u64, parent: u64, file: usize, name: usize, line: i64);
    ProcessExit process_exit process__exit __usdt_sema_vm_process__exit
        (process: u64, status: u64, reason: usize);
    ProcessScheduled process_scheduled process__scheduled __usdt_sema_vm_process__scheduled
        (process: u64, waited_ns: u64, coroutine: u64);
    ProcessUnscheduled process_unscheduled process__unscheduled __usdt_sema_vm_process__unscheduled
        (process: u64, why: u64);
    MessageSend message_send message__send __usdt_sema_vm_message__send
        (message: u64, from: u64, to: u64, bytes: u64, queue_length: u64);
    MessageReceive message_receive message__receive __usdt_sema_vm_message__receive
        (message: u64, from: u64, to: u64, bytes: u64, latency_ns: i64, sched_ns: i64);
    CodeLoad code_load code__load __usdt_sema_vm_code__load
        (file: usize, bytes: u64, compile_ns: u64);
    UserEvent user_event user__event __usdt_sema_vm_user__event
        (label: usize, text: usize, number: i64, coroutine: u64);
}

impl Probe {
    pub const fn bit(self) -> u32 {
        1 << self as u32
    }
}

/// Calls `fire` with the address of a NUL-terminated copy of `text`. Being new, the copy is
/// resident, which a literal in a page that was never touched is not.
pub fn with_text(text: &[u8], fire: impl FnOnce(usize)) {
    const LONGEST: usize = 4095;
    let copy = [&text[..text.len().min(LONGEST)], &[0]].concat();
    // A site claims to read no memory, so the compiler must be told that the copy is used.
    fire(black_box(copy.as_ptr()).expose_provenance());
    black_box(&copy);
}

/// The `probe` crate hides a semaphore, but evaluates arguments only while it is up. So a site
/// that returns from its argument reads the semaphore without firing.
macro_rules! slot_sites {
    ($($name:ident)*) => {
        [$({
            #[inline(never)]
            fn site(packet: Option<&Packet>) -> bool {
                probe::probe_lazy!(vmtrace, $name, match packet {
                    Some(packet) => std::ptr::from_ref(packet).expose_provenance(),
                    None => return true,
                })
            }
            site
        }),*]
    };
}

#[allow(clippy::undocumented_unsafe_blocks)]
static SLOT_SITES: [fn(Option<&Packet>) -> bool; SLOTS] =
    slot_sites!(slot0 slot1 slot2 slot3 slot4 slot5 slot6 slot7);

/// Whether a tracer is attached to the slot's probe.
pub fn is_leased(slot: usize) -> bool {
    SLOT_SITES[slot](None)
}

/// Fires the slot's probe.
pub fn send(slot: usize, token: u64, kind: PacketKind, address: usize, length: u32) {
    SLOT_SITES[slot](Some(&Packet { token, address, length, kind: kind as u32 }));
}
