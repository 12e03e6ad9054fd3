/* Reading QEMU's monitor (QMP). It is apart from qemu.h for the launcher, which has no jansson. */
#pragma once

#include "lib/base/json.h"
#include "lib/qemu/qemu.h"

/*
 * The next reply or event, which is untrusted; or NULL with an error. It reads one line and no
 * more, so that poll tells whether there is another.
 */
json_t *qemu_receive(const struct qemu *qemu);
