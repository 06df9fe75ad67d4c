/*
 * Holds a slot for a tracer that wants no packet, and only needs the VM to see that it is there.
 */
#include "common.h"

SEC("uprobe")
int on_packet(void *registers)
{
	return 0;
}
