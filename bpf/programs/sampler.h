/*
 * Counts where the threads of VMs are: by a timer while they are on a CPU, and by the scheduler's
 * tracepoints while they are not. src/collect/sampler/ is the other half.
 *
 * It serves every kind of runtime. A runtime's program defines `struct target`, which is what its
 * walker must know of one OS process, then includes this file, and defines `locate`.
 *
 * Every amount is counted once: in the map, or else through the ring, or else as lost.
 *
 * A VM is known by a mark that the loader puts on its first thread. The mark ends with that process,
 * and means the same in every pid namespace. Other threads cost one failed lookup.
 *
 * Nested calls share 512 bytes of stack, and Linux 6.1 rounds each frame up to 32. A helper with
 * locals of its own is therefore not inlined into a function that is under way during a walk.
 */
#pragma once

#include "c_stack.h"
#include "stack.h"

/*
 * Finds where the current thread is. `stack` has been begun, and `key` says LOCATION_OTHER_THREAD.
 * If the thread is in Lua code, this sets the key's location and process, pushes the frames, and
 * sets its stack to what end_stack returns. *hint is kept for this thread from call to call.
 */
static __always_inline void locate(struct target *target, __u32 thread, unsigned long *hint,
				   struct stack *stack, struct key *key);

enum { BPF_MAP_TYPE_TASK_STORAGE = 29 };

struct upid { int nr; } RELOCATED;
struct pid { unsigned int level; struct upid numbers[1]; } RELOCATED;
struct task_struct { struct task_struct *group_leader; struct pid *thread_pid; } RELOCATED;
#define KERNEL_SIZE(type) __builtin_preserve_type_info(*(type *)0, 1)

struct mark {
	__u64 vm;
	struct target target;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct mark);
} marks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__type(key, struct thread_key);
	__type(value, struct thread);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1); /* The loader sets it. */
	__type(key, struct key);
	__type(value, __u64);
} counts SEC(".maps");

SINGLE(settings, struct settings);
SINGLE(counters, struct counters);

static __noinline void count(struct key *key, enum activity activity, __u64 amount)
{
	struct count_message message = { { MESSAGE_COUNT, key->vm }, *key, 0 };
	struct counters *totals = single(&counters);
	__u64 *total;

	if (!amount || !totals)
		return;
	message.key.activity = activity;
	total = bpf_map_lookup_elem(&counts, &message.key);
	if (!total) {
		bpf_map_update_elem(&counts, &message.key, &message.amount, BPF_NOEXIST);
		total = bpf_map_lookup_elem(&counts, &message.key);
	}
	message.amount = amount;
	if (total)
		__sync_fetch_and_add(total, amount);
	else if (bpf_ringbuf_output(&messages, &message, sizeof(message), BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&totals->lost[activity], amount);
}

/* Adds the time since `started` to the sampler's own cost. */
static __always_inline void charge(__u64 started)
{
	struct counters *totals = single(&counters);

	if (totals)
		__sync_fetch_and_add(&totals->spent_ns, bpf_ktime_get_ns() - started);
}

static __always_inline struct mark *mark_of(struct task_struct *task)
{
	return bpf_task_storage_get(&marks, task->group_leader, 0, 0);
}

/* Returns a thread's id in its own pid namespace, as gettid does. */
static __noinline __u32 own_id(struct task_struct *task)
{
	struct pid *pid = 0;
	__u32 level = 0, id = 0;

	bpf_probe_read_kernel(&pid, sizeof(pid), &task->thread_pid);
	bpf_probe_read_kernel(&level, sizeof(level), &pid->level);
	bpf_probe_read_kernel(&id, sizeof(id), (void *)&pid->numbers + level * KERNEL_SIZE(struct upid));
	return id;
}

/* Returns a thread's record. A new record gets the two times as its first_woken and first_ran. */
static __noinline struct thread *thread_of(struct mark *mark, __u32 id, __u64 woken, __u64 ran)
{
	struct thread_key key = { mark->vm, id };
	struct thread *thread = bpf_map_lookup_elem(&threads, &key);
	struct thread fresh = { .first_woken = woken, .first_ran = ran };

	if (thread)
		return thread;
	bpf_map_update_elem(&threads, &key, &fresh, BPF_NOEXIST);
	return bpf_map_lookup_elem(&threads, &key);
}

/* Returns the record of the thread that is on this CPU. */
static __always_inline struct thread *running_thread(struct mark *mark, __u32 id)
{
	struct thread *thread = thread_of(mark, id, 0, 0);

	if (!thread)
		return 0;
	/* The thread was woken on its way to sleep, and never left its CPU. */
	if (thread->first_ran == NOT_YET)
		thread->first_woken = thread->first_ran = 0;
	return thread;
}

/* Fills *key with where the current thread is. */
static __always_inline void sample(struct mark *mark, __u32 id, unsigned long *hint, int is_leaving,
				   struct key *key)
{
	struct settings *chosen = single(&settings);
	struct reading *reading = single(&readings);
	struct stack *stack = single(&stacks);

	*key = (struct key){ .vm = mark->vm, .location = LOCATION_OTHER_THREAD };
	if (!chosen || !reading || !stack)
		return;
	*reading = (struct reading){ .vm = mark->vm };
	stack->detail = chosen->detail;
	stack->interpreter_caller.ip = 0;
	begin_stack(stack, mark->vm, is_leaving ? chosen->wait_depth : chosen->cpu_depth);
	locate(&mark->target, id, hint, stack, key);
	if (reading->has_missed && (stack->lacks_a_name || (!key->stack && !is_leaving))) {
		/* A cold page hid the thread's process, or a name. */
		begin_stack(stack, mark->vm, 0);
		stop_walk(stack, ENDING_UNREADABLE);
		key->location = key->stack ? key->location : LOCATION_LUA;
		key->stack = end_stack(stack);
	}
	if (!chosen->by_process)
		key->process = 0;
}

SEC("perf_event")
int on_timer(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct mark *mark = mark_of(task);
	struct settings *chosen = single(&settings);
	struct thread *thread;
	unsigned long hint;
	struct key key;
	__u64 started;
	__u32 id;

	if (!mark || !chosen)
		return 0;
	started = bpf_ktime_get_ns();
	id = own_id(task);
	thread = running_thread(mark, id);
	hint = thread ? thread->hint : 0;
	sample(mark, id, &hint, 0, &key);
	if (thread)
		thread->hint = hint;
	if (!(chosen->detail & DETAIL_NATIVE) || send_with_c_stack(&key, id))
		count(&key, ACTIVITY_CPU, 1);
	charge(started);
	return 0;
}

static __always_inline void switch_out(struct task_struct *task, int is_runnable)
{
	struct mark *mark = mark_of(task);
	struct thread *thread;
	__u64 now;
	__u32 id;

	if (!mark)
		return;
	now = bpf_ktime_get_ns();
	id = own_id(task);
	thread = running_thread(mark, id);
	if (!thread)
		return;
	sample(mark, id, &thread->hint, 1, &thread->key);
	thread->left = thread->key.stack ? now : 0;
	thread->woken = is_runnable ? now : 0;
	charge(now);
}

static __always_inline void switch_in(struct task_struct *task)
{
	struct mark *mark = mark_of(task);
	struct thread *thread;
	__u64 now, left, woken;

	if (!mark)
		return;
	now = bpf_ktime_get_ns();
	thread = thread_of(mark, own_id(task), 0, now);
	if (!thread)
		return;
	if (thread->first_ran == NOT_YET)
		thread->first_ran = now;
	left = thread->left;
	thread->left = 0;
	if (!left || now < left)
		return;
	/* A thread that meant to sleep and found a signal pending is never woken, and never slept. */
	woken = thread->woken < left || thread->woken > now ? left : thread->woken;
	count(&thread->key, ACTIVITY_BLOCKED, woken - left);
	count(&thread->key, ACTIVITY_OS_WAIT, now - woken);
}

/* The arguments are: whether it is a preemption, the two tasks, and the state of the first. */
SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
	switch_out((struct task_struct *)arguments[1], (__u8)arguments[0] || !(__u32)arguments[3]);
	switch_in((struct task_struct *)arguments[2]);
	return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(__u64 *arguments)
{
	struct task_struct *task = (struct task_struct *)arguments[0];
	struct mark *mark = mark_of(task);
	struct thread *thread;
	__u64 now;

	if (!mark)
		return 0;
	now = bpf_ktime_get_ns();
	thread = thread_of(mark, own_id(task), now, NOT_YET);
	if (thread && !thread->woken)
		thread->woken = now;
	return 0;
}

/* The loader runs this to read the kernel's clock, as its own may be in a time namespace. */
SEC("raw_tp")
int read_clock(void *arguments)
{
	struct counters *totals = single(&counters);

	if (totals)
		totals->now = bpf_ktime_get_ns();
	return 0;
}
