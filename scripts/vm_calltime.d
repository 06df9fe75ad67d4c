/*
 * vm_calltime.d: inclusive and self time of each function.
 *
 * Usage: dtrace -s vm_calltime.d -p PID
 * Cost:  two probes for each call.
 *
 * Inclusive time leaves out the time for which the call had yielded, and counts
 * a recursion once. Self time also leaves out callees and GC pauses.
 */

#pragma D option quiet
#pragma D option aggsortrev

BEGIN
{
	printf("Tracing call times. Ctrl-C ends.\n");
}

vm$target:::function-context
{
	self->outermost = arg3;
}

vm$target:::function-time
{
	this->file = copyinstr(arg0);
	this->name = copyinstr(arg1);
	@self_ns[this->name, this->file, arg2] = sum(arg5);
	@inclusive_ns[this->name, this->file, arg2] =
	    sum(self->outermost ? arg4 : 0);
	@calls[this->name, this->file, arg2] = count();
	self->outermost = 0;
}

END
{
	printf("\n%14s %14s %10s  %s\n",
	    "SELF_NS", "INCLUSIVE_NS", "CALLS", "FUNCTION");
	printa("%@14d %@14d %@10d  %s %s:%d\n",
	    @self_ns, @inclusive_ns, @calls);
}
