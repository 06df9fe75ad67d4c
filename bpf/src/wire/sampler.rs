//! The maps and messages of `programs/sampler.h` and `programs/stack.h`, for every kind of runtime.

use vmtrace_provider::layout::TEXT_LIMIT;

wire! {
    /// The most frames in a stack.
    const MAX_DEPTH: u32 = 1000;
    /// The id of a frame whose function could not be read.
    const FUNCTION_UNKNOWN: u64 = !0;
    /// The id of a frame whose function is being prepared for its first call.
    const FUNCTION_FIRST_CALL: u64 = !1;
    /// The time of an event that has not happened.
    const NOT_YET: u64 = !0;
    /// How many kinds of [`Activity`] there are.
    const ACTIVITIES: usize = 3;

    /// A bit of [`Settings::detail`]: the frames of Lua functions carry their positions.
    const DETAIL_LINES: u32 = 1;
    /// A bit of [`Settings::detail`]: frames say where each coroutine starts.
    const DETAIL_COROUTINES: u32 = 2;
    /// A bit of [`Settings::detail`]: the frames of C functions carry their addresses, and timer
    /// samples come with their C stacks.
    const DETAIL_NATIVE: u32 = 4;
    /// A bit of [`WalkedFrame::position`]: the frame is the outermost of its coroutine.
    const POSITION_STARTS_COROUTINE: u64 = 1 << 63;
    /// A bit of [`WalkedFrame::position`]: the rest is the address of a C function.
    const POSITION_IS_NATIVE: u64 = 1 << 62;
    /// The most of a C stack that is copied, and the size of the pieces that it is sent in.
    const C_STACK_BYTES: usize = 256 << 10;
    const C_STACK_PAGE: usize = 4096;

    /// What kind of code a thread is in.
    enum Location {
        Lua,
        Native,
        Gc,
        Scheduler,
        /// The thread runs no Lua: it belongs to a C library, or the VM is still starting.
        OtherThread,
        /// The thread runs the machine code that a JIT compiler has made.
        Compiled,
        /// The thread runs the JIT compiler itself.
        Compiler,
        /// The thread runs a host's own code, and is in no call of Lua.
        Host,
        /// The kernel had no room to record where the thread was.
        Lost,
    }

    /// What the OS is doing with a thread.
    enum Activity { Cpu, Blocked, OsWait }

    /// Why a stack walk stopped.
    enum Ending { Whole, Truncated, Torn, Unreadable }

    /// The last two are for a runtime's [`Namer`](crate::runtime::Namer).
    enum Message { Name, Stack, Count, Page, Native, Function, Call }

    struct Settings {
        /// How many frames to walk in a timer sample.
        cpu_depth: u32,
        /// How many frames to walk when a thread leaves its CPU.
        wait_depth: u32,
        by_process: u32,
        /// What is wanted of each frame besides its function.
        detail: u32,
    }

    /// What an amount is counted under. An amount is in samples on a CPU, and else in nanoseconds.
    #[derive(PartialEq, Eq, Hash)]
    struct Key {
        /// The hash of the stack, or 0 for none.
        stack: u64,
        process: u64,
        vm: u32,
        location: u16,
        activity: u16,
    }

    struct ThreadKey {
        vm: u32,
        /// The thread's id in its own pid namespace.
        thread: u32,
    }

    struct Thread {
        /// A word that the stack walker may keep from one sample to the next.
        hint: usize,
        /// When the wait that the thread was in at the attach ended, or 0 if it was not in one.
        /// Only the loader knows the stack of that wait.
        first_woken: u64,
        /// When the thread got a CPU after that wait, or 0.
        first_ran: u64,
        /// When the thread left its CPU in the middle of Lua code, or 0.
        left: u64,
        /// When the thread was woken after that, or 0.
        woken: u64,
        /// Where the thread was when it left.
        key: Key,
    }

    struct Counters {
        /// For each activity, the amounts that fitted neither the map nor the ring.
        lost: [u64; ACTIVITIES],
        spent_ns: u64,
        /// The kernel's clock, as of the last run of `read_clock`.
        now: u64,
    }

    /// The start of every message in the ring.
    struct Header {
        /// A [`Message`].
        kind: u32,
        vm: u32,
    }

    struct NameMessage {
        header: Header,
        id: u64,
        line: u32,
        is_named: u32,
        name: [u8; TEXT_LIMIT],
        file: [u8; TEXT_LIMIT],
        path: [u8; TEXT_LIMIT],
    }

    struct WalkedFrame {
        /// The id of its function.
        id: u64,
        /// In a Lua function, the line reached, or what the runtime's namer makes that from. It is
        /// 0 if it is unknown or was not wanted.
        position: u64,
    }

    /// `depth` frames follow it, innermost first.
    struct StackMessage {
        header: Header,
        hash: u64,
        /// An [`Ending`].
        ending: u32,
        depth: u32,
    }

    /// The registers that unwinding needs.
    struct CFrame {
        ip: u64,
        sp: u64,
        bp: u64,
    }

    /// A piece of the C stack of a thread's next [`NativeMessage`].
    struct PageMessage {
        header: Header,
        thread: u64,
        address: u64,
        bytes: [u8; C_STACK_PAGE],
    }

    /// One timer sample, in place of its count.
    struct NativeMessage {
        header: Header,
        key: Key,
        thread: u64,
        innermost: CFrame,
        /// Where to go on from a JIT compiler's code, which has no unwind tables; else zeros.
        interpreter_caller: CFrame,
    }

    /// An amount for which the map of counts had no room.
    struct CountMessage {
        header: Header,
        key: Key,
        amount: u64,
    }
}
