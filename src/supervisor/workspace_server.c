#include "supervisor/workspace_server.h"

#include "boundary/container/live_change.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/os/spawn.h"
#include "supervisor/notices.h"
#include "supervisor/plan/secrets.h"
#include "workspace/sync/request.h"
#include "workspace/sync/server.h"

#include <linux/magic.h>
#include <sys/socket.h>
#include <sys/vfs.h>

enum { LOOK_EVERY_MS = 1000, LIVE_DELAY_MS = 50, RESTART_MS = 60 * 1000 };

struct workspace_start {
    const struct box *box;
    struct workspace_server server;
};

static bool is_live(const struct workspace_child *child)
{
    return child->box->plan->policy->inputs == INPUTS_LIVE;
}

static void look_again_in(struct workspace_child *child, int ms)
{
    child->look_ns = clock_ns() + (int64_t)ms * NS_PER_MS;
}

int workspace_child_open(struct workspace_child *child)
{
    const struct box_plan *plan = child->box->plan;

    if (!plan->workspace->tree_count || !plan->workspace->trees->upper)
        return 0;
    look_again_in(child, is_live(child) ? LIVE_DELAY_MS : LOOK_EVERY_MS);
    child->listener =
        socket_listen_at(plan->context->run->fd, RUN_WORKSPACE_SOCKET, SOCK_SEQPACKET);
    return child->listener < 0 ? fail_errno("cannot make the socket for checkpoints") : 0;
}

/* -1 if the box has ended. */
static int open_root(const struct box *box, const struct workspace_tree *tree)
{
    struct statfs system;

    if (!tree->work) /* a real copy */
        return open(tree->upper, O_PATH | O_DIRECTORY | O_CLOEXEC);

    AUTO_FD int root = box->container.pid > 0
                           ? live_open_mount(&box->container, &(struct mount){.path = tree->path})
                           : -1;
    return fstatfs(root, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC ? take_fd(&root)
                                                                                 : -1;
}

static int be_server(void *context)
{
    struct workspace_start *start = context;
    const struct workspace *workspace = start->box->plan->workspace;
    sigset_t broken_pipe;

    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    sigprocmask(SIG_SETMASK, &broken_pipe, NULL);
    say_set_quiet(false);
    for (size_t i = 0; i < workspace->tree_count; i++)
        start->server.roots[i] = open_root(start->box, &workspace->trees[i]);
    return workspace_serve(&start->server);
}

static int make_secrets_file(const struct run_context *context)
{
    struct known_secrets secrets = secrets_list(context);
    AUTO_FREE void *listed = secrets.items;
    AUTO_STRV struct strv words = {0};

    FOREACH (each, &secrets) {
        strv_add(&words, each->name);
        strv_add(&words, each->value);
        strv_add(&words, each->placeholder ?: "");
    }

    char *const none[] = {NULL};
    return strings_file("", 0, words.items ?: none, none);
}

/* It outlives a killed supervisor by its last exchange, and recovery waits for that by `hold`. */
static int spawn_server(struct workspace_child *child)
{
    const struct box *box = child->box;
    const struct run_context *context = box->plan->context;
    bool has_own_user = caps_of(context->policy)->has_namespaces;
    AUTO_RUN struct run run = RUN_CLOSED; /* opened again, so that it does not share the lock */
    AUTO_FD int secrets = make_secrets_file(context), theirs = -1;

    if (secrets < 0 || channel_pair(&child->channel, &theirs) < 0)
        return fail_errno("cannot make a channel");
    if (run_open(context->state, context->run->id, &run) < 0)
        return -1;

    struct workspace_start start = {box,
                                    {context->state,
                                     &run,
                                     context->policy,
                                     box->plan->workspace->grants,
                                     child->listener,
                                     theirs,
                                     secrets,
                                     box->container.pid,
                                     has_own_user ? context->identity.host_uid : geteuid(),
                                     has_own_user ? context->identity.host_gid : getegid(),
                                     {-1, -1},
                                     caps_of(context->policy)->keeps_files_open}};
    child->pid =
        spawn(&(struct spawn){.function = be_server,
                              .name = "motte-workspace",
                              .context = &start,
                              .fds = FDS_NULL,
                              .keep = FDS(context->state->fd, run.fd, child->listener, theirs,
                                          secrets, context->hold, box->container.pidfd,
                                          box->container.handles[HANDLE_ROOT]),
                              .dir = "/",
                              .group = GROUP_NEW_SESSION,
                              .outlives_parent = true},
              NULL);
    return child->pid < 0 ? -1 : 0;
}

void workspace_child_start(struct workspace_child *child)
{
    if (child->listener < 0 || child->channel >= 0 || spawn_server(child) == 0)
        return;
    notice("cannot follow the box's files: %s", error_text());
    fd_close(&child->channel);
    look_again_in(child, RESTART_MS);
}

/* A client that finds no server there must not keep this process busy. */
static int on_client(void *context, const struct pollfd *wait)
{
    struct workspace_child *child = context;

    workspace_child_start(child);
    if (child->channel < 0)
        close(accept4(wait->fd, NULL, NULL, SOCK_CLOEXEC));
    return 0;
}

static int on_message(void *context, const struct pollfd *wait __attribute__((unused)))
{
    struct workspace_child *child = context;
    struct message message;

    if (channel_receive(child->channel, &message, NULL) <= 0) {
        fd_close(&child->channel);
        if (spawn_wait(child->pid) ==
            EXIT_ERROR) /* or that client would start it again and again */
            close(accept4(child->listener, NULL, NULL, SOCK_CLOEXEC));
        look_again_in(child, LOOK_EVERY_MS);
    } else if (message.type == WORKSPACE_NOTICE)
        notice("%s", message.text);
    else
        return record_add(child->box->plan->context->record, SOURCE_SUPERVISOR, "workspace",
                          json_loads(message.text, 0, NULL));
    return 0;
}

static bool is_needed(const struct workspace_child *child)
{
    return is_live(child) || workspace_is_touched(child->box->plan->context->run);
}

void workspace_child_watch(struct workspace_child *child, struct poller *poller)
{
    if (child->listener >= 0 && child->channel < 0 && clock_ns() >= child->look_ns) {
        look_again_in(child, LOOK_EVERY_MS);
        if (is_needed(child))
            workspace_child_start(child);
    }
    poller_add(poller, child->channel, POLLIN, on_message, child);
    if (child->listener < 0 || child->channel >= 0)
        return;
    poller_add(poller, child->listener, POLLIN, on_client, child);
    if (!child->box->is_frozen)
        poller_deadline(poller, child->look_ns);
}

int workspace_child_finish(struct workspace_child *child)
{
    const struct run *run = child->box->plan->context->run;
    int result = 0;

    if (child->listener < 0)
        return 0;
    unlinkat(run->fd, RUN_WORKSPACE_SOCKET, 0);
    if (is_live(child) && workspace_is_touched(run))
        workspace_child_start(child);
    shutdown(child->channel, SHUT_WR);
    while (child->channel >= 0)
        result |= on_message(child, NULL);
    fd_close(&child->listener);
    return result;
}
