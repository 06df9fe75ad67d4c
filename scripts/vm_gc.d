/*
 * vm_gc.d: the collector's pauses by kind, and its work in each Lua process.
 *
 * Usage: dtrace -s vm_gc.d -p PID
 * Cost:  one probe for each pause.
 */

#pragma D option quiet

BEGIN
{
	printf("Tracing the collector. Ctrl-C ends.\n");
}

vm$target:::gc-done
{
	this->kind = arg1 == 0 ? "step" : arg1 == 1 ? "minor" : "full";
	@pauses[this->kind] = count();
	@pause_ns[this->kind] = quantize(arg4);
	@paused_ns[arg0] = sum(arg4);
	@freed_bytes[arg0] = sum(arg3);
	@max_heap_bytes[arg0] = max(arg2);
}

END
{
	printa("\n%s, pause ns%@d", @pause_ns);
	printf("\n%10s  %s\n", "PAUSES", "KIND");
	printa("%@10d  %s\n", @pauses);
	printf("\n%14s %14s %14s  %s\n",
	    "PAUSED_NS", "FREED_BYTES", "MAX_HEAP_BYTES", "PROCESS");
	printa("%@14d %@14d %@14d  %d\n",
	    @paused_ns, @freed_bytes, @max_heap_bytes);
}
