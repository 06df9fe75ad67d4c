/*
 * What every BPF program includes. The few kernel definitions that they need are part of the
 * kernel's stable interface, so they are spelt out here and no kernel header is needed.
 */
#pragma once

typedef signed char __s8;
typedef unsigned char __u8;
typedef short __s16;
typedef unsigned short __u16;
typedef int __s32;
typedef unsigned int __u32;
typedef long long __s64;
typedef unsigned long long __u64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;

#include <bpf/bpf_helpers.h>

#include "layout.h"
#include "wire/packets.h"

enum { BPF_MAP_TYPE_HASH = 1, BPF_MAP_TYPE_ARRAY = 2, BPF_MAP_TYPE_PERCPU_ARRAY = 6 };
enum { BPF_MAP_TYPE_RINGBUF = 27 };
enum { BPF_ANY = 0, BPF_NOEXIST = 1 };
enum { BPF_F_NO_PREALLOC = 1 };
/* The loader polls its rings, as waking it would cost the VM more than the message does. */
enum { BPF_RB_NO_WAKEUP = 1 };

/* The kernel lets only programs with a GPL-compatible licence read user memory. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define ONE_ENTRY(name, map_type, value_type) \
	struct {                              \
		__uint(type, map_type);       \
		__uint(max_entries, 1);       \
		__type(key, __u32);           \
		__type(value, value_type);    \
	} name SEC(".maps")

/* These declare a map of one value, or of one for each CPU. `single` returns that value. */
#define SINGLE(name, value_type) ONE_ENTRY(name, BPF_MAP_TYPE_ARRAY, value_type)
#define PER_CPU(name, value_type) ONE_ENTRY(name, BPF_MAP_TYPE_PERCPU_ARRAY, value_type)

static __always_inline void *single(void *map)
{
	__u32 first = 0;

	return bpf_map_lookup_elem(map, &first);
}

/* Fills *place from the traced process. Returns 0 on success. */
#define read_user(place, address) bpf_probe_read_user(place, sizeof(*(place)), (void *)(address))

/*
 * Reads the packet of a slot's or a channel's probe, and the number of the VM that sent it. Returns 0
 * if the packet is for this program. src/wire/packets.rs describes cookies and tokens.
 */
static __always_inline int read_packet(void *registers, struct vm_packet *packet, __u32 *vm)
{
	__u64 cookie = bpf_get_attach_cookie(registers);
	unsigned long address;

	if (bpf_probe_read_kernel(&address, sizeof(address), registers + (cookie & COOKIE_REGISTER)) ||
	    read_user(packet, address))
		return -1;
	if (!(cookie & COOKIE_IS_CHANNEL)) {
		*vm = cookie >> COOKIE_VM_SHIFT;
		return 0;
	}
	*vm = packet->token >> TOKEN_VM_SHIFT;
	return packet->token >> KEY_SHIFT != cookie >> KEY_SHIFT;
}

/* As layout::Function::has_path. */
static __always_inline int has_path(const struct vm_function *function)
{
	return function->path == function->file + function->file_length + 1;
}

/*
 * Copies a descriptor's texts into three arrays of VM_TEXT_LIMIT bytes. Returns 0 if they are those
 * of the function with this id, and not of one that has since taken its place.
 */
static __always_inline int read_names(unsigned long address, __u64 id, __u8 *name, __u8 *file,
				      __u8 *path, __u32 *line)
{
	struct vm_function function;

	if (read_user(&function, address) || function.id != id)
		return -1;
	*line = function.line;
	if (bpf_probe_read_user_str(name, VM_TEXT_LIMIT, (void *)function.name) < 0 ||
	    bpf_probe_read_user_str(file, VM_TEXT_LIMIT, (void *)function.file) < 0)
		return -1;
	path[0] = 0;
	if (has_path(&function) && bpf_probe_read_user_str(path, VM_TEXT_LIMIT, (void *)function.path) < 0)
		return -1;
	return read_user(&function, address) || function.id != id;
}
