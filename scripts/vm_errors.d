/*
 * vm_errors.d: errors by the line that raised them, the caught ones included.
 *
 * Usage: dtrace -s vm_errors.d -p PID
 * Cost:  one probe for each error.
 */

#pragma D option quiet

BEGIN
{
	printf("Tracing errors. Ctrl-C ends.\n");
}

vm$target:::error-raise
{
	@errors[copyinstr(arg1), copyinstr(arg0), arg2, copyinstr(arg4)] =
	    count();
}

END
{
	printf("\n%10s  %s\n", "ERRORS", "FUNCTION, LINE AND MESSAGE");
	printa("%@10d  %s %s:%d  %s\n", @errors);
}
