/*
 * A snapshot has the layers of its box, and one more with what the box has written itself.
 *
 * If no process of the box's is left, that folder is renamed to be the layer, and the box goes on
 * above it: the box is *sealed*. Otherwise the folder must be copied, since a process may write to
 * a file that it has open, or that it reaches from its working directory, at any time.
 */
#include "client/snapshot.h"

#include "box/layer_copy.h"
#include "client/action.h"
#include "client/daemon.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/walk.h"
#include "supervisor/conclude.h"
#include "supervisor/daemon/run.h"
#include "workspace/changeset/changeset.h"
#include "workspace/changeset/collect.h"
#include "workspace/changeset/lineage.h"
#include "workspace/pending.h"

#include <poll.h>
#include <string.h>

/* In a box's folder: the path of the layer that was last copied from it, which may be gone. */
#define LAST_COPY "last-copy"

/* Up to here, to copy is quicker than to start the box again. A file counts as some bytes more. */
enum { COPIED_BYTES_MAX = 16 << 20, BYTES_PER_FILE = 32 << 10, MEASURED_DEPTH_MAX = 64 };

struct snapshot_job {
    const struct state *state;
    struct long_lived_box *box;
    const char *label;
    int draft;
    json_t *saved;
};

static int open_in_layer(const struct state *state, const char *layer, const char *part)
{
    AUTO_FREE char *path = path_join(layer, part);

    return open_beneath(state->fd, path, O_PATH | O_DIRECTORY, 0);
}

static int link_tree(int from, int to)
{
    return layer_copy(&(struct layer_copy){from, to, COPY_BY_LINKS, -1, -1});
}

/* The files */

/* Gives the draft the box's layers, or one that stands for them all if there are too many. */
static int take_layers(const struct snapshot_job *job)
{
    AUTO_STRV struct strv layers = {0};

    if (saved_list_layers(job->box->fd, &layers) < 0)
        return -1;
    if (layers.count < SAVED_LAYERS_MAX)
        return saved_share_layers(job->state, job->box->fd, job->draft);

    AUTO_FREE char *merged = saved_add_layer(job->state, job->draft);
    for (size_t i = layers.count; merged && i-- > 0;) {
        AUTO_FD int from = open_in_layer(job->state, layers.items[i], SAVED_FILES);
        AUTO_FD int to = open_in_layer(job->state, merged, SAVED_FILES);

        if (link_tree(from, to) < 0)
            return -1;
    }
    return merged ? 0 : -1;
}

static int copy_own_files(const struct snapshot_job *job)
{
    AUTO_FD int from = open_beneath(job->box->fd, SAVED_FILES, O_PATH | O_DIRECTORY, 0);
    AUTO_FREE char *last = NULL;

    if (from < 0 && errno == ENOENT) /* it has been sealed */
        return 0;

    AUTO_FREE char *layer = saved_add_layer(job->state, job->draft);
    if (!layer)
        return -1;

    AUTO_FREE char *index_path = path_join(layer, SAVED_INDEX);
    AUTO_FD int to = open_in_layer(job->state, layer, SAVED_FILES);
    AUTO_FD int index = make_beneath(job->state->fd, index_path, S_IRWXU);
    AUTO_FD int earlier = read_file(job->box->fd, LAST_COPY, PATH_MAX, &last, NULL) < 0
                              ? -1
                              : open_in_layer(job->state, last, SAVED_INDEX);
    if (index < 0)
        return fail_errno("cannot copy the box's files");
    if (layer_copy(&(struct layer_copy){from, to, COPY_CONTENTS, index, earlier}) < 0)
        return -1;
    replace_file(job->box->fd, LAST_COPY, layer, strlen(layer));
    return 0;
}

static int add_cost(void *context, const struct walk_entry *entry)
{
    uint64_t *cost = context;

    *cost += BYTES_PER_FILE + (uint64_t)entry->status.st_blocks * S_BLKSIZE;
    return *cost > COPIED_BYTES_MAX ? -1 : 0;
}

static bool is_worth_sealing(const struct long_lived_box *box)
{
    AUTO_STRV struct strv layers = {0};

    return saved_list_layers(box->fd, &layers) == 0 && layers.count + 1 < SAVED_LAYERS_MAX &&
           walk_at(&(struct walk){add_cost, &(uint64_t){0}, MEASURED_DEPTH_MAX}, box->fd,
                   SAVED_FILES, "") < 0;
}

/* Such a file never changes. */
static int link_memory(int from, int to)
{
    return linkat(from, SAVED_MEMORY, to, SAVED_MEMORY, 0) < 0 && errno != ENOENT
               ? fail_errno("cannot keep the guest's memory")
               : 0;
}

/* The workspace */

/* Nothing in a changeset is changed in place, so the two can share their files. */
static int link_changes(int run, int folder)
{
    AUTO_FD int from = open_beneath(run, CHANGESET_DIR, O_PATH | O_DIRECTORY, 0);
    AUTO_FD int to = make_beneath(folder, SAVED_CHANGES "/" CHANGESET_DIR, S_IRWXU);

    if (link_tree(from, to) < 0)
        return -1;
    if (linkat(run, LINEAGE_FILE, folder, SAVED_CHANGES "/" LINEAGE_FILE, 0) < 0 && errno != ENOENT)
        return fail_errno("cannot keep the changes to the workspace");
    return 0;
}

static int check_complete(const struct run *checkpoint)
{
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;

    if (changeset_open(checkpoint, &set) < 0)
        return -1;
    CHANGES_FOREACH (change, &set.changes)
        if (is_left_out_for_now(change))
            return fail("it would lack %s: %s; try again after `motte pause --no-memory`",
                        change->path, change->left_out);
    return 0;
}

static int take_running_changes(const struct snapshot_job *job)
{
    AUTO_RUN struct run run = RUN_CLOSED;

    if (run_open(job->state, json_word(job->saved, "run"), &run) < 0)
        return -1;
    if (!workspace_is_touched(&run))
        return 0;
    if (pending_open_checkpoint(job->state, &run, NULL) < 0 || check_complete(&run) < 0)
        return -1;
    return changeset_exists(&run) ? link_changes(run.fd, job->draft) : 0;
}

/* The two kinds of box */

static int take_saved(struct snapshot_job *job)
{
    AUTO_RUN struct run last = RUN_CLOSED;

    if (long_lived_box_take(job->box, &job->saved) < 0 ||
        saved_open_last_run(job->state, job->saved, &last) < 0 ||
        (last.fd >= 0 && link_changes(last.fd, job->draft) < 0) ||
        (is_worth_sealing(job->box) && saved_seal(job->state, job->box->fd) < 0) ||
        take_layers(job) < 0 || link_memory(job->box->fd, job->draft) < 0)
        return -1;
    return copy_own_files(job);
}

static int record_snapshot(const struct snapshot_job *job)
{
    AUTO_CLIENT struct client client = CLIENT_CLOSED;
    struct action action;

    if (client_open_info(&client, job->saved, "command") < 0)
        return -1;
    action_open(&action, &client, job->label ? "snapshot" : "fork");
    return action_record(&action, json_pack("{ss* sb}", "snapshot", job->label, "memory",
                                            saved_has_memory(job->box->fd)));
}

/* Returns 1 if it was sealed, and 0 if it has got something to do meanwhile. */
static int ask_to_seal(int connection)
{
    struct daemon_reply reply;

    if (channel_send_value(connection, DAEMON_SEAL, 0) < 0)
        return fail("the box has just ended");
    if (daemon_receive(connection, &reply) < 0)
        return errno == EBUSY ? 0 : -1;
    return reply.is_ready ? 1 : fail("the box has just ended");
}

static int take_running(struct snapshot_job *job)
{
    AUTO_FD int connection = daemon_send(job->box, DAEMON_HOLD, "");
    struct daemon_reply reply;

    if (connection < 0 || daemon_receive(connection, &reply) < 0)
        return -1;
    if (!reply.is_ready)
        return reply.state == BOX_IS_SAVED ? take_saved(job) : fail("the box has just ended");
    if (json_read_at(job->box->fd, SAVED_INFO, SAVED_FORMAT, &job->saved) < 0 ||
        record_snapshot(job) < 0)
        return -1;

    int is_sealed =
        (reply.status & RUN_IS_IDLE) && is_worth_sealing(job->box) ? ask_to_seal(connection) : 0;
    if (is_sealed < 0 || take_layers(job) < 0 || link_memory(job->box->fd, job->draft) < 0 ||
        (!is_sealed && (copy_own_files(job) < 0 || take_running_changes(job) < 0)))
        return -1;
    /* Its daemon says nothing more unless the box ends, and may then have let it go. */
    return poll(&(struct pollfd){connection, POLLIN}, 1, 0) == 0 ? 0
                                                                 : fail("the box ended meanwhile");
}

int snapshot_take_of_box(const struct state *state, const char *name, const char *label,
                         struct box_snapshot *draft)
{
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;

    if ((long_lived_box_open(state, name, &box) < 0 && box.state == BOX_IS_ABSENT) ||
        box_snapshot_begin(state, draft) < 0)
        return -1;

    struct snapshot_job job = {state, &box, label, draft->fd};
    int result = box.state == BOX_IS_SAVED ? take_saved(&job) : take_running(&job);
    draft->saved = job.saved;
    if (result < 0)
        return fail_context("cannot take a snapshot of box '%s'", name);
    json_object_del(draft->saved, "grants");
    json_object_del(draft->saved, "left_s");
    json_object_set_new(draft->saved, "created", json_string(clock_stamp().text));
    return json_write_at(draft->fd, SAVED_INFO, draft->saved);
}

void snapshot_drop_draft(const struct state *state, struct box_snapshot *draft)
{
    AUTO_FREE char *error = xstrdup(error_text());

    box_snapshot_close(draft);
    box_snapshot_remove_drafts(state);
    saved_sweep(state, NULL);
    (void)fail("%s", error);
}

int snapshot_give_to_box(const struct state *state, const struct box_snapshot *snapshot,
                         const struct long_lived_box *box, struct run *from)
{
    AUTO_FD int changes = open_beneath(snapshot->fd, SAVED_CHANGES, O_PATH | O_DIRECTORY, 0);

    if (saved_share_layers(state, snapshot->fd, box->fd) < 0 ||
        link_memory(snapshot->fd, box->fd) < 0)
        return -1;
    if (changes < 0)
        return errno == ENOENT ? 0 : fail_errno("cannot open the snapshot's changes");
    /* Its own, since to merge them takes room in their folder. */
    if (link_changes(changes, box->fd) < 0)
        return -1;
    snprintf(from->id, sizeof from->id, "%s", json_word(snapshot->saved, "run"));
    from->workspace = json_to_bytes(json_object_get(snapshot->saved, "workspace"));
    from->fd = open_beneath(box->fd, SAVED_CHANGES, O_RDONLY | O_DIRECTORY, 0);
    return from->fd < 0 || !from->workspace ? fail_errno("cannot open the snapshot's changes") : 0;
}
