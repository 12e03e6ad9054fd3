/*
 * A box must be in one place at a time, whenever a server is killed or loses the store. So while it
 * may be in two, the copy in the state folder has a mark, which hides it from its server. To settle
 * it is to find out from the store whose it is, and then to remove either the copy or the mark.
 *
 * A server fetches everything before it bids, so that a failure leaves the box to the others.
 */
#include "frontends/serve/shared/moves.h"

#include "frontends/serve/box_store.h"
#include "frontends/serve/retention.h"
#include "frontends/serve/sandbox_note.h"
#include "frontends/serve/server.h"
#include "frontends/serve/shared/claims.h"
#include "frontends/serve/shared/contents.h"
#include "frontends/serve/shared/records.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "supervisor/conclude.h"
#include "workspace/changeset/lineage.h"

/* What a box needs of its last run: its logs, and its changes to the workspace. */
#define RUN_PARTS "run.json end.json " RECORD_FILE " " CHANGESET_DIR " " LINEAGE_FILE

enum { MARK_FORMAT = 1 };

bool move_has_expired(const struct tenant *tenant, const char *manifest_name,
                      const json_t *manifest)
{
    struct object_name name;

    return !object_name_parse(manifest_name, &name) ||
           sandbox_note_has_expired(json_object_get(manifest, "note")) ||
           (double)(objects_now() - name.time) / US_PER_S > tenant->keep_paused_s;
}

/* Settling */

static int take_box(const char *id, struct long_lived_box *box, json_t **saved)
{
    (void)long_lived_box_open(&server.state, registration_local_name(id).text, box);
    return box->state == BOX_IS_SAVED ? long_lived_box_take(box, saved)
                                      : fail("it is not paused as files");
}

/* Its last run goes too, or its changes would be pending on two servers. */
static int remove_box(struct long_lived_box *box, const json_t *saved)
{
    AUTO_RUN struct run last = RUN_CLOSED;

    if (run_open(&server.state, json_word(saved, "run"), &last) == 0 &&
        shared_records_have(last.fd) && text_is(json_word(last.info, "box"), box->name) &&
        run_lock(&last) == 0)
        (void)run_remove(&server.state, &last);
    if (long_lived_box_reclaim(box) < 0)
        return -1;
    long_lived_box_remove(&server.state, box);
    return 0;
}

static int write_mark(int box, const struct tenant *tenant, int64_t time, bool is_arriving)
{
    json_auto_t *mark = json_pack("{si ss sI sb}", "version", MARK_FORMAT, "tenant", tenant->name,
                                  "time", (json_int_t)time, "is_arriving", is_arriving);

    return json_write_at(box, BOX_MOVING, mark);
}

static bool is_manifest_of(const char *text, int64_t time)
{
    struct object_name name;

    return text && object_name_parse(text, &name) && name.time == time;
}

/*
 * These two return 1 if the box is this server's. A write that seemed to fail may yet arrive, so a
 * manifest is overruled, and an offer is made again.
 */
static int settle_leaving(const struct tenant *tenant, const char *id, int64_t time,
                          struct box_claim *claim)
{
    AUTO_MANIFEST_LIST struct manifest_list list = {0};

    if (claim->time >= time)
        return 0;
    if (manifest_list_open(tenant, SHARED_BOXES, &list) < 0)
        return -1;
    if (is_manifest_of(manifest_list_find(&list, id), time))
        return claim_offer(id, time, tenant);
    return manifest_list_put(&list, id, time + 1, NULL) < 0 ? -1 : 1;
}

/* While its manifest counts, a box that ended here could be taken again. */
static int settle_arriving(const struct tenant *tenant, const char *id, int64_t time,
                           struct box_claim *claim)
{
    AUTO_MANIFEST_LIST struct manifest_list list = {0};

    if (claim->time == time && claim_bid(id, claim) < 0)
        return -1;
    if (claim->time != time || !text_is(claim->winner, server.id_prefix))
        return 0;
    return manifest_list_open(tenant, SHARED_BOXES, &list) < 0 ||
                   manifest_list_put(&list, id, manifest_list_next_time(&list, id), NULL) < 0
               ? -1
               : 1;
}

static bool is_marked(const struct long_lived_box *box)
{
    return box->state == BOX_IS_SAVED && faccessat(box->fd, BOX_MOVING, F_OK, 0) == 0;
}

/* Returns 1 if this server has the box. It sets `claim` only if there was a mark. */
static int settle(const char *id, struct box_claim *claim)
{
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;
    json_auto_t *mark = NULL, *saved = NULL;

    (void)long_lived_box_open(&server.state, registration_local_name(id).text, &box);
    if (is_marked(&box) && long_lived_box_take(&box, &saved) < 0)
        return errno == EBUSY ? settle(id, claim) : -1; /* another job has settled it */
    if (!saved || !is_marked(&box))
        return box.state != BOX_IS_ABSENT;
    if (json_read_at(box.fd, BOX_MOVING, MARK_FORMAT, &mark) < 0 || claim_read(id, claim) < 0)
        return -1;

    const struct tenant *tenant = config_tenant_named(&server.config, json_word(mark, "tenant"));
    if (!tenant) /* it stays hidden, as that tenant's other boxes do */
        return 0;

    int is_own =
        (json_is_true(json_object_get(mark, "is_arriving")) ? settle_arriving : settle_leaving)(
            tenant, id, json_integer_value(json_object_get(mark, "time")), claim);
    if (is_own <= 0)
        return is_own < 0 ? -1 : remove_box(&box, saved);
    return unlinkat(box.fd, BOX_MOVING, 0) < 0 ? fail_errno("cannot keep the box") : 1;
}

int moves_settle(void)
{
    AUTO_STRV struct strv names = {0};

    if (long_lived_box_list(&server.state, &names) < 0)
        return -1;
    STRV_FOREACH (name, &names)
        if (text_after(name, server.box_prefix) &&
            settle(registration_id_of(name), &(struct box_claim){0}) < 0)
            return fail_context("sandbox %s", registration_id_of(name));
    return 0;
}

/* Out */

static int put_last_run(struct blob_store *store, const json_t *saved, json_t *manifest)
{
    AUTO_RUN struct run last = RUN_CLOSED;

    if (run_open(&server.state, json_word(saved, "run"), &last) < 0)
        return errno == ENOENT ? 0 : -1;
    if (run_recover(&server.state, &last) < 0 || run_read_end(&last) < 0)
        return -1;
    if (!last.end)
        return fail("its last run has not ended yet");
    return shared_records_put(store->tenant, &last) < 0
               ? -1
               : json_object_set_new(manifest, "run", blob_put(store, last.fd, RUN_PARTS));
}

int move_out(const struct tenant *tenant, const char *id)
{
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;
    AUTO_BLOB_STORE struct blob_store store = {tenant};
    AUTO_MANIFEST_LIST struct manifest_list list = {0};
    json_auto_t *saved = NULL, *note = NULL, *manifest = json_pack("{ss}", "id", id);
    int is_here = settle(id, &(struct box_claim){0});

    if (is_here <= 0)
        return is_here;
    if (take_box(id, &box, &saved) < 0 || box_note_read(box.fd, &note) < 0)
        return -1;
    if (!text_is(json_word(note, "tenant"), tenant->name))
        return fail("it is another tenant's");
    if (json_array_size(json_object_get(saved, "grants")))
        say_problem("sandbox %s loses what `motte grant` gave it, since it moves to another server",
                    id);
    json_object_set(manifest, "note", note);
    if (contents_put_saved(&store, box.fd, saved, manifest) < 0 ||
        put_last_run(&store, saved, manifest) < 0 ||
        manifest_list_open(tenant, SHARED_BOXES, &list) < 0)
        return -1;

    int64_t time = manifest_list_next_time(&list, id);
    if (write_mark(box.fd, tenant, time, false) < 0 ||
        manifest_list_put(&list, id, time, manifest) < 0 || claim_offer(id, time, tenant) < 0)
        return -1;
    return remove_box(&box, saved);
}

/* In */

struct arriving_box {
    const char *id;
    const struct tenant *tenant;
    const struct box_template *template;
    json_t *manifest;
    struct staging box, run;
};

static void arrival_close(struct arriving_box *arrival)
{
    json_decref(arrival->manifest);
    staging_close(&arrival->box);
    staging_close(&arrival->run);
}

static json_t *saved_of(const struct arriving_box *arrival)
{
    return json_object_get(arrival->manifest, "saved");
}

/* `motte apply` would write to whatever folder the run names. */
static int check_run(const struct arriving_box *arrival, const json_t *info)
{
    AUTO_FREE char *named = json_to_bytes(json_object_get(info, "workspace"));
    AUTO_FREE char *own =
        arrival->template->workspace ? realpath(arrival->template->workspace, NULL) : NULL;
    json_auto_t *end = NULL;

    if (json_read_at(arrival->run.fd, "end.json", RUN_FORMAT, &end) < 0)
        return -1;
    if (!named ||
        (faccessat(arrival->run.fd, CHANGESET_DIR, F_OK, 0) == 0 && !text_is(named, own ?: "")))
        return fail("it has changes to %.200s, which is not its template's workspace here",
                    named ?: "a folder");
    return 0;
}

static int get_last_run(struct arriving_box *arrival)
{
    const char *blob = json_word(arrival->manifest, "run");
    json_auto_t *info = NULL;

    if (!*blob)
        return 0;
    if (staging_open(&arrival->run) < 0 ||
        blob_get(arrival->tenant, blob, arrival->run.fd, RUN_PARTS, BLOB_OF_MOTTE) < 0 ||
        json_read_at(arrival->run.fd, "run.json", RUN_FORMAT, &info) < 0 ||
        check_run(arrival, info) < 0)
        return -1;
    json_object_del(info, "cgroups");
    json_object_set_new(info, "box", json_string(registration_local_name(arrival->id).text));
    retention_mark(arrival->tenant->name, arrival->run.fd);
    shared_records_mark(arrival->run.fd);
    return json_write_at(arrival->run.fd, "run.json", info);
}

/* The box would get the changes and the logs of a run that is here already. */
static int check_run_is_free(const struct arriving_box *arrival)
{
    AUTO_RUN struct run run = RUN_CLOSED;

    if (run_open(&server.state, json_word(saved_of(arrival), "run"), &run) < 0)
        return errno == ENOENT ? 0 : -1;
    return text_is(json_word(run.info, "box"), registration_local_name(arrival->id).text) &&
                   retention_tenant_of(run.fd) == arrival->tenant
               ? 0
               : fail("its last run, %s, is another box's here", run.id);
}

static int get_box(struct arriving_box *arrival)
{
    const json_t *saved = saved_of(arrival);
    json_auto_t *info = json_pack(
        "{si ss ss sO sO sO}", "version", BOX_FORMAT, "name",
        registration_local_name(arrival->id).text, "state", box_state_name(BOX_IS_SAVED), "run",
        json_object_get(saved, "run"), "workspace", json_object_get(saved, "workspace"), "boundary",
        json_object_get(saved, "boundary"));

    if (check_run_is_free(arrival) < 0 || staging_open(&arrival->box) < 0 ||
        contents_get_saved(arrival->tenant, arrival->manifest, &arrival->box) < 0 ||
        json_write_at(arrival->box.fd, BOX_INFO, info) < 0)
        return -1;
    return get_last_run(arrival);
}

static int install(const struct staging *draft, const char *kind, const char *name)
{
    AUTO_FD int drafts = open_beneath(server.state.fd, BOX_SNAPSHOTS, O_PATH | O_DIRECTORY, 0);
    AUTO_FD int all = make_beneath(server.state.fd, kind, S_IRWXU);

    return renameat(drafts, draft->draft.name, all, name);
}

/* To list the boxes clears away what a kill has left under that name. */
static int install_box(struct arriving_box *arrival, int64_t time)
{
    AUTO_STRV struct strv boxes = {0};

    if (write_mark(arrival->box.fd, arrival->tenant, time, true) < 0 ||
        long_lived_box_list(&server.state, &boxes) < 0)
        return -1;
    if ((arrival->run.fd >= 0 &&
         install(&arrival->run, "runs", json_word(saved_of(arrival), "run")) < 0 &&
         errno != ENOTEMPTY) ||
        install(&arrival->box, "boxes", registration_local_name(arrival->id).text) < 0)
        return fail_errno("cannot keep the box in %s", server.state.path);
    staging_close(&arrival->run);
    staging_close(&arrival->box);
    return 0;
}

static int describe_claim(const struct box_claim *claim, bool is_waiting, json_t *result)
{
    if (*claim->winner)
        json_object_set_new(result, "holder", json_string(claim->winner));
    else if (is_waiting)
        json_object_set_new(result, "is_busy", json_true());
    return 0;
}

static int describe_own(const char *id, json_t *result)
{
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;
    json_t *note;

    (void)long_lived_box_open(&server.state, registration_local_name(id).text, &box);
    if (box_note_read(box.fd, &note) == 0)
        json_object_update_new(result,
                               json_pack("{ss so}", "holder", server.id_prefix, "note", note));
    return 0;
}

static int take_offered(struct arriving_box *arrival, struct box_claim *claim,
                        const struct claim_room *room, json_t *result)
{
    const char *name = json_word(json_object_get(arrival->manifest, "note"), "template");

    if (!(arrival->template = tenant_template(arrival->tenant, name)))
        return fail("tenant %s has no template %.64s now", arrival->tenant->name, name);
    if (!*claim->winner &&
        (!room ||
         room_lacks(server.config.room,
                    amounts_add(room->reserved, arrival->template->needs, room->other_claims),
                    arrival->template->needs) != RESOURCE_COUNT))
        return json_object_set_new(result, "lacks_room", json_true());

    int is_own = get_box(arrival) < 0 || install_box(arrival, claim->time) < 0
                     ? -1
                     : settle(arrival->id, claim);
    return is_own < 0 ? -1
           : is_own   ? describe_own(arrival->id, result)
                      : describe_claim(claim, true, result);
}

/* A box that this server has won and does not have has ended, unless its manifest still counts. */
int move_in(const char *id, const struct claim_room *room, json_t *result)
{
    SCOPED(arrival_close)
    struct arriving_box arrival = {id, .box = STAGING_CLOSED, .run = STAGING_CLOSED};
    AUTO_MANIFEST_LIST struct manifest_list list = {0};
    struct box_claim claim;
    int is_here = settle(id, &claim);

    if (is_here)
        return is_here < 0 ? -1 : describe_own(id, result);
    if (claim_read(id, &claim) < 0)
        return -1;
    if (!(arrival.tenant = config_tenant_named(&server.config, claim.tenant)) ||
        (!text_is(claim.winner, server.id_prefix) && (*claim.winner || claim.has_rival)))
        return describe_claim(&claim, claim.has_rival, result);
    if (manifest_list_open(arrival.tenant, SHARED_BOXES, &list) < 0)
        return -1;

    const char *newest = manifest_list_find(&list, id);
    if (is_manifest_of(newest, claim.time) &&
        !(arrival.manifest = manifest_fetch(arrival.tenant, SHARED_BOXES, newest)))
        return -1;
    if (!arrival.manifest || move_has_expired(arrival.tenant, newest, arrival.manifest))
        return claim_read(id, &claim) < 0
                   ? -1
                   : describe_claim(&claim, false, result); /* another may have won it */
    return take_offered(&arrival, &claim, room, result);
}
