#include "frontends/serve/admission.h"

#include "frontends/serve/box_store.h"
#include "frontends/serve/builds/build.h"
#include "frontends/serve/metrics.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/sandbox.h"
#include "frontends/serve/server.h"
#include "lib/http/writer.h"

static int64_t last_polled;

int64_t admission_last_polled(void)
{
    return last_polled;
}

struct amounts admission_reserved(void)
{
    struct amounts reserved = builds_reserved();
    const struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all)
        if (sandbox->state == BOX_IS_SAVED && sandbox->launch != LAUNCH_RESUME &&
            sandbox->room_held_until < loop_now())
            reserved.of[RESOURCE_DISK] += sandbox->needs.of[RESOURCE_DISK];
        else if (sandbox->phase != SANDBOX_GONE)
            reserved = amounts_add(reserved, sandbox->needs, 1);
    return reserved;
}

/* Records, images and boxes with no limit on their files fill it too. */
static bool is_disk_full(void)
{
    return server.config.reserves && box_store_disk_is_full();
}

double admission_load(void)
{
    return is_disk_full() ? 1 : room_load(server.config.room, admission_reserved());
}

static bool is_draining(void)
{
    return server.drain || server.is_stopping;
}

static void put_refusal(struct peer *peer, const char *reason)
{
    buffer_free(&peer->request.fields);
    http_put_field(&peer->request.fields, REFUSED_FIELD, reason);
    http_put_field(&peer->request.fields, "Retry-After", "1");
}

bool admission_is_open(void)
{
    return !is_draining() && !is_disk_full();
}

int admission_refuse(struct peer *peer, enum room_resource lacking)
{
    if (is_draining()) {
        metrics.refused_draining++;
        put_refusal(peer, "draining");
        return refuse(peer, UNAVAILABLE, "the server is stopping; try again");
    }
    metrics.refused_full++;
    put_refusal(peer, "full");
    return refuse(peer, UNAVAILABLE, "the server is full, for lack of %s; try again",
                  resource_name(lacking));
}

int admission_admit(struct peer *peer, struct amounts wanted)
{
    if (!admission_is_open())
        return admission_refuse(peer, RESOURCE_DISK);
    if (!server.config.reserves)
        return 0;

    enum room_resource lacking = room_lacks(server.config.room, admission_reserved(), wanted);
    return lacking == RESOURCE_COUNT ? 0 : admission_refuse(peer, lacking);
}

void admission_note_refusal(struct peer *peer, const char *reason)
{
    if (server.config.name)
        http_put_field(&peer->request.fields, REFUSED_FIELD, reason);
}

static bool has_room_for_any(void)
{
    struct amounts reserved = admission_reserved();

    TENANTS_FOREACH (tenant, &server.config)
        TEMPLATES_FOREACH (template, tenant)
            if (room_lacks(server.config.room, reserved, template->needs) == RESOURCE_COUNT)
                return true;
    return false;
}

int admission_show_load(struct peer *peer)
{
    last_polled = loop_now();
    return reply_json(peer, OK,
                      json_pack("{ss? ss sb sb sI sf}", "name", server.config.name, "id_prefix",
                                *server.id_prefix ? server.id_prefix : server.box_prefix,
                                "accepting", admission_is_open() && has_room_for_any(), "draining",
                                is_draining(), "boxes", (json_int_t)sandboxes_count(), "load",
                                admission_load()));
}

int admission_show_ready(struct peer *peer)
{
    return is_draining() ? refuse(peer, UNAVAILABLE, "the server is draining")
                         : reply_json(peer, OK, json_pack("{ss}", "status", "ready"));
}
