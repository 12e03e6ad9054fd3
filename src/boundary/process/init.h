/*
 * The process init takes the place of a container's process 1, and sends the same messages
 * (lib/proto/init.h). It adopts the box's orphans, and ends them all when the command ends or the
 * supervisor goes. It is outside the box's Landlock domain, so the box can neither trace it nor, by
 * the syscall broker, signal it.
 */
#pragma once

#include "boundary/process/syscall_broker.h"

int process_init_start(struct container *container, const struct container_spec *spec, void *data);

/* Must come before container_stop, whose SIGKILL would set the box's processes free. */
void process_init_stop(const struct container *container);
