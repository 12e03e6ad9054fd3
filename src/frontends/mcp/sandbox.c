#include "frontends/mcp/sandbox.h"

#include "frontends/mcp/setting.h"
#include "frontends/mcp/tools.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/mcp/server.h"
#include "record/reader.h"

static const struct mcp_tool *const tools[] = {
    &run_command_tool,
    &run_code_tool,
    &read_file_tool,
    &write_file_tool,
    &list_files_tool,
    &show_changes_tool,
    &take_checkpoint_tool,
    &list_checkpoints_tool,
    &rewind_tool,
    &request_access_tool,
    NULL,
};

/* From the record, which has the policy that is in force. The files may have changed since. */
static char *read_setting(const struct owned_box *owned)
{
    AUTO_CLIENT struct client client = CLIENT_CLOSED;
    AUTO_READER struct record_reader reader = {0};

    if (client_open_info(&client, owned->info, "mcp") < 0 ||
        reader_open(client.run.fd, &reader) < 0 || reader_next(&reader) < 0)
        return NULL;
    return setting_describe(reader.event);
}

/* For a box that this process has not started. Returns 1 if it has a new run. */
static int look_up(struct owned_box *box, const char *name)
{
    AUTO_CLIENT struct client client = CLIENT_CLOSED;

    if (client_open_for_commands(&client, name, "mcp") < 0)
        return -1;
    if (text_is(json_word(box->info, "run"), client.run.id))
        return 0;
    json_decref(box->info);
    box->info = json_incref(client.box.info);
    return 1;
}

static void follow_reset(void *context, struct answer *answer)
{
    struct owned_box *owned = context;

    if (!owned->reports && look_up(owned, json_word(owned->info, "name")) > 0)
        strv_add(&answer->notes, "the sandbox has been started again since your last call, so its "
                                 "processes are gone");
    if (owned->reports && owned_box_refresh(owned))
        strv_add(&answer->notes,
                 "the user has reset the sandbox since your last call: its processes, your changes "
                 "to its copy of the workspace and all grants are gone");
}

int sandbox_serve(struct owned_box *owned)
{
    AUTO_FREE char *setting = read_setting(owned);

    if (!setting)
        return -1;

    AUTO_FREE char *instructions =
        xformat("These tools work in one Linux sandbox on the user's machine, which lasts for this "
                "session. Other tools that you may have do not see its files. What you do in it is "
                "recorded. %s",
                setting);
    return mcp_server_run(
        &(struct toolset){"motte", instructions, setting, tools, owned, follow_reset});
}

int sandbox_serve_running(const char *name)
{
    AUTO_OWNED_BOX struct owned_box box = OWNED_BOX_CLOSED;

    return look_up(&box, name) < 0 ? -1 : sandbox_serve(&box);
}
