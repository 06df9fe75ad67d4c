/*
 * Passes the bytes that a VM sends to the loader; src/collect/messages.rs is the other half.
 * Every message is delivered, or counted as lost.
 */
#pragma once

#include "common.h"
#include "wire/messages.h"

#define MESSAGE_LIMIT (12 << 10)

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16); /* A loader that expects messages raises it. */
} messages SEC(".maps");

SINGLE(lost_messages, __u64);

static __always_inline int forward_in(const __u64 room, const struct vm_packet *packet, __u32 vm)
{
	struct message_header *header = bpf_ringbuf_reserve(&messages, sizeof(*header) + room, 0);
	__u64 length = packet->length;

	if (!header)
		return -1;
	header->token = packet->token;
	header->vm = vm;
	header->length = length;
	barrier_var(length);
	if (length > room || bpf_probe_read_user(header + 1, length, (void *)packet->address)) {
		bpf_ringbuf_discard(header, BPF_RB_NO_WAKEUP);
		return -1;
	}
	bpf_ringbuf_submit(header, BPF_RB_NO_WAKEUP);
	return 0;
}

/* The size of a reservation must be a constant, so there are a few to choose from. */
static __always_inline void forward(const struct vm_packet *packet, __u32 vm)
{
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
	if (error && (lost = single(&lost_messages)))
		__sync_fetch_and_add(lost, 1);
}
