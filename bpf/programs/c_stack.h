/*
 * Sends a sample with the thread's registers and a copy of its C stack, for the loader to unwind.
 * src/collect/sampler/native/ is the other half.
 *
 * The stack goes a page at a time, so that a page that was never touched costs only itself.
 */
#pragma once

#include "registers.h"
#include "stack.h"

/* The state of the loop below. stack.h says why it is in a map. */
struct c_stack_copy {
	unsigned long page, end;
	struct registers registers;
	struct native_message message;
};

PER_CPU(c_stack_copies, struct c_stack_copy);

static long send_page(__u32 turn, struct c_stack_copy **context)
{
	struct c_stack_copy *copy = *context;
	struct page_message *message;

	if (copy->page >= copy->end)
		return 1;
	message = bpf_ringbuf_reserve(&messages, sizeof(*message), 0);
	if (!message)
		return 1;
	message->header = (struct header){ MESSAGE_PAGE, copy->message.header.vm };
	message->thread = copy->message.thread;
	message->address = copy->page;
	if (read_user(&message->bytes, copy->page))
		bpf_ringbuf_discard(message, BPF_RB_NO_WAKEUP);
	else
		bpf_ringbuf_submit(message, BPF_RB_NO_WAKEUP);
	copy->page += C_STACK_PAGE;
	return 0;
}

/* Returns 0 on success. Otherwise the sample has yet to be counted. */
static __noinline long send_with_c_stack(struct key *key, __u32 thread)
{
	struct c_stack_copy *copy = single(&c_stack_copies);
	struct stack *stack = single(&stacks);
	struct registers *registers;

	if (!copy || !stack || read_registers(&copy->registers))
		return -1;
	registers = &copy->registers;
	copy->message = (struct native_message){
		{ MESSAGE_NATIVE, key->vm }, *key, thread, { registers->ip, registers->sp, registers->rbp },
		stack->interpreter_caller,
	};
	copy->page = registers->sp - registers->sp % C_STACK_PAGE;
	copy->end = c_stack_end(registers->sp);
	bpf_loop(C_STACK_BYTES / C_STACK_PAGE, send_page, &copy, 0);
	return bpf_ringbuf_output(&messages, &copy->message, sizeof(copy->message), BPF_RB_NO_WAKEUP);
}
