#include "workspace/checkpoint/derived.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "workspace/apply/transaction.h"
#include "workspace/changeset/lineage.h"

#include <ctype.h>

enum { CACHED_MAX = 4 }; /* someone may still be reading one that was made a moment ago */

int history_read_plan(const struct history *history, struct plan *plan)
{
    if (plan_read(history->fd, plan) == 0)
        return 0;
    return errno == ENOENT ? plan_read(history->run->fd, plan) : -1;
}

static int open_named(const struct history *history, const char *name, struct run *derived)
{
    AUTO_FREE char *id = xformat("%s@%s", history->run->id, name);

    return run_open(history->state, id, derived);
}

/* run.json goes first, as for any run. A journal in the workspace store may name this one. */
int derived_remove(const struct history *history, const char *name)
{
    AUTO_FD int all = open_folder(history->fd, RUN_DERIVED), folder = open_folder(all, name);

    if (folder < 0)
        return 0;
    if (workspace_recover(history->state, history->run->workspace) < 0)
        return -1;
    if (remove_tree(folder, "run.json") < 0 || remove_tree(all, name) < 0)
        return fail_errno("cannot remove the changes of %s@%s", history->run->id, name);
    return 0;
}

static bool has_applies(const struct history *history, const char *name)
{
    AUTO_FREE char *path = path_join(RUN_DERIVED, name);
    AUTO_FD int fd = open_folder(history->fd, path);

    return fd >= 0 && applied_count(&(struct run){.fd = fd});
}

bool derived_is_in_use(const struct history *history, json_int_t number)
{
    AUTO_FREE char *name = xformat("%lld", number);

    return json_integer_value(json_object_get(history->index, "shown")) == number ||
           has_applies(history, name);
}

static int64_t made_ns(int all, const char *name)
{
    struct stat status;

    return fstatat(all, name, &status, 0) < 0 ? 0 : file_time_of(&status);
}

static int remove_oldest_cached(const struct history *history, int all)
{
    AUTO_STRV struct strv names = {0};
    const char *oldest = NULL;
    size_t cached = 0;

    list_dir(all, "", &names);
    STRV_FOREACH (name, &names)
        if (isdigit(*name) ? !derived_is_in_use(history, strtoll(name, NULL, 10))
                           : !has_applies(history, name)) {
            cached++;
            oldest = !oldest || made_ns(all, name) < made_ns(all, oldest) ? name : oldest;
        }
    return cached > CACHED_MAX ? derived_remove(history, oldest) : 0;
}

int derived_make(const struct history *history, const char *name, struct capture_request request,
                 struct run *derived)
{
    const struct run *run = history->run;
    AUTO_RUN struct run made = {.fd = -1, .workspace = xstrdup(run->workspace)};
    AUTO_FD int all = make_beneath(history->fd, RUN_DERIVED, S_IRWXU);

    snprintf(made.id, sizeof made.id, "%.*s@%s", RUN_ID_LENGTH, run->id, name);
    if (derived_remove(history, name) < 0 || remove_oldest_cached(history, all) < 0)
        return -1;
    if ((made.fd = make_beneath(all, name, S_IRWXU)) < 0)
        return fail_errno("cannot make room for the changes of %s", made.id);
    if (isdigit(*name) && linkat(run->fd, LINEAGE_FILE, made.fd, LINEAGE_FILE, 0) < 0 &&
        errno != ENOENT)
        return fail_errno("cannot keep the changes of %s", made.id);

    AUTO_FREE char *folder = xformat(RUN_CHECKPOINTS "/" RUN_DERIVED "/%s/" CHANGESET_DIR, name);
    json_auto_t *end = json_object();
    request.state = history->state;
    request.run = run;
    request.folder = folder;
    request.is_derived = true;
    request.shared = &history->content;
    if (capture(&request) < 0 || run_finish(&made, end) < 0)
        return -1;
    if (linkat(run->fd, "run.json", made.fd, "run.json", 0) < 0)
        return fail_errno("cannot keep the changes of %s", made.id);
    return open_named(history, name, derived);
}

static int make_with_plan(const struct history *history, const char *name,
                          const struct changes *from, const struct changes *to, struct run *derived)
{
    AUTO_PLAN struct plan plan = {0};

    return history_read_plan(history, &plan) < 0
               ? -1
               : derived_make(history, name,
                              (struct capture_request){.plan = &plan, .from = from, .to = to},
                              derived);
}

int derived_open_checkpoint(const struct history *history, const json_t *checkpoint,
                            struct run *derived)
{
    AUTO_FREE char *name = xformat("%lld", checkpoint_number(checkpoint));
    AUTO_SNAPSHOTS struct snapshots then = {0};

    if (open_named(history, name, derived) == 0)
        return 0;
    if (errno != ENOENT || history_read_at(history, checkpoint, &then) < 0)
        return -1;
    return make_with_plan(history, name, &then.of[SNAPSHOT_BOX_BASE], &then.of[SNAPSHOT_BOX],
                          derived);
}

static int open_between(struct history *history, const char *prefix, enum snapshot_kind from,
                        enum snapshot_kind to, struct run *derived)
{
    AUTO_FREE char *name = xformat("%s-%lld", prefix, history_version(history));

    if (open_named(history, name, derived) == 0)
        return 0;
    if (errno != ENOENT || history_load(history) < 0)
        return -1;
    return make_with_plan(history, name, &history->now.of[from], &history->now.of[to], derived);
}

int derived_open_applied(struct history *history, struct run *derived)
{
    return open_between(history, "applied", SNAPSHOT_OWN, SNAPSHOT_BOX_BASE, derived);
}

int derived_open_undo(struct history *history, struct run *derived)
{
    return open_between(history, "undo", SNAPSHOT_HOST_BASE, SNAPSHOT_OWN, derived);
}

void derived_list(const struct run *run, struct strv *ids)
{
    AUTO_STRV struct strv names = {0};

    list_dir(run->fd, RUN_CHECKPOINTS "/" RUN_DERIVED, &names);
    STRV_FOREACH (name, &names)
        if (isdigit(*name))
            strv_take(ids, xformat("%s@%s", run->id, name));
}
