/*
 * The public probes of vmlua, and of any interpreter built on vmtrace-provider.
 *
 * A probe has the same name in every tracer, with a dash where this file has two underscores:
 *
 *   dtrace -n 'vm$target:::function-time { @[copyinstr(arg1), copyinstr(arg0), arg2] = quantize(arg3) }' -p PID
 *   bpftrace -e 'usdt:*:vm:function-time { @[str(arg1), str(arg0), arg2] = hist(arg3) }' -p PID
 *
 * A uintptr_t points at NUL-terminated text in resident memory. Times are nanoseconds. Ids of
 * coroutines, processes and messages are unique in the VM and never reused. A process is a Lua
 * process, and the main one is 1.
 *
 * A function is identified by file, name and line. The name is what the definition says: fib,
 * M.encode, Account:withdraw, or the key of a table field; else <anonymous> or <main>. The line is
 * where it is defined. A native function has file [C], line 0 and a name like string.rep.
 */
provider vm {
	/*
	 * A function, Lua or native, was called.
	 * Arguments: file, name, line, coroutine, depth, process.
	 * The outermost call of a coroutine has depth 1. A tail call keeps the depth, unless it is
	 * of a native function: that is an ordinary call.
	 */
	probe function__entry(uintptr_t, uintptr_t, int64_t, uint64_t, uint64_t, uint64_t);

	/*
	 * A call ended. Fires once for each call that began while this probe or function-entry was on.
	 * Arguments: file, name, line, coroutine, depth, how.
	 * how: 0 return, 1 error, 2 tail call, 3 its coroutine was closed, collected or killed.
	 */
	probe function__return(uintptr_t, uintptr_t, int64_t, uint64_t, uint64_t, uint64_t);

	/*
	 * A call that began while this probe was on has ended.
	 * Arguments: file, name, line, wall_ns, run_ns, self_ns.
	 * wall_ns is entry to exit. run_ns leaves out the time for which the coroutine had yielded or
	 * the process was unscheduled. self_ns is run_ns less callees, resumed coroutines and GC pauses.
	 * A function that ends in a tail call is timed until the callee returns. In a loop of tail
	 * calls, a turn that 32 more follow is timed only to its own tail call.
	 */
	probe function__time(uintptr_t, uintptr_t, int64_t, uint64_t, uint64_t, uint64_t);

	/*
	 * Fires just before each function-time, on the same thread.
	 * Arguments: coroutine, process, depth, outermost.
	 * outermost is 0 if a timed call of the same function is further up the stack. Sum only the
	 * outermost calls for a total that recursion does not inflate.
	 */
	probe function__context(uint64_t, uint64_t, uint64_t, uint64_t);

	/*
	 * An error was raised, whether or not it will be caught.
	 * Arguments: file, name, line, coroutine, message.
	 * Here line is the line that raises the error.
	 */
	probe error__raise(uintptr_t, uintptr_t, int64_t, uint64_t, uintptr_t);

	/*
	 * The collector is about to pause a process.
	 * Arguments: process, kind, heap_bytes.
	 * kind: 0 incremental step, 1 minor collection, 2 full collection.
	 */
	probe gc__start(uint64_t, uint64_t, uint64_t);

	/*
	 * The pause is over.
	 * Arguments: process, kind, heap_bytes, freed_bytes, pause_ns.
	 */
	probe gc__done(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

	/*
	 * An allocation was sampled. Samples are random, and each byte has the same chance.
	 * Arguments: file, name, line, bytes, weight_bytes, type.
	 * Here line is the line that allocates, or that calls the native function which does.
	 * bytes is the size of the object, or what a table or a stack grew by. weight_bytes is what the
	 * sample stands for: sum that. type is table, string, function, userdata, thread or code.
	 */
	probe object__alloc(uintptr_t, uintptr_t, int64_t, uint64_t, uint64_t, uintptr_t);

	/*
	 * A coroutine was created.
	 * Arguments: coroutine, parent, file, name, line, process.
	 * parent is the coroutine that created it. file, name and line are those of its body.
	 */
	probe coroutine__create(uint64_t, uint64_t, uintptr_t, uintptr_t, int64_t, uint64_t);

	/*
	 * Control passed from one coroutine to another.
	 * Arguments: from, to, why.
	 * why: 0 resume, 1 yield, 2 finished, 3 error, 4 close (there, and back again).
	 */
	probe coroutine__switch(uint64_t, uint64_t, uint64_t);

	/*
	 * A process was spawned.
	 * Arguments: process, parent, file, name, line.
	 * file, name and line are those of the function that it runs.
	 */
	probe process__spawn(uint64_t, uint64_t, uintptr_t, uintptr_t, int64_t);

	/*
	 * A process ended.
	 * Arguments: process, status, reason.
	 * status: 0 normal, 1 error, 2 killed.
	 */
	probe process__exit(uint64_t, uint64_t, uintptr_t);

	/*
	 * A worker thread took a process.
	 * Arguments: process, waited_ns, coroutine.
	 * waited_ns is its time in the run queue. coroutine is the one that carries on.
	 */
	probe process__scheduled(uint64_t, uint64_t, uint64_t);

	/*
	 * A process gave up its worker thread.
	 * Arguments: process, why.
	 * why: 0 preempted, 1 receive, 2 sleep, 3 exit, 4 join, 5 a state's return to its host.
	 */
	probe process__unscheduled(uint64_t, uint64_t);

	/*
	 * A message was put in a mailbox.
	 * Arguments: message, from, to, bytes, queue_length.
	 * queue_length includes this message.
	 */
	probe message__send(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

	/*
	 * A message was taken from a mailbox.
	 * Arguments: message, from, to, bytes, latency_ns, sched_ns.
	 * latency_ns runs from send to receive. sched_ns is the part of it that the receiver spent
	 * runnable without a worker. Both are -1 if the message was sent before the probe was on.
	 */
	probe message__receive(uint64_t, uint64_t, uint64_t, uint64_t, int64_t, int64_t);

	/*
	 * A chunk was compiled.
	 * Arguments: file, bytes, compile_ns.
	 */
	probe code__load(uintptr_t, uint64_t, uint64_t);

	/*
	 * The program called require("trace").event(label, text, number).
	 * Arguments: label, text, number, coroutine.
	 */
	probe user__event(uintptr_t, uintptr_t, int64_t, uint64_t);
};
