/* motte stop and reset */
#include "cli/job.h"
#include "cli/running.h"
#include "client/action.h"
#include "client/daemon.h"
#include "lib/base/say.h"
#include "state/control.h"
#include "supervisor/conclude.h"
#include "workspace/review/review.h"

#include <poll.h>

enum { RECORD_MS = 500, LOOK_MS = 20 };

/* A box must stop even if its supervisor no longer listens. */
static void record_request(const struct long_lived_box *box, const char *verb)
{
    AUTO_CLIENT struct client client = CLIENT_CLOSED;
    struct action action;

    if (client_open_info(&client, box->info, "command") < 0)
        return;
    action_open(&action, &client, verb);

    AUTO_FD int connection = action_send(&action, json_object());
    if (connection >= 0)
        poll(&(struct pollfd){connection, POLLIN}, 1, RECORD_MS);
}

static int remove_saved(const struct state *state, struct long_lived_box *box,
                        struct daemon_reply *reply)
{
    AUTO_RUN struct run last = RUN_CLOSED;
    json_auto_t *saved = NULL;

    if ((long_lived_box_take(box, &saved) < 0 && errno == EBUSY) || long_lived_box_reclaim(box) < 0)
        return -1;
    *reply = (struct daemon_reply){0};
    if (run_open(state, json_word(saved, "run"), &last) == 0 && run_recover(state, &last) == 0)
        snprintf(reply->run, sizeof reply->run, "%.*s", RUN_ID_LENGTH, last.id);
    long_lived_box_remove(state, box);
    return 0;
}

static int ask_daemon(const struct state *state, const char *name, enum daemon_message what,
                      struct long_lived_box *box, struct daemon_reply *reply)
{
    /* One that is still starting takes requests too. */
    if (long_lived_box_open(state, name, box) < 0 && box->fd < 0)
        return -1;
    if (box->state == BOX_IS_SAVED)
        return what == DAEMON_STOP ? remove_saved(state, box, reply) : -1;
    record_request(box, what == DAEMON_STOP ? "stop" : "reset");

    int connection = daemon_send(box, what, "");
    return connection < 0 ? -1 : daemon_await(connection, reply);
}

static int stop_box(const struct state *state, const char *name, bool applies)
{
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;
    struct daemon_reply reply;

    if (ask_daemon(state, name, DAEMON_STOP, &box, &reply) < 0)
        return -1;
    if (reply.status == EXIT_ERROR)
        return fail("box '%s' has ended, but did not shut down cleanly", name);
    if (!*reply.run)
        return 0;
    if (run_open(state, reply.run, &run) < 0)
        return -1;
    if (run_lock(&run) < 0) /* another `motte stop` has it */
        return applies ? -1 : 0;
    if (job_settle_changes(state, &run, applies, reply.status) < 0)
        return -1;
    return applies && reply.status
               ? fail("box '%s' did not shut down cleanly, so its pending changes were not applied",
                      name)
               : 0;
}

/* The motte that has started it then says what it has changed. */
static int stop_run(const struct state *state, struct run *run)
{
    json_auto_t *reply = control_call(state, run->id, json_pack("{ss}", "do", "stop"));

    if (!reply)
        return -1;
    while (!run->end) {
        poll(NULL, 0, LOOK_MS);
        if (run_recover(state, run) < 0 || run_read_end(run) < 0)
            return -1;
    }
    return 0;
}

static int stop_one(const struct state *state, const char *name, bool applies)
{
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;
    AUTO_STATE struct state other = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;

    if (long_lived_box_open(state, name, &box) == 0 || box.fd >= 0 || !may_name_run(name) ||
        open_running_run(name, &other, &run) < 0)
        return stop_box(state, name, applies);
    if (run.end)
        return fail("run %s has already ended", run.id);
    if (*json_word(run.info, "box"))
        return stop_box(state, json_word(run.info, "box"), applies);
    return applies
               ? fail(
                     "--apply is for a long-lived box; stop the run, and then use `motte apply %s`",
                     run.id)
               : stop_run(state, &run);
}

static int stop_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_STRV struct strv names = {0};
    bool all = flag_value(arguments, "all");
    int status = 0;

    if (all == !!arguments->word_count)
        return fail("name the boxes or runs to stop, or give --all; `motte ps` lists them");
    if (state_open(&state) < 0 || (all && long_lived_box_list(&state, &names) < 0))
        return -1;
    for (char **word = arguments->words; *word; word++)
        strv_add_once(&names, *word);
    STRV_FOREACH (name, &names)
        if (stop_one(&state, name, flag_value(arguments, "apply")) < 0)
            status = say_error();
    return status;
}

static int reset_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;
    AUTO_RUN struct run old = RUN_CLOSED;
    struct daemon_reply reply;
    size_t pending = 0;

    if (state_open(&state) < 0 ||
        ask_daemon(&state, *arguments->words, DAEMON_RESET, &box, &reply) < 0)
        return -1;
    if (run_open(&state, json_word(box.info, "run"), &old) == 0 && old.end &&
        review_pending(&old, &pending) == 0 && pending)
        say("the old box's changes are kept; see `motte diff %s`, then apply or discard them",
            old.id);
    return reply.is_ready ? 0 : fail("box '%s' has ended, and did not start again", box.name);
}

const struct command stop_command = {
    .name = "stop",
    .usage = "BOX|RUN... [--apply] | --all",
    .summary = "Stop a long-lived box, or any run. You can then review and apply its changes.",
    .details = "The command of a `motte run` is killed, and that run ends with status 137.\n\n"
               "examples:\n"
               "  motte stop dev && motte diff dev\n"
               "  motte stop dev --apply\n"
               "  motte stop last\n",
    .flags =
        (const struct flag[]){{"apply", 0, NULL, "apply the box's changes (all of them or none)"},
                              {"all", 'a', NULL, "stop all long-lived boxes, in all folders"},
                              {0}},
    .max_words = SIZE_MAX,
    .main = stop_main,
};

const struct command reset_command = {
    .name = "reset",
    .usage = "BOX",
    .summary = "Replace a long-lived box with a fresh one.",
    .details =
        "The new box has the same name, policy and deadline, and a new copy of the workspace.\n"
        "The old box's grants, processes and files are gone, except for files in a kept home\n"
        "or on the host.\n\n"
        "examples:\n"
        "  motte reset dev\n",
    .min_words = 1,
    .max_words = 1,
    .main = reset_main,
};
