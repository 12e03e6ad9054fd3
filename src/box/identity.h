/*
 * The user that a box runs as. An ordinary user's box is that user. Root's box is a user that owns
 * nothing on the host, so the kernel's ordinary checks keep root's files from it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct identity {
    bool from_root;
    uid_t uid, host_uid; /* as the box sees it, and as the host does */
    gid_t gid, host_gid;
    char name[64];
};

/* The name of the account that runs motte, for the record of what its user decided. */
const char *identity_of_caller(void);

int identity_choose(struct identity *identity);

/* From outside: gives the new user namespace of process `pid` its one user and group. */
int identity_map(const struct identity *identity, pid_t pid);

/* From inside, once that is done. */
int identity_assume(const struct identity *identity);

/* For root: a user namespace with which an id-mapped mount shows `owner`'s files as the box's. */
int identity_open_idmap(const struct identity *identity, uid_t owner, gid_t group);
