/*
 * Walks the frames that the provider's layout shows.
 *
 * The VM is not trusted: every loop has a bound, and every read may fail.
 */
#pragma once

#include "registers.h"
#include "stack.h"
#include "wire/provider.h"

/* Where a VM's instructions seem to start below this, its pcs are numbers and not addresses. */
#define LOWEST_CODE 4096

/* The state of the loop below. stack.h says why it is in a map. */
struct walk {
	struct target target;
	unsigned long next_coroutine;
	unsigned long frame;
	unsigned long outermost_frame;
	/* The previous frame's code and what it leads to, which a recursion need not read again. */
	unsigned long code;
	unsigned long function;
	unsigned long start;
	unsigned long lines;
	__u64 id;
	__u32 line_count;
	__u32 is_in_native;
	__u32 has_stored_pc;
};

PER_CPU(walks, struct walk);

struct context {
	struct walk *walk;
	struct stack *stack;
};

static __always_inline long read_text(__u8 *text, unsigned long address, __u64 length)
{
	barrier_var(length);
	return length >= VM_TEXT_LIMIT || read_vm_bytes(text, length + 1, address);
}

static __always_inline int name_function(unsigned long address, struct name_message *message)
{
	struct vm_function function;

	if (read_vm(&function, address) || function.id != message->id)
		return -1;
	message->line = function.line;
	return read_text(message->name, function.name, function.name_length) ||
	       read_text(message->file, function.file, function.file_length) ||
	       (has_path(&function) && read_text(message->path, function.path, function.path_length));
}

/* Finds the function that the code at `address` belongs to. */
static __noinline void identify(struct walk *walk, unsigned long address, int is_innermost)
{
	struct vm_function function;
	struct vm_code code;

	walk->code = address;
	walk->function = walk->line_count = 0;
	walk->id = FUNCTION_UNKNOWN;
	if (read_vm(&code, address))
		return;
	if (!code.function) {
		walk->id = FUNCTION_FIRST_CALL;
		return;
	}
	if (is_innermost)
		walk->is_in_native = !code.start;
	if (read_vm_bytes(&function, __builtin_offsetof(struct vm_function, line), code.function) ||
	    !function.id)
		return;
	walk->id = function.id;
	walk->function = code.function;
	walk->start = code.start;
	walk->lines = function.lines;
	walk->line_count = function.line_count;
}

/* Returns the line that a frame of the walk's code has reached, or 0. `pc` is the stored one. */
static __always_inline __u32 line_reached(struct walk *walk, unsigned long pc, int is_innermost)
{
	unsigned long size = walk->target.instruction_size, running = 0, index;
	__u32 line;

	if (!walk->line_count)
		return 0;
	if (is_innermost && !walk->has_stored_pc && walk->start >= LOWEST_CODE)
		running = find_pc(walk->start, walk->start + (walk->line_count - 1) * size, size, pc, 1);
	index = ((running ?: pc - size) - walk->start) / size;
	return index >= walk->line_count || read_vm(&line, walk->lines + index * sizeof(line)) ? 0 : line;
}

/* Says of the frame that was pushed last what the loader wants to know. */
static __always_inline void add_detail(struct walk *walk, struct stack *stack, unsigned long pc)
{
	unsigned long entry;

	if (!walk->function)
		return;
	if (walk->start && stack->detail & DETAIL_LINES)
		set_position(stack, line_reached(walk, pc, stack->message.depth == 1));
	else if (!walk->start && stack->detail & DETAIL_NATIVE &&
		 !read_vm(&entry, walk->code + walk->target.native_entry_offset))
		set_native_entry(stack, entry);
}

/* Takes one frame, from the resumer if this coroutine has no more. */
static long walk_frame(__u32 turn, struct context *context)
{
	struct walk *walk = context->walk;
	struct stack *stack = context->stack;
	struct vm_coroutine coroutine;
	struct vm_frame frame;

	if (walk->frame < walk->outermost_frame) {
		end_coroutine(stack);
		if (!walk->next_coroutine)
			return stop_walk(stack, ENDING_WHOLE);
		if (read_vm(&coroutine, walk->next_coroutine))
			return stop_walk(stack, ENDING_UNREADABLE);
		if (coroutine.moves & 1 || coroutine.top < coroutine.frames)
			return stop_walk(stack, ENDING_TORN);
		walk->frame = coroutine.top;
		walk->outermost_frame = coroutine.frames;
		walk->next_coroutine = coroutine.resumer;
	}
	if (read_vm(&frame, walk->frame))
		return stop_walk(stack, ENDING_UNREADABLE);
	walk->frame -= walk->target.frame_size;
	if (!frame.code)
		return 0;
	if (frame.code != walk->code)
		identify(walk, frame.code, !stack->message.depth);
	if (push_frame(stack, walk->id, walk->function))
		return 1;
	add_detail(walk, stack, frame.pc);
	return 0;
}

/*
 * Walks from the coroutine whose address is at `current_at`. Unless the thread `has_stored_pc`
 * in its innermost frame, that is sought in its registers.
 */
static __always_inline void walk_stack(struct walk *walk, struct stack *stack, struct target *target,
				       unsigned long current_at, int has_stored_pc)
{
	struct context context = { walk, stack };

	walk->target = *target;
	walk->has_stored_pc = has_stored_pc;
	walk->frame = walk->code = walk->is_in_native = 0;
	walk->outermost_frame = 1;
	if (read_vm(&walk->next_coroutine, current_at))
		stop_walk(stack, ENDING_UNREADABLE);
	else /* Each coroutine has one frame that stands for no function. */
		bpf_loop(2 * MAX_DEPTH + 2, walk_frame, &context, 0);
}
