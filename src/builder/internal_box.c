#include "builder/internal_box.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/os/spawn.h"

#include <poll.h>
#include <string.h>
#include <sys/mman.h>

#define NO_WORKSPACE "/.motte/internal"

enum { PROGRESS_MS = 100, DENIED_MAX = 4 };

int internal_policy(const json_t *sandbox, struct policy *policy)
{
    json_auto_t *document = json_pack("{sO}", "sandbox", sandbox);
    AUTO_FD int file = json_file(document);
    AUTO_STRV struct strv files = {0};

    if (file < 0)
        return fail_errno("cannot write a policy");
    strv_add(&files, fd_path(file).text);
    return policy_load(&(struct policy_request){NO_WORKSPACE, user_home(), &files}, policy);
}

/* In memory that the two processes share. */
struct internal_run {
    const struct internal_box *box;
    struct internal_result result;
    char error[ERROR_MAX];
};

static void list_denied(const json_t *denials, struct internal_result *result)
{
    AUTO_STRV struct strv hosts = {0};

    for (size_t i = 0; i < json_array_size(denials) && hosts.count < DENIED_MAX; i++)
        if (*json_word(json_array_get(denials, i), "host"))
            strv_add_once(&hosts, json_word(json_array_get(denials, i), "host"));

    AUTO_FREE char *list = strv_join(&hosts, ", ");
    snprintf(result->denied, sizeof result->denied, "%s", list);
}

static int supervise_internal(void *context)
{
    struct internal_run *shared = context;
    const struct internal_box *box = shared->box;
    const char *workspace = box->workspace ?: NO_WORKSPACE;
    const struct run_request request = {box->state,
                                        box->policy,
                                        workspace,
                                        box->directory ?: workspace,
                                        box->argv,
                                        .emulate = box->emulate,
                                        .withheld = box->withheld,
                                        .is_internal = true,
                                        .add_mounts = box->add_mounts,
                                        .mounts_context = box->context};
    AUTO_RUN struct run run = RUN_CLOSED;
    struct outcome outcome = {0};

    say_set_quiet(box->is_quiet || say_is_quiet());
    if (supervisor_run(&request, &run, &outcome) < 0)
        snprintf(shared->error, sizeof shared->error, "%s", error_text());
    memcpy(shared->result.run_id, run.id, sizeof run.id);
    list_denied(outcome.denials, &shared->result);
    memcpy(shared->result.failure, outcome.failure, sizeof outcome.failure);
    shared->result.status = outcome.status;
    return 0;
}

/* In a child, since a run takes over the standard streams and the signals of its process. */
static int run_in_child(struct internal_run *shared)
{
    const struct internal_box *box = shared->box;
    AUTO_FD int pidfd = -1;
    pid_t pid = spawn(&(struct spawn){.function = supervise_internal,
                                      .name = "motte",
                                      .context = shared,
                                      .fds = FDS(SPAWN_NULL, box->output, box->errors),
                                      .keep = FDS(box->state->fd)},
                      &pidfd);

    if (pid < 0)
        return -1;
    while (box->show_progress && poll(&(struct pollfd){pidfd, POLLIN}, 1, PROGRESS_MS) == 0)
        box->show_progress(box->context);

    int status = spawn_wait(pid);
    if (status != 0)
        return status < 0 ? -1 : fail("the box's supervisor ended with status %d", status);
    return *shared->error ? fail("%s", shared->error) : 0;
}

int internal_box_run(const struct internal_box *box, struct internal_result *result)
{
    struct internal_run *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (shared == MAP_FAILED)
        return fail_errno("cannot start a box");
    shared->box = box;

    int status = run_in_child(shared);
    *result = shared->result;
    munmap(shared, sizeof *shared);
    return status;
}
