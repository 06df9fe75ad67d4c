/*
 * The sampler for VMs that use the provider: it finds a thread's process, and walks its frames.
 *
 * The VM is not trusted: every loop has a bound, and every read may fail.
 */
#include "provider_walk.h"
#include "sampler.h"

#define MAX_WORKERS 8192

/* The state of find_worker's loop. stack.h says why it is in a map. */
struct search {
	/* The rest of the chunk of workers that is being searched. */
	struct vm_chunk workers;
	/* The thread whose worker is sought, and that worker once it is found. */
	__u64 thread;
	unsigned long worker;
};

PER_CPU(searches, struct search);

static __always_inline int is_worker_of(unsigned long address, __u32 thread)
{
	struct { __u64 id; __u32 thread; } worker;

	_Static_assert(__builtin_offsetof(struct vm_worker, thread) == 8, "the thread follows the id");
	return !read_vm(&worker, address) && worker.id && worker.thread == thread;
}

static long try_worker(__u32 turn, struct search **context)
{
	struct search *search = *context;
	struct vm_chunk *chunk = &search->workers;

	if (!chunk->count) {
		if (!chunk->next || read_vm(chunk, chunk->next))
			return 1;
		return 0;
	}
	if (is_worker_of(chunk->entries, search->thread)) {
		search->worker = chunk->entries;
		return 1;
	}
	chunk->entries += chunk->stride;
	chunk->count--;
	return 0;
}

/* Returns the address of a thread's worker, or 0. `hint` is the previous answer. */
static __always_inline unsigned long find_worker(struct search *search, unsigned long root,
						 __u32 thread, unsigned long hint)
{
	if (hint && is_worker_of(hint, thread))
		return hint;
	if (read_vm(&search->workers.next, root + offsetof(struct vm_root, workers)))
		return 0;
	search->workers.count = 0;
	search->thread = thread;
	search->worker = 0;
	bpf_loop(MAX_WORKERS, try_worker, &search, 0);
	return search->worker;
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
	struct search *search = single(&searches);
	struct walk *walk = single(&walks);
	unsigned long worker, process, current_at;
	__u32 state, is_idle;

	if (!search || !walk)
		return;
	if (target->is_hosted)
		key->location = LOCATION_HOST;
	worker = *hint = find_worker(search, target->root, thread, *hint);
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
	/* The collector runs at a safepoint, where the pc has been stored. */
	walk_stack(walk, stack, target, current_at, state == VM_PROCESS_STATE_GC);
	key->stack = end_stack(stack);
	if (state == VM_PROCESS_STATE_GC)
		key->location = LOCATION_GC;
	else
		key->location = walk->is_in_native ? LOCATION_NATIVE : LOCATION_LUA;
}
