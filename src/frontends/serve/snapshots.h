/*
 * The server's snapshots (state/box_snapshot.h). A client knows one as NAME:TAG, and uses it as a
 * template. Its note has the members below, and is written once the client has it. One that is made
 * for a fork has no note, and lasts only while something holds it.
 *
 *   tenant, name, tag, serial
 *   sandbox                                of which it was taken
 *   template, options, network, internet   as that sandbox had them
 *   manifest                               if it is in the shared store: that name, or ""
 *
 * With a shared store, the list follows that store's. A snapshot's files are then fetched when it
 * is first used here.
 */
#pragma once

#include "frontends/serve/sandbox.h"

struct snapshot {
    struct task task;
    char name[BOX_NAME_MAX + 1]; /* in the state folder */
    json_t *note;
    bool is_listed;
    int64_t listed_at; /* on the loop's clock */
    size_t holders;
    struct sandbox *source;  /* while it is being taken */
    enum launch_kind launch; /* as in a sandbox */
    struct watch output;
    struct buffer printed;
    char *failure;
    TAILQ_ENTRY(snapshot) in_all;
};

/* Returns it held. It wakes the sandbox's peers when it no longer has a `source`. */
struct snapshot *snapshot_begin(struct sandbox *sandbox);

/* Both accept NULL. */
struct snapshot *snapshot_hold(struct snapshot *snapshot);
void snapshot_release(struct snapshot *snapshot);

void snapshot_adopt(const char *name, json_t *note);

/* `notes` is a tenant's listing of the shared store, which began at that time. */
void snapshots_follow_store(const char *tenant, json_t *notes, int64_t began);

/* What a client means by `text`, or NULL. */
struct snapshot *snapshot_find(const struct tenant *tenant, const char *text);
bool snapshots_have_name(const struct tenant *tenant, const char *name);

size_t snapshots_count(bool are_listed);
void snapshots_remove_all(void);

/* Routes. The last passes on to catalog_delete if the name is no snapshot's. */
int snapshots_create(struct peer *peer);
int snapshots_list(struct peer *peer);
int snapshots_delete(struct peer *peer);
