//! Every limit that a Lua program can run into, each with its reason.

/// How deep syntax and native calls may nest, together. Both recurse on the Rust stack, and
/// programs that run under PUC Lua stay below this same number.
pub const MAX_NESTING: usize = 200;

/// Registers in a frame. A register is named by a byte, and a `Count` of 255 means "all".
pub const MAX_REGISTERS: usize = 254;

/// Local variables in scope in one function. It leaves some registers for temporaries.
pub const MAX_LOCALS: usize = 200;

/// Upvalues of one function. An upvalue is named by a byte.
pub const MAX_UPVALUES: usize = 255;

/// List items that a table constructor holds in registers before it stores them.
pub const LIST_BATCH: u8 = 50;

/// Bytes of source in a chunk. It keeps lines, constants and instructions countable in 32 bits.
pub const MAX_SOURCE_BYTES: usize = 1 << 30;

/// Bytes in the name of a chunk as messages show it. `lua_Debug.short_src` holds these and a NUL.
pub const MAX_CHUNK_ID: usize = 59;

/// How many interpreter loops may be on the Rust stack: natives that call back into Lua.
pub const MAX_NATIVE_NESTING: u32 = MAX_NESTING as u32;

/// How many coroutines may wait for one another. PUC Lua's limit, so that runaway resumes end soon.
pub const MAX_RESUME_NESTING: u8 = MAX_NESTING as u8 - 2;

/// How many protected calls may nest in one coroutine. Runaway recursion through `pcall` passes an
/// ever longer message up through each, which at the depth of a full stack would take minutes.
pub const MAX_PROTECTED_NESTING: u16 = MAX_NESTING as u16;

/// Values on the stack of one coroutine. It is what ends runaway recursion.
pub const MAX_STACK_SLOTS: usize = 1_000_000;

/// The room beyond that in which the error of a stack overflow is handled.
pub const ERROR_STACK_SLOTS: usize = 200;

/// Values that a native may push without asking for room. The C API promises this number.
pub const NATIVE_SLOTS: usize = 20;

/// Tables in a chain of `__index` or `__newindex`. A longer one is taken for a loop.
pub const MAX_METATABLE_CHAIN: usize = 2000;

/// Processes alive at once, unless `VMLUA_MAX_PROCESSES` says otherwise. Idle, they fill some 20 GB.
pub const MAX_PROCESSES: usize = 1_000_000;

/// Messages in one mailbox, unless `VMLUA_MAX_MAILBOX` says otherwise. A receiver that is this far
/// behind will not catch up, and its sender should learn that before memory runs out.
pub const MAX_MAILBOX: usize = 10_000_000;

/// Packed bytes in one mailbox, unless `VMLUA_MAX_MAILBOX_BYTES` says otherwise.
pub const MAX_MAILBOX_BYTES: usize = u32::MAX as usize;

/// Bytes in one packed message, unless `VMLUA_MAX_MESSAGE` says otherwise. It exists three times
/// while it is being copied.
pub const MAX_MESSAGE_BYTES: usize = 1 << 30;

/// The most that `VMLUA_WORKERS` may ask for. An idle worker looks at the queues of all others.
pub const MAX_WORKERS: usize = 1024;
