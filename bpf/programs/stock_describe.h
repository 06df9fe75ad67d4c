/*
 * Sends the loader what it needs to name functions. src/runtime/stock/namer.rs is the other half.
 *
 * A function's name is in the code of its caller or of the function that defines it, and that code
 * may be collected a microsecond after the sample. So the first time that a prototype is met, its
 * arrays and strings are copied. What does not fit, the loader reads from the process.
 */
#pragma once

#include "stock_walk.h"

enum { BPF_MAP_TYPE_LRU_HASH = 9 };

/* A copy may start up to here. With the longest copy, that is about all that a per-CPU value holds. */
#define LAST_COPY_START (19 << 10)
#define LONGEST_COPY (12 << 10)
#define LONGEST_NAME 64
#define MOST_STRINGS 256

struct description {
	/* The array of pointers to strings that is being copied. */
	unsigned long element;
	long stride;
	__u64 used;
	struct function_message message;
	__u8 copies[LAST_COPY_START + sizeof(struct memory_copy) + LONGEST_COPY];
};

PER_CPU(descriptions, struct description);

/* The functions and calls that the loader has been sent. A program may load new code for ever. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 32768);
	__type(key, struct sent_key);
	__type(value, __u8);
} described SEC(".maps");

/* Adds a copy of `length` bytes or, if `is_text`, of as many of them as come before a NUL. */
__noinline int copy(unsigned long address, __u64 length, int is_text)
{
	struct description *description = single(&descriptions);
	struct memory_copy *header;
	__u64 used;
	long copied;

	if (!description)
		return 0;
	used = opaque(description->used);
	if (used > LAST_COPY_START || length > LONGEST_COPY)
		return 0;
	header = (void *)description->copies + used;
	if (is_text)
		copied = bpf_probe_read_user_str(header + 1, length, (void *)address);
	else
		copied = bpf_probe_read_user(header + 1, length, (void *)address) ?: length;
	if (copied > 0) {
		*header = (struct memory_copy){ address, copied };
		description->used = used + sizeof(*header) + copied;
	}
	return 0;
}

/* Returns the address of a string's text, given its tag. */
static __always_inline unsigned long text_of(struct walk *walk, unsigned long string, __u8 tag)
{
	unsigned long text = string + walk->layout.string.text;

	if (walk->layout.string.long_is_apart && tag == PUC_LONG_STRING)
		read_user(&text, text);
	return text;
}

/* Copies a string object, if that is what `string` points to. Both families give it the same tag. */
static __always_inline void copy_string(struct walk *walk, unsigned long string, __u32 limit)
{
	unsigned long text;
	__u8 tag;

	if (!is_pointer(string) || read_user(&tag, string + walk->layout.tag) || tag % 16 != PUC_STRING)
		return;
	text = text_of(walk, string, tag);
	copy(string, walk->layout.string.text + (text == string + walk->layout.string.text ? 0 : 8), 0);
	copy(text, limit, 1);
}

struct copying {
	struct walk *walk;
	struct description *description;
};

static long copy_element(__u32 turn, struct copying *copying)
{
	struct description *description = copying->description;
	unsigned long string;

	if (read_user(&string, description->element))
		return 1;
	description->element += description->stride;
	copy_string(copying->walk, string, LONGEST_NAME);
	return 0;
}

/* Copies the strings that the elements of an array start with. */
static __always_inline void copy_strings(struct copying *copying, unsigned long first, __u32 count,
					 long stride)
{
	copying->description->element = first;
	copying->description->stride = stride;
	bpf_loop(count < MOST_STRINGS ? count : MOST_STRINGS, copy_element, copying, 0);
}

/* Copies an array of the prototype that is in the record. */
static __always_inline void copy_array(struct copying *copying, struct array_layout *array,
				       int has_strings)
{
	unsigned long first = word_field(copying->walk, array->pointer);
	__u32 count = field(copying->walk, __u32, array->length);

	copy(first, (__u64)count * array->stride, 0);
	if (has_strings)
		copy_strings(copying, first, count, array->stride);
}

static __always_inline void copy_puc_prototype(struct copying *copying, unsigned long address)
{
	struct walk *walk = copying->walk;
	struct prototype_layout *layout = &walk->layout.prototype;

	if (read_record(walk, address, layout->size))
		return;
	copy(address, layout->size, 0);
	copy_string(walk, word_field(walk, layout->source), TEXT_BYTES);
	copy_array(copying, &layout->code, 0);
	copy_array(copying, &layout->children, 0);
	copy_array(copying, &layout->lines, 0);
	copy_array(copying, &layout->absolute_lines, 0);
	copy_array(copying, &layout->upvalues, 1);
	copy_array(copying, &layout->locals, 1);
	copy_array(copying, &layout->constants, 1);
}

/* All of a LuaJIT prototype but its strings is in one block. */
static __always_inline void copy_luajit_prototype(struct copying *copying, unsigned long address)
{
	struct jit_prototype *header = (void *)copying->walk->record;

	if (read_vm(header, address))
		return;
	copy(address, header->size <= LONGEST_COPY ? header->size : sizeof(*header), 0);
	copy_string(copying->walk, header->source, TEXT_BYTES);
	copy_strings(copying, header->constants - 8, header->object_count, -8);
}

/* Sends a message, and remembers its key. If the ring is full, the stack's next sample tries again. */
static __always_inline void send_once(struct sent_key *key, void *message, __u64 size)
{
	struct stack *stack = single(&stacks);
	__u8 yes = 1;

	if (!bpf_ringbuf_output(&messages, message, size, BPF_RB_NO_WAKEUP))
		bpf_map_update_elem(&described, key, &yes, BPF_ANY);
	else if (stack)
		stack->lacks_a_name = 1;
}

/* Whether the loader has been sent something. A deep stack would spend much of its walk in the map. */
static __always_inline int is_described(struct walk *walk, struct sent_key *key)
{
	__u64 hash = mix(key->id, key->vm), *known = &walk->known_keys[opaque(hash) % KNOWN_KEYS];

	if (*known != hash && !bpf_map_lookup_elem(&described, key))
		return 0;
	*known = hash;
	return 1;
}

/* Describes a function, unless that has been done. */
__noinline int describe_function(__u64 id, unsigned long closure, unsigned long prototype,
				 unsigned long native)
{
	WALK(0);
	struct copying copying = { walk, single(&descriptions) };
	struct description *description = copying.description;
	struct sent_key key = { walk->vm, id };
	__u64 used;

	if (!description || is_described(walk, &key))
		return 0;
	description->message = (struct function_message){
		MESSAGE_FUNCTION, walk->vm, id, walk->global, closure, prototype, native
	};
	description->used = 0;
	if (prototype && is_luajit(walk))
		copy_luajit_prototype(&copying, prototype);
	else if (prototype)
		copy_puc_prototype(&copying, prototype);
	used = opaque(description->used);
	if (used <= sizeof(description->copies))
		send_once(&key, &description->message, sizeof(description->message) + used);
	return 0;
}

/* Describes a call, unless that has been done. */
static __always_inline void describe_call(struct walk *walk, __u64 callee, __u64 caller,
					  unsigned long pc)
{
	struct call_message message = { MESSAGE_CALL, walk->vm, callee, caller, pc };
	struct sent_key key = { walk->vm, mix(mix(callee, pc), caller) };

	if (!is_described(walk, &key))
		send_once(&key, &message, sizeof(message));
}
