/*
 * Passes the bytes that a VM sends to the loader; src/kernel/inbox.rs is the other half.
 * Every message is delivered, or counted as lost.
 */
#pragma once

#include "common.h"

#define MESSAGE_LIMIT (12 << 10)
/* The loader looks every few milliseconds, and waking it would cost the VM more than the message. */
#define BPF_RB_NO_WAKEUP 1

struct envelope {
	__u64 token;
	__u32 vm;
	__u32 length;
	char bytes[];
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16); /* A loader that expects messages raises it. */
} messages SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} lost_messages SEC(".maps");

static __always_inline int forward_in(const __u64 room, const struct vm_packet *packet, __u32 vm)
{
	struct envelope *envelope = bpf_ringbuf_reserve(&messages, sizeof(*envelope) + room, 0);
	__u64 length = packet->length;

	if (!envelope)
		return -1;
	envelope->token = packet->token;
	envelope->vm = vm;
	envelope->length = length;
	barrier_var(length);
	if (length > room || bpf_probe_read_user(envelope->bytes, length, (void *)packet->address)) {
		bpf_ringbuf_discard(envelope, BPF_RB_NO_WAKEUP);
		return -1;
	}
	bpf_ringbuf_submit(envelope, BPF_RB_NO_WAKEUP);
	return 0;
}

/* The size of a reservation must be a constant, so there are a few to choose from. */
static __always_inline void forward(const struct vm_packet *packet, __u32 vm)
{
	__u32 first = 0;
	__u64 *lost;
	int error;

	if (packet->length <= 40)
		error = forward_in(40, packet, vm);
	else if (packet->length <= 232)
		error = forward_in(232, packet, vm);
	else if (packet->length <= 2536)
		error = forward_in(2536, packet, vm);
	else
		error = forward_in(MESSAGE_LIMIT, packet, vm);
	if (error && (lost = bpf_map_lookup_elem(&lost_messages, &first)))
		__sync_fetch_and_add(lost, 1);
}
