/*
 * vm_offcpu.d: time off the CPU by the Lua function that was running.
 *
 * Usage: dtrace -s vm_offcpu.d -p PID
 * Cost:  two probes for each call, and a check at every context switch of the
 *        machine.
 *
 * This is time for which a worker thread was blocked in the kernel or preempted
 * by it, charged to the innermost Lua function. A coroutine that has yielded or
 * a process that waits in receive holds no thread, and is not charged.
 */

#pragma D option quiet
#pragma D option dynvarsize=16m

uintptr_t frame[long, long];
uintptr_t parked[long];
self uintptr_t function;

BEGIN
{
	printf("Tracing time off the CPU. Ctrl-C ends.\n");
}

/*
 * frame[coroutine, depth] is the innermost Lua function at that depth, so a
 * native has its caller's. A switch of coroutine always comes with a call or a
 * return, which updates self->function. A switch of process does not.
 */
vm$target:::function-entry
{
	this->file = copyinstr(arg0);
	frame[arg3, arg4] = this->file == "[C]" ? frame[arg3, arg4 - 1] : arg1;
	self->function = frame[arg3, arg4];
}

vm$target:::function-return
{
	frame[arg3, arg4] = 0;
	self->function = frame[arg3, arg4 - 1];
}

vm$target:::process-unscheduled
{
	parked[arg0] = arg1 == 3 ? 0 : self->function;
	self->function = 0;
}

vm$target:::process-scheduled
{
	self->function = parked[arg0];
	parked[arg0] = 0;
}

sched:::off-cpu
/pid == $target && self->function != 0/
{
	left_in[tid] = copyinstr(self->function);
	left_at[tid] = timestamp;
}

/* args[0] is the next thread. Linux has on-cpu only where it has kprobes. */
sched:::off-cpu
/left_at[args[0]->pr_lwpid] != 0/
{
	this->next = args[0]->pr_lwpid;
	@off_cpu_ns[left_in[this->next]] = sum(timestamp - left_at[this->next]);
	@switches[left_in[this->next]] = count();
	left_at[this->next] = 0;
}

END
{
	printf("\n%14s %10s  %s\n", "OFF_CPU_NS", "SWITCHES", "FUNCTION");
	printa("%@14d %@10d  %s\n", @off_cpu_ns, @switches);
}
