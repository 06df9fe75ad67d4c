/*
 * Walks the VM's stack on the current thread, and tells the loader of each new stack and name.
 *
 * The thread is interrupted or is being switched out, so nothing moves under the walk. Names are
 * copied while their frames are live, so code that is collected later keeps its name. The VM is not
 * trusted: every loop has a bound, and every read may fail.
 */
#pragma once

#include "common.h"

#define DEEPEST 1000
#define MOST_WORKERS 8192

/* Stand-ins for the id of a function. */
#define FUNCTION_UNKNOWN (~0ULL)
#define FUNCTION_FIRST_CALL (~1ULL)

/* The ring is read at intervals, and waking its reader from the scheduler would cost more. */
enum { BPF_RB_NO_WAKEUP = 1 };

enum message_kind { MESSAGE_NAME, MESSAGE_STACK, MESSAGE_COUNT, MESSAGE_END };

/* Why a walk stopped. */
enum ending { ENDING_WHOLE, ENDING_TRUNCATED, ENDING_TORN, ENDING_UNREADABLE };

struct header {
	__u32 kind;
	__u32 vm;
};

struct name_message {
	struct header header;
	__u64 id;
	__u32 line;
	__u32 is_named;
	char name[VM_TEXT_LIMIT];
	char file[VM_TEXT_LIMIT];
};

/* Only `depth` ids are sent, innermost first. */
struct stack_message {
	struct header header;
	__u64 hash;
	__u32 ending;
	__u32 depth;
	__u64 ids[DEEPEST];
};

/*
 * All that a loop changes is kept here, in a map. The verifier of Linux 6.1 checks a loop's first
 * turn only, and removes the branches that the first values on the stack do not take.
 */
struct walk {
	/* What is left of a chunk of workers, the thread that is sought, and its worker. */
	struct vm_chunk workers;
	__u64 thread;
	unsigned long worker;

	unsigned long next_coroutine;
	unsigned long frame;
	unsigned long outermost_frame;
	/* The last code seen, which in a recursion is the next one too. */
	unsigned long code;
	unsigned long function;
	__u64 id;
	__u32 frame_size;
	__u32 deepest;
	__u32 is_in_native;
	__u32 lacks_a_name;
	unsigned long functions[DEEPEST];
	struct stack_message stack;
};

/* The timer and the scheduler both run with interrupts off, so one is enough for each CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct walk);
} walks SEC(".maps");

/* What the loader has been told: the names of {VM, id}, and the stack of {0, hash}. */
struct told_key {
	__u64 vm;
	__u64 id;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 32768); /* Once it is full, the loader is told some things again. */
	__type(key, struct told_key);
	__type(value, __u8);
} told SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 8 << 20);
} messages SEC(".maps");

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 29;
}

static __always_inline void identify(struct walk *walk, unsigned long address)
{
	struct vm_code code;

	walk->code = address;
	walk->function = 0;
	walk->id = FUNCTION_UNKNOWN;
	if (read_user(&code, address))
		return;
	if (!code.function) {
		walk->id = FUNCTION_FIRST_CALL;
		return;
	}
	if (!walk->stack.depth)
		walk->is_in_native = !code.start;
	if (read_user(&walk->id, code.function + offsetof(struct vm_function, id)) || !walk->id)
		walk->id = FUNCTION_UNKNOWN;
	else
		walk->function = code.function;
}

static __always_inline long stop(struct walk *walk, enum ending ending)
{
	walk->stack.ending = ending;
	return 1;
}

/* Takes one frame, from the resumer if this coroutine has no more. */
static long step(__u32 turn, struct walk **context)
{
	struct walk *walk = *context;
	struct vm_coroutine coroutine;
	unsigned long code;
	__u64 depth;

	if (walk->frame < walk->outermost_frame) {
		if (!walk->next_coroutine)
			return stop(walk, ENDING_WHOLE);
		if (read_user(&coroutine, walk->next_coroutine))
			return stop(walk, ENDING_UNREADABLE);
		if (coroutine.moves & 1 || coroutine.top < coroutine.frames)
			return stop(walk, ENDING_TORN);
		walk->frame = coroutine.top;
		walk->outermost_frame = coroutine.frames;
		walk->next_coroutine = coroutine.resumer;
	}
	if (read_user(&code, walk->frame + offsetof(struct vm_frame, code)))
		return stop(walk, ENDING_UNREADABLE);
	walk->frame -= walk->frame_size;
	if (!code)
		return 0;
	if (code != walk->code)
		identify(walk, code);

	depth = walk->stack.depth;
	barrier_var(depth);
	if (depth >= DEEPEST || depth >= walk->deepest)
		return stop(walk, ENDING_TRUNCATED);
	walk->functions[depth] = walk->function;
	walk->stack.ids[depth] = walk->id;
	walk->stack.hash = mix(walk->stack.hash, walk->id);
	walk->stack.depth = depth + 1;
	return 0;
}

static long tell_name(__u32 turn, struct walk **context)
{
	struct walk *walk = *context;
	struct name_message *message;
	struct told_key key;
	__u64 index = turn;
	__u8 yes = 1;

	barrier_var(index);
	if (index >= DEEPEST)
		return 1;
	key = (struct told_key){ walk->stack.header.vm, walk->stack.ids[index] };
	if (!walk->functions[index] || bpf_map_lookup_elem(&told, &key))
		return 0;
	message = bpf_ringbuf_reserve(&messages, sizeof(*message), 0);
	if (!message) {
		walk->lacks_a_name = 1;
		return 1;
	}
	message->header = (struct header){ MESSAGE_NAME, key.vm };
	message->id = key.id;
	message->is_named = !read_names(walk->functions[index], key.id, message->name, message->file,
					&message->line);
	bpf_ringbuf_submit(message, BPF_RB_NO_WAKEUP);
	bpf_map_update_elem(&told, &key, &yes, BPF_ANY);
	return 0;
}

/* If the ring has no room, the next sample of the same stack tries again. */
static __always_inline void tell_stack(struct walk *walk)
{
	struct told_key key = { 0, walk->stack.hash };
	__u64 size;
	__u8 yes = 1;

	if (bpf_map_lookup_elem(&told, &key))
		return;
	walk->lacks_a_name = 0;
	bpf_loop(walk->stack.depth, tell_name, &walk, 0);
	size = offsetof(struct stack_message, ids) + walk->stack.depth * sizeof(__u64);
	barrier_var(size);
	if (walk->lacks_a_name || size > sizeof(walk->stack))
		return;
	if (!bpf_ringbuf_output(&messages, &walk->stack, size, BPF_RB_NO_WAKEUP))
		bpf_map_update_elem(&told, &key, &yes, BPF_ANY);
}

/* Walks from the coroutine whose address is at `current_at`. Returns the stack's hash, never 0. */
static __always_inline __u64 walk_stack(struct walk *walk, __u32 vm, unsigned long current_at)
{
	walk->stack.header = (struct header){ MESSAGE_STACK, vm };
	walk->stack.hash = mix(1, vm);
	walk->stack.depth = 0;
	walk->stack.ending = ENDING_TRUNCATED;
	walk->frame = walk->code = walk->is_in_native = 0;
	walk->outermost_frame = 1;
	if (read_user(&walk->next_coroutine, current_at))
		walk->stack.ending = ENDING_UNREADABLE;
	else /* Each coroutine has a frame that stands for no function. */
		bpf_loop(2 * DEEPEST + 2, step, &walk, 0);
	walk->stack.hash = mix(walk->stack.hash, walk->stack.ending) | 1;
	tell_stack(walk);
	return walk->stack.hash;
}

static __always_inline int is_worker_of(unsigned long address, __u32 thread)
{
	struct { __u64 id; __u32 thread; } worker;

	_Static_assert(__builtin_offsetof(struct vm_worker, thread) == 8, "a worker starts so");
	return !read_user(&worker, address) && worker.id && worker.thread == thread;
}

static long try_worker(__u32 turn, struct walk **context)
{
	struct walk *walk = *context;
	struct vm_chunk *chunk = &walk->workers;

	if (!chunk->count) {
		if (!chunk->next || read_user(chunk, chunk->next))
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

/* The address of this thread's worker, or 0. `hint` is the last answer. */
static __always_inline unsigned long find_worker(unsigned long root, __u32 thread,
						 unsigned long hint)
{
	struct walk *walk = single(&walks);

	if (hint && is_worker_of(hint, thread))
		return hint;
	if (!walk || read_user(&walk->workers.next, root + offsetof(struct vm_root, workers)))
		return 0;
	walk->workers.count = 0;
	walk->thread = thread;
	walk->worker = 0;
	bpf_loop(MOST_WORKERS, try_worker, &walk, 0);
	return walk->worker;
}
