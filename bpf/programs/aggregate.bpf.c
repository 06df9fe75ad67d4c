/*
 * Folds batches of records into one histogram for each subject. src/collect/aggregator.rs is the
 * other half.
 *
 * Every record is counted once: in a row, or as lost. Whoever moves a batch's cursor past a record
 * owns it, be that this program or the loader, which takes the batches of threads that block.
 *
 * This runs on the VM's own threads, so each nanosecond here is added to a call. Each thread has
 * rows of its own, which need no atomic operations. A batch is copied in one piece, and its records
 * are chained by subject, so that a row is looked up once a batch and not once a record.
 *
 * Rows belong to one of two epochs. The loader switches epoch, waits until no program is busy in
 * the old one, and can then remove its rows without losing an update.
 */
#include "common.h"
#include "messages.h"
#include "wire/aggregate.h"

#define CHAINS 64
/* A callback handles several records, as it costs more than one where returns use thunks. */
#define RECORDS_PER_CALLBACK 16
#define TRIES 4

/* A scratch buffer for one batch. It cannot be per CPU, as a uprobe's program can be preempted. */
struct scratch {
	__u64 is_taken;
	__s64 kept;
	struct row_key key;
	__u32 clock;
	__u32 first;
	__u32 end;
	__u32 chains;
	/* The record to add next. */
	__u32 current;
	struct vm_record records[VM_BATCH_RECORDS];
	/* The first record of each chain, and the record after each record, or 0. */
	__u8 heads[VM_BATCH_RECORDS];
	__u8 next[VM_BATCH_RECORDS];
	/* The latest record for each hash of an id. An entry from an earlier batch never matches. */
	__u8 tails[CHAINS];
};

_Static_assert(VM_BATCH_RECORDS == 256, "an index of a record is one byte");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SPARE_SCRATCH); /* The loader adds one for each CPU. */
	__type(key, __u32);
	__type(value, struct scratch);
} scratch_buffers SEC(".maps");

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

const volatile struct {
	/* If the loader clears this, every record counts as lost, and the program loads faster. */
	__u8 has_rows;
	/* 1 if a value on the bound between two buckets goes in the lower one. */
	__u8 edge;
	/* The bucket of each small value. */
	__u8 buckets[TABULATED_VALUES];
} constants = { 1, 0 };

SINGLE(settings, struct settings);
SINGLE(counters, struct counters);
SINGLE(empty_row, struct row);

static __always_inline __u64 *find_vm(__u64 vm)
{
	struct cursor_key key = { vm, 0 };

	return bpf_map_lookup_elem(&cursors, &key);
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
 * The bucket of a value, by the loader's table. There are eight for each power of two. A look-up is
 * quicker than a search for the highest bit, and the next record's loads may wait for this address.
 */
static __always_inline __u64 bucket_of(__u64 value)
{
	__u64 skipped = 0;

	for (; value >= TABULATED_VALUES; value >>= 6) {
		skipped += 6 * 8;
		if (skipped >= BUCKETS)
			return BUCKETS - 1;
	}
	/* The compiler tests the value before it is shifted, so the verifier needs a bound of its own. */
	barrier_var(value);
	return skipped + constants.buckets[value % TABULATED_VALUES];
}

static __always_inline struct row *find_row(struct row_key *key, unsigned long function)
{
	struct row *row = bpf_map_lookup_elem(&rows, key);
	struct counters *totals;
	long error = -1;

	if (row)
		return row;
	totals = single(&counters);
	row = single(&empty_row);
	if (!totals || !row)
		return NULL;
	/* The allocator refills itself in the background, so a second try can succeed. */
	for (int try = 0; try < TRIES && error; try++)
		error = bpf_map_update_elem(&rows, key, row, BPF_NOEXIST);
	row = bpf_map_lookup_elem(&rows, key);
	if (!row)
		return NULL;
	__sync_fetch_and_add(&totals->rows_created, 1);
	if (function)
		row->is_named = !read_names(function, key->id & VM_RECORD_SUBJECT_MASK, row->name,
					    row->file, row->path, &row->line);
	return row;
}

/* The context of the callbacks below. They change only what it points at. */
struct work {
	struct scratch *scratch;
	struct row *row;
};

static long chain_records(__u32 step, struct work *work)
{
	struct scratch *scratch = work->scratch;
	__u32 first = scratch->first, start = first + step * RECORDS_PER_CALLBACK;

	for (int offset = 0; offset < RECORDS_PER_CALLBACK; offset++) {
		__u8 index = start + offset, tail;
		struct vm_record *record = &scratch->records[index], *last;
		__u64 hash;

		if (start + offset >= scratch->end)
			return 1;
		hash = (record->id + (record->id >> VM_RECORD_KEY_SHIFT)) % CHAINS;
		tail = scratch->tails[hash];
		last = &scratch->records[tail];
		if (tail >= first && tail < index && last->id == record->id &&
		    last->kind == record->kind)
			scratch->next[tail] = index;
		else
			scratch->heads[(__u8)scratch->chains++] = index;
		scratch->next[index] = 0;
		scratch->tails[hash] = index;
	}
	return 0;
}

/* Adds a record that stands for `weight` events. `value` is its time on the chosen clock. */
static __always_inline void add_events(struct row *row, struct vm_record *record, __u64 value,
				       __u64 weight)
{
	__u64 bucket = bucket_of(constants.edge && value ? value - 1 : value);
	__u64 outermost = record->flags & VM_RECORD_OUTERMOST;

	barrier_var(bucket);
	if (bucket >= BUCKETS)
		bucket = BUCKETS - 1;
	row->buckets[bucket] += weight;
	row->sums[0] += record->values[0] * weight;
	row->sums[1] += record->values[1] * weight;
	row->sums[2] += record->values[2] * weight;
	outermost *= value * weight;
	row->outermost += outermost;
	if (value > row->max)
		row->max = value;
	if (record->values[2] > row->peak)
		row->peak = record->values[2];
	if (record->values[0] < FIRM_NS)
		return;
	if (record->values[2] >= FIRM_NS && !(record->flags & VM_RECORD_PARTIAL_SELF))
		row->firm_self_ns += record->values[2] * weight;
	if (value >= SHORT_NS) {
		row->long_sums[0] += record->values[0] * weight;
		row->long_sums[1] += record->values[1] * weight;
		row->long_sums[2] += record->values[2] * weight;
		row->long_outermost += outermost;
	}
}

/* The same function as Statistics::of in src/model/aggregate.rs. */
static __always_inline void add_record(struct row *row, struct vm_record *record, __u32 clock)
{
	__u64 value = record->values[0], flags = record->flags;
	__u64 others = flags >> VM_RECORD_FLAG_BITS;

	if (clock && (record->kind == VM_RECORD_KIND_CALL || record->kind == VM_RECORD_KIND_RESUME))
		value = clock == 1 ? record->values[1] : record->values[2];
	/* Most records are of one event and have no other flag, which saves the multiplications. */
	if (flags <= VM_RECORD_OUTERMOST) {
		row->flags |= flags;
		add_events(row, record, value, 1);
	} else if (flags & VM_RECORD_BEFORE_ATTACH) {
		row->before_attach++;
	} else if (flags & VM_RECORD_UNTIMED) {
		row->untimed += record->values[0];
	} else if (flags & VM_RECORD_TOTAL_ONLY) {
		row->outermost += (flags & VM_RECORD_OUTERMOST) * value * (others + 1);
	} else {
		row->others += others;
		row->flags |= flags;
		add_events(row, record, value, others + 1);
	}
}

static long add_records(__u32 step, struct work *work)
{
	struct scratch *scratch = work->scratch;
	struct row *row = work->row;
	__u8 index = scratch->current;
	int count = 0;

	do {
		add_record(row, &scratch->records[index], scratch->clock);
		index = scratch->next[index];
	} while (++count < RECORDS_PER_CALLBACK && index);
	scratch->kept += count;
	scratch->current = index;
	return !index;
}

/* Takes one record of a chain that has no row. Each counts as lost once, and may stand for more. */
static long lose_record(__u32 step, struct work *work)
{
	struct scratch *scratch = work->scratch;
	struct vm_record *record = &scratch->records[(__u8)scratch->current];

	if (record->flags & VM_RECORD_UNTIMED)
		scratch->kept -= record->values[0] - 1;
	else if (record->flags & VM_RECORD_TOTAL_ONLY)
		scratch->kept++;
	else
		scratch->kept -= record->flags >> VM_RECORD_FLAG_BITS;
	scratch->current = scratch->next[(__u8)scratch->current];
	return !scratch->current;
}

static long add_chain(__u32 chain, struct work *outer)
{
	struct scratch *scratch = outer->scratch;
	__u8 index = scratch->heads[(__u8)chain];
	struct vm_record *record = &scratch->records[index];
	struct work work = { scratch };

	scratch->key.id = record->id;
	scratch->key.kind = record->kind;
	scratch->current = index;
	work.row = find_row(&scratch->key, record->function);
	if (work.row)
		bpf_loop(VM_BATCH_RECORDS / RECORDS_PER_CALLBACK, add_records, &work, 0);
	else
		bpf_loop(VM_BATCH_RECORDS, lose_record, &work, 0);
	return 0;
}

static __always_inline struct scratch *take_scratch(void)
{
	__u32 first = bpf_get_smp_processor_id();

	for (__u32 offset = 0; offset < SPARE_SCRATCH; offset++) {
		__u32 index = first + offset;
		struct scratch *scratch = bpf_map_lookup_elem(&scratch_buffers, &index);

		if (scratch && !__sync_lock_test_and_set(&scratch->is_taken, 1))
			return scratch;
	}
	return NULL;
}

/* Adds the unclaimed records of a batch, and returns how many are lost. */
static __always_inline __u64 add_batch(struct scratch *scratch, unsigned long batch, __u64 written)
{
	__u64 held = (written - 1) % VM_BATCH_RECORDS + 1;
	struct work work = { scratch };
	__s64 claimed;
	long error;

	/* Read first and claim second: a record that is still unclaimed was not overwritten. */
	error = bpf_probe_read_user(scratch->records, held * sizeof(struct vm_record),
				    (void *)batch + __builtin_offsetof(struct vm_batch, records));
	claimed = advance(scratch->key.vm, batch, written);
	if (claimed < 0)
		return held;
	if (error || !constants.has_rows)
		return claimed;
	scratch->first = claimed < held ? held - claimed : 0;
	scratch->end = held;
	scratch->kept = scratch->chains = 0;
	bpf_loop(VM_BATCH_RECORDS / RECORDS_PER_CALLBACK, chain_records, &work, 0);
	bpf_loop(scratch->chains, add_chain, &work, 0);
	return claimed - scratch->kept;
}

SEC("uprobe")
int on_packet(void *registers)
{
	volatile struct settings *chosen = single(&settings);
	struct counters *totals = single(&counters);
	__u64 header[2], *busy;
	struct vm_packet packet;
	struct scratch *scratch;
	__u32 vm, epoch;

	if (!chosen || !totals || read_packet(registers, &packet, &vm))
		return 0;
	if (packet.kind == VM_PACKET_KIND_EXIT) {
		__u64 *has_exited = find_vm(vm);

		if (has_exited)
			*has_exited = packet.address + 1;
	}
	if (packet.kind == VM_PACKET_KIND_BYTES)
		forward(&packet, vm);
	if (packet.kind != VM_PACKET_KIND_BATCH || read_user(&header, packet.address))
		return 0;
	if (header[0] != packet.token || !header[1])
		return 0;
	/* If no buffer is free, the next claim on this batch counts its records as lost. */
	scratch = take_scratch();
	if (!scratch)
		return 0;

	/* The program is busy in both epochs while it picks one, so a switch cannot pass unseen. */
	__sync_fetch_and_add(&totals->busy[0], 1);
	__sync_fetch_and_add(&totals->busy[1], 1);
	epoch = chosen->epoch & 1;
	busy = epoch ? &totals->busy[1] : &totals->busy[0];
	__sync_fetch_and_add(epoch ? &totals->busy[0] : &totals->busy[1], -1);

	scratch->key = (struct row_key){ .vm = vm, .thread = bpf_get_current_pid_tgid(), .epoch = epoch };
	scratch->clock = chosen->clock;
	if (find_vm(vm))
		__sync_fetch_and_add(&totals->lost, add_batch(scratch, packet.address, header[1]));
	__sync_fetch_and_add(busy, -1);
	__sync_lock_test_and_set(&scratch->is_taken, 0);
	return 0;
}

/* The loader runs this to claim records up to arguments[2]. It returns how many it claimed. */
SEC("raw_tp")
int claim(__u64 *arguments)
{
	__s64 claimed = advance(arguments[0], arguments[1], arguments[2]);

	return claimed < 0 ? 0 : claimed;
}
