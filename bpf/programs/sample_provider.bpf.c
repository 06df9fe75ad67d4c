/*
 * The sampler for VMs that use the provider: it walks the frames that the provider's layout shows.
 *
 * The VM is not trusted: every loop has a bound, and every read may fail.
 */
#include "stack.h"
#include "wire/provider.h"
#include "sampler.h"

#define MAX_WORKERS 8192

/* The state of the two loops below. stack.h says why it is in a map. */
struct walk {
	/* The rest of the chunk of workers that is being searched. */
	struct vm_chunk workers;
	/* The thread whose worker is sought, and that worker once it is found. */
	__u64 thread;
	unsigned long worker;

	unsigned long next_coroutine;
	unsigned long frame;
	unsigned long outermost_frame;
	/* The previous frame's code and function, which a recursion need not read again. */
	unsigned long code;
	unsigned long function;
	__u64 id;
	__u32 frame_size;
	__u32 is_in_native;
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
static __always_inline void identify(struct walk *walk, unsigned long address, int is_innermost)
{
	struct vm_code code;

	walk->code = address;
	walk->function = 0;
	walk->id = FUNCTION_UNKNOWN;
	if (read_vm(&code, address))
		return;
	if (!code.function) {
		walk->id = FUNCTION_FIRST_CALL;
		return;
	}
	if (is_innermost)
		walk->is_in_native = !code.start;
	if (read_vm(&walk->id, code.function + offsetof(struct vm_function, id)) || !walk->id)
		walk->id = FUNCTION_UNKNOWN;
	else
		walk->function = code.function;
}

/* Takes one frame, from the resumer if this coroutine has no more. */
static long walk_frame(__u32 turn, struct context *context)
{
	struct walk *walk = context->walk;
	struct stack *stack = context->stack;
	struct vm_coroutine coroutine;
	unsigned long code;

	if (walk->frame < walk->outermost_frame) {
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
	if (read_vm(&code, walk->frame + offsetof(struct vm_frame, code)))
		return stop_walk(stack, ENDING_UNREADABLE);
	walk->frame -= walk->frame_size;
	if (!code)
		return 0;
	if (code != walk->code)
		identify(walk, code, !stack->message.depth);
	return push_frame(stack, walk->id, walk->function);
}

/* Walks from the coroutine whose address is at `current_at`. */
static __always_inline void walk_stack(struct walk *walk, struct stack *stack,
				       unsigned long current_at)
{
	struct context context = { walk, stack };

	walk->frame = walk->code = walk->is_in_native = 0;
	walk->outermost_frame = 1;
	if (read_vm(&walk->next_coroutine, current_at))
		stop_walk(stack, ENDING_UNREADABLE);
	else /* Each coroutine has one frame that stands for no function. */
		bpf_loop(2 * MAX_DEPTH + 2, walk_frame, &context, 0);
}

static __always_inline int is_worker_of(unsigned long address, __u32 thread)
{
	struct { __u64 id; __u32 thread; } worker;

	_Static_assert(__builtin_offsetof(struct vm_worker, thread) == 8, "the thread follows the id");
	return !read_vm(&worker, address) && worker.id && worker.thread == thread;
}

static long try_worker(__u32 turn, struct walk **context)
{
	struct walk *walk = *context;
	struct vm_chunk *chunk = &walk->workers;

	if (!chunk->count) {
		if (!chunk->next || read_vm(chunk, chunk->next))
			return 1;
		return 0;
	}
	if (is_worker_of(chunk->entries, walk->thread)) {
		walk->worker = chunk->entries;
		return 1;
	}
	chunk->entries += chunk->stride;
	chunk->count--;
	return 0;
}

/* Returns the address of a thread's worker, or 0. `hint` is the previous answer. */
static __always_inline unsigned long find_worker(struct walk *walk, unsigned long root,
						 __u32 thread, unsigned long hint)
{
	if (hint && is_worker_of(hint, thread))
		return hint;
	if (read_vm(&walk->workers.next, root + offsetof(struct vm_root, workers)))
		return 0;
	walk->workers.count = 0;
	walk->thread = thread;
	walk->worker = 0;
	bpf_loop(MAX_WORKERS, try_worker, &walk, 0);
	return walk->worker;
}

/* A worker may still point at its last process, now parked, while it chooses the next. */
static __always_inline int is_parked(unsigned long process)
{
	unsigned long parked_at, parked;

	return !read_vm(&parked_at, process + offsetof(struct vm_process, parked_at)) &&
	       parked_at && !read_vm(&parked, parked_at) && parked;
}

static __always_inline void locate(struct target *target, __u32 thread, unsigned long *hint,
				   struct stack *stack, struct key *key)
{
	struct walk *walk = single(&walks);
	unsigned long worker, process, current_at;
	__u32 state, is_idle;

	if (!walk)
		return;
	if (target->is_hosted)
		key->location = LOCATION_HOST;
	worker = *hint = find_worker(walk, target->root, thread, *hint);
	if (!worker || read_vm(&is_idle, worker + offsetof(struct vm_worker, is_idle)) ||
	    is_idle == VM_WORKER_IN_HOST)
		return;
	if (!target->is_hosted)
		key->location = LOCATION_SCHEDULER;
	if (read_vm(&process, worker + offsetof(struct vm_worker, process)) || !process ||
	    read_vm(&state, process + offsetof(struct vm_process, state)) ||
	    state == VM_PROCESS_STATE_EXITED || is_parked(process) ||
	    read_vm(&current_at, process + offsetof(struct vm_process, current_at)) || !current_at)
		return;
	read_vm(&key->process, process + offsetof(struct vm_process, id));
	walk->frame_size = target->frame_size;
	walk_stack(walk, stack, current_at);
	key->stack = end_stack(stack);
	if (state == VM_PROCESS_STATE_GC)
		key->location = LOCATION_GC;
	else
		key->location = walk->is_in_native ? LOCATION_NATIVE : LOCATION_LUA;
}
