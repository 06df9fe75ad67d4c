/*
 * vm_syscalls.d: system calls by the Lua function that made them.
 *
 * Usage: dtrace -s vm_syscalls.d -p PID
 * Cost:  two probes for each call, and a check at every system call of the
 *        machine. Each kind has its own probe, so ending takes a while.
 *
 * A system call belongs to the innermost Lua function, not to the native that
 * it called. Those of a call that began before the trace did are left out.
 */

#pragma D option quiet
#pragma D option dynvarsize=16m

uintptr_t frame[long, long];
uintptr_t parked[long];
self uintptr_t function;

BEGIN
{
	printf("Tracing system calls. Ctrl-C ends.\n");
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

syscall:::entry
/pid == $target && self->function != 0/
{
	@syscalls[copyinstr(self->function), probefunc] = count();
}

END
{
	printf("\n%10s  %s\n", "SYSCALLS", "FUNCTION AND SYSTEM CALL");
	printa("%@10d  %s %s\n", @syscalls);
}
