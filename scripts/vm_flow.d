/*
 * vm_flow.d: every call and return, indented by the depth in its own coroutine.
 *
 * Usage: dtrace -s vm_flow.d -p PID
 * Cost:  two probes and two lines for each call. A busy VM overruns the buffer,
 *        and DTrace then reports drops.
 *
 * Each CPU has its own buffer, so lines can arrive out of order. `sort -n` puts
 * them in order of time, and `sort -n -k2 -k1` takes one coroutine at a time.
 */

#pragma D option quiet
#pragma D option switchrate=10hz

BEGIN
{
	start = timestamp;
	printf("%12s %9s %5s %s\n", "TIME_NS", "COROUTINE", "DEPTH", "CALL");
}

vm$target:::function-entry
{
	printf("%12d %9d %5d %*s-> %s %s:%d\n", timestamp - start, arg3, arg4,
	    arg4 > 12 ? 22 : arg4 * 2 - 2, "",
	    copyinstr(arg1), copyinstr(arg0), arg2);
}

vm$target:::function-return
{
	printf("%12d %9d %5d %*s<- %s%s\n", timestamp - start, arg3, arg4,
	    arg4 > 12 ? 22 : arg4 * 2 - 2, "", copyinstr(arg1),
	    arg5 == 1 ? " (error)" : arg5 == 2 ? " (tail call)" :
	    arg5 == 3 ? " (closed)" : "");
}
