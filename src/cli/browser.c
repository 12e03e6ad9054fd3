/* motte browser */
#include "boundary/boundary.h"
#include "cli/policy_flags.h"
#include "client/owned_box.h"
#include "frontends/browser/launch.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/net/host.h"
#include "lib/os/spawn.h"

#include <signal.h>

// clang-format off
static const struct flag flags[] = {
    POLICY_FLAGS,
    {"name", 0, "NAME", "name the box, for use with `motte stop`, `motte diff` and `motte report`"},
    {"port", 0, "PORT", "listen on this localhost port (default: any free port)"},
    {"chromium", 0, "PROGRAM", "the browser program to run in the box (default: chromium)"},
    {0},
};
// clang-format on

static int read_port(const char *text, unsigned *port)
{
    char *end = NULL;
    unsigned long number = text ? strtoul(text, &end, 10) : 0;

    if (text && (*end || number < 1 || number > PORT_MAX))
        return fail("--port takes a number from 1 to %d", PORT_MAX);
    *port = (unsigned)number;
    return 0;
}

/* Downloads need a copy of the workspace to be saved in, but nothing that is in it. */
static void empty_the_copy(const char *workspace, struct strv *passed)
{
    AUTO_FD int folder = open(workspace, O_PATH | O_CLOEXEC);
    AUTO_STRV struct strv names = {0};

    strv_take(passed, xformat("--workspace=%s", workspace));
    if (list_dir(folder, "", &names) < 0 || names.count) /* else the idle pattern is warned of */
        strv_add(passed, "--hide=*");
}

static void pass_flags(const struct arguments *arguments, struct strv *passed)
{
    for (size_t i = 0; i < arguments->flag_count; i++) {
        const struct flag *flag = arguments->flags[i].flag;

        if (!text_is(flag->name, "port") && !text_is(flag->name, "chromium"))
            strv_take(passed, flag->value
                                  ? xformat("--%s=%s", flag->name, arguments->flags[i].value)
                                  : xformat("--%s", flag->name));
    }
}

static void introduce(const struct owned_box *owned, const struct run *run,
                      const struct policy *policy)
{
    json_auto_t *placeholders = browser_placeholders(run, policy);
    const json_t *secret;
    size_t i;

    say("the browser is box %s (run %s), and runs until Ctrl-C or `motte stop`",
        json_word(owned->info, "name"), json_word(owned->info, "run"));
    json_array_foreach (placeholders, i, secret)
        if (json_object_get(secret, "field"))
            say("to log in, type %s into the field '%s'", json_word(secret, "placeholder"),
                json_word(secret, "field"));
        else
            say("the secret '%s' is sent only in the header %s, where its placeholder is %s; to "
                "use it in a login form, give it a `field`",
                json_word(secret, "name"), json_word(secret, "header"),
                json_word(secret, "placeholder"));
    if (policy->inputs == INPUTS_NONE || policy->inputs == INPUTS_READ_ONLY)
        say("downloads will be lost, since the box has no copy of the workspace to keep them in; "
            "to keep them, leave out --inputs");
}

/* It ends with the run. In this process's group, it has the terminal when this one does. */
static pid_t attend(const struct run *run, const struct policy *policy)
{
    AUTO_FREE char *id = xstrdup(run->id);
    char *const argv[] = {(char[]){"motte"}, (char[]){"attend"}, id, NULL};
    pid_t pid = 0;

    if (policy->approver.command.count)
        return 0;
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) ||
        (pid = spawn(&(struct spawn){argv, .program = "/proc/self/exe", .fds = FDS_STANDARD,
                                     .death_signal = SIGTERM},
                     NULL)) < 0)
        say("to answer requests that need approval, run `motte attend %s`", id);
    return pid;
}

static int browse(const struct owned_box *owned, struct browser_launch *launch,
                  struct browser *browser)
{
    if (browser_start(launch, browser) < 0)
        return -1;
    introduce(owned, &launch->client->run, launch->policy);

    pid_t attend_pid = attend(&launch->client->run, launch->policy);
    int result = browser_await(browser);
    spawn_kill(attend_pid, SIGTERM);
    return result;
}

/* If the box has ended first, the daemon has said why, and its status is the command's. */
static int finish(struct owned_box *owned, struct browser *browser, int result)
{
    AUTO_FREE char *error = xstrdup(error_text());
    int status = browser->status ?: EXIT_ERROR;

    browser_close(browser);
    if (result < 0)
        owned_box_record_status(owned, "browser", status);
    if (owned_box_summarize(owned) < 0)
        return -1;
    if (result < 0 && (!owned->exit_status || owned->exit_status == status)) {
        say_problem("%s", error);
        return status;
    }
    say("see what it did with `motte report %s`", json_word(owned->info, "run"));
    return owned->exit_status;
}

static int browser_main(const struct arguments *arguments)
{
    AUTO_FREE char *workspace = NULL;
    AUTO_POLICY struct policy policy = {0};
    AUTO_STRV struct strv passed = {0};
    AUTO_OWNED_BOX struct owned_box owned = OWNED_BOX_CLOSED;
    AUTO_CLIENT struct client client = CLIENT_CLOSED;
    struct browser_launch launch = {&client, &policy,
                                    flag_value(arguments, "chromium") ?: "chromium",
                                    .is_emulated = flag_value(arguments, "emulate")};

    if (read_port(flag_value(arguments, "port"), &launch.port) < 0 ||
        policy_from_flags(arguments, LIFETIME_PER_SESSION, &workspace, &policy) < 0)
        return -1;
    if (!policy.sites.count)
        return fail("name the site that the browser may reach, with --site URL or `network.sites`");
    if (!caps_of(&policy)->has_namespaces || caps_of(&policy)->runs != RUNS_PROGRAMS)
        return fail("boundary %s cannot run the browser; use container, gvisor or microvm",
                    boundary_name(policy.boundary));
    pass_flags(arguments, &passed);
    if (policy.inputs == INPUTS_COPY_IN && !flag_value(arguments, "inputs"))
        empty_the_copy(workspace, &passed);
    if (owned_box_start(&passed, &owned) < 0)
        return fail("the box did not start, so there is no browser");
    owned_box_fail_if_killed(&owned);
    if (client_open_info(&client, owned.info, "browser") < 0)
        return -1;

    struct browser browser = BROWSER_CLOSED;
    return finish(&owned, &browser, browse(&owned, &launch, &browser));
}

const struct command browser_command = {
    .name = "browser",
    .usage = "--site URL [-p POLICY]... [flags]",
    .summary =
        "Start a Chromium for an agent that can reach only one site, and record what it does.",
    .details =
        "It prints an endpoint for Playwright's connectOverCDP, and runs until you press\n"
        "Ctrl-C. Requests that could change something on the site need your approval.\n"
        "Downloads become pending changes, which you accept with `motte apply`. The browser\n"
        "sees none of your files unless you use --inputs.\n\n"
        "examples:\n"
        "  motte browser --site https://portal.example.com\n"
        "  motte browser --site https://portal.example.com \\\n"
        "      --secret PASSWORD@portal.example.com=field:password\n",
    .flags = flags,
    .main = browser_main,
};
