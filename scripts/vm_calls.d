/*
 * vm_calls.d: calls of each function, and the distribution of their wall time.
 *
 * Usage: dtrace -s vm_calls.d -p PID
 * Cost:  one probe for each call, of Lua and native functions alike.
 *
 * A call counts when it ends, if it began after the trace did. Its time
 * includes the probes of its callees, and the time for which it had yielded.
 */

#pragma D option quiet
#pragma D option aggsize=16m

BEGIN
{
	printf("Tracing calls. Ctrl-C ends.\n");
}

vm$target:::function-time
{
	this->file = copyinstr(arg0);
	this->name = copyinstr(arg1);
	@calls[this->name, this->file, arg2] = count();
	@wall_ns[this->name, this->file, arg2] = quantize(arg3);
}

END
{
	printa("\n%s %s:%d, wall ns%@d", @wall_ns);
	printf("\n%10s  %s\n", "CALLS", "FUNCTION");
	printa("%@10d  %s %s:%d\n", @calls);
}
