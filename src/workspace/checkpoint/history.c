#include "workspace/checkpoint/history.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "workspace/checkpoint/summary.h"

#include <sys/file.h>

enum { HISTORY_FORMAT = 1 };

#define INDEX_FILE "index.json"

static const char *const snapshot_keys[SNAPSHOTS] = {"box",   "box_base", "host_base",
                                                     "yours", "before",   "after"};

void snapshots_free(struct snapshots *snapshots)
{
    for (size_t kind = 0; kind < SNAPSHOTS; kind++)
        changes_free(&snapshots->of[kind]);
}

static void snapshots_update(struct snapshots *snapshots, const struct snapshots *changes)
{
    for (size_t kind = 0; kind < SNAPSHOTS; kind++)
        snapshot_update(&snapshots->of[kind], &changes->of[kind]);
}

static json_int_t integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* Adds one to a counter in the index, and returns it. */
static json_int_t count_up(const struct history *history, const char *key)
{
    json_int_t next = integer_at(history->index, key) + 1;

    json_object_set_new(history->index, key, json_integer(next));
    return next;
}

bool history_exists(const struct run *run)
{
    return faccessat(run->fd, RUN_CHECKPOINTS "/" INDEX_FILE, F_OK, 0) == 0;
}

json_t *history_peek_index(const struct run *run)
{
    json_t *index = NULL;

    (void)json_read_at(run->fd, RUN_CHECKPOINTS "/" INDEX_FILE, HISTORY_FORMAT, &index);
    return index;
}

int history_open(const struct state *state, const struct run *run, struct history *history)
{
    history->state = state;
    history->run = run;
    history->fd = make_beneath(run->fd, RUN_CHECKPOINTS, S_IRWXU);
    if (history->fd < 0 || content_open(history->fd, &history->content) < 0)
        return fail_errno("cannot open the checkpoints of run %s", run->id);
    return history_lock(history);
}

int history_lock(struct history *history)
{
    json_decref(take(&history->index));
    if (TEMP_FAILURE_RETRY(flock(history->fd, LOCK_EX)) < 0)
        return fail_errno("cannot lock the checkpoints of run %s", history->run->id);
    if (json_read_at(history->fd, INDEX_FILE, HISTORY_FORMAT, &history->index) == 0)
        return 0;
    if (errno != ENOENT)
        return fail_context("the checkpoints of run %s", history->run->id);
    history->index = json_pack("{si s[]}", "version", HISTORY_FORMAT, "entries");
    return 0;
}

void history_unlock(const struct history *history)
{
    flock(history->fd, LOCK_UN);
}

void history_close(struct history *history)
{
    fd_close(&history->fd);
    content_close(&history->content);
    json_decref(take(&history->index));
    snapshots_free(&history->now);
}

int history_write_index(const struct history *history)
{
    return json_write_at(history->fd, INDEX_FILE, history->index);
}

json_int_t history_version(const struct history *history)
{
    return integer_at(history->index, "appended");
}

json_int_t history_base_version(const struct history *history, const json_t *entry)
{
    return integer_at(entry ?: history->index, "bases");
}

json_int_t checkpoint_number(const json_t *entry)
{
    return integer_at(entry, "number");
}

json_t *history_find_number(const struct history *history, json_int_t number)
{
    json_t *entry;
    size_t i;

    json_array_foreach (history_entries(history), i, entry)
        if (number && checkpoint_number(entry) == number)
            return entry;
    return NULL;
}

json_t *history_find(const struct history *history, const char *name)
{
    json_t *entry;
    size_t i;

    if (!name[strspn(name, "0123456789")])
        return history_find_number(history, strtoll(name, NULL, 10));
    json_array_foreach (history_entries(history), i, entry)
        if (text_is(json_word(entry, "name"), name))
            return entry;
    return NULL;
}

int history_fail_to_find(const struct history *history, const char *name)
{
    return fail("run %s has no checkpoint '%s'; `motte checkpoints %s` lists them",
                history->run->id, name, history->run->id);
}

/* The files of the entries */

static char *file_of(const json_t *entry)
{
    return xformat("%lld.json", integer_at(entry, "file"));
}

static int read_entry(const struct history *history, const json_t *entry, struct snapshots *changes)
{
    AUTO_FREE char *name = file_of(entry);
    json_auto_t *document = NULL;

    if (json_read_at(history->fd, name, HISTORY_FORMAT, &document) < 0)
        return fail_context("the checkpoints of run %s", history->run->id);
    for (size_t kind = 0; kind < SNAPSHOTS; kind++)
        if (!changes_decode_items(json_object_get(document, snapshot_keys[kind]),
                                  WORKSPACE_TREES_MAX, &changes->of[kind]))
            return fail("the checkpoints of run %s: %s is damaged", history->run->id, name);
    return 0;
}

/* Carries out the entries from position `first` up to, and not including, `end`. */
static int replay(const struct history *history, size_t first, size_t end,
                  struct snapshots *snapshots)
{
    for (size_t i = first; i < end; i++) {
        AUTO_SNAPSHOTS struct snapshots changes = {0};

        if (read_entry(history, json_array_get(history_entries(history), i), &changes) < 0)
            return -1;
        snapshots_update(snapshots, &changes);
    }
    return 0;
}

/* Puts `entry`, with these changes, in place of the entries from `first` up to `end`. */
static int replace_entries(const struct history *history, size_t first, size_t end, json_t *entry,
                           const struct snapshots *changes)
{
    json_auto_t *document = json_pack("{si}", "version", HISTORY_FORMAT);
    json_t *entries = history_entries(history);
    AUTO_STRV struct strv replaced = {0};

    for (size_t kind = 0; kind < SNAPSHOTS; kind++)
        json_object_set_new(document, snapshot_keys[kind],
                            changes_encode_items(&changes->of[kind]));
    for (size_t i = first; i < end; i++) {
        strv_take(&replaced, file_of(json_array_get(entries, first)));
        json_array_remove(entries, first);
    }
    json_object_set_new(entry, "file", json_integer(count_up(history, "files")));
    json_array_insert(entries, first, entry);

    AUTO_FREE char *name = file_of(entry);
    if (json_write_at(history->fd, name, document) < 0 || history_write_index(history) < 0)
        return -1;
    STRV_FOREACH (old, &replaced)
        unlinkat(history->fd, old, 0);
    return 0;
}

int history_load(struct history *history)
{
    if (history->loaded == history_version(history))
        return 0;
    snapshots_free(&history->now);
    history->loaded = -1;
    if (replay(history, 0, json_array_size(history_entries(history)), &history->now) < 0)
        return -1;
    history->loaded = history_version(history);
    return 0;
}

int history_read_at(const struct history *history, const json_t *checkpoint,
                    struct snapshots *snapshots)
{
    const json_t *entries = history_entries(history);
    size_t position = 0;

    while (position < json_array_size(entries) && json_array_get(entries, position) != checkpoint)
        position++;
    return replay(history, 0, position + 1, snapshots);
}

int history_append(struct history *history, const struct snapshots *changes, json_t *checkpoint)
{
    json_auto_t *entry = checkpoint ?: json_object();
    const json_t *entries = history_entries(history);
    size_t end = json_array_size(entries), first = end;
    AUTO_SNAPSHOTS struct snapshots folded = {0};

    while (checkpoint && first && !checkpoint_number(json_array_get(entries, first - 1)))
        first--;
    if (replay(history, first, end, &folded) < 0)
        return -1;
    snapshots_update(&folded, changes);
    if (checkpoint)
        json_object_set_new(entry, "number", json_integer(count_up(history, "checkpoints")));
    json_object_set_new(entry, "bases",
                        json_integer(checkpoint ? history_base_version(history, NULL)
                                                : count_up(history, "bases")));
    count_up(history, "appended");
    if (replace_entries(history, first, end, entry, &folded) < 0)
        return -1;
    snapshots_update(&history->now, changes);
    history->loaded = history_version(history);
    return 0;
}

int history_move_bases(struct history *history, struct snapshots *changes)
{
    size_t count = 0;

    for (size_t kind = 0; kind < SNAPSHOTS; kind++) {
        changes_sort(&changes->of[kind]);
        count += changes->of[kind].count;
    }
    return count ? history_append(history, changes, NULL) : 0;
}

int history_drop(struct history *history, size_t position)
{
    json_auto_t *next = json_incref(json_array_get(history_entries(history), position + 1));
    AUTO_SNAPSHOTS struct snapshots folded = {0};

    if (replay(history, position, position + 2, &folded) < 0)
        return -1;
    json_object_set_new(next, "summary", summary_of_changes(&folded.of[SNAPSHOT_BOX]));
    return replace_entries(history, position, position + 2, next, &folded);
}

int history_list_changes(const struct history *history, struct changes *all)
{
    const json_t *entry;
    size_t i;

    json_array_foreach (history_entries(history), i, entry) {
        AUTO_SNAPSHOTS struct snapshots changes = {0};

        if (read_entry(history, entry, &changes) < 0)
            return -1;
        for (size_t kind = 0; kind < SNAPSHOTS; kind++)
            CHANGES_FOREACH (change, &changes.of[kind])
                snapshot_add(all, change);
    }
    return 0;
}
