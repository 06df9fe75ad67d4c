/*
 * Finds the coroutines that the current thread is in: the active ones that its registers and its C
 * stack point to, in the order of their anchors. src/runtime/stock/reader/chain.rs explains why.
 */
#pragma once

#include "stock_walk.h"

#define STACK_BLOCK_BYTES (8 * STACK_BLOCK_WORDS)

/* Fills *coroutine from the record. Returns whether it is an active coroutine. */
static __always_inline int parse_active(struct walk *walk, unsigned long address,
					struct coroutine *coroutine)
{
	struct coroutine_layout *layout = &walk->layout.coroutine;

	if (field(walk, __u8, walk->layout.tag) != layout->tag)
		return 0;
	/* LuaJIT has an error's status while a message handler runs. */
	if (field(walk, __u8, layout->status) > (is_luajit(walk) ? LAST_STATUS : 0))
		return 0;
	coroutine->address = address;
	coroutine->global = word_field(walk, layout->global);
	coroutine->stack = word_field(walk, layout->stack);
	coroutine->stack_end = word_field(walk, layout->stack_end);
	coroutine->frame = word_field(walk, layout->frame);
	coroutine->anchor = word_field(walk, layout->anchor) & ~3UL;
	coroutine->pc = layout->pc ? word_field(walk, layout->pc) : 0;
	if (!is_pointer(coroutine->global) || !is_pointer(coroutine->stack) ||
	    !is_pointer(coroutine->frame) || coroutine->stack_end <= coroutine->stack)
		return 0;
	if (is_luajit(walk)) {
		coroutine->first_frame = coroutine->stack + VALUE_BYTES;
		return coroutine->anchor != 0;
	}
	coroutine->first_frame = walk->layout.call.previous ? address + layout->first_frame :
							      word_field(walk, layout->first_frame);
	return coroutine->frame != coroutine->first_frame;
}

/* Returns the main coroutine of a global state if it points back to that, and else 0. */
static __always_inline unsigned long main_of(struct walk *walk, unsigned long global)
{
	unsigned long main = global + walk->layout.global.main;

	if (!walk->layout.global.main_is_inside)
		main = read_word(main);
	return is_pointer(main) && read_word(main + walk->layout.coroutine.global) == global ? main : 0;
}

static __always_inline int is_on_c_stack(struct walk *walk, unsigned long address)
{
	return address >= walk->registers.sp && address < walk->c_stack_end;
}

static long match_link(__u32 turn, struct walk **context)
{
	struct walk *walk = *context;

	walk->is_known = walk->links[opaque(turn) % MAX_CHAIN].coroutine == walk->candidate;
	return walk->is_known != 0;
}

/* Adds a link if `word`, which was found at `slot`, points to a coroutine that the thread is in. */
__noinline int consider(unsigned long word, unsigned long slot)
{
	WALK(0);
	struct coroutine *coroutine = &walk->coroutine;
	__u64 size = opaque(walk->layout.coroutine.size) & (RECORD_BYTES - 1);
	unsigned long main, order;

	if (bpf_probe_read_user(walk->record, size, (void *)word) ||
	    !parse_active(walk, word, coroutine) ||
	    (coroutine->anchor && !is_on_c_stack(walk, coroutine->anchor)))
		return 0;
	walk->candidate = word;
	walk->is_known = 0;
	bpf_loop(walk->link_count, match_link, &walk, 0);
	main = main_of(walk, coroutine->global);
	if (walk->is_known || !main || walk->link_count >= MAX_CHAIN)
		return 0;
	/* An unprotected `lua_call` leaves no anchor. */
	order = coroutine->anchor ?: word == main ? ~0UL : slot;
	walk->links[opaque(walk->link_count++) % MAX_CHAIN] = (struct link){ word, order };
	/* Whatever a main coroutine has resumed is held below its anchor. */
	if (word == main && order < walk->search_end)
		walk->search_end = order;
	return 0;
}

/* Most words are no pointers, and most pointers come up several times. */
static __always_inline void filter(struct walk *walk, unsigned long word, unsigned long slot)
{
	unsigned long *seen = &walk->seen[opaque(word >> 4) % SEEN_WORDS];

	if (!is_pointer(word) || is_on_c_stack(walk, word) || *seen == word)
		return;
	*seen = word;
	consider(word, slot);
}

static long search_register(__u32 turn, struct walk **context)
{
	struct walk *walk = *context;
	__u64 index = opaque(turn);

	/* Each register gets an order of its own, below that of anything on the stack. */
	if (index < GENERAL_REGISTERS)
		filter(walk, walk->words[index], index + 1);
	return 0;
}

static long search_slot(__u32 turn, struct walk **context)
{
	struct walk *walk = *context;
	unsigned long slot = (walk->registers.sp & ~7UL) + 8UL * turn;
	unsigned long offset = slot % STACK_BLOCK_BYTES;

	if (slot >= walk->search_end || ((!turn || !offset) && read_user(&walk->block, slot - offset))) {
		walk->search_end = 0;
		return 1;
	}
	filter(walk, walk->block[opaque(offset / 8) % STACK_BLOCK_WORDS], slot);
	return 0;
}

/* Fills in the links. `search_end` is 0 afterwards unless the C stack was too deep to search. */
__noinline int find_links(void)
{
	WALK(0);

	__builtin_memset(walk->seen, 0, sizeof(walk->seen));
	walk->link_count = 0;
	walk->search_end = walk->c_stack_end;
	bpf_loop(GENERAL_REGISTERS, search_register, &walk, 0);
	bpf_loop(STACK_SEARCH_BYTES / 8, search_slot, &walk, 0);
	walk->link = (struct link){};
	walk->global = walk->main = walk->coroutines = 0;
	return 0;
}

static long choose_link(__u32 turn, struct walk **context)
{
	struct walk *walk = *context;
	struct link *link = &walk->links[opaque(turn) % MAX_CHAIN];

	if (link->order > walk->link.order &&
	    (!walk->next_link.coroutine || link->order < walk->next_link.order))
		walk->next_link = *link;
	return 0;
}

/*
 * Moves to the next coroutine outwards. Returns 0 at the end of the chain, which is a main
 * coroutine, or else the last coroutine before one of another VM.
 */
__noinline int next_coroutine(void)
{
	WALK(0);
	unsigned long address;

	if (walk->main && walk->link.coroutine == walk->main)
		return 0;
	walk->next_link.coroutine = 0;
	bpf_loop(walk->link_count, choose_link, &walk, 0);
	address = walk->next_link.coroutine;
	if (!address || read_record(walk, address, walk->layout.coroutine.size) ||
	    !parse_active(walk, address, &walk->coroutine) ||
	    (walk->global && walk->coroutine.global != walk->global))
		return 0;
	if (!walk->global) {
		walk->global = walk->coroutine.global;
		walk->main = main_of(walk, walk->global);
	}
	walk->link = walk->next_link;
	walk->coroutines++;
	return 1;
}
