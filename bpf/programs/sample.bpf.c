/*
 * Counts where the threads of VMs are: by a timer while they are on a CPU, and by the scheduler's
 * tracepoints while they are not. src/kernel/sampler/ is the other half, and mirrors the structures.
 *
 * Every amount is counted once: in the map, or else through the ring, or else as lost.
 *
 * A VM is known by a mark that the loader puts on its first thread. The mark ends with that process,
 * and means the same in every pid namespace. Other threads cost one failed lookup.
 */
#include "walk.h"

enum { BPF_MAP_TYPE_TASK_STORAGE = 29 };

/* The loader finds the offsets of these fields in the running kernel. */
#define RELOCATED __attribute__((preserve_access_index))
struct upid { int nr; } RELOCATED;
struct pid { unsigned int level; struct upid numbers[1]; } RELOCATED;
struct task_struct { struct task_struct *group_leader; struct pid *thread_pid; } RELOCATED;
#define KERNEL_SIZE(type) __builtin_preserve_type_info(*(type *)0, 1)

#define NOT_YET (~0ULL)

enum place { PLACE_LUA, PLACE_NATIVE, PLACE_GC, PLACE_SCHEDULER, PLACE_NO_WORKER };
/* The amount is a number of samples for the first, and nanoseconds for the others. */
enum activity { ACTIVITY_CPU, ACTIVITY_BLOCKED, ACTIVITY_OS_WAIT, ACTIVITIES };

struct mark {
	unsigned long root;
	__u32 vm;
	__u32 frame_size;
};

struct settings {
	__u32 cpu_depth;
	__u32 wait_depth;
	__u32 by_process;
};

struct key {
	__u64 stack;
	__u64 process;
	__u32 vm;
	__u16 place;
	__u16 activity;
};

struct thread_key {
	__u32 vm;
	__u32 thread;
};

struct thread {
	unsigned long worker;
	/*
	 * The end of the wait that the thread was in when it was marked, whose stack only the loader
	 * can read: when it was woken, and when it got a CPU. Each is 0 if it came before the mark.
	 */
	__u64 first_woken;
	__u64 first_ran;
	/* When it left its CPU in the middle of a process, or 0; when it was woken, or 0; and where. */
	__u64 left;
	__u64 woken;
	struct key key;
};

struct count_message {
	struct header header;
	struct key key;
	__u64 amount;
};

struct end_message {
	struct name_message name;
	struct vm_process process;
};

struct counters {
	__u64 lost[ACTIVITIES];
	__u64 lost_ends;
	__u64 spent_ns;
	__u64 now;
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

static __always_inline void count(struct key *key, enum activity activity, __u64 amount)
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

/* The id by which a thread knows itself: the one in its innermost pid namespace. */
static __always_inline __u32 own_id(struct task_struct *task)
{
	struct pid *pid = 0;
	__u32 level = 0, id = 0;

	bpf_probe_read_kernel(&pid, sizeof(pid), &task->thread_pid);
	bpf_probe_read_kernel(&level, sizeof(level), &pid->level);
	bpf_probe_read_kernel(&id, sizeof(id), (void *)&pid->numbers + level * KERNEL_SIZE(struct upid));
	return id;
}

/* The record of a thread. If this is the first that is seen of it, the two times go in it. */
static __always_inline struct thread *thread_of(struct mark *mark, __u32 id, __u64 woken, __u64 ran)
{
	struct thread_key key = { mark->vm, id };
	struct thread *thread = bpf_map_lookup_elem(&threads, &key);
	struct thread fresh = { .first_woken = woken, .first_ran = ran };

	if (thread)
		return thread;
	bpf_map_update_elem(&threads, &key, &fresh, BPF_NOEXIST);
	return bpf_map_lookup_elem(&threads, &key);
}

/* The record of the thread that is on this CPU. */
static __always_inline struct thread *running_thread(struct mark *mark, __u32 id)
{
	struct thread *thread = thread_of(mark, id, 0, 0);

	if (!thread)
		return 0;
	/* It was woken on its way to sleep, and never left. */
	if (thread->first_ran == NOT_YET)
		thread->first_woken = thread->first_ran = 0;
	thread->worker = find_worker(mark->root, id, thread->worker);
	return thread;
}

/* A worker may still name its last process while it chooses the next. */
static __always_inline int is_parked(unsigned long process)
{
	unsigned long parked_at, parked;

	return !read_user(&parked_at, process + offsetof(struct vm_process, parked_at)) &&
	       parked_at && !read_user(&parked, parked_at) && parked;
}

/* Says in *key where the current thread is. Only a place in a process has a stack. */
static __always_inline void locate(struct mark *mark, unsigned long worker, int is_leaving,
				   struct key *key)
{
	struct settings *chosen = single(&settings);
	struct walk *walk = single(&walks);
	unsigned long process, current_at;
	__u32 state;

	*key = (struct key){ .vm = mark->vm, .place = PLACE_NO_WORKER };
	if (!chosen || !walk || !worker)
		return;
	key->place = PLACE_SCHEDULER;
	if (read_user(&process, worker + offsetof(struct vm_worker, process)) || !process ||
	    read_user(&state, process + offsetof(struct vm_process, state)) ||
	    state == VM_PROCESS_STATE_EXITED || is_parked(process) ||
	    read_user(&current_at, process + offsetof(struct vm_process, current_at)) || !current_at)
		return;
	if (chosen->by_process)
		read_user(&key->process, process + offsetof(struct vm_process, id));
	walk->frame_size = mark->frame_size;
	walk->deepest = is_leaving ? chosen->wait_depth : chosen->cpu_depth;
	key->stack = walk_stack(walk, mark->vm, current_at);
	if (state == VM_PROCESS_STATE_GC)
		key->place = PLACE_GC;
	else
		key->place = walk->is_in_native ? PLACE_NATIVE : PLACE_LUA;
}

SEC("perf_event")
int on_timer(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct mark *mark = mark_of(task);
	struct thread *thread;
	struct key key;
	__u64 started;

	if (!mark)
		return 0;
	started = bpf_ktime_get_ns();
	thread = running_thread(mark, own_id(task));
	locate(mark, thread ? thread->worker : 0, 0, &key);
	count(&key, ACTIVITY_CPU, 1);
	charge(started);
	return 0;
}

static __always_inline void leave(struct task_struct *task, int is_runnable)
{
	struct mark *mark = mark_of(task);
	struct thread *thread;
	__u64 now;

	if (!mark)
		return;
	now = bpf_ktime_get_ns();
	thread = running_thread(mark, own_id(task));
	if (!thread)
		return;
	locate(mark, thread->worker, 1, &thread->key);
	thread->left = thread->key.stack ? now : 0;
	thread->woken = is_runnable ? now : 0;
	charge(now);
}

static __always_inline void arrive(struct task_struct *task)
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
	leave((struct task_struct *)arguments[1], (__u8)arguments[0] || !(__u32)arguments[3]);
	arrive((struct task_struct *)arguments[2]);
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

/* A slot's probe. The final times of a process are passed on, with its name. */
SEC("uprobe")
int on_packet(void *registers)
{
	struct counters *totals = single(&counters);
	struct end_message *message;
	struct name_message *name;
	struct vm_packet packet;
	unsigned long function;
	__u32 vm;

	if (!totals || read_packet(registers, &packet, &vm) ||
	    packet.kind != VM_PACKET_KIND_PROCESS_END)
		return 0;
	message = bpf_ringbuf_reserve(&messages, sizeof(*message), 0);
	if (!message) {
		__sync_fetch_and_add(&totals->lost_ends, 1);
		return 0;
	}
	name = &message->name;
	name->header = (struct header){ MESSAGE_END, vm };
	read_user(&message->process, packet.address);
	function = message->process.name ?: message->process.entry;
	name->is_named = !read_user(&name->id, function + offsetof(struct vm_function, id)) &&
			 !read_names(function, name->id, name->name, name->file, &name->line);
	bpf_ringbuf_submit(message, BPF_RB_NO_WAKEUP);
	return 0;
}

/* Run by the loader, whose own clock may be in a time namespace. */
SEC("raw_tp")
int read_clock(void *arguments)
{
	struct counters *totals = single(&counters);

	if (totals)
		totals->now = bpf_ktime_get_ns();
	return 0;
}
