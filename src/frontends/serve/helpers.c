#include "frontends/serve/helpers.h"

#include "frontends/serve/builds/store.h"
#include "frontends/serve/launcher.h"
#include "frontends/serve/retention.h"
#include "frontends/serve/server.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/spawn.h"

#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

enum { RETENTION_BACKLOG = 1 << 20 };

struct server_helper {
    void (*main)(int fd);
    int fd;
};

/* Builds and MCP calls would die with it, and must outlast a reload. */
static int be_helper(void *context)
{
    const struct server_helper *helper = context;

    helper->main(helper->fd);
    while (wait(NULL) > 0)
        continue;
    return 0;
}

/* Takes both ends, and returns the first. */
static int fork_helper(const char *name, void (*helper_main)(int fd), int ours, int theirs,
                       bool as_sibling)
{
    AUTO_FD int kept = ours, given = theirs;

    if (kept < 0 || spawn(&(struct spawn){.function = be_helper,
                                          .name = name,
                                          .clone_flags = as_sibling ? CLONE_PARENT : 0,
                                          .context = &(struct server_helper){helper_main, given},
                                          .fds = FDS_STANDARD,
                                          .keep = FDS(server.state.fd, given),
                                          .outlives_parent = true},
                          NULL) < 0)
        return fail_errno("cannot start %s", name);
    return take_fd(&kept);
}

static int start_on_channel(const char *name, void (*helper_main)(int fd), bool as_sibling)
{
    int ours = -1, theirs = -1;

    channel_pair(&ours, &theirs);
    return fork_helper(name, helper_main, ours, theirs, as_sibling);
}

int helpers_start_one(const char *name, void (*helper_main)(int channel))
{
    return start_on_channel(name, helper_main, false);
}

int helpers_start_configured(struct configured_helpers *channels, bool as_siblings)
{
    int ended[2] = {-1, -1};

    *channels = (struct configured_helpers){-1, -1, -1};
    if ((channels->launcher = start_on_channel("motte-launcher", launcher_main, as_siblings)) < 0 ||
        (channels->template_store =
             start_on_channel("motte-templates", template_store_main, as_siblings)) < 0)
        return -1;
    if (pipe2(ended, O_CLOEXEC) == 0) {
        fcntl(ended[1], F_SETFL, O_NONBLOCK);
        fcntl(ended[1], F_SETPIPE_SZ, RETENTION_BACKLOG);
    }
    fcntl(channels->launcher, F_SETFL, O_NONBLOCK);
    return channels->retention =
               fork_helper("motte-retention", retention_main, ended[1], ended[0], as_siblings);
}

void helpers_close_configured(struct configured_helpers *channels)
{
    fd_close(&channels->launcher);
    fd_close(&channels->template_store);
    fd_close(&channels->retention);
}

static int serve_own_request(void *context __attribute__((unused)), const struct run *run,
                             const struct message *request, int *fd)
{
    if (request->type == SERVER_OPEN_RECORD)
        return (*fd = open_beneath(run->fd, RECORD_FILE, O_RDONLY, 0)) < 0
                   ? fail_errno("cannot open the record")
                   : 0;
    if (request->type != SERVER_MARK_RUN)
        return fail("the request to the connector is damaged");
    retention_mark(request->text, run->fd);
    return 0;
}

static void connector_main(int channel)
{
    struct connector connector = {channel, NULL, &server.state, server.box_prefix,
                                  serve_own_request};

    environment_wipe();
    while (connector_serve(&connector, -1, -1) == CONNECTOR_HANDLED)
        continue;
}

int helpers_start_connector(void)
{
    return helpers_start_one("motte-connector", connector_main);
}

int helpers_end_with_stdin(void)
{
    return fcntl(STDIN_FILENO, F_SETOWN, getpid()) < 0 ||
                   fcntl(STDIN_FILENO, F_SETSIG, SIGKILL) < 0 ||
                   fcntl(STDIN_FILENO, F_SETFL, O_ASYNC | O_NONBLOCK) < 0 ||
                   read(STDIN_FILENO, &(char){0}, 1) == 0
               ? -1
               : 0;
}

void helpers_answer_requests(int channel, request_handler *handle)
{
    for (;;) {
        AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX] = {-1, -1, -1, -1};
        AUTO_FD int answer = -1;
        struct message request, reply = {0};

        if (channel_receive(channel, &request, fds) <= 0)
            return;
        if ((reply.type = handle(&request, fds, &reply, &answer) < 0))
            snprintf(reply.text, sizeof reply.text, "%s", error_text());
        if (channel_send(channel, &reply, &answer, answer >= 0) < 0)
            channel_send(channel, &reply, NULL, 0); /* too many descriptors may be in flight */
    }
}
