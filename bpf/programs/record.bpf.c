/*
 * Passes whole batches of events to the loader. src/collect/recorder/ is the other half.
 *
 * A batch that finds the ring full is dropped. Events are numbered, so the loader sees the gap.
 */
#include "common.h"
#include "wire/messages.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 32 << 20);
} batches SEC(".maps");

/* Copies the part of a batch that is in use, as the rest may be in pages that were never touched. */
static __always_inline long copy_batch(struct vm_batch *copy, unsigned long address)
{
	__u64 last;

	if (read_user(&copy->written, address + __builtin_offsetof(struct vm_batch, written)) ||
	    read_user(&copy->token, address) || !copy->written)
		return -1;
	last = (copy->written - 1) % VM_BATCH_RECORDS;
	return bpf_probe_read_user(copy->records, (last + 1) * sizeof(struct vm_record),
				   (void *)address + __builtin_offsetof(struct vm_batch, records));
}

SEC("uprobe")
int on_packet(void *registers)
{
	struct batch_header *header;
	struct vm_packet packet;
	__u32 vm;

	if (read_packet(registers, &packet, &vm))
		return 0;
	if (packet.kind != VM_PACKET_KIND_BATCH && packet.kind != VM_PACKET_KIND_EXIT)
		return 0;
	header = bpf_ringbuf_reserve(&batches, sizeof(*header) + sizeof(struct vm_batch), 0);
	if (!header)
		return 0;
	header->vm = vm;
	header->address = packet.kind == VM_PACKET_KIND_BATCH ? packet.address : 0;
	if (packet.kind == VM_PACKET_KIND_BATCH && copy_batch((void *)(header + 1), packet.address))
		bpf_ringbuf_discard(header, BPF_RB_NO_WAKEUP);
	else
		bpf_ringbuf_submit(header, BPF_RB_NO_WAKEUP);
	return 0;
}
