//! Stops one running thread for a moment, to read its registers and the memory that it changes.
//!
//! It uses `PTRACE_SEIZE` and `PTRACE_INTERRUPT`, which send no signal. The kernel resumes the thread
//! when the thread that stopped it ends in any way, so a tracer that is killed leaves nothing stopped.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use super::{Memory, ProcessMemory, ReadResult};

/// The thread is resumed at the first read after this long, and the reading goes on without it.
const LONGEST_PAUSE: Duration = Duration::from_micros(500);
/// How long the thread may take to stop. It must get a CPU, and finish any page fault.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);
const STOP_POLL: Duration = Duration::from_micros(20);

/// The memory of a process, one of whose threads stands still.
pub struct Pause<'a> {
    memory: &'a ProcessMemory,
    thread: i32,
    /// The signal that the thread was about to take, or 0.
    signal: usize,
    /// When the thread must be resumed; `None` once it has been.
    deadline: Cell<Option<Instant>>,
    pub registers: libc::user_regs_struct,
}

/// Runs `read` while a thread is paused. Also returns whether the pause lasted until `read` ended.
pub fn with_thread_paused<T: Send>(
    memory: &ProcessMemory,
    id: i32,
    read: impl FnOnce(&Pause) -> T + Send,
) -> io::Result<(T, bool)> {
    let pause_and_read = || {
        // The pause must not last while this thread waits for a CPU. Only root may ask for that.
        let priority = libc::sched_param { sched_priority: 1 };
        // SAFETY: the parameters outlive the call, and 0 is the calling thread.
        unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &priority) };
        let pause = Pause::start(memory, id)?;
        Ok((read(&pause), pause.end()))
    };
    // A thread that does not stop in time can be let go only by the end of its tracer.
    thread::scope(|scope| {
        let tracer = thread::Builder::new().spawn_scoped(scope, pause_and_read)?;
        tracer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl<'a> Pause<'a> {
    fn start(memory: &'a ProcessMemory, thread: i32) -> io::Result<Self> {
        request(libc::PTRACE_SEIZE, thread, 0)?;
        request(libc::PTRACE_INTERRUPT, thread, 0)?;
        let status = await_stop(thread)?;
        let deadline = Cell::new(Some(Instant::now() + LONGEST_PAUSE));
        // Any stop but that for a signal has an event above the signal's number.
        let signal = if status >> 8 == 0 { status as usize } else { 0 };
        // SAFETY: the registers are plain integers, for which zero is valid.
        let mut registers: libc::user_regs_struct = unsafe { mem::zeroed() };
        let mut place =
            libc::iovec { iov_base: (&raw mut registers).cast(), iov_len: size_of_val(&registers) };
        let general = libc::NT_PRSTATUS as usize;
        // SAFETY: the kernel writes at most `iov_len` bytes to `registers`.
        if unsafe { libc::ptrace(libc::PTRACE_GETREGSET, thread, general, &raw mut place) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { memory, thread, signal, deadline, registers })
    }

    /// Resumes the thread. Returns false if that had been done already.
    fn end(&self) -> bool {
        let was_paused = self.deadline.take().is_some();
        if was_paused {
            // This fails only if the thread has been killed.
            let _ = request(libc::PTRACE_DETACH, self.thread, self.signal);
        }
        was_paused
    }
}

impl Memory for Pause<'_> {
    fn read_into(&self, address: usize, bytes: &mut [u8]) -> ReadResult<()> {
        if self.deadline.get().is_some_and(|deadline| Instant::now() >= deadline) {
            self.end();
        }
        self.memory.read_into(address, bytes)
    }
}

/// Makes a `ptrace` request whose data is a number.
fn request(request: libc::c_uint, thread: i32, number: usize) -> io::Result<()> {
    // SAFETY: the requests that are made here follow no pointer.
    match unsafe { libc::ptrace(request, thread, ptr::null::<()>(), number) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Returns the status of the stop. It consumes nothing, so a signal survives the tracer's death, and
/// the exit status of a command is left for the session.
fn await_stop(thread: i32) -> io::Result<i32> {
    let (started, flags) = (Instant::now(), libc::WNOHANG | libc::WNOWAIT | libc::__WALL);
    while started.elapsed() < STOP_TIMEOUT {
        // SAFETY: `siginfo_t` is plain data, and `waitid` fills in the pid and the status.
        unsafe {
            let mut stop: libc::siginfo_t = mem::zeroed();
            if libc::waitid(libc::P_PID, thread as u32, &mut stop, libc::WSTOPPED | flags) < 0 {
                return Err(io::Error::last_os_error());
            }
            if stop.si_pid() != 0 {
                return Ok(stop.si_status());
            }
        }
        thread::sleep(STOP_POLL);
    }
    Err(ErrorKind::TimedOut.into())
}
