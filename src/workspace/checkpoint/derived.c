#include "workspace/checkpoint/derived.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/apply/transaction.h"
#include "workspace/changeset/lineage.h"
#include "workspace/checkpoint/rewind.h"

#include <ctype.h>

#define SNAPSHOTS_FILE "snapshots.json" /* how `from` and `to` differ from the checkpoint's box */

enum { SNAPSHOTS_FORMAT = 1 };
enum { CACHED_MAX = 4 }; /* someone may still be reading one that was made a moment ago */

int history_read_plan(const struct history *history, struct plan *plan)
{
    if (plan_read(history->fd, plan) == 0)
        return 0;
    return errno == ENOENT ? plan_read(history->run->fd, plan) : -1;
}

int derived_open_named(const struct history *history, const char *name, struct run *derived)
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

static bool is_needed(const struct history *history, const char *name)
{
    AUTO_FREE char *path = path_join(RUN_DERIVED, name);
    AUTO_FD int fd = isdigit(*name) ? open_folder(history->fd, path) : -1;

    return text_is(json_word(history->index, "shown"), name) ||
           (fd >= 0 && applied_count(&(struct run){.fd = fd}));
}

bool derived_is_in_use(const struct history *history, json_int_t number)
{
    AUTO_STRV struct strv names = {0};

    list_dir(history->fd, RUN_DERIVED, &names);
    STRV_FOREACH (name, &names)
        if (strtoll(name, NULL, 10) == number && is_needed(history, name))
            return true;
    return json_integer_value(json_object_get(history->index, "rewound")) == number;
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
        if (!is_needed(history, name)) {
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
    return derived_open_named(history, name, derived);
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

static json_t *encode_difference(const struct changes *box, const struct changes *snapshot)
{
    AUTO_CHANGES struct changes difference = {0};

    snapshot_compare(box, snapshot, ONLY_DIFFERENCES, &difference);
    return changes_encode_items(&difference);
}

static int make_for_checkpoint(struct history *history, const json_t *checkpoint, const char *name,
                               struct run *derived)
{
    const struct changes *base = &history->now.of[SNAPSHOT_BOX_BASE];
    AUTO_PLAN struct plan plan = {0};
    AUTO_SNAPSHOTS struct snapshots then = {0};
    AUTO_REWIND struct rewind rewind = {0};
    AUTO_CHANGES struct changes from = {0};

    if (history_read_plan(history, &plan) < 0 || history_load(history) < 0 ||
        history_read_at(history, checkpoint, &then) < 0 ||
        rewind_plan(history, checkpoint, plan.is_live, base, &rewind) < 0)
        return -1;
    snapshot_update(&from, base);
    snapshot_update(&from, &rewind.bases.of[SNAPSHOT_BOX_BASE]);

    json_auto_t *document = json_pack("{si so so}", "version", SNAPSHOTS_FORMAT, "from",
                                      encode_difference(&then.of[SNAPSHOT_BOX], &from), "to",
                                      encode_difference(&then.of[SNAPSHOT_BOX], &rewind.target));
    if (derived_make(history, name,
                     (struct capture_request){.plan = &plan, .from = &from, .to = &rewind.target},
                     derived) < 0)
        return -1;
    return json_write_at(derived->fd, SNAPSHOTS_FILE, document);
}

int derived_open_checkpoint(struct history *history, const json_t *checkpoint, struct run *derived)
{
    json_int_t version = history_base_version(history, NULL);
    AUTO_FREE char *name = version == history_base_version(history, checkpoint)
                               ? xformat("%lld", checkpoint_number(checkpoint))
                               : xformat("%lld+%lld", checkpoint_number(checkpoint), version);

    if (derived_open_named(history, name, derived) == 0 &&
        faccessat(derived->fd, SNAPSHOTS_FILE, F_OK, 0) == 0)
        return 0;
    run_close(derived);
    return errno == ENOENT ? make_for_checkpoint(history, checkpoint, name, derived) : -1;
}

static bool decode_snapshot(const struct changes *box, const json_t *items,
                            struct changes *snapshot)
{
    AUTO_CHANGES struct changes difference = {0};

    snapshot_update(snapshot, box);
    if (!changes_decode_items(items, WORKSPACE_TREES_MAX, &difference))
        return false;
    snapshot_update(snapshot, &difference);
    return true;
}

int derived_read_snapshots(const struct history *history, const struct run *derived,
                           struct changes *from, struct changes *to)
{
    const json_t *checkpoint =
        history_find_number(history, strtoll(run_derived_name(derived), NULL, 10));
    AUTO_SNAPSHOTS struct snapshots then = {0};
    json_auto_t *document = NULL;

    if (!checkpoint)
        return history_fail_to_find(history, run_derived_name(derived));
    if (history_read_at(history, checkpoint, &then) < 0 ||
        json_read_at(derived->fd, SNAPSHOTS_FILE, SNAPSHOTS_FORMAT, &document) < 0)
        return -1;
    return decode_snapshot(&then.of[SNAPSHOT_BOX], json_object_get(document, "from"), from) &&
                   decode_snapshot(&then.of[SNAPSHOT_BOX], json_object_get(document, "to"), to)
               ? 0
               : fail("the changes of %s are damaged", derived->id);
}

static int open_between(struct history *history, const char *prefix, enum snapshot_kind from,
                        enum snapshot_kind to, struct run *derived)
{
    AUTO_FREE char *name = xformat("%s-%lld", prefix, history_version(history));

    if (derived_open_named(history, name, derived) == 0)
        return 0;
    if (errno != ENOENT || history_load(history) < 0)
        return -1;
    return make_with_plan(history, name, &history->now.of[from], &history->now.of[to], derived);
}

int derived_open_applied(struct history *history, struct run *derived)
{
    return open_between(history, "applied", SNAPSHOT_BEFORE, SNAPSHOT_AFTER, derived);
}

int derived_open_undo(struct history *history, struct run *derived)
{
    return open_between(history, "undo", SNAPSHOT_AFTER, SNAPSHOT_BEFORE, derived);
}

void derived_list(const struct run *run, struct strv *ids)
{
    AUTO_STRV struct strv names = {0};

    list_dir(run->fd, RUN_CHECKPOINTS "/" RUN_DERIVED, &names);
    STRV_FOREACH (name, &names)
        if (isdigit(*name))
            strv_take(ids, xformat("%s@%s", run->id, name));
}
