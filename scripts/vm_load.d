/*
 * vm_load.d: each chunk that is compiled, with its size and compile time.
 *
 * Usage: dtrace -s vm_load.d -p PID
 * Cost:  one probe and one line for each chunk.
 */

#pragma D option quiet
#pragma D option switchrate=10hz

BEGIN
{
	printf("%10s %10s  %s\n", "BYTES", "COMPILE_US", "CHUNK");
}

vm$target:::code-load
{
	printf("%10d %10d  %s\n", arg1, arg2 / 1000, copyinstr(arg0));
}
