/*
 * take_checkpoint and rewind. A rewind puts back only what the box once had. The workspace server
 * would also sync, but that is for the owner to ask.
 */
#include "frontends/mcp/box_call.h"
#include "frontends/mcp/tools.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "workspace/sync/request.h"

#include <string.h>

enum { NAME_RECORDED_MAX = 100 };

static json_int_t request_named_checkpoint(const struct run *run, const char *name)
{
    return request_checkpoint(run, "request", name);
}

/* Makes the request between the two events of an action, and returns its result. */
static json_int_t ask_server(const struct tool_call *call, const char *verb, const char *argument,
                             json_int_t (*request)(const struct run *run, const char *name))
{
    AUTO_BOX_CALL struct box_call box = {BOX_CALL_FOR(call), .stays_on_host = true};
    AUTO_FREE char *name = argument_bytes(call, argument);

    if (name && strlen(name) > NAME_RECORDED_MAX)
        return fail("`%s` is too long for the name of a checkpoint", argument);
    if (box_call_open(&box, verb, json_pack("{so*}", "checkpoint", name ? json_bytes(name) : NULL),
                      NULL, NULL, 0) < 0)
        return -1;

    json_int_t number = request(&box.client.run, name);
    AUTO_FREE char *error = number < 0 ? xstrdup(error_text()) : NULL;
    if (call_finish(&box.call, error ? json_pack("{so}", "error", json_bytes(error))
                                     : json_pack("{si}", "status", 0)) < 0)
        return box_call_explain_failure(&box);
    return error ? fail("%s", error) : number;
}

static int take_checkpoint(const struct tool_call *call, struct answer *answer)
{
    json_int_t number = ask_server(call, "checkpoint", "name", request_named_checkpoint);

    if (number < 0)
        return -1;
    answer->fields = json_pack("{sI}", "number", number);
    strv_take(&answer->paragraphs, xformat("The workspace is saved as checkpoint %lld.", number));
    return 0;
}

const struct mcp_tool take_checkpoint_tool = {
    "take_checkpoint",
    "Take a checkpoint",
    "Save the present state of the workspace's files and git repositories, so that you can rewind "
    "to it. Take one before a risky change. It does not save processes, the home folder or /tmp. "
    "Old checkpoints are thinned out, unless they have a name.",
    0,
    (const struct tool_field[]){
        {"name", "A new name of up to 64 letters, digits, dots, dashes and underscores.",
         FIELD_TEXT},
        {0}},
    (const struct tool_field[]){{"number", "The checkpoint's number.", FIELD_INTEGER, true}, {0}},
    take_checkpoint,
};

static int rewind_box(const struct tool_call *call, struct answer *answer)
{
    json_int_t before = ask_server(call, "rewind", "checkpoint", request_rewind);

    if (before < 0)
        return -1;
    answer->fields = json_pack("{sI}", "before", before);
    strv_take(
        &answer->paragraphs,
        xformat("The workspace is back at that checkpoint. To undo this, rewind to %lld.", before));
    return 0;
}

const struct mcp_tool rewind_tool = {
    "rewind",
    "Rewind to a checkpoint",
    "Put the workspace's files and git repositories back as they were at a checkpoint. Background "
    "processes keep running, and nothing outside the workspace is put back. A checkpoint is taken "
    "first, so a rewind can be undone.",
    TOOL_DESTROYS,
    (const struct tool_field[]){
        {"checkpoint",
         "Its name, or its number as a string. `start` is the workspace as you first got it.",
         FIELD_TEXT, true},
        {0}},
    (const struct tool_field[]){
        {"before", "The number of the checkpoint that has the state before this rewind.",
         FIELD_INTEGER, true},
        {0}},
    rewind_box,
};
