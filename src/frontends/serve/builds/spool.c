#include "frontends/serve/builds/spool.h"

#include "frontends/serve/admission.h"
#include "frontends/serve/builds/store.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/routes.h"
#include "frontends/serve/server.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "policy/types.h"

enum { UPLOADS_MAX = 1000, PIECES_A_TURN = 16 };

static LIST_HEAD(, spool) spools;

struct spool *spool_hold(struct spool *spool, struct tenant *tenant)
{
    int fd = spool ? spool->fd : template_store_ask_spool();

    if (fd < 0)
        return NULL;
    if (!spool) {
        spool = xalloc(sizeof *spool);
        *spool = (struct spool){fd, tenant, registration_make_id(), json_object()};
        LIST_INSERT_HEAD(&spools, spool, in_all);
    }
    spool->holders++;
    return spool;
}

void spool_release(struct spool *spool)
{
    if (!spool || --spool->holders)
        return;
    LIST_REMOVE(spool, in_all);
    close(spool->fd);
    json_decref(spool->uploads);
    free(spool);
}

void spools_follow_config(void)
{
    struct spool *spool;

    LIST_FOREACH (spool, &spools, in_all)
        spool->tenant = config_same_tenant(&server.config, spool->tenant);
}

int spool_offer(const struct spool *spool, struct peer *peer, const char *hash)
{
    if (check_label("a hash", hash) < 0)
        return -1;

    AUTO_FREE char *origin = peer_origin(peer);
    AUTO_FREE char *url = xformat("%s/uploads/%s/%s", origin, spool->token.text, hash);
    return reply_json(peer, CREATED,
                      json_pack("{sb so}", "present", !!json_object_get(spool->uploads, hash),
                                "url", json_bytes(url)));
}

struct spool_upload {
    struct spool *spool;
    int64_t start, end;
};

static void drop_upload(struct peer *peer)
{
    struct spool_upload *upload = peer->request.job;

    spool_release(upload->spool);
    free(upload);
}

static int check_room(struct peer *peer, const struct spool *spool)
{
    uint64_t most = spool->tenant->builds.max_mb << 20, used = 0;
    const struct spool *other;

    LIST_FOREACH (other, &spools, in_all)
        used += other->tenant == spool->tenant ? (uint64_t)other->size : 0;
    if (peer->http.framing != BODY_SIZED)
        return fail("an upload needs a Content-Length");
    if (peer->http.length > most - used || json_object_size(spool->uploads) >= UPLOADS_MAX)
        return refuse(peer, TOO_LARGE, "this key's builds may have %d uploads, and %s in all",
                      UPLOADS_MAX, text_size(most).text);
    return 0;
}

int spool_check_upload(struct peer *peer)
{
    struct spool *spool;

    LIST_FOREACH (spool, &spools, in_all)
        if (token_is(&spool->token, *peer->request.parts.items))
            break;
    if (!spool)
        return refuse_missing(peer, FORBIDDEN, "no build is waiting for this upload");
    if (routes_set_tenant(peer, spool->tenant) < 0 || check_room(peer, spool) < 0 ||
        check_label("a hash", peer->request.parts.items[1]) < 0)
        return -1;

    struct spool_upload *upload = peer->request.job = xalloc(sizeof *upload);
    *upload = (struct spool_upload){spool_hold(spool, NULL), spool->size, spool->size};
    spool->size += (int64_t)peer->http.length;
    peer->request.drop = drop_upload;
    return 0;
}

int spool_upload(struct peer *peer)
{
    struct spool_upload *upload = peer->request.job;
    struct span piece;

    peer->request.step = spool_upload;
    for (int i = 0; i < PIECES_A_TURN && !peer->http.complete; i++) {
        if (peer_read_body(peer, &piece) < 0)
            return -1;
        if (!piece.length && !peer->http.complete)
            return 0;
        if (lseek(upload->spool->fd, upload->end, SEEK_SET) < 0 ||
            write_all(upload->spool->fd, piece.data, piece.length) < 0)
            return refuse(peer, NO_ROOM, "the server has no room for the upload");
        upload->end += (int64_t)piece.length;
    }
    if (!peer->http.complete) {
        loop_wake(&peer->task);
        return 0;
    }
    json_object_set_new(
        upload->spool->uploads, peer->request.parts.items[1],
        json_pack("[II]", (json_int_t)upload->start, (json_int_t)(upload->end - upload->start)));
    return reply_json(peer, OK, json_object());
}
