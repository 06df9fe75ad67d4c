/*
 * vm_alloc.d: bytes allocated, by the line that allocates and by type.
 *
 * Usage: dtrace -s vm_alloc.d -p PID
 * Cost:  one probe for each sample, of which there are about 2,500 a second.
 */

#pragma D option quiet

BEGIN
{
	printf("Tracing allocations. Ctrl-C ends.\n");
}

vm$target:::object-alloc
{
	@bytes[copyinstr(arg1), copyinstr(arg0), arg2, copyinstr(arg5)] =
	    sum(arg4);
}

END
{
	printf("\n%14s  %s\n", "BYTES", "FUNCTION, LINE AND TYPE");
	printa("%@14d  %s %s:%d  %s\n", @bytes);
}
