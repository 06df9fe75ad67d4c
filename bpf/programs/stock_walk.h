/*
 * The state of one walk of PUC Lua or LuaJIT, and how it reads the runtime's structures.
 *
 * Most functions of this program are global, so that the verifier checks each of them once. A
 * global function takes only numbers, so each finds the state in the map. stack.h says why the
 * state of a loop must be there anyway.
 */
#pragma once

#include "registers.h"
#include "stack.h"
#include "wire/stock.h"

#define STACK_BLOCK_WORDS 64
#define SEEN_WORDS 64
#define SNAPSHOT_SLOTS 256
#define KNOWN_CLOSURES 32
#define KNOWN_KEYS 256

/* An active coroutine. An inner one has a lower order. */
struct link {
	unsigned long coroutine;
	unsigned long order;
};

/* The fields of a `lua_State`, as its layout names them. */
struct coroutine {
	unsigned long address, global, stack, stack_end, frame, first_frame, anchor, pc;
};

struct function {
	__u64 id;
	unsigned long address;
	/* These three are 0 in a C function. */
	unsigned long prototype, first_pc, last_pc;
	/* The machine code of a C function. */
	unsigned long native;
	/* In a callee that is a Lua function: where it is, for the loader to find its line. */
	unsigned long position;
	/* A C function with upvalues is many functions, such as each result of `coroutine.wrap`. */
	__u32 has_upvalues;
	__u32 is_tail_call;
};

struct walk {
	struct layout layout;
	__u32 vm, keeps_pc_in_register;
	union {
		struct registers registers;
		unsigned long words[sizeof(struct registers) / 8];
	};
	unsigned long c_stack_end;
	/* The structure that was read last. A field may be read from any offset in it. */
	__u8 record[RECORD_BYTES + 8];

	/* The search of the C stack, and the coroutines that it has found. */
	unsigned long block[STACK_BLOCK_WORDS], seen[SEEN_WORDS];
	unsigned long search_end, candidate;
	struct link links[MAX_CHAIN];
	__u32 link_count, is_known;
	/* The link that is being walked, and the best candidate for the next. */
	struct link link, next_link;
	unsigned long global, main;

	/* The coroutine that is being walked, and how many came before it. */
	struct coroutine coroutine;
	__u32 coroutines, has_coroutine;
	/* The next `CallInfo` or base, and how many of the coroutine's frames came before it. */
	unsigned long frame, depth;

	/* The function of this frame, and that of the frame before, which waits for its caller. */
	struct function function, callee;
	unsigned long source;
	__u64 source_hash;
	/* The Lua closures that this walk has read, by their addresses, and a bit for each. */
	struct function closures[KNOWN_CLOSURES];
	__u64 known_closures;
	/* Hashes of keys that the map `described` has had. They last from walk to walk. */
	__u64 known_keys[KNOWN_KEYS];
	__u64 text[TEXT_BYTES / 8 + 1];

	/* LuaJIT's guess at the innermost frame, and the state of a walk from it. */
	unsigned long pc, link_word, trace_base;
	__u32 attempt, must_be_lua, has_link_word, has_snapshot;
	struct jit_trace trace;
	struct jit_snapshot snapshot;
	__u16 references[SNAPSHOT_SLOTS];
	/* The range that a search wants a word to be in, and what it has found. */
	unsigned long low, high, found;
};

PER_CPU(walks, struct walk);

/* Declares `walk`, or returns `failure`, which the verifier demands and which never happens. */
#define WALK(failure)                       \
	struct walk *walk = single(&walks); \
	if (!walk)                          \
	return failure

/* What one step of a walk has come to. */
enum step { STEP_MORE, STEP_BOTTOM, STEP_TORN, STEP_FULL };

/* Hides a value's origin from the compiler, so that the verifier sees the check that follows. */
static __always_inline __u64 opaque(__u64 value)
{
	barrier_var(value);
	return value;
}

#define field(walk, type, offset) (*(type *)((walk)->record + (opaque(offset) & (RECORD_BYTES - 1))))
#define word_field(walk, offset) field(walk, unsigned long, offset)

static __always_inline int is_luajit(struct walk *walk)
{
	return walk->layout.family == FAMILY_LUAJIT;
}

static __always_inline int is_pointer(unsigned long word)
{
	return word >= LOWEST_ADDRESS && !(word >> ADDRESS_BITS) && !(word % 8);
}

/* Reads a structure that should be there into the record. Returns 0 on success. */
static __always_inline long read_record(struct walk *walk, unsigned long address, __u32 size)
{
	return read_vm_bytes(walk->record, opaque(size) & (RECORD_BYTES - 1), address);
}

/* Returns a word that should be there, or 0. */
__noinline unsigned long read_word(unsigned long address)
{
	unsigned long word;

	return read_vm(&word, address) ? 0 : word;
}

static __always_inline int has_pc(struct function *function, unsigned long pc)
{
	return function->prototype && pc >= function->first_pc && pc <= function->last_pc && !(pc % 4);
}
