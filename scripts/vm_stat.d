/*
 * vm_stat.d: a line a second of what the VM did.
 *
 * Usage: dtrace -s vm_stat.d -p PID
 * Cost:  one probe for each event counted. Calls are nearly all of them.
 */

#pragma D option quiet
#pragma D option switchrate=10hz

BEGIN
{
	printf("%10s %8s %8s %8s %8s %8s %8s %8s\n", "CALLS", "ERRORS", "GCS",
	    "GC_US", "RESUMES", "SPAWNS", "MESSAGES", "LOADS");
}

vm$target:::function-entry { @calls = sum(1); }
vm$target:::error-raise { @errors = sum(1); }
vm$target:::gc-done { @gcs = sum(1); @gc_ns = sum(arg4); }
vm$target:::coroutine-switch /arg2 == 0/ { @resumes = sum(1); }
vm$target:::process-spawn { @spawns = sum(1); }
vm$target:::message-send { @messages = sum(1); }
vm$target:::code-load { @loads = sum(1); }

profile:::tick-1s
{
	/* An aggregation that is still empty would print no line. */
	@calls = sum(0);
	normalize(@gc_ns, 1000);
	printa("%@10d %@8d %@8d %@8d %@8d %@8d %@8d %@8d\n", @calls, @errors,
	    @gcs, @gc_ns, @resumes, @spawns, @messages, @loads);
	clear(@calls);
	clear(@errors);
	clear(@gcs);
	clear(@gc_ns);
	clear(@resumes);
	clear(@spawns);
	clear(@messages);
	clear(@loads);
}
