/*
 * Wakes the loader when a followed VM has been forked or is about to exit, as it then waits for the
 * loader. src/runtime/provider/forks.rs is the other half.
 */
#include "common.h"
#include "wire/forks.h"

struct bpf_pidns_info {
	__u32 pid;
	__u32 tgid;
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} notices SEC(".maps");

SINGLE(lost_forks, __u64);
SINGLE(pid_namespace, struct pid_namespace);

/* Returns the current pid in the loader's namespace, or 0 if both namespaces are inner ones. */
static __always_inline __u32 current_pid(struct pid_namespace *loader)
{
	struct bpf_pidns_info ids;

	if (loader->inode == FIRST_PID_NAMESPACE)
		return bpf_get_current_pid_tgid() >> 32;
	if (bpf_get_ns_current_pid_tgid(loader->device, loader->inode, &ids, sizeof(ids)))
		return 0;
	return ids.tgid;
}

SEC("uprobe")
int on_packet(void *registers)
{
	struct pid_namespace *loader = single(&pid_namespace);
	__u64 *lost = single(&lost_forks);
	struct vm_packet packet;
	struct notice notice;
	__u32 vm;

	if (!loader || !lost || read_packet(registers, &packet, &vm))
		return 0;
	notice = (struct notice){ packet.token, packet.address, current_pid(loader), packet.kind };
	if (bpf_ringbuf_output(&notices, &notice, sizeof(notice), 0) &&
	    packet.kind == VM_PACKET_KIND_FORK)
		__sync_fetch_and_add(lost, 1);
	return 0;
}
