/*
 * Reads a VM's memory even where that needs a page fault, which a BPF program cannot take.
 * src/collect/sampler/cold_pages.rs is the other half.
 *
 * Swap and NUMA balancing unmap a page until its next use, and the VM may never again use a page of
 * its records. So a failed read asks the loader for a copy of the page, and later reads that fail
 * use that copy. It is current, because a page that is still unmapped has not been written.
 */
#pragma once

#include "common.h"
#include "wire/cold_pages.h"

/* The pages that reads have needed since the loader last refreshed the copies. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_COPIES);
	__type(key, struct page_key);
	__type(value, __u8);
} wanted_pages SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_COPIES);
	__type(key, struct page_key);
	__type(value, struct page_copy);
} page_copies SEC(".maps");

/* The VM that is being sampled on this CPU, and whether a read of it has found no copy yet. */
struct reading {
	__u32 vm;
	__u32 has_missed;
	/* A pointer that passes through here is a number to the verifier. */
	volatile __u64 address;
};

PER_CPU(readings, struct reading);

/*
 * Returns the kernel's address of a copy of these bytes, or 0. It is a global function so that the
 * verifier checks it once, and not at each call.
 */
__noinline __u64 find_copy(unsigned long address, __u32 size)
{
	struct reading *reading = single(&readings);
	__u64 offset = address % COPY_ALIGNMENT;
	struct page_copy *copy;
	struct page_key key;
	__u8 yes = 1;

	if (!reading)
		return 0;
	key = (struct page_key){ reading->vm, address - offset };
	if (!bpf_map_lookup_elem(&wanted_pages, &key))
		bpf_map_update_elem(&wanted_pages, &key, &yes, BPF_NOEXIST);
	copy = bpf_map_lookup_elem(&page_copies, &key);
	if (!copy)
		reading->has_missed = 1;
	if (!copy || offset + size > copy->length)
		return 0;
	reading->address = (__u64)(copy->bytes + offset);
	return reading->address;
}

/* Fills at most VM_TEXT_LIMIT bytes from the sampled VM. Returns 0 on success. */
static __always_inline long read_vm_bytes(void *place, __u32 size, unsigned long address)
{
	return bpf_probe_read_user(place, size, (void *)address) &&
	       bpf_probe_read_kernel(place, size, (void *)find_copy(address, size));
}

/* Fills *place as read_user does. Use it for an address that should be valid, and not for a guess. */
#define read_vm(place, address) read_vm_bytes(place, sizeof(*(place)), address)
