/*
 * The user-space registers of the current thread, and the search of them for an interpreter's pc.
 *
 * An interpreter stores its pc only before something can look at it, so a loop may never do so. The
 * real one is in a register, or on the C stack if a helper has needed that register.
 */
#pragma once

#include "common.h"

/* The loader finds the offsets of these fields in the running kernel. */
#define RELOCATED __attribute__((preserve_access_index))
struct mm_struct { unsigned long start_stack; } RELOCATED;
struct thread_struct { unsigned long fsbase; } RELOCATED;
struct task_struct___own { struct mm_struct *mm; struct thread_struct thread; } RELOCATED;

/* The registers of x86-64, as `struct pt_regs` has them. A callee must preserve the first six. */
struct registers {
	unsigned long r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi;
	unsigned long system_call, ip, cs, flags, sp;
};

#define PRESERVED_REGISTERS 6
#define GENERAL_REGISTERS 15
/* The most that a C stack is taken to have above its pointer, where the kernel does not know. */
#define LARGEST_C_STACK (64UL << 20)
/* How many words of the C stack are searched for a pc. */
#define PC_SEARCH_WORDS 96

/* Returns 0 on success, which it never is on another processor. */
static __always_inline long read_registers(struct registers *registers)
{
#ifdef TARGET_x86_64
	void *saved = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());

	return bpf_probe_read_kernel(registers, sizeof(*registers), saved);
#else
	return -1;
#endif
}

/*
 * Returns where the C stack with this pointer ends. The kernel knows that of the first thread. The
 * C library puts each other thread's own data just above its stack.
 */
static __always_inline unsigned long c_stack_end(unsigned long sp)
{
	struct task_struct___own *task = (void *)bpf_get_current_task_btf();
	unsigned long end = sp + LARGEST_C_STACK, ends[] = { task->mm->start_stack, task->thread.fsbase };

	for (int index = 0; index < 2; index++)
		if (ends[index] > sp && ends[index] < end)
			end = ends[index];
	return end;
}

/* The state of find_pc's loop. stack.h says why it is in a map. */
struct pc_search {
	union {
		struct registers registers;
		unsigned long words[sizeof(struct registers) / 8];
	};
	unsigned long first, last, size, found;
};

PER_CPU(pc_searches, struct pc_search);

static __always_inline int offer_pc(struct pc_search *search, unsigned long word)
{
	if (word < search->first || word > search->last || (word - search->first) % search->size)
		return 0;
	search->found = word;
	return 1;
}

/* Tries the places in the order of how seldom they hold a pc that is out of date. */
static long try_pc_place(__u32 turn, struct pc_search **context)
{
	struct pc_search *search = *context;
	__u64 index = turn;
	unsigned long word;

	if (index >= PRESERVED_REGISTERS && index < PRESERVED_REGISTERS + PC_SEARCH_WORDS)
		return !read_user(&word, search->registers.sp + 8 * (index - PRESERVED_REGISTERS)) &&
		       offer_pc(search, word);
	if (index >= PRESERVED_REGISTERS)
		index -= PC_SEARCH_WORDS;
	barrier_var(index);
	return index >= GENERAL_REGISTERS || offer_pc(search, search->words[index]);
}

/*
 * Returns the thread's pointer into the instructions from `first` to `last`, or 0 if it has none or
 * has only a copy of the `stored` one. `is_argument` says that the interpreter's handlers take the
 * pc as their first argument, where it is never a mere copy.
 */
__noinline unsigned long find_pc(unsigned long first, unsigned long last, unsigned long size,
				 unsigned long stored, int is_argument)
{
	struct pc_search *search = single(&pc_searches);

	if (!search || read_registers(&search->registers))
		return 0;
	search->first = first;
	search->last = last;
	search->size = size;
	search->found = 0;
	if (is_argument && offer_pc(search, search->registers.rdi))
		return search->found;
	bpf_loop(GENERAL_REGISTERS + PC_SEARCH_WORDS, try_pc_place, &search, 0);
	return search->found == stored ? 0 : search->found;
}
