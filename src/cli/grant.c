/* motte grant and revoke */
#include "cli/commands.h"
#include "cli/running.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "state/control.h"
#include "supervisor/grants/access.h"

/* The host's port is on stdout too, for a script. */
static void tell_port(const json_t *answer, const char *lasts)
{
    json_int_t host = json_integer_value(json_object_get(answer, "host"));

    say("port %lld of the box is at localhost:%lld%s%s",
        json_integer_value(json_object_get(answer, "box")), host, lasts ? " for " : "",
        lasts ?: "");
    printf("%lld\n", host);
}

static int send_each(const struct arguments *arguments, const char *verb, const char *done,
                     double for_s)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;
    AUTO_FREE char *here = current_workspace();
    const char *lasts = flag_value(arguments, "for");
    size_t sent = 0;

    if (!here || open_running_run(*arguments->words, &state, &run) < 0)
        return -1;
    for (const struct given_flag *given = arguments->flags;
         given < arguments->flags + arguments->flag_count; given++) {
        bool is_tunnel = text_is(given->flag->name, "tunnel");
        const char *kind = is_tunnel ? "allow" : given->flag->name;

        if (!given->flag->key)
            continue;

        AUTO_FREE char *what =
            text_is(kind, "allow") || text_is(kind, "publish") || *given->value == '~'
                ? xstrdup(given->value)
                : path_absolute(here, given->value);
        json_auto_t *answer =
            control_call(&state, run.id,
                         json_pack("{ss so sf sb}", "do", verb, kind, json_bytes(what), "for_s",
                                   for_s, "tunnel", is_tunnel));
        if (!answer)
            return fail_context("--%s", given->flag->name);
        if (json_object_get(answer, "host"))
            tell_port(answer, lasts);
        else
            say("%s %s%s%s", done, what, lasts ? " for " : "", lasts ?: "");
        if (*json_word(answer, "remark"))
            say_problem("%s", json_word(answer, "remark"));
        sent++;
    }
    return sent ? 0 : fail("say what to %s, with --allow, --read, --write or --publish", verb);
}

static int grant_main(const struct arguments *arguments)
{
    double for_s;

    if (grant_duration_parse(flag_value(arguments, "for") ?: "run", &for_s) < 0)
        return fail_context("--for");
    return for_s > 0 ? send_each(arguments, "grant", "granted", for_s)
                     : fail("--for: give a length of time such as 10m, or `run`");
}

static int revoke_main(const struct arguments *arguments)
{
    return send_each(arguments, "revoke", "revoked", 0);
}

static const struct flag flags[] = {
    {"for", 0, "TIME", "revoke the grant automatically after this time, such as 10m"},
    {"tunnel", 0, "HOST[:PORT]", "like --allow, but do not inspect TLS", "network.allow.tunnel"},
    {"allow", 0, "HOST[:PORT]", "a host that the box may connect to", "network.allow"},
    {"read", 0, "PATH", "a host path that the box may read", "filesystem.read"},
    {"write", 0, "PATH", "a host path that the box may change directly, without review",
     "filesystem.write"},
    {"publish", 0, "PORT", "a port of the box that is open on localhost, as in 3000 or 8080:80",
     "network.publish"},
    {0},
};

const struct command grant_command = {
    .name = "grant",
    .usage = "RUN [flags]",
    .summary = "Give a running box access to a host or a path, or publish one of its ports.",
    .details = "--publish prints the port on the host. With 0:PORT, motte picks a free one.\n\n"
               "examples:\n"
               "  motte grant last --allow docs.example.com --for 10m\n"
               "  motte grant last --read ~/datasets\n"
               "  motte grant last --publish 0:3000\n",
    .flags = flags,
    .min_words = 1,
    .max_words = 1,
    .needs_running = true,
    .main = grant_main,
};

const struct command revoke_command = {
    .name = "revoke",
    .usage = "RUN [flags]",
    .summary = "Remove a grant, an allow rule or a published port from a running box.",
    .details = "Connections that are no longer allowed by any rule are closed. Files that the box\n"
               "already has open stay open.\n\n"
               "examples:\n"
               "  motte revoke last --allow docs.example.com\n",
    .flags = flags + 2,
    .min_words = 1,
    .max_words = 1,
    .needs_running = true,
    .main = revoke_main,
};
