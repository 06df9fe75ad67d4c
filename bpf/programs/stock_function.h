/*
 * Identifies the function of a frame, and adds it to the stack.
 *
 * The address of a prototype is soon used again by other code, so the id of a Lua function also
 * covers its chunk's name, its first line and its length.
 */
#pragma once

#include "stock_describe.h"

static long hash_word(__u32 turn, struct walk **context)
{
	struct walk *walk = *context;

	walk->source_hash = mix(walk->source_hash, walk->text[opaque(turn) % (TEXT_BYTES / 8)]);
	return 0;
}

/* Hashes the name of a chunk. Most frames have the same one as the frame before. */
static __always_inline void hash_source(struct walk *walk, unsigned long source)
{
	unsigned long text;
	long length;

	if (source == walk->source)
		return;
	walk->source = source;
	walk->source_hash = 0;
	if (!source)
		return;
	text = text_of(walk, source, read_word(source + walk->layout.tag));
	length = bpf_probe_read_user_str(walk->text, TEXT_BYTES, (void *)text);
	if (length < 0)
		length = bpf_probe_read_kernel_str(walk->text, TEXT_BYTES, (void *)find_copy(text, 1));
	if (length <= 0 || length > TEXT_BYTES)
		return;
	*(__u64 *)((void *)walk->text + length) = 0;
	bpf_loop((length + 7UL) / 8, hash_word, &walk, 0);
}

/* Makes the function one that runs this prototype. Returns 0 on success. */
__noinline int read_prototype(unsigned long address)
{
	WALK(-1);
	struct prototype_layout *layout = &walk->layout.prototype;
	struct jit_prototype *header = (void *)walk->record;
	struct function *function = &walk->function;
	unsigned long source;
	__u32 length, line;

	if (address == function->prototype)
		return !address;
	function->prototype = 0;
	if (is_luajit(walk)) {
		if (read_vm(header, address) || header->tag != JIT_PROTOTYPE)
			return -1;
		function->first_pc = address + sizeof(*header);
		length = header->code_length;
		line = header->first_line;
		source = header->source;
	} else {
		if (read_record(walk, address, layout->size) ||
		    field(walk, __u8, walk->layout.tag) != layout->tag)
			return -1;
		function->first_pc = word_field(walk, layout->code.pointer);
		length = field(walk, __u32, layout->code.length);
		line = field(walk, __u32, layout->first_line);
		source = word_field(walk, layout->source);
	}
	hash_source(walk, source);
	function->prototype = address;
	function->last_pc = function->first_pc + 4UL * length;
	function->id = mix(mix(walk->source_hash, address), (__u64)line << 32 | length);
	return 0;
}

/* Makes the function a C function. LuaJIT's builtins may differ only in their kind. */
static __always_inline void set_native(struct walk *walk, unsigned long address,
				       unsigned long native, __u8 kind, int has_upvalues)
{
	walk->function = (struct function){ .id = mix(mix(1, native), kind), .address = address,
					    .native = native, .has_upvalues = has_upvalues };
}

/* Makes the function this closure, which a recursion may have read before. Returns 0 on success. */
static __always_inline int read_closure(struct walk *walk, unsigned long address)
{
	struct closure_layout *layout = &walk->layout.closure;
	__u8 tag = is_luajit(walk) ? JIT_FUNCTION : PUC_FUNCTION, kind;
	__u64 place = opaque(mix(0, address)) % KNOWN_CLOSURES;
	struct function *known = &walk->closures[place];

	if (walk->known_closures >> place & 1 && known->address == address) {
		walk->function = *known;
		return 0;
	}
	if (!is_pointer(address) || read_record(walk, address, layout->native + 8) ||
	    field(walk, __u8, walk->layout.tag) % 16 != tag)
		return -1;
	kind = field(walk, __u8, layout->kind) & layout->native_mask;
	if (kind) {
		set_native(walk, address, word_field(walk, layout->native), kind,
			   field(walk, __u8, layout->upvalue_count));
		return 0;
	}
	walk->function.address = address;
	if (read_prototype(word_field(walk, layout->prototype) -
			   (is_luajit(walk) ? sizeof(struct jit_prototype) : 0)))
		return -1;
	*known = walk->function;
	walk->known_closures |= 1ULL << place;
	return 0;
}

/* Pushes the waiting callee, now that its caller is known. `pc` is 0 unless that is Lua code. */
__noinline int push_callee(__u64 caller, unsigned long pc)
{
	WALK(STEP_TORN);
	struct stack *stack = single(&stacks);
	struct function *callee = &walk->callee;
	__u64 id = callee->id;

	if (!id || !stack)
		return STEP_MORE;
	callee->id = 0;
	if (callee->is_tail_call)
		pc = 0;
	if (!callee->prototype) {
		if (callee->has_upvalues)
			id = mix(mix(id, caller), pc);
		describe_function(id, callee->address, 0, callee->native);
	}
	if (pc)
		describe_call(walk, id, caller, pc);
	if (push_frame(stack, id, 0))
		return STEP_FULL;
	if (callee->prototype)
		set_position(stack, callee->position);
	else
		set_native_entry(stack, callee->native);
	return STEP_MORE;
}

/* Returns the position of the function that was read last. `pc` is the best that is known so far. */
__noinline unsigned long position_of(unsigned long pc)
{
	WALK(0);
	struct stack *stack = single(&stacks);
	struct function *function = &walk->function;
	unsigned long running;

	if (!stack || !(stack->detail & DETAIL_LINES) || !function->prototype || stack->message.depth ||
	    walk->callee.id)
		return pc;
	if (is_luajit(walk))
		return pc | POSITION_IS_RUNNING;
	/* A register may hold the start of the code for another reason. */
	running = walk->keeps_pc_in_register ?
			  find_pc(function->first_pc + 4, function->last_pc, 4, pc, 0) : 0;
	return running ? running | POSITION_IS_RUNNING : pc;
}

/* Adds a frame of the function that was read last. */
static __always_inline enum step add_frame(struct walk *walk, unsigned long pc, int is_tail_call)
{
	struct function *function = &walk->function;
	enum step step;

	function->position = position_of(pc);
	if (function->prototype && function->id != walk->callee.id)
		describe_function(function->id, function->address, function->prototype, 0);
	step = push_callee(function->id, function->prototype ? pc : 0);
	walk->callee = *function;
	walk->callee.is_tail_call = is_tail_call;
	return step;
}
