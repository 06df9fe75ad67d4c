/*
 * vm_slow.d: each call that takes longer than a threshold, as it ends.
 *
 * Usage: dtrace -s vm_slow.d -p PID [MILLISECONDS]     (default 10)
 * Cost:  two probes for each call, slow or not.
 *
 * The threshold is on wall time. A call whose run time is far less had yielded,
 * or its process was off its worker.
 */

#pragma D option quiet
#pragma D option defaultargs

BEGIN
{
	threshold_ms = $1 > 0 ? $1 : 10;
	printf("Tracing calls over %d ms. Ctrl-C ends.\n", threshold_ms);
	printf("%10s %10s %7s %9s  %s\n",
	    "WALL_US", "RUN_US", "PROCESS", "COROUTINE", "FUNCTION");
}

vm$target:::function-context
{
	self->coroutine = arg0;
	self->process = arg1;
}

vm$target:::function-time
/arg3 >= threshold_ms * 1000000/
{
	printf("%10d %10d %7d %9d  %s %s:%d\n", arg3 / 1000, arg4 / 1000,
	    self->process, self->coroutine,
	    copyinstr(arg1), copyinstr(arg0), arg2);
}
