#include "supervisor/daemon/run.h"

#include "boundary/boundary.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "lib/proto/daemon.h"
#include "lib/proto/exec_server.h"
#include "supervisor/conclude.h"
#include "supervisor/plan/plan.h"
#include "workspace/changeset/changeset.h"
#include "workspace/sync/request.h"

#include <sys/file.h>
#include <sys/wait.h>

struct supervisor_start {
    struct run_request request;
    bool quiet;
};

static int be_supervisor(void *context)
{
    struct supervisor_start *start = context;
    struct run_request *request = &start->request;
    /* Without mounts, the program is at its own place. */
    AUTO_FREE char *guest = !caps_of(request->policy)->has_namespaces ? own_program("motte-guest")
                                                                      : xstrdup(GUEST_PATH);
    char *const argv[] = {guest, (char[]){EXEC_SERVER_OPTION}, NULL};
    AUTO_RUN struct run run = RUN_CLOSED;
    struct outcome outcome = {0};
    sigset_t blocked;

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGPIPE); /* the run is to be completed even if the daemon is killed */
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    say_set_quiet(start->quiet);
    request->argv = argv;
    if (!guest || supervisor_run(request, &run, &outcome) < 0)
        return say_error();
    return outcome.status;
}

int daemon_run_start(struct daemon_run *current, struct run_request request,
                     const struct long_lived_box *box, const json_t *saved)
{
    AUTO_FD int folder = box ? open_beneath(box->fd, "", O_RDONLY | O_DIRECTORY, 0) : -1;
    struct lasting_box lasting = {request.name, folder, saved};
    bool quiet = !box && say_is_quiet();
    AUTO_FD int lifetime_fd = -1, transport = -1, errors = -1;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0) {
        current->transport = ends[0];
        transport = ends[1];
    }
    if (transport >= 0 && pipe2(ends, O_CLOEXEC) == 0) {
        current->errors = ends[0];
        errors = ends[1];
    }
    if (errors < 0 || fcntl(current->errors, F_SETFL, O_NONBLOCK) < 0 ||
        channel_pair(&current->lifetime_fd, &lifetime_fd) < 0 ||
        (box && TEMP_FAILURE_RETRY(flock(folder, LOCK_SH)) < 0))
        return fail_errno("cannot start the box");
    request.lifetime_fd = lifetime_fd;
    request.lasting = box ? &lasting : NULL;
    /* The daemon's descriptors must not keep its lock, or its clients, waiting for this process. */
    current->pid = spawn(&(struct spawn){.function = be_supervisor,
                                         .name = "motte",
                                         .context = &(struct supervisor_start){request, quiet},
                                         .fds = FDS(transport, transport, errors),
                                         .keep = FDS(lifetime_fd, folder, request.state->fd,
                                                     request.from ? request.from->fd : -1),
                                         .group = GROUP_NEW_SESSION,
                                         .outlives_parent = true},
                         &current->pidfd);
    return current->pid < 0 ? fail_context("cannot start the box") : 0;
}

int daemon_run_receive(struct daemon_run *current, const struct state *state)
{
    struct message message;

    if (channel_receive(current->lifetime_fd, &message, NULL) <= 0) {
        fd_close(&current->lifetime_fd);
        return 0;
    }
    if (message.type == RUN_STARTED)
        return run_open(state, message.text, &current->run);
    current->freeze = message.type == RUN_FROZEN ? FREEZE_DONE : FREEZE_NONE;
    current->flags = message.value;
    return message.type == RUN_FROZEN ? 0 : fail_softly("%s", message.text);
}

void daemon_run_freeze(struct daemon_run *current, bool saves_memory)
{
    channel_send_value(current->lifetime_fd, RUN_FREEZE, saves_memory);
    current->freeze = FREEZE_ASKED;
}

void daemon_run_thaw(struct daemon_run *current)
{
    channel_send_value(current->lifetime_fd, RUN_THAW, 0);
    current->freeze = FREEZE_NONE;
    current->flags = 0;
}

void daemon_run_record(const struct daemon_run *current, const char *verb, json_t *fields)
{
    json_auto_t *all = json_pack("{ss so}", "action", verb, "id",
                                 json_sprintf("%08x%04x", arc4random(), arc4random() & UINT16_MAX));
    struct message message = {RUN_RECORD};

    json_object_update_new(all, fields);
    if (json_dumpb(all, message.text, sizeof message.text - 1, JSON_COMPACT) < sizeof message.text)
        channel_send(current->lifetime_fd, &message, NULL, 0);
}

int daemon_run_reap(struct daemon_run *current, const struct state *state)
{
    int status = 0;

    waitpid(current->pid, &status, 0);
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    if (current->run.fd >= 0 && run_recover(state, &current->run) < 0)
        return -1;
    return fail("the box's supervisor was killed");
}

void daemon_run_close(struct daemon_run *current)
{
    fd_close(&current->pidfd);
    fd_close(&current->lifetime_fd);
    fd_close(&current->transport);
    fd_close(&current->errors);
    run_close(&current->run);
    *current = (struct daemon_run)DAEMON_RUN_CLOSED;
}

int saved_open_last_run(const struct state *state, const json_t *saved, struct run *last)
{
    if (run_open(state, json_word(saved, "run"), last) < 0)
        return errno == ENOENT ? 0 : -1;
    if (run_recover(state, last) < 0 || run_read_end(last) < 0)
        return -1;
    if (last->end && !(run_has_copy(last) && changeset_exists(last))) {
        run_close(last);
        return 0;
    }
    return run_lock(last);
}

void saved_restore_narrowing(const json_t *saved, struct policy *policy)
{
    const json_t *narrowing = json_object_get(saved, "narrowing");

    if (!narrowing || !policy->narrowing)
        return;
    json_decref(policy->narrowing);
    policy->narrowing = allocated(json_deep_copy(narrowing));
    policy->is_narrowed = json_object_get(narrowing, "allow");
}

void saved_restore_image(const json_t *saved, struct policy *policy)
{
    if (!*json_word(saved, "image"))
        return;
    free(policy->setup.built);
    policy->setup.built = xstrdup(json_word(saved, "image"));
}
