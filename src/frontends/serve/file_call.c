#include "frontends/serve/file_call.h"

#include "frontends/serve/user.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/query.h"

#include <sys/param.h>
#include <sys/wait.h>

enum { ERRORS_MAX = 1024 };

int file_call_start(struct file_call *file, const char *verb, const char *path, const char *more)
{
    struct peer *peer = file->peer;
    struct sandbox_call *box = &file->box;

    if (strlen(path) >= PATH_MAX || (more && strlen(more) >= PATH_MAX))
        return fail("a path must be shorter than %d bytes", PATH_MAX);
    if (sandbox_call_open(box, peer, file->task ?: &peer->task, verb) < 0)
        return -1;

    AUTO_FREE char *whole = user_path(peer, path);
    char *const argv[] = {(char *)verb, whole, (char *)more, NULL};
    json_t *fields = json_pack("{so so*}", "path", json_bytes(whole), "argv",
                               text_is(verb, "move") ? json_bytes_list(argv) : NULL);
    if (sandbox_call_begin(box, fields, &(struct call_spec){argv, .is_file_op = true}) < 0)
        return refuse_as(peer, sandbox_call_fault(box));
    return 0;
}

int file_call_watch(struct file_call *file)
{
    const json_t *message = file->peer->request.message;
    AUTO_FREE char *path = json_to_bytes(json_object_get(message, "path"));

    file->includes_entry = json_is_true(json_object_get(message, "includeEntry"));
    return file_call_start(file, "watch", path ?: "",
                           json_is_true(json_object_get(message, "recursive")) ? "1" : "0");
}

static int fail_as(struct file_call *file, enum status fault)
{
    file->fault = fault;
    return file->peer ? refuse_as(file->peer, fault) : -1;
}

static int take_entries(struct file_call *file, const struct call_event *event)
{
    struct entry entry;

    buffer_add(&file->unparsed, event->bytes, event->length);
    for (;;) {
        struct span held = buffer_span(&file->unparsed);
        ssize_t used = entry_parse(held.data, held.length, &entry);

        if (used <= 0)
            return used < 0 ? fail_as(file, BROKEN) : 0;
        buffer_take(&file->unparsed, (size_t)used);
        if (file->take_entry(file, &entry) < 0)
            return -1;
    }
}

static void note_exit(struct file_call *file, int status)
{
    file->status = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
    /* The first event says all there is to say of one that kept nothing and went well. */
    if (file->status || text_is(file->box.call.action.verb, "write"))
        sandbox_call_finish(
            &file->box,
            json_pack("{ss*}", "error", file->status ? strerrordesc_np(file->status) : NULL));
    else
        sandbox_call_finish(&file->box, NULL);
}

static int on_event(struct file_call *file, const struct call_event *event)
{
    if (event->kind == CALL_FAILED)
        return fail_as(file, sandbox_call_fault(&file->box));
    if (event->kind == CALL_NO_PROGRAM) {
        (void)fail("the box cannot perform file operations");
        return fail_as(file, BROKEN);
    }
    if (event->kind == CALL_EXITED)
        note_exit(file, event->value);
    if (event->kind != CALL_OUTPUT)
        return 0;
    if (event->value == STDOUT_FILENO)
        return file->take_bytes ? file->take_bytes(file, event->bytes, event->length)
                                : take_entries(file, event);
    buffer_add(&file->errors, event->bytes,
               MIN(event->length, ERRORS_MAX - buffer_length(&file->errors)));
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

static int fail_with_errors(struct file_call *file)
{
    struct span printed = buffer_span(&file->errors);

    while (printed.length && printed.data[printed.length - 1] == '\n')
        printed.length--;
    /* Clients ask in this way whether a path exists, and one beneath a file does not. */
    bool is_absent = file->status == ENOTDIR && text_is(file->box.call.action.verb, "stat");
    fail_as(file, is_absent ? NOT_FOUND : status_of(file->status));
    return printed.length ? fail("%.*s", (int)printed.length, printed.data)
                          : fail("%s", strerrordesc_np(file->status) ?: "it failed");
}

int file_call_step(struct file_call *file)
{
    struct sandbox_call *box = &file->box;
    struct call_event event;

    while (box->call.phase != CALL_IDLE && !(file->peer && peer_is_behind(file->peer)) &&
           sandbox_call_next(box, &event))
        if (on_event(file, &event) < 0)
            return -1;
    call_flush(&box->call);
    if (!call_is_finished(&box->call))
        return 0;
    return file->status ? fail_with_errors(file) : 1;
}

void file_call_close(struct file_call *file)
{
    sandbox_call_close(&file->box);
    buffer_free(&file->unparsed);
    buffer_free(&file->errors);
    buffer_free(&file->answer);
}

int file_call_query(struct peer *peer, char **path)
{
    json_auto_t *query = query_object(peer->request.query);

    if (!query || user_choose(peer, json_word(query, "username")) < 0)
        return -1;
    *path = json_to_bytes(json_object_get(query, "path"));
    return 0;
}
