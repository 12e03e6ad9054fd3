#include "frontends/mcp/box_call.h"

#include "client/owned_box.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"

#include <limits.h>
#include <string.h>

enum { FILE_OP_TIMEOUT_S = 50 };

int box_call_explain_failure(struct box_call *box)
{
    const struct owned_box *owned = box->tool->context;
    struct box_end end = client_await_end(&box->client);

    if (end.reason == BOX_RUNNING)
        return -1;
    if (end.reason == BOX_RESET)
        return fail("the user reset the sandbox during this call; call again");

    AUTO_FREE char *how = end.reason == BOX_DEADLINE ? xstrdup("its deadline has passed")
                          : end.reason == BOX_LIMIT
                              ? xformat("it exceeded its limit of %s", end.limit)
                              : xstrdup("it was stopped");
    return fail("the sandbox has ended: %s. Nothing more can run in it, and only the user can "
                "start another, by restarting this MCP server. show_changes still works; the user "
                "can apply pending changes with `motte apply %s`",
                how, json_word(owned->info, "run"));
}

int box_call_open(struct box_call *box, const char *verb, json_t *fields, const char *name,
                  const char *bytes, size_t length)
{
    const struct owned_box *owned = box->tool->context;
    struct action *action = &box->call.action;
    json_auto_t *taken = fields;

    if (client_open_info(&box->client, owned->info, "mcp") < 0)
        return errno == ENOENT ? box_call_explain_failure(box) : -1;
    if (!box->stays_on_host && client_confine(&box->client, PROFILE_CLIENT) < 0)
        return -1;
    call_open(&box->call, &box->client, verb, NULL);
    if ((name && action_add(action, name, bytes, length) < 0) ||
        action_record(action, json_incref(taken)) < 0)
        return box_call_explain_failure(box);
    return 0;
}

static int on_output(void *context, const struct call_event *output)
{
    struct box_call *box = context;
    bool is_out = output->value == STDOUT_FILENO;

    if (box->keeps_output && action_add(&box->call.action, is_out ? "stdout" : "stderr",
                                        output->bytes, output->length) < 0)
        return -1;
    if (is_out && box->take)
        return !box->take(box->context, output->bytes, output->length);
    clip_add(is_out ? &box->out : &box->err, output->bytes, output->length);
    return 0;
}

int box_call_run(struct box_call *box, const char *const argv[])
{
    struct call_io io = {box->tool->cancelled, -1,        box->input, box->input_length,
                         box->timeout_s,       on_output, box};
    struct call_spec spec = box->spec;
    AUTO_STRV struct strv words = {0};

    json_to_strv(box->prefix, &words);
    for (; *argv; argv++)
        strv_add(&words, *argv);
    spec.argv = words.items;
    if (call_begin(&box->call, NULL, &spec) < 0 || call_run(&box->call, &io, &box->result) < 0)
        return box_call_explain_failure(box);
    return call_finish(&box->call, NULL);
}

int box_call_finish(struct box_call *box)
{
    const struct call_result *result = &box->result;
    int status = result->ending == ENDED_NO_PROGRAM ? EXIT_NOT_FOUND
                 : result->ending == ENDED_ENOUGH   ? 0
                                                    : result->status;
    const char *error = result->ending == ENDED_TIMEOUT  ? "timed out"
                        : result->ending == ENDED_CANCEL ? "cancelled"
                                                         : NULL;

    if (call_finish(&box->call, json_pack("{si ss*}", "status", status, "error", error)) < 0)
        return box_call_explain_failure(box);
    return 0;
}

static int check_file_op(const struct box_call *box, const char *verb, const char *path)
{
    const struct call_result *result = &box->result;
    uint64_t omitted;
    AUTO_FREE char *errors = clip_text(&box->err, &omitted);

    if (result->ending == ENDED_ENOUGH || (result->ending == ENDED_EXIT && !result->status))
        return 0;
    if (result->ending == ENDED_TIMEOUT)
        return fail("cannot %s %s within %d s", verb, path, FILE_OP_TIMEOUT_S);
    if (!*errors)
        return fail("cannot %s %s: it ended with status %d", verb, path, result->status);
    return fail("%.*s", (int)strcspn(errors, "\n"), errors);
}

int box_call_file_op(struct box_call *box, const char *verb, const char *more)
{
    AUTO_FREE char *path = argument_bytes(box->tool, "path") ?: xstrdup(".");

    if (!*path || strlen(path) >= PATH_MAX)
        return fail("`path` must have 1 to %d bytes", PATH_MAX - 1);
    box->spec.is_file_op = true;
    box->timeout_s = FILE_OP_TIMEOUT_S;
    if (box_call_open(box, verb, json_pack("{so}", "path", json_bytes(path)),
                      box->input ? "content" : NULL, box->input, box->input_length) < 0 ||
        box_call_run(box, (const char *[]){verb, path, more, NULL}) < 0 || box_call_finish(box) < 0)
        return -1;
    return check_file_op(box, verb, path);
}

void box_call_close(struct box_call *box)
{
    call_close(&box->call);
    client_close(&box->client);
}
