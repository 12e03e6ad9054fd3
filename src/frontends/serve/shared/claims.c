#include "frontends/serve/shared/claims.h"

#include "frontends/serve/server.h"
#include "frontends/serve/shared/layout.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <time.h>

enum {
    BIDDING_S = 2 * 60, /* after which a bidder is killed, long before its bid expires */
    BID_EXPIRY_S = 10 * 60,
    LOOKS_MAX = 8,
    LOOK_AGAIN_US = 10 * 1000,
    ORPHAN_DAYS = 365,
};

static void note_offer(const char *text, struct box_claim *claim)
{
    struct object_name name;

    if (!object_name_parse(text, &name) || name.time < claim->time)
        return;
    if (text_is(name.key, "offer")) {
        claim->time = name.time;
        snprintf(claim->tenant, sizeof claim->tenant, "%s", name.suffix);
    }
}

static void note_answer(const char *text, struct box_claim *claim)
{
    struct object_name name;

    if (!object_name_parse(text, &name) || name.time != claim->time)
        return;
    if (text_is(name.key, "won"))
        snprintf(claim->winner, sizeof claim->winner, "%s", name.suffix);
    if (text_is(name.key, "bid") && !text_after(name.suffix, server.id_prefix) &&
        strtoll(strrchr(text, '.') + 1, NULL, 10) > time(NULL) - BID_EXPIRY_S) {
        claim->has_rival = true;
        claim->must_yield |= strcmp(name.suffix, server.id_prefix) < 0;
    }
}

static struct box_claim claim_in(json_t *listing)
{
    struct box_claim claim = {0};
    const char *text;
    json_t *size;

    json_object_foreach (listing, text, size)
        note_offer(text, &claim);
    json_object_foreach (listing, text, size)
        note_answer(text, &claim);
    return claim;
}

int claim_read(const char *id, struct box_claim *claim)
{
    AUTO_FREE char *folder = path_join(SHARED_CLAIMS, id);
    json_auto_t *listing = objects_list(folder, 1);

    *claim = claim_in(listing);
    return listing ? 0 : -1;
}

static int put_mark(const char *id, const char *key, int64_t time, const char *suffix)
{
    AUTO_FREE char *folder = path_join(SHARED_CLAIMS, id),
                   *name = object_name_make(key, time, suffix);

    return objects_put_text(folder, name, "");
}

int claim_offer(const char *id, int64_t time, const struct tenant *tenant)
{
    return put_mark(id, "offer", time, tenant->name);
}

/* The winner's bid stays, so that a later bidder sees at least one of its two objects. */
static int bid(const char *id, struct box_claim *claim)
{
    AUTO_FREE char *suffix = xformat("%s.%jd", server.id_prefix, (intmax_t)time(NULL));
    AUTO_FREE char *name = object_name_make("bid", claim->time, suffix);
    AUTO_STRV struct strv own = {0};
    int64_t offered = claim->time;

    if (put_mark(id, "bid", offered, suffix) < 0)
        return -1;
    for (unsigned i = 0; i < LOOKS_MAX; i++) {
        if (claim_read(id, claim) < 0)
            return -1;
        if (claim->time != offered || *claim->winner || claim->must_yield)
            break;
        if (!claim->has_rival) {
            memcpy(claim->winner, server.id_prefix, sizeof claim->winner);
            return put_mark(id, "won", offered, server.id_prefix);
        }
        usleep(LOOK_AGAIN_US << i);
    }
    strv_take(&own, path_join(id, name));
    return objects_remove(SHARED_CLAIMS, &own);
}

int claim_bid(const char *id, struct box_claim *claim)
{
    unsigned job_left_s = alarm(BIDDING_S);
    int result = *claim->winner ? 0 : bid(id, claim);

    alarm(job_left_s);
    return result;
}

/* Only its winner knows that a box has ended. */
static bool is_over(const char *id, const struct box_claim *claim, const json_t *waiting)
{
    AUTO_FREE char *path = path_join("boxes", registration_local_name(id).text);
    int64_t age = objects_now() - claim->time;

    if (json_object_get(waiting, id) || age < SHARED_GRACE_US)
        return false;
    if (text_is(claim->winner, server.id_prefix))
        return faccessat(server.state.fd, path, F_OK, 0) < 0;
    return (!*claim->winner && config_tenant_named(&server.config, claim->tenant)) ||
           age > US_PER_S * ORPHAN_DAYS * 24 * 60 * 60;
}

static json_t *group_by_box(json_t *listing)
{
    json_t *boxes = json_object(), *size;
    const char *path;

    json_object_foreach (listing, path, size) {
        AUTO_FREE char *id = path_parent(path);

        if (!is_routed_id(id))
            continue;
        if (!json_object_get(boxes, id))
            json_object_set_new(boxes, id, json_object());
        json_object_set(json_object_get(boxes, id), path_name(path), size);
    }
    return boxes;
}

int claims_sweep(const json_t *waiting)
{
    json_auto_t *listing = objects_list(SHARED_CLAIMS, 2), *boxes = group_by_box(listing);
    AUTO_STRV struct strv unwanted = {0};
    const char *id, *text;
    json_t *objects, *size;

    json_object_foreach (boxes, id, objects) {
        struct box_claim claim = claim_in(objects);
        bool has_ended = is_over(id, &claim, waiting);
        struct object_name name;

        json_object_foreach (objects, text, size)
            if (object_name_parse(text, &name) && name.time < objects_now() - SHARED_GRACE_US &&
                (has_ended || name.time < claim.time || text_is(name.key, PARTIAL_KEY)))
                strv_take(&unwanted, path_join(id, text));
    }
    return listing ? objects_remove(SHARED_CLAIMS, &unwanted) : -1;
}
