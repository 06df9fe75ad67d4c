//! The probe sites and their semaphores.
//!
//! Each probe has one site, out of line: a tracer's time to attach and detach grows with the number
//! of sites. Text is passed as an address, because the `usdt` crate would copy a string on each hit.

use std::hint::black_box;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::layout::{CHANNELS, Packet, PacketKind, SLOTS, channel_of};

usdt::dtrace_provider!("probes.d");

// Makes Cargo rebuild the crate when the definition changes.
const _: &str = include_str!("../../probes.d");

/// The kernel finds a semaphore by its offset in the file. If that page of the file is also mapped
/// as the end of the read-only data, it raises the wrong copy, so the section gets its own page.
#[repr(align(4096))]
struct PageAligned(#[allow(dead_code)] u8);

#[unsafe(link_section = ".probes")]
static mut ALIGNMENT: PageAligned = PageAligned(0);

/// The words of one cache line.
pub type CacheLine = [u64; 8];

/// The cache line that holds all the public semaphores. If there is none, a line that is never 0.
static SEMAPHORES: AtomicPtr<CacheLine> = AtomicPtr::new(std::ptr::from_ref(&[1; _]).cast_mut());

/// A cheap test for a tracer on any public probe, at a quarter of the cost of [`attached`]. It may
/// give a false yes (not 0), but never a false no (0).
#[inline(always)]
pub fn quick_check() -> u64 {
    // SAFETY: an aligned line lies within one page, which is mapped for the sake of its semaphores.
    unsafe { any_bits(SEMAPHORES.load(Ordering::Relaxed)) }
}

/// The bitwise or of words that are written from outside the process. The reads are volatile because
/// the compiler folds such a read into the `or` instruction, and does not fold an atomic load.
///
/// # Safety
///
/// `line` is aligned, and all of it is mapped.
#[inline(always)]
pub unsafe fn any_bits(line: *const CacheLine) -> u64 {
    let words = size_of::<CacheLine>() / size_of::<u64>();
    // SAFETY: each word lies in the line, which the caller says is mapped.
    (0..words).fold(0, |any, index| any | unsafe { line.cast::<u64>().add(index).read_volatile() })
}

/// Defines a function that fires each probe, and the means to read their semaphores.
macro_rules! public_probes {
    ($($variant:ident $function:ident $site:ident $semaphore:ident ($($argument:ident: $type:ty),*);)*) => {
        #[derive(Clone, Copy)]
        pub enum Probe { $($variant),* }

        unsafe extern "C" { $(static mut $semaphore: u16;)* }

        /// A [`Probe::bit`] for each probe that a tracer is attached to.
        pub fn attached() -> u32 {
            // SAFETY: each site defines its semaphore, and only the kernel writes it.
            let raised = unsafe { [$((&raw const $semaphore).read_volatile()),*] };
            raised.iter().rev().fold(0, |bits, count| bits << 1 | u32::from(*count != 0))
        }

        /// Lets [`quick_check`] give 0, if the linker has put the semaphores side by side.
        pub fn find_semaphores() {
            let lines = [$((&raw const $semaphore).expose_provenance() & !(size_of::<CacheLine>() - 1)),*];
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

        /// Keeps every site in the binary. The linker would drop the site of a probe that this VM
        /// never fires, and leave a note that points at nothing.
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
    ObjectAlloc object_alloc object__alloc __usdt_sema_vm_object__alloc
        (file: usize, name: usize, line: i64, bytes: u64, weight_bytes: u64, kind: usize);
}

impl Probe {
    pub const fn bit(self) -> u32 {
        1 << self as u32
    }
}

/// Calls `fire` with the address of a NUL-terminated copy of `text`. Tracers cannot take a page
/// fault, and a fresh copy is always resident, which a literal in an untouched page is not.
pub fn with_text(text: &[u8], fire: impl FnOnce(usize)) {
    const LONGEST: usize = 4095;
    let copy = [&text[..text.len().min(LONGEST)], &[0]].concat();
    // A site claims to read no memory, so the compiler must be told that the copy is used.
    fire(black_box(copy.as_ptr()).expose_provenance());
    black_box(&copy);
}

/// Defines a function for each slot that fires its probe, or with `None` only reads its semaphore.
/// The `probe` crate hides the semaphore, but evaluates arguments only while it is raised, so an
/// argument that returns from the function reads it without firing.
macro_rules! private_sites {
    ($provider:ident: $($name:ident)*) => {
        [$({
            #[inline(never)]
            fn site(packet: Option<&Packet>) -> bool {
                probe::probe_lazy!($provider, $name, match packet {
                    Some(packet) => std::ptr::from_ref(packet).expose_provenance(),
                    None => return true,
                })
            }
            site
        }),*]
    };
}

type Site = fn(Option<&Packet>) -> bool;

// The `unsafe` blocks are inside the `probe` crate's macro.
#[allow(clippy::undocumented_unsafe_blocks)]
static SITES: ([Site; SLOTS], [Site; CHANNELS]) = (
    private_sites!(vmtrace: slot0 slot1 slot2 slot3 slot4 slot5 slot6 slot7),
    private_sites!(
        vmtrace_fork: channel0 channel1 channel2 channel3 channel4 channel5 channel6 channel7
    ),
);

/// The probe of the token's channel if it has one, and else that of the slot.
fn site(slot: usize, token: u64) -> Site {
    channel_of(token).map_or(SITES.0[slot], |channel| SITES.1[channel])
}

/// Whether a tracer is attached to the probe that serves this slot and token.
pub fn is_leased(slot: usize, token: u64) -> bool {
    site(slot, token)(None)
}

/// Fires the probe that serves this slot and token.
pub fn send(slot: usize, token: u64, kind: PacketKind, address: usize, length: u32) {
    site(slot, token)(Some(&Packet { token, address, length, kind: kind as u32 }));
}
