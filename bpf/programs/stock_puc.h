/* The frames of a PUC Lua coroutine. src/runtime/stock/reader/puc.rs explains them. */
#pragma once

#include "stock_function.h"

/* How many of a coroutine's innermost frames can be half made. */
#define UNSETTLED_FRAMES 2

/* Reads the function in a slot of the Lua stack. Returns 0 on success. */
static __always_inline int read_puc_function(struct walk *walk, unsigned long slot)
{
	struct { unsigned long payload; __u8 tag; } value;

	if (slot < walk->coroutine.stack || read_vm(&value, slot) || value.tag % 16 != PUC_FUNCTION)
		return -1;
	if (value.tag != PUC_LIGHT_FUNCTION)
		return read_closure(walk, value.payload);
	set_native(walk, value.payload, value.payload, 0, 0);
	return 0;
}

/* Takes the next `CallInfo`. */
static __always_inline enum step take_puc_frame(struct walk *walk)
{
	struct call_layout *layout = &walk->layout.call;
	unsigned long depth = walk->depth++, slot, pc;
	__u32 flags;
	int is_lua;

	if (walk->frame == walk->coroutine.first_frame)
		return STEP_BOTTOM;
	if (read_record(walk, walk->frame, layout->size))
		return STEP_TORN;
	slot = word_field(walk, layout->function);
	pc = !depth && walk->coroutine.pc ? walk->coroutine.pc : word_field(walk, layout->pc);
	flags = field(walk, __u32, layout->flags);
	walk->frame = layout->previous ? word_field(walk, layout->previous) : walk->frame - layout->size;

	if (!read_puc_function(walk, slot)) {
		is_lua = walk->function.prototype != 0;
		if ((!layout->kind_mask || is_lua == ((flags & layout->kind_mask) == layout->lua_kind)) &&
		    (!is_lua || has_pc(&walk->function, pc)))
			return add_frame(walk, pc, is_lua && flags & layout->tail_mask);
	}
	return depth < UNSETTLED_FRAMES ? STEP_MORE : STEP_TORN;
}
