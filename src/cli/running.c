#include "cli/running.h"

#include "cli/command.h"
#include "client/daemon.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "state/control.h"
#include "supervisor/conclude.h"

/* Replaces `run` with the latest of its workspace that is still going, if there is one. */
static int find_running(const struct state *state, struct run *run)
{
    AUTO_STRV struct strv ids = {0};

    if (run_list(state, &ids) < 0)
        return -1;
    STRV_FOREACH (id, &ids) {
        AUTO_RUN struct run other = RUN_CLOSED;

        if (run_open(state, id, &other) < 0 || !text_is(other.workspace, run->workspace) ||
            run_recover(state, &other) < 0 || other.end ||
            (!run->end &&
             strcmp(json_word(other.info, "started"), json_word(run->info, "started")) < 0))
            continue;

        struct run worse = *run;
        *run = other;
        other = worse;
    }
    return 0;
}

int open_running_run(const char *name, struct state *state, struct run *run)
{
    if (open_named_run(name, state, run) < 0)
        return -1;
    return run->end && text_is(name, "last") ? find_running(state, run) : 0;
}

bool may_name_run(const char *name)
{
    return text_is(name, "last") || !name[strspn(name, "0123456789abcdefABCDEF")];
}

/* A box starts again by itself after a snapshot has sealed it, and a call then waits for that. */
static int open_box_for_commands(struct client *client, const char *name)
{
    int result = client_open_for_commands(client, name, "command");
    int connection = result < 0 && client->box.state == BOX_IS_STARTING && client->box.info
                         ? daemon_send(&client->box, DAEMON_AWAIT, "")
                         : -1;

    if (connection >= 0 && daemon_await(connection, &(struct daemon_reply){0}) == 0) {
        client_close(client);
        result = client_open_for_commands(client, name, "command");
    }
    if (result == 0 && client->box.state == BOX_IS_FROZEN)
        return fail("box '%s' is paused; `motte resume %s` lets it go on", name, name);
    return result;
}

int open_for_commands(const char *name, struct client *client)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;

    if (open_box_for_commands(client, name) == 0)
        return 0;
    if (client->box.fd >= 0 || client->state.fd < 0 || !may_name_run(name))
        return -1;
    client_close(client);
    if (open_running_run(name, &state, &run) < 0)
        return -1;

    const char *box = json_word(run.info, "box");
    if (*box && (!run.end || text_is(box, name)))
        return open_box_for_commands(client, box);
    if (run.end)
        return fail("run %s has ended; continue from its changes with `motte run --from %s`",
                    run.id, run.id);
    return client_open_run(client, run.id, "command");
}

int list_running(const struct state *state, struct strv *ids)
{
    AUTO_STRV struct strv all = {0};

    if (run_list(state, &all) < 0)
        return -1;
    STRV_FOREACH (id, &all)
        if (control_find_supervisor(state, id) >= 0)
            strv_add(ids, id);
    return 0;
}
