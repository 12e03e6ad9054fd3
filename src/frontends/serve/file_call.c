#include "frontends/serve/file_call.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/query.h"

#include <sys/param.h>
#include <sys/wait.h>

enum { COMPLAINT_MAX = 1024 };

int errand_start(struct file_call *errand, const char *verb, const char *path, const char *more)
{
    struct peer *peer = errand->peer;
    struct call *call = &errand->call;

    if (strlen(path) >= PATH_MAX || (more && strlen(more) >= PATH_MAX))
        return fail("a path has fewer than %d bytes", PATH_MAX);
    if (call_open(call, peer, &peer->task, verb) < 0)
        return -1;
    call->order.is_file_op = true;
    strv_add(&call->argv, verb);
    strv_take(&call->argv, sandbox_path(call->sandbox, path));
    if (more)
        strv_add(&call->argv, more);

    json_t *fields = json_pack("{so}", "path", json_bytes(call->argv.items[1]));
    if (text_is(verb, "move"))
        json_object_set_new(fields, "argv", json_bytes_list(call->argv.items));
    return call_announce(call, fields) < 0 ? refuse_as(peer, call_fault(call)) : 0;
}

static int take_entries(struct file_call *errand, const struct news *news)
{
    struct entry entry;

    buffer_add(&errand->unparsed, news->bytes, news->length);
    for (;;) {
        struct span held = buffer_span(&errand->unparsed);
        ssize_t used = entry_parse(held.data, held.length, &entry);

        if (used <= 0)
            return used < 0 ? refuse_as(errand->peer, BROKEN) : 0;
        buffer_take(&errand->unparsed, (size_t)used);
        if (errand->take_entry(errand, &entry) < 0)
            return -1;
    }
}

static void note_exit(struct file_call *errand, int status)
{
    errand->status = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
    /* The first event says all there is to say of one that kept nothing and went well. */
    if (errand->status || text_is(errand->call.action.verb, "write"))
        call_conclude(
            &errand->call,
            json_pack("{ss*}", "error", errand->status ? strerrordesc_np(errand->status) : NULL));
    else
        call_hang_up(&errand->call);
}

static int hear(struct file_call *errand, const struct news *news)
{
    if (news->kind == NEWS_FAILED)
        return refuse_as(errand->peer, call_fault(&errand->call));
    if (news->kind == NEWS_NO_PROGRAM)
        return refuse(errand->peer, BROKEN, "the box cannot work on its files");
    if (news->kind == NEWS_EXITED)
        note_exit(errand, news->value);
    if (news->kind != NEWS_OUTPUT)
        return 0;
    if (news->value == STDOUT_FILENO)
        return errand->take_bytes ? errand->take_bytes(errand, news->bytes, news->length)
                                  : take_entries(errand, news);
    buffer_add(&errand->complaint, news->bytes,
               MIN(news->length, COMPLAINT_MAX - buffer_length(&errand->complaint)));
    return 0;
}

static enum status status_of(int reason)
{
    switch (reason) {
    case ENOENT:
        return NOT_FOUND;
    case EEXIST:
        return CONFLICT;
    case EACCES:
    case EPERM:
    case EROFS:
        return FORBIDDEN;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return NO_ROOM;
    case EINTR:
    case EIO:
        return BROKEN;
    default:
        return BAD_REQUEST;
    }
}

static int complain(struct file_call *errand)
{
    struct span said = buffer_span(&errand->complaint);

    while (said.length && said.data[said.length - 1] == '\n')
        said.length--;
    /* Clients ask in this way whether a path exists, and one beneath a file does not. */
    bool is_absent = errand->status == ENOTDIR && text_is(errand->call.action.verb, "stat");
    errand->peer->request.fault = is_absent ? NOT_FOUND : status_of(errand->status);
    return said.length ? fail("%.*s", (int)said.length, said.data)
                       : fail("%s", strerrordesc_np(errand->status) ?: "it failed");
}

int errand_step(struct file_call *errand)
{
    struct call *call = &errand->call;
    struct news news;

    while (call->phase != CALL_CONCLUDED && !peer_is_behind(errand->peer) && call_next(call, &news))
        if (hear(errand, &news) < 0)
            return -1;
    call_flush(call);
    if (call->phase != CALL_CONCLUDED || !call_is_recorded(call))
        return 0;
    return errand->status ? complain(errand) : 1;
}

void errand_close(struct file_call *errand)
{
    call_close(&errand->call);
    buffer_free(&errand->unparsed);
    buffer_free(&errand->complaint);
    buffer_free(&errand->answer);
}

int errand_query(struct peer *peer, char **path)
{
    json_auto_t *query = query_object(peer->request.query);
    const char *user = json_word(query, "username");

    if (!query)
        return -1;
    if (*user && !text_is(user, "user"))
        return refuse(peer, FORBIDDEN, ONE_USER);
    *path = json_to_bytes(json_object_get(query, "path"));
    return 0;
}
