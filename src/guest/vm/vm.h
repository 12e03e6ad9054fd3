/*
 * A vm's QEMU as the driver's child, which ends with the driver, and the commands to its monitor.
 */
#pragma once

#include "lib/qemu/qemu.h"
#include <jansson.h>

struct vm {
    struct qemu process;
    int screenshot_fd;
    bool is_off; /* the guest has switched itself off, which is why the last command failed */
};

/* Runs what VM_COMMAND_PATH says, with less than even the container allows. */
int vm_start(struct vm *vm);

/* Takes `arguments`, which may be NULL. Returns the result; or NULL with an error. */
json_t *vm_query(struct vm *vm, const char *command, json_t *arguments);
int vm_command(struct vm *vm, const char *command, json_t *arguments);

/* When the monitor is readable though nothing was asked. Returns 1 once the guest is off. */
int vm_receive_event(const struct vm *vm);
