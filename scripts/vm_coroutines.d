/*
 * vm_coroutines.d: coroutines created, switches, and the time between switches.
 *
 * Usage: dtrace -s vm_coroutines.d -p PID
 * Cost:  one probe for each creation and each switch.
 *
 * Both times are wall time. A turn runs from a resume until that coroutine
 * yields or ends, and includes the coroutines that it resumes itself.
 */

#pragma D option quiet
#pragma D option dynvarsize=16m

uint64_t resumed[long];
uint64_t yielded[long];

BEGIN
{
	printf("Tracing coroutines. Ctrl-C ends.\n");
}

vm$target:::coroutine-create
{
	@created[copyinstr(arg3), copyinstr(arg2), arg4] = count();
}

vm$target:::coroutine-switch
{
	@switches[arg2 == 0 ? "resume" : arg2 == 1 ? "yield" :
	    arg2 == 2 ? "finished" : arg2 == 3 ? "error" : "close"] = count();
}

vm$target:::coroutine-switch
/arg2 == 0 && yielded[arg1] != 0/
{
	@suspended_ns = quantize(timestamp - yielded[arg1]);
}

vm$target:::coroutine-switch
/arg2 != 0 && resumed[arg0] != 0/
{
	@turn_ns = quantize(timestamp - resumed[arg0]);
}

vm$target:::coroutine-switch
{
	yielded[arg1] = 0;
}

vm$target:::coroutine-switch
/arg2 == 0/
{
	resumed[arg1] = timestamp;
}

vm$target:::coroutine-switch
/arg2 != 0/
{
	resumed[arg0] = 0;
	yielded[arg0] = arg2 == 1 ? timestamp : 0;
}

END
{
	printa("\nturn ns%@d", @turn_ns);
	printa("\nsuspended ns%@d", @suspended_ns);
	printf("\n%10s  %s\n", "CREATED", "BODY");
	printa("%@10d  %s %s:%d\n", @created);
	printf("\n%10s  %s\n", "SWITCHES", "WHY");
	printa("%@10d  %s\n", @switches);
}
