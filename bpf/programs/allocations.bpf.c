/*
 * Counts the stacks of a VM's samples of allocations. src/collect/sampler/allocations.rs is the other
 * half. Every sample is counted once: in the map, or else through the ring, or else as lost.
 */
#include "provider_walk.h"
#include "wire/allocations.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 16);
	__type(key, __u32);
	__type(value, struct target);
} targets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1); /* The loader sets it. */
	__type(key, struct site);
	__type(value, struct sums);
} sites SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4 << 20);
} samples SEC(".maps");

SINGLE(lost_samples, __u64);

/* A uprobe's program can be preempted, so this guards the walk's maps of one CPU. */
PER_CPU(is_walking, __u64);

/* Returns the hash of the stack of the coroutine whose address is at `current_at`. */
static __always_inline __u64 walk_from(unsigned long current_at, __u32 vm)
{
	struct target *target = bpf_map_lookup_elem(&targets, &vm);
	struct reading *reading = single(&readings);
	struct stack *stack = single(&stacks);
	struct walk *walk = single(&walks);
	__u64 *busy = single(&is_walking);
	__u64 hash;

	if (!target || !reading || !stack || !walk || !busy || __sync_lock_test_and_set(busy, 1))
		return STACK_NOT_WALKED;
	*reading = (struct reading){ .vm = vm };
	stack->detail = DETAIL_LINES;
	begin_stack(stack, vm, MAX_DEPTH);
	walk_stack(walk, stack, target, current_at, 1);
	hash = end_stack(stack);
	*busy = 0;
	return hash;
}

/* Adds a sample to its site in the map. Returns 0 on success. sampler.h says why it is not inlined. */
static __noinline int count(struct sample_message *message)
{
	struct sums *sums = bpf_map_lookup_elem(&sites, &message->site);
	struct sums none = {};

	if (!sums) {
		bpf_map_update_elem(&sites, &message->site, &none, BPF_NOEXIST);
		sums = bpf_map_lookup_elem(&sites, &message->site);
	}
	if (!sums)
		return -1;
	__sync_fetch_and_add(&sums->samples, message->sums.samples);
	__sync_fetch_and_add(&sums->bytes, message->sums.bytes);
	__sync_fetch_and_add(&sums->object_parts, message->sums.object_parts);
	return 0;
}

SEC("uprobe")
int on_packet(void *registers)
{
	struct sample_message message = {};
	struct vm_allocation *sample = &message.allocation;
	struct vm_packet packet;
	__u64 *lost;
	__u32 vm;

	if (read_packet(registers, &packet, &vm) || packet.kind != VM_PACKET_KIND_BYTES ||
	    packet.length != sizeof(*sample) || read_user(sample, packet.address) || !sample->bytes)
		return 0;
	message.site = (struct site){ walk_from(sample->current_at, vm), vm, sample->object_type };
	message.sums = (struct sums){ 1, sample->weight_bytes,
				      sample->weight_bytes * PARTS_IN_OBJECT / sample->bytes };
	message.is_counted = !count(&message);
	if (message.is_counted && !sample->serial_at)
		return 0;
	if (bpf_ringbuf_output(&samples, &message, sizeof(message), BPF_RB_NO_WAKEUP) &&
	    (lost = single(&lost_samples)))
		__sync_fetch_and_add(lost, 1);
	return 0;
}
