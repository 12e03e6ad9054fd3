/* motte desktop */
#include "boundary/boundary.h"
#include "cli/policy_flags.h"
#include "frontends/desktop/screen_server.h"
#include "frontends/desktop/tools.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "lib/os/stop_signals.h"
#include "lib/proto/screen.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

#define FONT_CACHE "/var/cache/fontconfig" /* of the system's fonts, which the box has too */

// clang-format off
static const struct flag flags[] = {
    {"name", 0, "NAME", "name the box, for use with `motte screen` and `motte stop`"},
    {"mcp", 0, NULL, "serve the screen as MCP tools on stdin and stdout"},
    POLICY_FLAGS,
    {"from", 0, "RUN", "start from the pending changes of an earlier run"},
    CONTINUE_FLAGS,
    {0},
};
// clang-format on

struct desktop_launch {
    const struct arguments *arguments;
    struct strv passed, driver;
    int signals, server; /* a signalfd, and a pidfd of the MCP server */
};

static void launch_close(struct desktop_launch *launch)
{
    strv_free(&launch->passed);
    strv_free(&launch->driver);
    fd_close(&launch->signals);
    fd_close(&launch->server);
}

static int plan_display(struct desktop_launch *launch, const struct policy *policy)
{
    char *driver;

    if (!caps_of(policy)->has_namespaces || caps_of(policy)->runs != RUNS_PROGRAMS)
        return fail("boundary %s cannot keep a display private; use container, gvisor or microvm",
                    boundary_name(policy->boundary));
    if (!launch->arguments->word_count)
        return fail("name the program, as in `motte desktop -- PROGRAM`");
    if (desktop_check_regions(&policy->desktop) < 0 || !(driver = own_program("motte-x11")))
        return -1;
    strv_take(&launch->driver, driver);
    /* To load OpenGL would take an emulated machine longer than all the rest. */
    strv_take(&launch->driver,
              xformat("-screen 0 %" PRIu64 "x%" PRIu64 "x24%s", desktop_width(&policy->desktop),
                      desktop_height(&policy->desktop),
                      flag_value(launch->arguments, "emulate") ? " -extension GLX" : ""));
    strv_take(&launch->passed, xformat("--read=%s", driver));
    strv_add(&launch->passed, "--env=DISPLAY=:0");
    /* Without it, each start reads every font, which takes an emulated machine most of a minute. */
    if (!policy_has_image(policy) && access(FONT_CACHE, R_OK | X_OK) == 0)
        strv_add(&launch->passed, "--read=" FONT_CACHE);
    return 0;
}

/* The box reads the policy again, and would find a pipe empty. */
static int pass_flag(struct desktop_launch *launch, const struct given_flag *given)
{
    const struct flag *flag = given->flag;
    struct stat status;

    if (text_is(flag->name, "policy") && stat(given->value, &status) == 0 &&
        !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return fail("-p %s: a desktop's policy must be a file or a preset", given->value);
    if (!text_is(flag->name, "mcp"))
        strv_take(&launch->passed,
                  xformat("--%s%s%s", flag->name, flag->value ? "=" : "", given->value));
    return 0;
}

static int plan(struct desktop_launch *launch, const struct policy *policy)
{
    const struct arguments *arguments = launch->arguments;

    for (size_t i = 0; i < arguments->flag_count; i++)
        if (pass_flag(launch, &arguments->flags[i]) < 0)
            return -1;
    if (caps_of(policy)->runs != RUNS_DISK)
        return plan_display(launch, policy);
    strv_add(&launch->driver, VM_DRIVER_PATH);
    return arguments->word_count ? fail("boundary vm boots its image, and takes no program") : 0;
}

/* A child that ends with this process, and holds nothing of the box's. */
static int start_companion(struct spawn child, int *pidfd)
{
    child.fds = FDS_STANDARD;
    child.signals = SIGNALS_UNBLOCKED;
    child.death_signal = SIGTERM;
    return spawn(&child, pidfd) < 0 ? -1 : 0;
}

static int announce(const struct owned_box *owned, const struct strv *placeholders)
{
    char *name = (char *)json_word(owned->info, "name");

    if (puts(name) < 0 || fflush(stdout) != 0)
        return fail_errno("cannot write the output");
    say("the screen is ready; try `motte screen %s screenshot -o screen.png`", name);
    STRV_FOREACH (sentence, placeholders)
        say("%s", sentence);
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return 0;
    return start_companion(
        (struct spawn){(char *[]){(char[]){"motte"}, (char[]){"attend"}, name, NULL},
                       .program = "/proc/self/exe"},
        NULL);
}

static int watch(int stop, int fd)
{
    return fd < 0 || epoll_ctl(stop, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN}) < 0
               ? fail_errno("cannot watch for the desktop's end")
               : 0;
}

static int serve_tools(void *context)
{
    const struct screen_server *server = context;

    return screen_tools_serve(server->owned->info, &server->policy->desktop) < 0 ? say_error() : 0;
}

/*
 * It starts at once, since a client does not wait long for its first answer. The server's exit ends
 * the desktop.
 */
static int start_mcp_server(struct desktop_launch *launch, const struct screen_server *server)
{
    struct spawn child = {.function = serve_tools, .context = (void *)server};

    return start_companion(child, &launch->server) < 0 ? -1 : watch(server->stop, launch->server);
}

static int watch_signals(struct desktop_launch *launch, int stop)
{
    sigset_t ending = stop_signals_block(NULL);

    signal(SIGPIPE, SIG_IGN);
    return watch(stop, launch->signals = signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK));
}

static int run_desktop(struct desktop_launch *launch, const struct policy *policy,
                       struct owned_box *owned)
{
    bool serves = flag_value(launch->arguments, "mcp");
    AUTO_FD int stop = epoll_create1(EPOLL_CLOEXEC);
    struct signalfd_siginfo ending;
    struct screen_server server = {
        .owned = owned,
        .policy = policy,
        .driver = launch->driver.items,
        .program = launch->arguments->word_count ? launch->arguments->words : NULL,
        .stop = stop,
        .announce = serves ? NULL : announce,
    };

    if (watch_signals(launch, stop) < 0 || (serves && start_mcp_server(launch, &server) < 0))
        return -1;

    int status = screen_server_run(&server);
    if (status < 0)
        status = say_error();
    if (owned_box_summarize(owned) < 0)
        status = say_error();
    if (serves) /* the model has yet to learn of the end, and only the client ends a server */
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){stop, POLLIN}, 1, -1));
    return read(launch->signals, &ending, sizeof ending) > 0
               ? EXIT_SIGNAL_BASE + (int)ending.ssi_signo
               : status;
}

static int desktop_main(const struct arguments *arguments)
{
    SCOPED(launch_close) struct desktop_launch launch = {arguments, .signals = -1, .server = -1};
    AUTO_FREE char *workspace = NULL;
    AUTO_POLICY struct policy policy = {0};
    AUTO_OWNED_BOX struct owned_box owned = OWNED_BOX_CLOSED;

    if (policy_from_flags(arguments, LIFETIME_PER_SESSION, &workspace, &policy) < 0 ||
        plan(&launch, &policy) < 0 || owned_box_start(&launch.passed, &owned) < 0)
        return -1;
    owned_box_fail_if_killed(&owned);
    return run_desktop(&launch, &policy, &owned);
}

const struct command desktop_command = {
    .name = "desktop",
    .usage = "[--name NAME] [--mcp] [-p POLICY]... [flags] -- PROGRAM [ARGUMENT]...",
    .summary = "Run a graphical program on a private screen in a box, for an agent to control.",
    .details =
        "When the screen is ready, it prints the box's name, which you pass to\n"
        "`motte screen`. It runs until the program exits, you run `motte stop`, or you\n"
        "interrupt it. With --boundary vm, it boots the disk image instead, and takes no\n"
        "PROGRAM.\n\n"
        "examples:\n"
        "  motte desktop --name books -p policy.yaml -- python3 receipts.py\n"
        "  claude mcp add books -- motte desktop --mcp -p policy.yaml -- python3 receipts.py\n",
    .flags = flags,
    .max_words = SIZE_MAX,
    .runs_program = true,
    .main = desktop_main,
};
