/*
 * vm_messages.d: messages between Lua processes, their latency and queues.
 *
 * Usage: dtrace -s vm_messages.d -p PID
 * Cost:  two probes for each message.
 *
 * Latency runs from send to receive. SCHED_NS is the part of it for which the
 * receiver was runnable but had no worker.
 */

#pragma D option quiet

BEGIN
{
	printf("Tracing messages. Ctrl-C ends.\n");
}

vm$target:::message-send
{
	@sent[arg1, arg2] = count();
	@sent_bytes[arg1, arg2] = sum(arg3);
	@max_queue[arg2] = max(arg4);
}

vm$target:::message-receive
{
	@received[arg2] = count();
}

/* The latency is -1 for a message that was sent before the trace began. */
vm$target:::message-receive
/(int64_t)arg4 >= 0/
{
	@latency_ns[arg2] = quantize(arg4);
	@sched_ns[arg2] = sum(arg5);
}

END
{
	printa("\nto process %d, latency ns%@d", @latency_ns);
	printf("\n%10s %14s  %s\n", "SENT", "BYTES", "FROM -> TO");
	printa("%@10d %@14d  %d -> %d\n", @sent, @sent_bytes);
	printf("\n%10s %10s %14s  %s\n",
	    "RECEIVED", "MAX_QUEUE", "SCHED_NS", "PROCESS");
	printa("%@10d %@10d %@14d  %d\n", @received, @max_queue, @sched_ns);
}
