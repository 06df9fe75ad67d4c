/* The frames that a running LuaJIT trace has inlined. src/runtime/stock/reader/trace.rs explains them. */
#pragma once

#include "stock_function.h"

static long match_saved_word(__u32 turn, struct walk **context)
{
	struct walk *walk = *context;
	unsigned long slot = walk->coroutine.anchor - 8 * (turn + 1UL), word;

	if (slot < walk->registers.sp || read_user(&word, slot))
		return 1;
	if (word < walk->low || word >= walk->high)
		return 0;
	walk->found = word;
	return 1;
}

/* Returns the oldest word under the coroutine's C frame that is in a range, or 0. */
__noinline unsigned long saved_by_helper(unsigned long low, unsigned long high)
{
	WALK(0);

	walk->low = low;
	walk->high = high;
	walk->found = 0;
	bpf_loop(JIT_HELPER_WORDS, match_saved_word, &walk, 0);
	return walk->found;
}

/* Keeps the last snapshot that begins at or before the offset `high`. */
static long match_snapshot(__u32 turn, struct walk **context)
{
	struct walk *walk = *context;
	struct jit_snapshot snapshot;

	if (read_vm(&snapshot, walk->trace.snapshots + turn * sizeof(snapshot)) ||
	    snapshot.machine_code_offset > (turn ? walk->high : 0))
		return 1;
	walk->snapshot = snapshot;
	walk->has_snapshot = 1;
	return 0;
}

static __always_inline unsigned long entry_address(struct walk *walk, unsigned long index)
{
	return walk->trace.entries + 4 * (walk->snapshot.first_entry + index);
}

static long note_entry(__u32 turn, struct walk **context)
{
	struct walk *walk = *context;
	__u32 entry = read_word(entry_address(walk, turn));

	walk->references[opaque(entry >> 24) % SNAPSHOT_SLOTS] = entry;
	return 0;
}

/* Starts the walk from the snapshot of the running trace, if one runs and has one. */
__noinline int start_in_snapshot(void)
{
	WALK(0);
	struct global_layout *layout = &walk->layout.global;
	int number = read_word(walk->global + layout->state);
	unsigned long ip = walk->registers.ip, start, end, pc_and_shift;

	if (number <= 0 || !layout->traces ||
	    read_vm(&walk->trace, read_word(read_word(walk->global + layout->traces) + 8L * number)))
		return 0;
	start = walk->trace.machine_code;
	end = start + walk->trace.machine_code_size;
	/* Outside the trace's code, the thread is in a function that the trace has called. */
	if (ip < start || ip >= end)
		ip = saved_by_helper(start, end) - 1;
	if (ip < start || ip >= end)
		return 0;
	walk->high = ip - start;
	bpf_loop(walk->trace.snapshot_count, match_snapshot, &walk, 0);
	if (!walk->has_snapshot)
		return 0;
	__builtin_memset(walk->references, 0, sizeof(walk->references));
	bpf_loop(walk->snapshot.entry_count, note_entry, &walk, 0);
	/* The frame at the trace's base has its link stored, and its function unless slot 1 is listed. */
	if (!walk->references[1])
		walk->references[0] = 0;
	walk->references[1] = 0;
	pc_and_shift = read_word(entry_address(walk, walk->snapshot.entry_count));
	walk->pc = (pc_and_shift >> 8) + 4;
	walk->frame = walk->trace_base + 8 * (pc_and_shift & 0xff);
	return 0;
}

/* Returns the IR reference of a slot that the trace has not stored yet, or else 0. */
static __always_inline __u32 reference_of(struct walk *walk, unsigned long address)
{
	unsigned long slot = opaque((address - (walk->trace_base - VALUE_BYTES)) / 8);

	return walk->has_snapshot && slot < SNAPSHOT_SLOTS ? walk->references[slot] : 0;
}

/* Returns what a slot of the Lua stack stands for, or 0 for a value that varies on the trace. */
static __always_inline unsigned long read_slot(struct walk *walk, unsigned long address)
{
	__u32 reference = reference_of(walk, address);

	if (reference >= JIT_FIRST_VARIABLE)
		return 0;
	return read_word(reference ? walk->trace.ir + 8 * (reference + 1UL) : address);
}

static long match_header(__u32 turn, struct walk **context)
{
	struct walk *walk = *context;
	unsigned long instruction = walk->pc - 4 * (turn + 1UL);
	__u8 opcode;

	if (read_user(&opcode, instruction))
		return 1;
	walk->found = opcode >= JIT_FIRST_HEADER_OPCODE &&
		      !read_prototype(instruction - sizeof(struct jit_prototype)) &&
		      has_pc(&walk->function, walk->pc);
	return walk->found != 0;
}

/* Makes the function the one that the pc points into. Returns whether there is one. */
static __always_inline int find_function_around_pc(struct walk *walk)
{
	walk->found = walk->function.address = 0;
	bpf_loop(JIT_HEADER_SEARCH, match_header, &walk, 0);
	return walk->found != 0;
}
