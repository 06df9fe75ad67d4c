/*
 * Folds batches of records into one histogram for each subject. src/kernel/aggregator.rs is the
 * other half, and mirrors the structures here.
 *
 * Every record is counted once: in a row, or as lost. Whoever moves a batch's cursor past a record
 * owns it, be that this program or the loader, which takes the batches of threads that block.
 *
 * Rows belong to one of two epochs. The loader switches epoch, waits until no program is busy in
 * the old one, and can then remove its rows without losing an update.
 */
#include "common.h"

#define BUCKETS 336
/* Records are copied to the stack, because a uprobe can be preempted while it uses per-CPU memory. */
#define RECORDS_PER_STEP 4
#define TRIES 4

struct row_key {
	__u64 id;
	__u32 vm;
	__u16 kind;
	__u16 epoch;
};

struct row {
	__u64 sums[3];
	__u64 outermost;
	__u64 max;
	__u64 peak;
	__u64 before_attach;
	__u32 line;
	__u32 is_named;
	__u64 buckets[BUCKETS];
	char name[VM_TEXT_LIMIT];
	char file[VM_TEXT_LIMIT];
};

/* The cursor of batch 0 exists once the VM has handed over its last record. */
struct cursor_key {
	__u64 vm;
	__u64 batch;
};

struct settings {
	__u32 epoch;
	/* Which value of a call or a resume goes in the histogram. */
	__u32 clock;
};

struct counters {
	__u64 busy[2];
	__u64 lost;
	__u64 rows_created;
	__u64 spent_ns;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1); /* The loader sets it. */
	__type(key, struct row_key);
	__type(value, struct row);
} rows SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__type(key, struct cursor_key);
	__type(value, __u64);
} cursors SEC(".maps");

#define SINGLE(name, value_type)                  \
	struct {                                  \
		__uint(type, BPF_MAP_TYPE_ARRAY); \
		__uint(max_entries, 1);           \
		__type(key, __u32);               \
		__type(value, value_type);        \
	} name SEC(".maps")

SINGLE(settings, struct settings);
SINGLE(counters, struct counters);
SINGLE(empty_row, struct row);

static __always_inline void *single(void *map)
{
	__u32 first = 0;

	return bpf_map_lookup_elem(map, &first);
}

/* Moves a cursor forward to `end`. Returns how far it moved, or -1 if there is no room for it. */
static __always_inline __s64 advance(__u64 vm, __u64 batch, __u64 end)
{
	struct cursor_key key = { vm, batch };
	__u64 *cursor = bpf_map_lookup_elem(&cursors, &key);
	__u64 start = 0;

	if (!cursor) {
		bpf_map_update_elem(&cursors, &key, &start, BPF_NOEXIST);
		cursor = bpf_map_lookup_elem(&cursors, &key);
		if (!cursor)
			return -1;
	}
	for (int try = 0; try < TRIES; try++) {
		start = *(volatile __u64 *)cursor;
		if (start >= end)
			return 0;
		if (__sync_val_compare_and_swap(cursor, start, end) == start)
			return end - start;
	}
	return 0;
}

/*
 * Eight buckets for each power of two; the same function as in src/histogram.rs. It has no branch,
 * so that the verifier has one path to follow.
 */
static __always_inline __u64 bucket_of(__u64 value)
{
	__u64 rest = value >> 3, shift = 0;

#pragma unroll
	for (int step = 5; step >= 0; step--) {
		__u64 high = rest >> (1 << step), bits;

		high = -high;
		barrier_var(high);
		bits = high >> 63 << step;
		rest >>= bits;
		shift += bits;
	}
	return shift * 8 + (value >> shift);
}

static __always_inline void raise_to(__u64 *most, __u64 value)
{
	for (int try = 0; try < TRIES; try++) {
		__u64 seen = *(volatile __u64 *)most;

		if (value <= seen || __sync_val_compare_and_swap(most, seen, value) == seen)
			return;
	}
}

static __noinline void create_row(struct row_key *key, unsigned long function)
{
	struct counters *totals = single(&counters);
	struct row *row = single(&empty_row);
	long error = -1;

	if (!totals || !row)
		return;
	/* The allocator refills itself in the background, so a second try can succeed. */
	for (int try = 0; try < TRIES && error; try++)
		error = bpf_map_update_elem(&rows, key, row, BPF_NOEXIST);
	row = bpf_map_lookup_elem(&rows, key);
	if (error || !row)
		return;
	__sync_fetch_and_add(&totals->rows_created, 1);
	if (function)
		row->is_named = !read_names(function, key->id, row->name, row->file, &row->line);
}

static __always_inline void add(struct row *row, const struct vm_record *record, __u32 clock)
{
	__u64 value = record->values[0], bucket;

	if (record->flags & VM_RECORD_BEFORE_ATTACH) {
		__sync_fetch_and_add(&row->before_attach, 1);
		return;
	}
	if (clock && (record->kind == VM_RECORD_KIND_CALL || record->kind == VM_RECORD_KIND_RESUME))
		value = clock == 1 ? record->values[1] : record->values[2];
	bucket = bucket_of(value);
	barrier_var(bucket);
	if (bucket >= BUCKETS)
		bucket = BUCKETS - 1;
	__sync_fetch_and_add(&row->buckets[bucket], 1);
	for (int index = 0; index < 3; index++)
		__sync_fetch_and_add(&row->sums[index], record->values[index]);
	if (record->flags & VM_RECORD_OUTERMOST)
		__sync_fetch_and_add(&row->outermost, value);
	raise_to(&row->max, value);
	raise_to(&row->peak, record->values[2]);
}

struct walk {
	unsigned long records;
	__u64 count;
	__u64 kept;
	__u32 clock;
	struct row_key key;
};

static long fold_step(__u32 step, struct walk *walk)
{
	struct vm_record records[RECORDS_PER_STEP];
	__u64 first = (__u64)step * RECORDS_PER_STEP, count = walk->count - first;
	struct row_key key = walk->key;
	struct row *row = NULL;

	barrier_var(count);
	if (count > RECORDS_PER_STEP)
		count = RECORDS_PER_STEP;
	if (bpf_probe_read_user(records, count * sizeof(*records),
				(void *)(walk->records + first * sizeof(*records))))
		return 0;
	for (int index = 0; index < RECORDS_PER_STEP && index < count; index++) {
		const struct vm_record *record = &records[index];

		if (!row || record->id != key.id || record->kind != key.kind) {
			key.id = record->id;
			key.kind = record->kind;
			row = bpf_map_lookup_elem(&rows, &key);
		}
		if (!row) {
			create_row(&key, record->function);
			row = bpf_map_lookup_elem(&rows, &key);
		}
		if (row) {
			add(row, record, walk->clock);
			walk->kept++;
		}
	}
	return 0;
}

SEC("uprobe")
int on_packet(void *registers)
{
	volatile struct settings *chosen = single(&settings);
	struct counters *totals = single(&counters);
	__u64 started = bpf_ktime_get_ns(), header[2], held, *busy;
	struct walk walk = {};
	struct vm_packet packet;
	__s64 claimed;

	if (!chosen || !totals || read_packet(registers, &packet, &walk.key.vm))
		return 0;
	if (packet.kind == VM_PACKET_KIND_EXIT)
		advance(walk.key.vm, 0, 1);
	if (packet.kind != VM_PACKET_KIND_BATCH || read_user(&header, packet.address))
		return 0;
	if (header[0] != packet.token || !header[1])
		return 0;

	/* Busy in both epochs while it chooses one, so that a switch cannot pass unseen. */
	__sync_fetch_and_add(&totals->busy[0], 1);
	__sync_fetch_and_add(&totals->busy[1], 1);
	walk.key.epoch = chosen->epoch & 1;
	busy = walk.key.epoch ? &totals->busy[1] : &totals->busy[0];
	__sync_fetch_and_add(walk.key.epoch ? &totals->busy[0] : &totals->busy[1], -1);

	held = (header[1] - 1) % VM_BATCH_RECORDS + 1;
	claimed = advance(walk.key.vm, packet.address, header[1]);
	walk.count = claimed < 0 ? 0 : claimed < held ? claimed : held;
	walk.records = packet.address + __builtin_offsetof(struct vm_batch, records) +
		       (held - walk.count) * sizeof(struct vm_record);
	walk.clock = chosen->clock;
	bpf_loop((walk.count + RECORDS_PER_STEP - 1) / RECORDS_PER_STEP, fold_step, &walk, 0);

	__sync_fetch_and_add(&totals->lost, (claimed < 0 ? held : claimed) - walk.kept);
	__sync_fetch_and_add(&totals->spent_ns, bpf_ktime_get_ns() - started);
	__sync_fetch_and_add(busy, -1);
	return 0;
}

/* Run by the loader, never attached: claims records up to arguments[2], and says how many. */
SEC("raw_tp")
int claim(__u64 *arguments)
{
	__s64 claimed = advance(arguments[0], arguments[1], arguments[2]);

	return claimed < 0 ? 0 : claimed;
}
