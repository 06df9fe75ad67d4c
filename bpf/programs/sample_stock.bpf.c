/*
 * The sampler for PUC Lua and LuaJIT, which know nothing of it. It follows the layout that the
 * loader has validated, as src/runtime/stock/reader/ does from outside.
 *
 * The VM is not trusted: every loop has a bound, and every read may fail.
 */
#include "stock_chain.h"
#include "stock_luajit.h"
#include "stock_puc.h"
#include "sampler.h"

/* Some frames are left out, and LuaJIT's innermost ones may be walked several times. */
#define MAX_STEPS (4 * MAX_DEPTH)

/* No frame asks for a name: stock_describe.h sends what the loader makes names from. */
static __always_inline int name_function(unsigned long function, struct name_message *message)
{
	return -1;
}

__noinline int take_frame(void)
{
	WALK(STEP_TORN);

	return is_luajit(walk) ? take_luajit_frame(walk) : take_puc_frame(walk);
}

static __always_inline int has_attempts_left(struct walk *walk)
{
	return is_luajit(walk) && walk->coroutines == 1 && walk->attempt < ATTEMPTS;
}

struct context {
	struct walk *walk;
	struct stack *stack;
};

/* Takes one frame, from the resumer if this coroutine has no more. */
static long walk_frame(__u32 turn, struct context *context)
{
	struct walk *walk = context->walk;
	struct stack *stack = context->stack;
	enum step step;

	if (!walk->has_coroutine) {
		if (!next_coroutine()) {
			/* The resumers may be further up the C stack than was searched. */
			int is_cut = walk->search_end && walk->link.coroutine != walk->main;

			return stop_walk(stack, is_cut ? ENDING_TRUNCATED : ENDING_WHOLE);
		}
		walk->has_coroutine = 1;
		walk->depth = 0;
		start_at(walk, walk->coroutine.frame);
		if (is_luajit(walk) && walk->coroutines == 1 && stack->detail & DETAIL_NATIVE)
			find_interpreter_caller(walk, &stack->interpreter_caller);
		if (has_attempts_left(walk))
			start_attempt();
	}
	step = take_frame();
	if (step == STEP_MORE || step == STEP_FULL)
		return step == STEP_FULL;
	if (step == STEP_TORN && has_attempts_left(walk)) {
		begin_stack(stack, walk->vm, stack->max_depth);
		walk->callee.id = 0;
		start_attempt();
		return 0;
	}
	if (push_callee(0, 0) == STEP_FULL)
		return 1;
	walk->has_coroutine = 0;
	if (step != STEP_TORN)
		end_coroutine(stack);
	return step == STEP_TORN && stop_walk(stack, ENDING_TORN);
}

/* *hint is whether the thread has been seen in Lua. */
static __always_inline void locate(struct target *target, __u32 thread, unsigned long *hint,
				   struct stack *stack, struct key *key)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct context context = { single(&walks), stack };
	struct walk *walk = context.walk;

	if (!walk || read_registers(&walk->registers))
		return;
	walk->c_stack_end = c_stack_end(walk->registers.sp);
	walk->layout = target->layout;
	walk->keeps_pc_in_register = target->keeps_pc_in_register;
	walk->vm = key->vm;
	find_links();
	if (!walk->link_count) {
		/* The waits of a thread that has a stack are counted, and a library's helpers only wait. */
		key->location = LOCATION_HOST;
		if (*hint || task == task->group_leader) {
			stop_walk(stack, ENDING_WHOLE);
			key->stack = end_stack(stack);
		}
		return;
	}
	*hint = 1;
	walk->has_coroutine = walk->attempt = 0;
	walk->function.prototype = walk->callee.id = walk->known_closures = 0;
	walk->source = walk->source_hash = 0;
	bpf_loop(MAX_STEPS, walk_frame, &context, 0);
	key->process = walk->global;
	key->stack = end_stack(stack);
	key->location = is_luajit(walk) ? luajit_location(walk) : LOCATION_LUA;
}
