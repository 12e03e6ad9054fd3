/* Behind a boundary whose kernel takes the box's files for root's. */
#pragma once

#include <sys/types.h>

/* Enters a new user namespace, in which this process's user and group have these numbers. */
int become_in_namespace(uid_t uid, gid_t gid);

/* The same, with no capability left. The files and this process are then the box's user's. */
int become_box_user(uid_t uid, gid_t gid);
