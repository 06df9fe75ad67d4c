/*
 * vm_sched.d: how long Lua processes wait for a worker, how long they keep it,
 * and why they give it up.
 *
 * Usage: dtrace -s vm_sched.d -p PID
 * Cost:  two probes for each turn on a worker, and one for each spawn and exit.
 */

#pragma D option quiet

BEGIN
{
	printf("Tracing the scheduler. Ctrl-C ends.\n");
}

vm$target:::process-spawn
{
	@spawned[copyinstr(arg3), copyinstr(arg2), arg4] = count();
}

vm$target:::process-exit
{
	@exits[arg1 == 0 ? "normal" : arg1 == 1 ? "error" : "killed"] = count();
}

vm$target:::process-scheduled
{
	@run_queue_ns = quantize(arg1);
	self->since = timestamp;
}

vm$target:::process-unscheduled
{
	@unscheduled[arg1 == 0 ? "preempted" : arg1 == 1 ? "receive" :
	    arg1 == 2 ? "sleep" : arg1 == 3 ? "exit" :
	    arg1 == 4 ? "join" : "host"] = count();
}

vm$target:::process-unscheduled
/self->since != 0/
{
	@turn_ns = quantize(timestamp - self->since);
	self->since = 0;
}

END
{
	printa("\nrun queue ns%@d", @run_queue_ns);
	printa("\nturn ns%@d", @turn_ns);
	printf("\n%11s  %s\n", "UNSCHEDULED", "WHY");
	printa("%@11d  %s\n", @unscheduled);
	printf("\n%11s  %s\n", "SPAWNED", "FUNCTION");
	printa("%@11d  %s %s:%d\n", @spawned);
	printf("\n%11s  %s\n", "EXITS", "STATUS");
	printa("%@11d  %s\n", @exits);
}
