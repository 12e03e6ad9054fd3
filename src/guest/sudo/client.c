#include "guest/sudo/client.h"

#include "guest/mux/launch.h"
#include "guest/mux/server.h"
#include "guest/sudo/environment.h"
#include "guest/sudo/protocol.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/mux/client.h"
#include "lib/os/channel.h"

#include <fcntl.h>

enum { SUDO_UMASK = 022 };

static const char usage[] =
    "usage: sudo [-EHnS] [-u USER] [-g GROUP] [-D FOLDER] [--preserve-env[=NAME,...]]\n"
    "            [NAME=VALUE]... [-i | -s] [COMMAND [ARGUMENT]...]\n"
    "       sudo -k | -K | -l | -v\n"
    "       su [-lm] [-g GROUP] [-s SHELL] [-c SCRIPT] [-] [USER [ARGUMENT]...]\n"
    "       runuser -u USER [-g GROUP] [--] COMMAND [ARGUMENT]...\n\n"
    "These are motte's own. They run a command as root or as another user of this sandbox,\n"
    "and never ask for a password.\n";

static bool connects(int fd, const struct sockaddr_un *address)
{
    return connect(fd, (const struct sockaddr *)address, sizeof *address) == 0;
}

static int connect_to_server(const struct unix_account *target)
{
    AUTO_FD int server = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    if (!(!target->uid && !target->gid && connects(server, &sudo_root_address)) &&
        !connects(server, &sudo_address))
        return fail(
            "this sandbox has no root; the user can start it with `--root` (or `root: true` "
            "in its policy), and with `--image` if it has no image");
    return take_fd(&server);
}

static int find_target(const struct sudo_options *options, const char *own,
                       struct unix_account *target)
{
    if (account_find(options->user ?: options->group && !options->is_su ? own : "root", target) < 0)
        return -1;
    return options->group ? account_find_group(options->group, &target->gid) : 0;
}

static void build_command(const struct sudo_options *options, const struct unix_account *target,
                          struct strv *argv)
{
    const char *callers = options->is_su || options->is_login ? NULL : getenv("SHELL");

    if (options->uses_shell)
        strv_add(argv, options->shell ?: callers ?: target->shell);
    if (options->uses_shell && options->is_login)
        strv_add(argv, "-l");
    STRV_FOREACH (word, &options->words)
        strv_add(argv, word);
}

/* Returns a wait status. */
static int call(int server, const struct unix_account *target, const struct exec_spec *request)
{
    struct message message = {.value = (int)target->uid, .extra = (int)target->gid};
    struct mux_command command = {.passes_streams = true};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("cannot reach the sudo server");

    AUTO_FD int near = ends[0];
    int sent =
        channel_send(server, &message, (int[]){0, 1, 2, [SUDO_TRANSPORT] = ends[1]}, SUDO_FDS);
    close(ends[1]);
    if (sent < 0)
        return fail(NO_ROOM_FOR_PROCESS);

    int status = mux_client_run(near, near, request, &command);
    if (command.was_cut)
        return fail("the command was killed, or " NO_ROOM_FOR_PROCESS);
    if (command.declined)
        return fail("%s: %s", *request->argv,
                    command.declined == ENOENT ? "command not found" : strerror(command.declined));
    return status;
}

static int run(int server, const struct sudo_options *options, const struct unix_account *caller,
               const struct unix_account *target)
{
    AUTO_STRV struct strv argv = {0}, env = {0};
    struct rlimit processes = {RLIM_INFINITY};

    const char *directory =
        text_is(options->directory ?: "", "~") ? target->home : options->directory;
    if (directory && chdir(directory) < 0)
        return fail_errno("cannot enter %s", directory);
    if (!options->directory && options->is_login)
        (void)!chdir(target->home);
    build_command(options, target, &argv);
    sudo_environment(options, caller, target, &env);
    getrlimit(RLIMIT_NPROC, &processes);

    struct exec_spec request = exec_spec_inherit(argv.items);
    request.env = env.items;
    request.umask |= SUDO_UMASK;
    request.processes = processes.rlim_cur == RLIM_INFINITY ? 0 : processes.rlim_cur;

    int status = call(server, target, &request);
    if (status >= 0)
        mux_exit_like(status);
    return -1;
}

static int list(const struct sudo_options *options, const struct unix_account *caller)
{
    AUTO_FREE char *command = strv_join(&options->words, " ");

    if (options->words.count)
        puts(command);
    else
        printf("User %s may run the following commands on motte:\n"
               "    (ALL : ALL) NOPASSWD: ALL\n",
               caller->name);
    return 0;
}

static int act(const struct sudo_options *options)
{
    AUTO_FREE char *own = xformat("%u", getuid());
    AUTO_ACCOUNT struct unix_account caller = {0}, target = {0};

    if (options->action == SUDO_HELP || options->action == SUDO_VERSION)
        return fputs(options->action == SUDO_HELP ? usage : "motte's sudo " MOTTE_VERSION "\n",
                     stdout);

    bool has_accounts = account_find(own, &caller) == 0 && find_target(options, own, &target) == 0;
    AUTO_FD int server = connect_to_server(&target); /* whose error matters more */
    if (server < 0 || !has_accounts)
        return -1;
    if (options->action == SUDO_RUN)
        return run(server, options, &caller, &target);
    return options->action == SUDO_LIST ? list(options, &caller) : 0;
}

int sudo_main(const char *name, int argc, char **argv)
{
    AUTO_SUDO_OPTIONS struct sudo_options options = {0};

    /* A stream that is closed must not be taken by one of the descriptors that follow. */
    for (int fd = 0; fd >= 0 && fd <= STDERR_FILENO;)
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (sudo_options_parse(name, argc, argv, &options) == 0 && act(&options) >= 0)
        return 0;

    AUTO_FREE char *text = text_escape(error_text());
    fprintf(stderr, "%s: %s\n", name, text);
    return EXIT_FAILURE;
}
