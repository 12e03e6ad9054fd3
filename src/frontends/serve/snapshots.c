#include "frontends/serve/snapshots.h"

#include "frontends/serve/box_store.h"
#include "frontends/serve/builds/catalog.h"
#include "frontends/serve/metrics.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/server.h"
#include "frontends/serve/shared/sharing.h"
#include "lib/base/alloc.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/http/query.h"
#include "lib/http/writer.h"

#include <sys/param.h>

enum { RETRY_MS = 10, PAGE_MAX = 100 };

static TAILQ_HEAD(snapshots, snapshot) all = TAILQ_HEAD_INITIALIZER(all); /* newest first */

static uint64_t serial_of(const struct snapshot *snapshot)
{
    return (uint64_t)json_integer_value(json_object_get(snapshot->note, "serial"));
}

static bool has(const struct snapshot *snapshot, const char *key, const char *value)
{
    return text_is(json_word(snapshot->note, key), value);
}

/* Without a tag, it matches any. */
static bool is_named(const struct snapshot *snapshot, const char *tenant, const char *name,
                     const char *tag)
{
    return snapshot->is_listed && has(snapshot, "tenant", tenant) && has(snapshot, "name", name) &&
           (!*tag || has(snapshot, "tag", tag));
}

static struct snapshot *find_named(const char *tenant, const char *name, const char *tag)
{
    struct snapshot *snapshot;

    TAILQ_FOREACH (snapshot, &all, in_all)
        if (is_named(snapshot, tenant, name, tag))
            return snapshot;
    return NULL;
}

struct snapshot *snapshot_find(const struct tenant *tenant, const char *text)
{
    struct template_reference reference;

    return template_reference_parse(text, &reference) < 0
               ? NULL
               : find_named(tenant->name, reference.name,
                            *reference.tag ? reference.tag : DEFAULT_TAG);
}

bool snapshots_have_name(const struct tenant *tenant, const char *name)
{
    return find_named(tenant->name, name, "");
}

size_t snapshots_count(bool are_listed)
{
    const struct snapshot *snapshot;
    size_t count = 0;

    TAILQ_FOREACH (snapshot, &all, in_all)
        count += snapshot->is_listed == are_listed;
    return count;
}

/* Taking and removing one */

static void snapshot_free(struct snapshot *snapshot)
{
    TAILQ_REMOVE(&all, snapshot, in_all);
    loop_remove(&snapshot->task);
    json_decref(snapshot->note);
    buffer_free(&snapshot->printed);
    free(snapshot->failure);
    free(snapshot);
}

/* `motte snapshot` prints the name last, and only if it has succeeded. */
static void finish_taking(struct snapshot *snapshot)
{
    AUTO_FREE char *printed = launch_take_printed(&snapshot->printed);
    struct sandbox *source = take(&snapshot->source);
    const char *last_line = strrchr(printed, '\n');

    if (!text_is(last_line ? last_line + 1 : printed, snapshot->name)) {
        (void)launch_fail(LAUNCH_SNAPSHOT, source->id, printed);
        snapshot->failure = xstrdup(error_text());
    }
    sandbox_catch_up(source);
    source->snapshots--;
    sandbox_wake_all(source);
}

/* Returns true when the command has ended. */
static bool run_command(struct snapshot *snapshot)
{
    struct launch_request launch = {
        snapshot->launch, snapshot->source ? snapshot->source->id : snapshot->name, snapshot->name};

    task_set_timeout(&snapshot->task, 0);
    if (snapshot->output.fd >= 0 ||
        launcher_request(&launch, &snapshot->output, &snapshot->task) == 0)
        return launch_read(&snapshot->output, &snapshot->printed);
    if (errno == EAGAIN || errno == ETOOMANYREFS) {
        task_set_timeout(&snapshot->task, RETRY_MS);
        return false;
    }
    buffer_add_text(&snapshot->printed, error_text());
    return true;
}

static void run(struct task *task)
{
    struct snapshot *snapshot = (struct snapshot *)task;

    if (snapshot->source && run_command(snapshot))
        finish_taking(snapshot);
    if (snapshot->source || snapshot->is_listed || snapshot->holders)
        return;
    snapshot->launch = LAUNCH_REMOVE_SNAPSHOT;
    if (run_command(snapshot))
        snapshot_free(snapshot);
}

/* Takes `note`. */
static struct snapshot *add_snapshot(const char *name, json_t *note)
{
    struct snapshot *snapshot = xalloc(sizeof *snapshot), *older = TAILQ_FIRST(&all);

    *snapshot = (struct snapshot){.note = note, .output.fd = -1};
    snprintf(snapshot->name, sizeof snapshot->name, "%s", name);
    while (older && serial_of(older) > serial_of(snapshot))
        older = TAILQ_NEXT(older, in_all);
    if (older)
        TAILQ_INSERT_BEFORE(older, snapshot, in_all);
    else
        TAILQ_INSERT_TAIL(&all, snapshot, in_all);
    loop_add(&snapshot->task, run);
    return snapshot;
}

struct snapshot *snapshot_begin(struct sandbox *sandbox)
{
    AUTO_FREE char *name = xformat("%s%.11s", server.box_prefix, token_make().text);
    struct snapshot *snapshot = add_snapshot(
        name, json_pack("{ss sI ss ss so sO* sO*}", "tenant", sandbox->tenant->name, "serial",
                        (json_int_t)serial_next(), "sandbox", sandbox->id, "template",
                        sandbox->template->name, "options", json_copy(sandbox->options), "network",
                        sandbox->network, "internet", sandbox->internet));

    snapshot->source = sandbox;
    snapshot->launch = LAUNCH_SNAPSHOT;
    sandbox->snapshots++;
    return snapshot_hold(snapshot);
}

struct snapshot *snapshot_hold(struct snapshot *snapshot)
{
    if (snapshot)
        snapshot->holders++;
    return snapshot;
}

void snapshot_release(struct snapshot *snapshot)
{
    if (snapshot && !--snapshot->holders)
        loop_wake(&snapshot->task);
}

/* Its note goes first, so that a later server would finish the removal. */
static void unlist(struct snapshot *snapshot)
{
    json_auto_t *empty = json_object();

    (void)box_store_write_note(snapshot->name, true, empty);
    snapshot->is_listed = false;
    loop_wake(&snapshot->task);
}

/* Of two with one name and tag, the newer stays. */
static void list(struct snapshot *snapshot)
{
    const json_t *note = snapshot->note;
    struct snapshot *other =
        find_named(json_word(note, "tenant"), json_word(note, "name"), json_word(note, "tag"));

    snapshot->is_listed = true;
    if (other)
        unlist(serial_of(other) < serial_of(snapshot) ? other : snapshot);
}

static struct snapshot *find_stored(const char *name)
{
    struct snapshot *snapshot;

    TAILQ_FOREACH (snapshot, &all, in_all)
        if (text_is(snapshot->name, name))
            return snapshot;
    return NULL;
}

void snapshot_adopt(const char *name, json_t *note)
{
    if (find_stored(name))
        return;

    struct snapshot *snapshot = add_snapshot(name, json_incref(note));
    if (!json_object_size(note))
        return;
    list(snapshot);
    if (!config_tenant_named(&server.config, json_word(note, "tenant")))
        say_problem("snapshot %s is hidden, because there is no tenant %s now; `motte snapshots rm "
                    "%s` removes it",
                    name, json_word(note, "tenant"), name);
}

void snapshots_follow_store(const char *tenant, json_t *notes, int64_t began)
{
    json_auto_t *unknown = json_copy(notes);
    struct snapshot *snapshot;
    const char *id;
    json_t *note;

    TAILQ_FOREACH (snapshot, &all, in_all) {
        note = json_object_get(notes, id = registration_id_of(snapshot->name));
        json_object_del(unknown, id);
        if (!snapshot->is_listed || !has(snapshot, "tenant", tenant))
            continue;
        if (note)
            json_object_set(snapshot->note, "manifest", json_object_get(note, "manifest"));
        else if (json_object_get(snapshot->note, "manifest") && snapshot->listed_at < began)
            unlist(snapshot);
    }
    json_object_foreach (unknown, id, note)
        list(add_snapshot(registration_local_name(id).text, json_incref(note)));
}

void snapshots_remove_all(void)
{
    struct snapshot *snapshot;

    TAILQ_FOREACH (snapshot, &all, in_all)
        if (snapshot->is_listed)
            unlist(snapshot);
}

/* Routes */

static json_t *describe(const struct snapshot *snapshot)
{
    AUTO_FREE char *id =
        xformat("%s:%s", json_word(snapshot->note, "name"), json_word(snapshot->note, "tag"));

    return json_pack(
        "{ss sI so}", "snapshotID", id, "serial", (json_int_t)serial_of(snapshot), "names",
        has(snapshot, "name", registration_id_of(snapshot->name)) ? json_array()
                                                                  : json_pack("[s]", id));
}

static void drop_taking(struct peer *peer)
{
    snapshot_release(peer->request.job);
}

/* With no id, the change deletes it. */
static json_t *describe_change(const struct snapshot *snapshot, const char *id)
{
    return json_pack("{sb ss ss ss*}", "is_snapshot", true, "name",
                     json_word(snapshot->note, "name"), "tag", json_word(snapshot->note, "tag"),
                     "id", id);
}

static int await_sharing(struct peer *peer)
{
    struct snapshot *snapshot = peer->request.job;
    int has_ended = shared_poll(&peer->request.shared, NULL);

    peer->quiet_ticks = 0;
    if (has_ended <= 0)
        return has_ended < 0 ? refuse_as(peer, BROKEN) : 0;
    if (server.config.is_sharing) {
        json_object_set_new(snapshot->note, "manifest", json_string(""));
        (void)box_store_write_note(snapshot->name, true, snapshot->note);
    }
    snapshot->listed_at = loop_now();
    list(snapshot);
    return reply_json(peer, CREATED, describe(snapshot));
}

static int await_snapshot(struct peer *peer)
{
    struct snapshot *snapshot = peer->request.job;

    peer->quiet_ticks = 0;
    if (snapshot->source || peer->watch.hung_up)
        return 0;
    if (snapshot->failure)
        return peer->request.sandbox->phase == SANDBOX_READY
                   ? refuse(peer, BROKEN, "%s", snapshot->failure)
                   : refuse(peer, NOT_FOUND, BOX_HAS_ENDED);
    if (box_store_write_note(snapshot->name, true, snapshot->note) < 0)
        return refuse_as(peer, BROKEN);
    if (server.config.is_sharing)
        sharing_change(&peer->request.shared, &peer->task, peer->request.tenant,
                       json_pack("[o]", describe_change(snapshot, snapshot->name)));
    peer->request.step = await_sharing;
    return await_sharing(peer);
}

/* One that is being taken counts, and one that it replaces does not. */
static int check_room(struct peer *peer, const struct template_reference *reference)
{
    const struct tenant *tenant = peer->request.tenant;
    const struct snapshot *snapshot;
    size_t count = 0;

    TAILQ_FOREACH (snapshot, &all, in_all)
        count += has(snapshot, "tenant", tenant->name) && !has(snapshot, "name", "") &&
                 (snapshot->is_listed || snapshot->source) &&
                 !is_named(snapshot, tenant->name, reference->name, reference->tag);
    if (count < tenant->max_snapshots)
        return 0;
    metrics.quota_refusals++;
    return refuse(peer, TOO_MANY, "this key may have %ju snapshots; delete one",
                  (uintmax_t)tenant->max_snapshots);
}

int snapshots_create(struct peer *peer)
{
    const json_t *given = json_object_get(peer->request.message, "name");
    struct template_reference reference = {""};

    if (given && !json_is_null(given) &&
        (template_reference_parse(json_string_value(given) ?: "", &reference) < 0 ||
         catalog_check_unused(peer, reference.name) < 0))
        return -1;
    if (!*reference.tag)
        snprintf(reference.tag, sizeof reference.tag, DEFAULT_TAG);
    if (check_room(peer, &reference) < 0)
        return -1;

    struct snapshot *snapshot = peer->request.job = snapshot_begin(peer->request.sandbox);
    json_object_update_new(snapshot->note,
                           json_pack("{ss ss}", "name",
                                     *reference.name ? reference.name : snapshot->name, "tag",
                                     reference.tag));
    peer->request.step = await_snapshot;
    peer->request.drop = drop_taking;
    return 0;
}

static bool fits(const struct snapshot *snapshot, const struct tenant *tenant, const json_t *query)
{
    const char *sandbox = json_word(query, "sandboxID"), *name = json_word(query, "name");
    uint64_t from = strtoull(json_word(query, "nextToken"), NULL, 10);
    struct template_reference reference;

    return snapshot->is_listed && has(snapshot, "tenant", tenant->name) &&
           (!from || serial_of(snapshot) <= from) &&
           (!*sandbox || has(snapshot, "sandbox", sandbox)) &&
           (!*name || (template_reference_parse(name, &reference) == 0 &&
                       is_named(snapshot, tenant->name, reference.name, reference.tag)));
}

int snapshots_list(struct peer *peer)
{
    json_auto_t *query = query_object(peer->request.query), *page = json_array();
    uint64_t limit = strtoull(json_word(query, "limit"), NULL, 10) ?: PAGE_MAX;
    const struct snapshot *snapshot;

    if (!query)
        return -1;
    TAILQ_FOREACH (snapshot, &all, in_all) {
        if (!fits(snapshot, peer->request.tenant, query))
            continue;
        if (json_array_size(page) == MIN(limit, PAGE_MAX)) {
            AUTO_FREE char *token = xformat("%ju", (uintmax_t)serial_of(snapshot));

            http_put_field(&peer->request.fields, "X-Next-Token", token);
            break;
        }
        json_array_append_new(page, describe(snapshot));
    }
    return reply_json(peer, OK, json_incref(page));
}

int snapshots_delete(struct peer *peer)
{
    const char *tenant = peer->request.tenant->name;
    struct template_reference reference;

    if (template_reference_parse(*peer->request.parts.items, &reference) < 0 ||
        !find_named(tenant, reference.name, reference.tag))
        return catalog_delete(peer);

    json_auto_t *changes = json_array();
    for (struct snapshot *snapshot;
         (snapshot = find_named(tenant, reference.name, reference.tag));) {
        json_array_append_new(changes, describe_change(snapshot, NULL));
        unlist(snapshot);
    }
    if (server.config.is_sharing)
        sharing_change(&peer->request.shared, &peer->task, peer->request.tenant,
                       json_incref(changes));
    return sharing_reply(peer, NO_CONTENT, NULL);
}
