/* The routes of E2B's Filesystem service, and downloads. */
#include "frontends/serve/file_call.h"
#include "frontends/serve/file_description.h"
#include "frontends/serve/handlers.h"
#include "frontends/serve/message.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/server.h"
#include "frontends/serve/user.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/http/writer.h"
#include "lib/net/url_path.h"

enum { LISTING_MAX = 32 << 20, DEPTH_MAX = 4096 };

static void drop_file_call(struct peer *peer)
{
    file_call_close(peer->request.job);
    free(peer->request.job);
}

static struct file_call *new_file_call(struct peer *peer, int (*step)(struct peer *peer))
{
    struct file_call *file = xalloc(sizeof *file);

    file->peer = peer;
    peer->request.job = file;
    peer->request.step = step;
    peer->request.drop = drop_file_call;
    return file;
}

static int collect(struct file_call *file, const struct entry *entry)
{
    json_auto_t *description = file_describe(entry);
    AUTO_FREE char *text = allocated(json_dumps(description, JSON_COMPACT));

    if (buffer_length(&file->answer) > LISTING_MAX || buffers_held() > server.buffered_max)
        return refuse(file->peer, TOO_LARGE, "the listing is over %s; ask for less depth",
                      text_size(LISTING_MAX).text);
    buffer_add_text(&file->answer, buffer_length(&file->answer) ? "," : "", text);
    return 0;
}

static int answer_with_entries(struct peer *peer)
{
    struct file_call *file = peer->request.job;
    int result = file_call_step(file);

    if (result <= 0)
        return result;

    struct span entries = buffer_span(&file->answer);
    bool is_list = text_is(file->box.call.action.verb, "list");
    AUTO_FREE char *text = xformat(is_list ? "{\"entries\":[%.*s]}" : "{\"entry\":%.*s}",
                                   (int)entries.length, entries.data);
    return entries.length
               ? reply_bytes(peer, OK, "application/json", (struct span){text, strlen(text)})
               : reply_json(peer, OK, json_object());
}

static char *path_in(const struct peer *peer, const char *member)
{
    return json_to_bytes(json_object_get(peer->request.message, member)) ?: xstrdup("");
}

static int ask(struct peer *peer, const char *verb, const char *member, const char *more)
{
    struct file_call *file = new_file_call(peer, answer_with_entries);
    AUTO_FREE char *path = path_in(peer, member);

    file->take_entry = collect;
    return file_call_start(file, verb, path, more);
}

/* An empty path is the home, which nobody means to move or remove by leaving one out. */
static int require(const struct peer *peer, const char *member)
{
    return *json_word(peer->request.message, member) ? 0 : fail("the request needs a %s", member);
}

int files_stat(struct peer *peer)
{
    return ask(peer, "stat", "path", NULL);
}

int files_list(struct peer *peer)
{
    int64_t depth = 1;

    if (message_number(peer->request.message, "depth", UINT32_MAX, &depth) < 0)
        return -1;

    AUTO_FREE char *levels = xformat("%d", depth > DEPTH_MAX ? DEPTH_MAX : (int)depth ?: 1);
    return ask(peer, "list", "path", levels);
}

int files_make_folder(struct peer *peer)
{
    return ask(peer, "mkdir", "path", NULL);
}

int files_move(struct peer *peer)
{
    AUTO_FREE char *given = path_in(peer, "destination");
    AUTO_FREE char *destination = user_path(peer, given);

    if (require(peer, "source") < 0 || require(peer, "destination") < 0)
        return -1;
    return ask(peer, "move", "source", destination);
}

/* As at E2B, what is not there has been removed. */
static int answer_removal(struct peer *peer)
{
    struct file_call *file = peer->request.job;
    int result = answer_with_entries(peer);

    return result < 0 && file->status == ENOENT ? reply_json(peer, OK, json_object()) : result;
}

int files_remove(struct peer *peer)
{
    if (require(peer, "path") < 0 || ask(peer, "remove", "path", NULL) < 0)
        return -1;
    peer->request.step = answer_removal;
    return 0;
}

static int stream_on(struct peer *peer)
{
    int result = file_call_step(peer->request.job);

    return result <= 0 ? result : reply_end(peer);
}

/* The first entry has the folder's path, which the answer then holds. */
static int pass_change(struct file_call *file, const struct entry *entry)
{
    if (!buffer_length(&file->answer)) {
        buffer_add(&file->answer, entry->path, strlen(entry->path) + 1);
        reply_message_text(file->peer, "{\"start\":{}}");
        file->peer->request.keepalive = "{\"keepalive\":{}}";
        return 0;
    }

    json_t *change = file_describe_change(entry, file->answer.data, file->includes_entry);
    if (change)
        reply_message(file->peer, json_pack("{so}", "filesystem", change));
    return 0;
}

int files_watch(struct peer *peer)
{
    struct file_call *file = new_file_call(peer, stream_on);

    file->take_entry = pass_change;
    return file_call_watch(file);
}

static int pass_bytes(struct file_call *file, const char *bytes, size_t length)
{
    reply_piece(file->peer, bytes, length);
    return 0;
}

static int download_on(struct peer *peer)
{
    int result = file_call_step(peer->request.job);

    if (result <= 0)
        return result;
    return peer->request.has_head
               ? reply_end(peer)
               : reply_bytes(peer, OK, "application/octet-stream", (struct span){0});
}

/* A browser saves it under its own name, or shows it as a picture, and never opens it as a page. */
static void describe_download(struct request *request, const char *name)
{
    AUTO_FREE char *encoded = url_encode(name, "");
    AUTO_FREE char *field = xformat("attachment; filename*=UTF-8''%s", encoded);
    const char *ending = strrchr(name, '.') ?: "";

    http_put_field(&request->fields, "Content-Disposition", field);
    http_put_field(&request->fields, "Content-Security-Policy", "sandbox");
    http_put_field(&request->fields, "X-Content-Type-Options", "nosniff");
    request->piece_type = strcasecmp(ending, ".svg") == 0 ? "image/svg+xml" : NULL;
}

int files_download(struct peer *peer)
{
    struct file_call *file = new_file_call(peer, download_on);
    AUTO_FREE char *path = NULL;

    if (file_call_query(peer, &path) < 0)
        return -1;
    file->take_bytes = pass_bytes;
    if (!path)
        return fail("the query needs a path");
    if (file_call_start(file, "read", path, NULL) < 0)
        return -1;
    describe_download(&peer->request, path_name(path));
    return 0;
}
