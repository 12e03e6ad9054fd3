/* QEMU as the driver's child, which ends with it, and its monitor (QMP). */
#pragma once

#include "lib/qemu/machine.h"

#include <jansson.h>

struct qemu {
    struct lines lines; /* only the monitor and the log */
    int picture;
    bool is_off; /* the guest has switched itself off, which is why the last question failed */
};

/* Runs what VM_COMMAND_PATH says, with less than even the container allows. */
int qemu_start(struct qemu *qemu);

/* Takes `arguments`, which may be NULL. Returns the result; or NULL with an error. */
json_t *qemu_ask(struct qemu *qemu, const char *command, json_t *arguments);
int qemu_tell(struct qemu *qemu, const char *command, json_t *arguments);

/* When the monitor is readable though nothing was asked. Returns 1 once the guest is off. */
int qemu_hear(const struct qemu *qemu);
