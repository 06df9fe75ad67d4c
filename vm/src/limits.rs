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
