/*
 * Builds one sampled stack, and sends each new stack and function name to the loader once.
 *
 * A runtime's walker calls begin_stack, then push_frame from the innermost frame outwards, then
 * end_stack. After a push it may say more of that frame, with set_position, set_native_entry and
 * end_coroutine.
 *
 * The thread is interrupted or is being switched out, so nothing moves under the walk.
 * Names are copied while their frames are live, so code that is collected later keeps its name.
 */
#pragma once

#include "cold_pages.h"
#include "wire/sampler.h"

/* The walker defines this. It fills in the name, file and line, and returns 0 on success. */
static __always_inline int name_function(unsigned long function, struct name_message *message);

/*
 * Everything that a loop changes must be kept in a map like this one. The verifier of Linux 6.1
 * checks only a loop's first turn, and removes the branches that the first values on the BPF stack
 * do not take.
 */
struct stack {
	__u32 max_depth;
	__u32 lacks_a_name;
	/* The owner sets these DETAIL_ bits, and begin_stack leaves them. */
	__u64 detail;
	/* A walker sets it for send_with_c_stack. */
	struct c_frame interpreter_caller;
	unsigned long functions[MAX_DEPTH];
	struct stack_message message;
	struct walked_frame frames[MAX_DEPTH];
};

/* The timer and the scheduler both run with interrupts off, so one stack for each CPU is enough. */
PER_CPU(stacks, struct stack);

/* The key of a name is {VM, id}, and that of a stack is {0, hash}. */
struct sent_key {
	__u64 vm;
	__u64 id;
};

/* What the loader has been sent. Once the map is full, some things are sent again. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 32768);
	__type(key, struct sent_key);
	__type(value, __u8);
} sent SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 8 << 20);
} messages SEC(".maps");

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 29;
}

/* Empties the stack. It counts as truncated unless the walk stops with another ending. */
static __always_inline void begin_stack(struct stack *stack, __u32 vm, __u32 max_depth)
{
	stack->max_depth = max_depth;
	stack->lacks_a_name = 0;
	stack->message.header = (struct header){ MESSAGE_STACK, vm };
	stack->message.hash = mix(1, vm);
	stack->message.depth = 0;
	stack->message.ending = ENDING_TRUNCATED;
}

/* Records why the walk stops. Returns 1, which ends a bpf_loop. */
static __always_inline long stop_walk(struct stack *stack, enum ending ending)
{
	stack->message.ending = ending;
	return 1;
}

/*
 * Adds the next frame outwards, or returns 1 if the stack is full. An id must mean one function for
 * the VM's whole life. `function` is passed to name_function, unless it is 0.
 */
static __always_inline long push_frame(struct stack *stack, __u64 id, unsigned long function)
{
	__u64 depth = stack->message.depth;

	barrier_var(depth);
	if (depth >= MAX_DEPTH || depth >= stack->max_depth)
		return stop_walk(stack, ENDING_TRUNCATED);
	stack->functions[depth] = function;
	stack->frames[depth] = (struct walked_frame){ id };
	stack->message.hash = mix(stack->message.hash, id);
	stack->message.depth = depth + 1;
	return 0;
}

/* Adds bits to the position of the frame that was pushed last, if that detail is wanted. */
static __always_inline void mark_frame(struct stack *stack, __u32 detail, __u64 bits)
{
	__u64 last = stack->message.depth - 1;

	barrier_var(last);
	if (!(stack->detail & detail) || last >= MAX_DEPTH)
		return;
	stack->frames[last].position |= bits;
	stack->message.hash = mix(stack->message.hash, bits);
}

#define POSITION_VALUE (POSITION_IS_NATIVE - 1)

static __always_inline void set_position(struct stack *stack, __u64 position)
{
	mark_frame(stack, DETAIL_LINES, position & POSITION_VALUE);
}

static __always_inline void set_native_entry(struct stack *stack, unsigned long entry)
{
	mark_frame(stack, DETAIL_NATIVE, POSITION_IS_NATIVE | (entry & POSITION_VALUE));
}

static __always_inline void end_coroutine(struct stack *stack)
{
	mark_frame(stack, DETAIL_COROUTINES, POSITION_STARTS_COROUTINE);
}

static long send_name(__u32 turn, struct stack **context)
{
	struct stack *stack = *context;
	struct reading *reading = single(&readings);
	struct name_message *message;
	struct sent_key key;
	__u64 index = turn;
	__u8 yes = 1;

	barrier_var(index);
	if (index >= MAX_DEPTH || !reading)
		return 1;
	key = (struct sent_key){ stack->message.header.vm, stack->frames[index].id };
	if (!stack->functions[index] || bpf_map_lookup_elem(&sent, &key))
		return 0;
	message = bpf_ringbuf_reserve(&messages, sizeof(*message), 0);
	if (!message) {
		stack->lacks_a_name = 1;
		return 1;
	}
	message->header = (struct header){ MESSAGE_NAME, key.vm };
	message->id = key.id;
	message->path[0] = 0;
	message->is_named = !name_function(stack->functions[index], message);
	if (!message->is_named && reading->has_missed) {
		/* The name is on a cold page, and a later sample will find a copy of that. */
		bpf_ringbuf_discard(message, BPF_RB_NO_WAKEUP);
		stack->lacks_a_name = 1;
		return 0;
	}
	bpf_ringbuf_submit(message, BPF_RB_NO_WAKEUP);
	bpf_map_update_elem(&sent, &key, &yes, BPF_ANY);
	return 0;
}

/* Sends a new stack after its names. If one is missing, the stack's next sample tries again. */
static __noinline void send_stack(struct stack *stack)
{
	struct sent_key key = { 0, stack->message.hash };
	__u64 size;
	__u8 yes = 1;

	if (bpf_map_lookup_elem(&sent, &key))
		return;
	bpf_loop(stack->message.depth, send_name, &stack, 0);
	size = sizeof(stack->message) + stack->message.depth * sizeof(struct walked_frame);
	barrier_var(size);
	if (stack->lacks_a_name || size > sizeof(stack->message) + sizeof(stack->frames))
		return;
	if (!bpf_ringbuf_output(&messages, &stack->message, size, BPF_RB_NO_WAKEUP))
		bpf_map_update_elem(&sent, &key, &yes, BPF_ANY);
}

/* Returns the stack's hash, which is never 0. */
static __always_inline __u64 end_stack(struct stack *stack)
{
	stack->message.hash = mix(stack->message.hash, stack->message.ending) | 1;
	send_stack(stack);
	return stack->message.hash;
}
