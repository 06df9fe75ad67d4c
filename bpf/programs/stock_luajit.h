/* The frames of a LuaJIT coroutine. src/runtime/stock/reader/luajit.rs explains them. */
#pragma once

#include "stock_trace.h"

/* The guesses at the innermost frame of the running coroutine, in the order in which they are tried. */
enum attempt {
	ATTEMPT_SNAPSHOT,
	ATTEMPT_TRACE_BASE,
	ATTEMPT_HELPER_REGISTER,
	ATTEMPT_HELPER_STACK,
	ATTEMPT_INTERPRETER,
	/* A call has not stored its link yet, or a return has begun to overwrite the frame. */
	ATTEMPT_LINK_IN_REGISTER,
	ATTEMPT_BELOW_INTERPRETER,
	ATTEMPT_BESIDE_HELPER,
	ATTEMPT_COROUTINE,
	ATTEMPT_BELOW_COROUTINE,
	ATTEMPTS,
};

static __always_inline void start_at(struct walk *walk, unsigned long base)
{
	walk->frame = base;
	walk->pc = walk->must_be_lua = walk->has_link_word = walk->has_snapshot = 0;
}

/* Starts with the caller of the frame at `base`, which has this link. */
static __always_inline void start_below(struct walk *walk, unsigned long base, unsigned long link)
{
	start_at(walk, base);
	walk->link_word = link;
	walk->has_link_word = 1;
}

static __always_inline int is_base(struct walk *walk, unsigned long base)
{
	return base >= walk->coroutine.first_frame && base - VALUE_BYTES < walk->coroutine.stack_end &&
	       !(base % 8);
}

/* Whether the interpreter has called a helper after which it takes its base back from rbp. */
static __always_inline int is_in_small_helper(struct walk *walk)
{
	unsigned long return_address;
	__u64 code;

	if (walk->registers.sp == walk->coroutine.anchor ||
	    read_user(&return_address, walk->coroutine.anchor - 8) || read_user(&code, return_address))
		return 0;
	for (int distance = 0; distance <= JIT_RESTORE_DISTANCE; distance++, code >>= 8)
		if ((code & 0xffffff) == JIT_RESTORE_BASE)
			return 1;
	return 0;
}

/* Starts the next attempt. One that does not apply starts at 0, and so fails at once. */
__noinline int start_attempt(void)
{
	WALK(0);
	struct coroutine *coroutine = &walk->coroutine;
	struct registers *registers = &walk->registers;
	/* The interpreter pushes nothing, and its subroutines push only their return address. */
	unsigned long pushed = coroutine->anchor - registers->sp;

	start_at(walk, 0);
	switch (walk->attempt++) {
	case ATTEMPT_SNAPSHOT:
		walk->trace_base = read_word(walk->global + walk->layout.global.trace_base);
		if (is_base(walk, walk->trace_base))
			start_in_snapshot();
		break;
	case ATTEMPT_TRACE_BASE:
		start_at(walk, walk->trace_base);
		break;
	case ATTEMPT_HELPER_REGISTER:
		if (is_in_small_helper(walk))
			start_at(walk, registers->rbp);
		else
			walk->attempt = ATTEMPT_INTERPRETER;
		break;
	case ATTEMPT_HELPER_STACK:
		start_at(walk, saved_by_helper(coroutine->stack, coroutine->stack_end));
		break;
	case ATTEMPT_INTERPRETER:
		if (pushed <= 8)
			start_at(walk, registers->rdx);
		walk->pc = registers->rbx;
		if (pushed)
			walk->attempt = ATTEMPT_COROUTINE;
		break;
	case ATTEMPT_LINK_IN_REGISTER:
		start_below(walk, registers->rdx, registers->rbx);
		break;
	case ATTEMPT_BELOW_INTERPRETER:
		if (is_base(walk, registers->rdx))
			start_below(walk, registers->rdx, read_word(registers->rdx - 8));
		break;
	case ATTEMPT_BESIDE_HELPER:
		start_at(walk, registers->rbp);
		break;
	case ATTEMPT_COROUTINE:
		start_at(walk, coroutine->frame);
		break;
	case ATTEMPT_BELOW_COROUTINE:
		start_below(walk, coroutine->frame, read_word(coroutine->frame - 8));
	}
	return 0;
}

/* Adds the function of the frame at `base`, if it has one to show. */
static __always_inline enum step add_luajit_function(struct walk *walk, unsigned long base)
{
	__u32 reference = reference_of(walk, base - VALUE_BYTES);
	unsigned long word = read_slot(walk, base - VALUE_BYTES), tag = ~word >> ADDRESS_BITS;

	if (reference >= JIT_FIRST_VARIABLE) {
		if (!find_function_around_pc(walk))
			return walk->must_be_lua ? STEP_TORN : STEP_MORE;
	} else if (tag == JIT_THREAD) {
		/* An error leaves a frame with the coroutine in place of a function. */
		return walk->must_be_lua ? STEP_TORN : STEP_MORE;
	} else if ((!reference && tag != JIT_FUNCTION) ||
		   read_closure(walk, word & ((1UL << ADDRESS_BITS) - 1))) {
		return STEP_TORN;
	}
	if (!has_pc(&walk->function, walk->pc) &&
	    (walk->must_be_lua || (walk->function.prototype && walk->pc)))
		return STEP_TORN;
	return add_frame(walk, walk->pc, 0);
}

/* Takes the frame at the current base, and follows its link. */
static __always_inline enum step take_luajit_frame(struct walk *walk)
{
	unsigned long base = walk->frame, link = walk->link_word, distance;
	enum step step;
	__u8 slot;

	if (!is_base(walk, base))
		return STEP_TORN;
	if (base == walk->coroutine.first_frame)
		return walk->has_link_word || walk->must_be_lua ? STEP_TORN : STEP_BOTTOM;
	if (!walk->has_link_word) {
		link = read_slot(walk, base - 8);
		if (link % 8 == JIT_LINK_VARARG) {
			walk->frame = base - (link & ~7UL);
			return link > 8 ? STEP_MORE : STEP_TORN;
		}
		step = add_luajit_function(walk, base);
		if (step != STEP_MORE)
			return step;
	}
	walk->has_link_word = 0;
	walk->must_be_lua = !(link % 4);
	if (walk->must_be_lua) {
		/* The call instruction's operand A is the slot of the function in the caller's frame. */
		if (link < LOWEST_ADDRESS || read_vm(&slot, link - 3))
			return STEP_TORN;
		walk->pc = link;
		distance = VALUE_BYTES + 8 * slot;
	} else {
		walk->pc = link % 8 == JIT_LINK_CONTINUATION ? read_slot(walk, base - 24) : 0;
		distance = link & ~7UL;
	}
	walk->frame = base - distance;
	return distance && distance < base ? STEP_MORE : STEP_TORN;
}

/* Reads the registers that the interpreter saved when it was entered. A trace runs in its C frame. */
static __always_inline void find_interpreter_caller(struct walk *walk, struct c_frame *caller)
{
	caller->sp = walk->coroutine.anchor + JIT_C_FRAME_BYTES;
	caller->ip = read_word(caller->sp - 8);
	caller->bp = read_word(caller->sp - 16);
}

/* Returns what kind of code LuaJIT says that it runs. */
static __always_inline enum location luajit_location(struct walk *walk)
{
	int state = read_word(walk->global + walk->layout.global.state);

	if (state >= 0)
		return LOCATION_COMPILED;
	switch (~state) {
	case JIT_STATE_INTERPRETER:
		return LOCATION_LUA;
	case JIT_STATE_NATIVE:
		return LOCATION_NATIVE;
	case JIT_STATE_COLLECTOR:
		return LOCATION_GC;
	default:
		return LOCATION_COMPILER;
	}
}
