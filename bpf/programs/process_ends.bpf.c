/*
 * Passes the final state times of each process to the loader, before the VM reuses its entry.
 * src/collect/states/ is the other half.
 */
#include "common.h"
#include "wire/provider.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 8 << 20);
} ends SEC(".maps");

SINGLE(lost_ends, __u64);

SEC("uprobe")
int on_packet(void *registers)
{
	__u64 *lost = single(&lost_ends), id;
	struct vm_packet packet;
	struct process_end *end;
	unsigned long function;
	__u32 vm;

	if (!lost || read_packet(registers, &packet, &vm) || packet.kind != VM_PACKET_KIND_PROCESS_END)
		return 0;
	end = bpf_ringbuf_reserve(&ends, sizeof(*end), 0);
	if (!end) {
		__sync_fetch_and_add(lost, 1);
		return 0;
	}
	end->vm = vm;
	read_user(&end->process, packet.address);
	function = end->process.name ?: end->process.entry;
	end->is_named = !read_user(&id, function + offsetof(struct vm_function, id)) &&
			!read_names(function, id, end->name, end->file, end->path, &end->line);
	bpf_ringbuf_submit(end, BPF_RB_NO_WAKEUP);
	return 0;
}
