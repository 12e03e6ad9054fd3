/* motte pause, resume and expire */
#include "cli/commands.h"
#include "cli/start.h"
#include "client/daemon.h"
#include "lib/base/say.h"

/* One that is starting takes requests too. */
static int open_box(const char *name, struct state *state, struct long_lived_box *box)
{
    if (state_open(state) < 0)
        return -1;
    return long_lived_box_open(state, name, box) < 0 && box->state == BOX_IS_ABSENT ? -1 : 0;
}

static int ask(const struct long_lived_box *box, struct message request, struct daemon_reply *reply)
{
    int connection = daemon_request(box, &request);

    return connection < 0 ? -1 : daemon_await(connection, reply);
}

static int drop_saved_memory(struct long_lived_box *box)
{
    json_auto_t *saved = NULL;

    if (long_lived_box_take(box, &saved) < 0)
        return -1;
    return unlinkat(box->fd, SAVED_MEMORY, 0) < 0 && errno != ENOENT
               ? fail_errno("cannot remove the box's saved memory")
               : 0;
}

static int pause_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;
    bool keeps_memory = !flag_value(arguments, "no-memory");
    struct daemon_reply reply;

    if (open_box(*arguments->words, &state, &box) < 0)
        return -1;
    if (box.state == BOX_IS_SAVED)
        return keeps_memory ? 0 : drop_saved_memory(&box);
    if (ask(&box, (struct message){keeps_memory ? DAEMON_PAUSE : DAEMON_SAVE, .text = "command"},
            &reply) < 0)
        return errno == EALREADY ? 0 : -1;
    if (reply.state != BOX_IS_FROZEN && reply.state != BOX_IS_SAVED)
        return fail("box '%s' ended before it could be paused", box.name);
    return 0;
}

static int resume_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;
    struct daemon_reply reply = {.state = BOX_IS_SAVED};
    json_auto_t *start = NULL;

    if (open_box(*arguments->words, &state, &box) < 0)
        return -1;
    if (box.state != BOX_IS_SAVED &&
        ask(&box, (struct message){DAEMON_RESUME, .text = "command"}, &reply) < 0)
        return errno == EALREADY ? 0 : -1;
    if (reply.state != BOX_IS_SAVED)
        return reply.is_ready ? 0 : fail("box '%s' ended before it could be resumed", box.name);
    if (start_read(&box, &start) < 0)
        return -1;

    int status = start_again(start, box.name, NULL);
    return status < 0 ? fail_context("cannot resume box '%s'", box.name) : status;
}

static int expire_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;
    struct daemon_reply reply;
    int64_t ms;
    int action;

    if (expiry_parse(arguments->words[1], flag_value(arguments, "on-expire"), &ms, &action) < 0 ||
        open_box(*arguments->words, &state, &box) < 0 || box.state == BOX_IS_SAVED ||
        ask(&box, (struct message){DAEMON_EXPIRE, action, .id = (uint64_t)ms}, &reply) < 0)
        return -1;
    return reply.is_ready ? 0 : fail("box '%s' has just ended", box.name);
}

const struct command pause_command = {
    .name = "pause",
    .usage = "BOX [--no-memory]",
    .summary = "Pause a long-lived box until `motte resume`.",
    .details = "A paused box is frozen. It uses no processor, refuses commands, and its --timeout\n"
               "stands still. With --no-memory its processes end and only its files are kept, so\n"
               "it uses no memory either. Those files outlast a reboot in both cases.\n\n"
               "examples:\n"
               "  motte pause dev\n"
               "  motte pause dev --no-memory\n",
    .flags = (const struct flag[]){{"no-memory", 0, NULL, "keep only the box's files"}, {0}},
    .min_words = 1,
    .max_words = 1,
    .main = pause_main,
};

const struct command resume_command = {
    .name = "resume",
    .usage = "BOX",
    .summary = "Let a paused box go on.",
    .details = "A box that has kept only its files is started again, with the flags that it had.\n"
               "Its secrets and passed variables then come from this command's environment.\n\n"
               "examples:\n"
               "  motte resume dev\n",
    .min_words = 1,
    .max_words = 1,
    .main = resume_main,
};

const struct command expire_command = {
    .name = "expire",
    .usage = "BOX TIME [--on-expire ACTION]",
    .summary = "Set when a long-lived box stops or pauses by itself.",
    .details = "TIME counts from now, and 0 means never. It cannot extend the box's --timeout.\n\n"
               "examples:\n"
               "  motte expire dev 30m\n"
               "  motte expire dev 5m --on-expire pause\n",
    .flags = (const struct flag[]){{"on-expire", 0, "ACTION",
                                    "stop, pause or pause-no-memory (default: as it was set)"},
                                   {0}},
    .min_words = 2,
    .max_words = 2,
    .main = expire_main,
};
