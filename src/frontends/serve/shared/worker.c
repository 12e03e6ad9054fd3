#include "frontends/serve/shared/worker.h"

#include "frontends/serve/server.h"
#include "frontends/serve/shared/contents.h"
#include "frontends/serve/shared/moves.h"
#include "frontends/serve/shared/records.h"
#include "frontends/serve/shared/sweep.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"
#include "state/long_lived_box.h"

struct shared_work {
    const struct tenant *tenant;
    json_t *request, *result;
};

/* Listing */

static void add_template(json_t *templates, const json_t *manifest, const char *manifest_name)
{
    json_t *built = json_object_get(manifest, "built");
    const char *name = json_word(built, "name");

    if (!json_object_get(templates, name))
        json_object_set_new(templates, name, json_object());
    json_object_set_new(built, "manifest", json_string(manifest_name));
    json_object_set(json_object_get(templates, name), json_word(manifest, "tag"), built);
}

static int list_index(const struct shared_work *work)
{
    AUTO_MANIFEST_LIST struct manifest_list list = {0};
    json_t *templates = json_object(), *snapshots = json_object(), *manifest;
    const char *name;

    json_object_update_new(work->result,
                           json_pack("{so so}", "templates", templates, "snapshots", snapshots));
    if (manifest_list_open(work->tenant, SHARED_INDEX, &list) < 0 ||
        manifest_list_read(&list, INT64_MAX) < 0)
        return -1;
    json_object_foreach (list.manifests, name, manifest) {
        json_t *note = json_object_get(manifest, "note");

        if (!note) {
            add_template(templates, manifest, name);
        } else if (is_routed_id(json_word(manifest, "id"))) {
            json_object_set_new(note, "manifest", json_string(name));
            json_object_set(snapshots, json_word(manifest, "id"), note);
        }
    }
    return 0;
}

static int list_boxes(const struct shared_work *work)
{
    AUTO_MANIFEST_LIST struct manifest_list list = {0};
    json_t *boxes = json_object(), *manifest;
    struct object_name name;
    const char *text;

    json_object_set_new(work->result, "boxes", boxes);
    if (manifest_list_open(work->tenant, SHARED_BOXES, &list) < 0 ||
        manifest_list_read(&list, INT64_MAX) < 0)
        return -1;
    json_object_foreach (list.manifests, text, manifest) {
        json_t *note = json_object_get(manifest, "note");

        if (!object_name_parse(text, &name) || !is_routed_id(name.key) ||
            move_has_expired(work->tenant, text, manifest))
            continue;
        json_object_del(json_object_get(note, "options"), "variables");
        json_object_set_new(note, "moved_us", json_integer(name.time));
        json_object_set(boxes, name.key, note);
    }
    return 0;
}

/* Templates and snapshots */

static int fetch_snapshot(const struct tenant *tenant, const json_t *manifest,
                          const char *manifest_name)
{
    const struct local_name name = registration_local_name(json_word(manifest, "id"));
    AUTO_BOX_SNAPSHOT struct box_snapshot stored = BOX_SNAPSHOT_CLOSED;
    AUTO_STAGING struct staging draft = STAGING_CLOSED;
    json_auto_t *note = NULL;

    if (box_snapshot_open(&server.state, name.text, &stored) == 0)
        return box_note_read(stored.fd, &note) == 0 &&
                       text_is(json_word(note, "tenant"), tenant->name)
                   ? 0
                   : fail("another snapshot here has the id of %s", manifest_name);
    json_object_set_new(json_object_get(manifest, "note"), "manifest", json_string(manifest_name));
    if (staging_open(&draft) < 0 || contents_get_saved(tenant, manifest, &draft) < 0)
        return -1;
    return box_snapshot_publish(&server.state, &draft.draft, name.text);
}

static int fetch(const struct shared_work *work)
{
    const char *name = json_word(work->request, "manifest");
    json_auto_t *manifest = manifest_fetch(work->tenant, SHARED_INDEX, name);

    if (!manifest)
        return -1;
    return json_object_get(manifest, "note") ? fetch_snapshot(work->tenant, manifest, name)
                                             : contents_keep_image(work->tenant, manifest);
}

static int put_snapshot(struct blob_store *store, const char *id, json_t *manifest)
{
    AUTO_BOX_SNAPSHOT struct box_snapshot snapshot = BOX_SNAPSHOT_CLOSED;
    json_t *note;

    if (box_snapshot_open(&server.state, registration_local_name(id).text, &snapshot) < 0 ||
        box_note_read(snapshot.fd, &note) < 0)
        return -1;
    json_object_update_new(manifest, json_pack("{ss so}", "id", id, "note", note));
    return text_is(json_word(note, "tenant"), store->tenant->name)
               ? contents_put_saved(store, snapshot.fd, snapshot.saved, manifest)
               : fail("the snapshot is another tenant's");
}

/* For a new tag of a template that is in the store, this server need not have the image. */
static int put_template(struct blob_store *store, const json_t *change, json_t *manifest)
{
    json_t *built = json_deep_copy(json_object_get(change, "built"));
    const char *name = json_word(built, "manifest");

    json_object_update_new(manifest,
                           json_pack("{so ss}", "built", built, "tag", json_word(change, "tag")));
    if (!*name)
        return contents_put_image(store, json_word(built, "image"), manifest) < 0
                   ? -1
                   : contents_keep_image(store->tenant, manifest);

    json_auto_t *earlier = manifest_fetch(store->tenant, SHARED_INDEX, name);
    json_object_set(manifest, "image", json_object_get(earlier, "image"));
    return earlier ? 0 : -1;
}

static int make_change(const struct tenant *tenant, const json_t *change)
{
    AUTO_BLOB_STORE struct blob_store store = {tenant};
    AUTO_MANIFEST_LIST struct manifest_list list = {0};
    json_auto_t *manifest = json_object();
    const struct hash key = index_key(json_is_true(json_object_get(change, "is_snapshot")),
                                      json_word(change, "name"), json_word(change, "tag"));

    if ((*json_word(change, "id") && put_snapshot(&store, json_word(change, "id"), manifest) < 0) ||
        (json_object_get(change, "built") && put_template(&store, change, manifest) < 0) ||
        manifest_list_open(tenant, SHARED_INDEX, &list) < 0)
        return -1;
    return manifest_list_put(&list, key.hex, manifest_list_next_time(&list, key.hex),
                             json_object_size(manifest) ? manifest : NULL);
}

static int make_changes(const struct shared_work *work)
{
    const json_t *changes = json_object_get(work->request, "changes");

    for (size_t i = 0; i < json_array_size(changes); i++)
        if (make_change(work->tenant, json_array_get(changes, i)) < 0)
            return -1;
    return 0;
}

/* Boxes and upkeep */

static int move(const struct shared_work *work)
{
    return move_out(work->tenant, json_word(work->request, "id"));
}

static int claim(const struct shared_work *work)
{
    const json_t *reserved = json_object_get(work->request, "reserved");
    const struct claim_room room = {
        amounts_from_json(reserved),
        (uint64_t)json_integer_value(json_object_get(work->request, "other_claims"))};

    return move_in(json_word(work->request, "id"), reserved ? &room : NULL, work->result);
}

static int settle(const struct shared_work *work __attribute__((unused)))
{
    return moves_settle();
}

static int copy_records(const struct shared_work *work __attribute__((unused)))
{
    return shared_records_put_all();
}

static int sweep(const struct shared_work *work __attribute__((unused)))
{
    return shared_sweep();
}

static int do_work(struct shared_work *work)
{
    static const struct {
        int (*run)(const struct shared_work *work);
        bool needs_tenant, needs_id;
    } jobs[SHARED_JOB_TYPES] = {
        [SHARED_LIST] = {list_index, true}, [SHARED_LIST_BOXES] = {list_boxes, true},
        [SHARED_FETCH] = {fetch, true},     [SHARED_CHANGE] = {make_changes, true},
        [SHARED_MOVE] = {move, true, true}, [SHARED_CLAIM] = {claim, false, true},
        [SHARED_SETTLE] = {settle},         [SHARED_COPY_RECORDS] = {copy_records},
        [SHARED_SWEEP] = {sweep},
    };
    size_t type = (size_t)json_integer_value(json_object_get(work->request, "type"));

    work->tenant = config_tenant_named(&server.config, json_word(work->request, "tenant"));
    if (!server.config.is_sharing || type >= COUNT(jobs) ||
        (jobs[type].needs_tenant && !work->tenant) ||
        (jobs[type].needs_id && !is_routed_id(json_word(work->request, "id"))))
        return fail(
            "the request for the shared store is malformed, or its tenant has been removed");
    return jobs[type].run(work);
}

static int be_worker(void *request)
{
    json_auto_t *result = json_object();

    if (helpers_end_with_stdin() < 0)
        return -1;
    if (do_work(&(struct shared_work){NULL, request, result}) < 0) {
        json_object_clear(result);
        json_object_set_new(result, "error", json_bytes(error_text()));
    }

    AUTO_FREE char *text = allocated(json_dumps(result, JSON_COMPACT));
    return write_all(STDOUT_FILENO, text, strlen(text));
}

int shared_worker_start(json_t *request, int output, int lifetime, int registration)
{
    struct spawn child = {.function = be_worker,
                          .name = "motte-share",
                          .context = request,
                          .fds = FDS(lifetime, output, STDERR_FILENO),
                          .keep = FDS(server.state.fd, registration),
                          .group = GROUP_NEW_SESSION,
                          .signals = SIGNALS_RESET,
                          .seconds = SHARED_JOB_S};

    return spawn(&child, NULL) < 0 ? -1 : 0;
}
