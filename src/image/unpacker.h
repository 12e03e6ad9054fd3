/*
 * motte-unpack, the one program that reads an image. Its arguments are a uid and a gid. It prints
 * what it has found as JSON and exits with 0, or prints what is wrong.
 */
#pragma once

#include "lib/base/json.h"

#include <sys/types.h>

#define UNPACKED_ROOT "root" /* in its target */

enum { UNPACKER_SOURCE = 3, UNPACKER_TARGET, UNPACKER_LOCK };

struct unpacker_job {
    int source, target;
    int lock; /* it holds this too, so that no second one starts while it is dying */
    uid_t uid;
    gid_t gid;
};

/* `facts` gets `kind`, `digest`, `env` and perhaps `manifest`, all checked for their form. */
int unpacker_run(const struct unpacker_job *job, json_t **facts);
