#include "frontends/serve/sandbox_note.h"

#include "frontends/serve/box_store.h"
#include "frontends/serve/server.h"
#include "frontends/serve/snapshots.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#include <sys/param.h>

enum { NOTE_FORMAT = 1, ROOM_HELD_S = 60 };

int sandbox_write_note(const struct sandbox *sandbox)
{
    json_auto_t *note = json_pack(
        "{si ss ss ss sI sI sI si sb sb sb sI sf ss sO sO* sO* sO*}", "version", NOTE_FORMAT,
        "tenant", sandbox->tenant->name, "template", sandbox->template->name, "seed",
        sandbox->seed.text, "serial", (json_int_t)sandbox->serial, "running_since_ms",
        (json_int_t)((sandbox->running_since + sandbox->clock_offset) / NS_PER_MS), "timeout_ms",
        (json_int_t)sandbox->timeout_ms, "on_expire", sandbox->on_expire, "auto_resume",
        sandbox->resumes_on_use, "saved_on_request", sandbox->was_saved_on_request,
        "network_updated", sandbox->is_network_updated, "network_cost",
        (json_int_t)sandbox->network_cost, "keep_paused_s", sandbox->tenant->keep_paused_s, "run",
        sandbox->prepared_run, "options", sandbox->options, "metadata", sandbox->metadata,
        "network", sandbox->network, "internet", sandbox->internet);

    if (sandbox->still_ends)
        json_object_set_new(
            note, "ends_ms",
            json_integer((sandbox->still_ends + sandbox->clock_offset) / NS_PER_MS));
    return box_store_write_note(sandbox->id, false, note);
}

static json_int_t integer_in(const json_t *note, const char *key)
{
    return json_integer_value(json_object_get(note, key));
}

bool sandbox_note_has_expired(const json_t *note)
{
    json_int_t ends_ms = integer_in(note, "ends_ms");

    return ends_ms && ends_ms <= clock_real_ns() / NS_PER_MS;
}

static void read_note(struct sandbox *sandbox, const json_t *note)
{
    snprintf(sandbox->seed.text, sizeof sandbox->seed.text, "%s", json_word(note, "seed"));
    snprintf(sandbox->prepared_run, sizeof sandbox->prepared_run, "%s", json_word(note, "run"));
    sandbox->serial = (uint64_t)integer_in(note, "serial");
    sandbox->running_since =
        integer_in(note, "running_since_ms") * NS_PER_MS - sandbox->clock_offset;
    if (integer_in(note, "ends_ms"))
        sandbox->still_ends = integer_in(note, "ends_ms") * NS_PER_MS - sandbox->clock_offset;
    sandbox->timeout_ms = integer_in(note, "timeout_ms");
    sandbox->on_expire = (enum on_expire)integer_in(note, "on_expire");
    sandbox->resumes_on_use = json_is_true(json_object_get(note, "auto_resume"));
    sandbox->was_saved_on_request = json_is_true(json_object_get(note, "saved_on_request"));
    sandbox->is_network_updated = json_is_true(json_object_get(note, "network_updated"));
    sandbox->network_cost = (size_t)integer_in(note, "network_cost");
    sandbox->metadata = json_incref(json_object_get(note, "metadata"));
    sandbox->network = json_incref(json_object_get(note, "network"));
    sandbox->internet = json_object_get(note, "internet");
    sandbox->is_handed_over = true;
}

/* It stops running, and keeps its files in case the configuration was a mistake. */
static void set_aside(const char *id, const char *tenant, const char *template)
{
    AUTO_FD int save = box_store_request(id, DAEMON_SAVE, 0, EXPIRE_AS_BEFORE);
    /* A box that cannot be saved at its deadline is stopped. */
    AUTO_FD int expire = box_store_request(id, DAEMON_EXPIRE, 1, EXPIRE_SAVE);

    (void)save, (void)expire;
    say_problem("sandbox %s is paused and hidden, because tenant %s has no template %s now; "
                "`motte stop %s` removes it",
                id, tenant, template, registration_local_name(id).text);
}

static void adopt_box(const char *id, json_t *note)
{
    bool is_half_made = !json_object_size(note);
    struct tenant *tenant = is_half_made
                                ? server.config.tenants
                                : config_tenant_named(&server.config, json_word(note, "tenant"));
    const struct box_template *template = is_half_made ? tenant->templates
                                          : tenant
                                              ? tenant_template(tenant, json_word(note, "template"))
                                              : NULL;

    if (integer_in(note, "version") > NOTE_FORMAT) {
        say_problem("sandbox %s is left as it is, because a newer motte made it", id);
    } else if (!template) {
        set_aside(id, json_word(note, "tenant"), json_word(note, "template"));
    } else {
        struct sandbox *sandbox =
            sandbox_make(tenant, template, json_incref(json_object_get(note, "options")));

        snprintf(sandbox->id, sizeof sandbox->id, "%s", id);
        if (!is_half_made)
            read_note(sandbox, note);
        sandbox_adopt(sandbox);
    }
}

bool sandbox_adopt_new(const char *id, json_t *note)
{
    const struct sandbox *known;

    TAILQ_FOREACH (known, &sandboxes, in_all)
        if (known->phase != SANDBOX_GONE && text_is(known->id, id))
            return false;
    adopt_box(id, note);

    struct sandbox *adopted = sandbox_find(id);
    if (adopted)
        adopted->room_held_until = loop_now() + (int64_t)ROOM_HELD_S * NS_PER_S;
    return true;
}

struct sandbox *sandbox_of_waiting(struct tenant *tenant, const char *id, json_t *note)
{
    const struct box_template *template = tenant_template(tenant, json_word(note, "template"));

    if (!template)
        return NULL;

    struct sandbox *sandbox =
        sandbox_make(tenant, template, json_incref(json_object_get(note, "options")));
    snprintf(sandbox->id, sizeof sandbox->id, "%s", id);
    read_note(sandbox, note);
    sandbox->phase = SANDBOX_READY;
    sandbox->state = BOX_IS_SAVED;
    sandbox->ends =
        MIN(integer_in(note, "moved_us"), clock_real_ns() / 1000) * 1000 - sandbox->clock_offset;
    return sandbox;
}

int sandboxes_adopt(void)
{
    json_auto_t *list = box_store_list();
    json_t *boxes = json_object_get(list, "boxes"), *note;
    const struct sandbox *known;
    const char *name;

    TAILQ_FOREACH (known, &sandboxes, in_all)
        if (known->phase != SANDBOX_GONE)
            json_object_del(boxes, known->id);
    json_object_foreach (boxes, name, note)
        adopt_box(name, note);
    json_object_foreach (json_object_get(list, "snapshots"), name, note)
        snapshot_adopt(name, note);
    return list ? 0 : fail_context("cannot find the server's boxes");
}

void sandboxes_follow_config(void)
{
    static const struct box_template no_template = {(char *)""};
    struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all) {
        struct tenant *tenant = config_tenant_named(&server.config, sandbox->tenant->name);
        const struct box_template *template =
            tenant ? tenant_template(tenant, sandbox->template->name) : NULL;

        if (template) {
            sandbox->tenant = tenant;
            sandbox->template = template;
            sandbox_make_tokens(sandbox);
        } else if (!sandbox->former_tenant.name) {
            if (sandbox->is_handed_over && sandbox->phase == SANDBOX_READY) {
                set_aside(sandbox->id, sandbox->tenant->name, sandbox->template->name);
                sandbox_let_go(sandbox);
            }
            sandbox_end(sandbox, "kill");
            sandbox->former_tenant.name = xstrdup(sandbox->tenant->name);
            sandbox->tenant = &sandbox->former_tenant;
            sandbox->template = &no_template;
        }
    }
}
