#include "supervisor/pause.h"

#include "box/scratch.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/process_tree.h"
#include "lib/proto/daemon.h"
#include "state/saved.h"
#include "supervisor/network/gateway_config.h"
#include "supervisor/plan/saved.h"

#include <sys/param.h>

enum { FLUSH_S = 300 };

static const struct run_context *context_of(const struct pause *pause)
{
    return pause->box->plan->context;
}

static bool can_be_saved(const struct pause *pause)
{
    return pause->box->plan->mounts.is_lasting;
}

/* What is saved */

/* One that was given for a time ends with the run. */
static json_t *describe_grants(const struct grants *grants)
{
    json_t *list = json_array();

    FOREACH (grant, grants)
        if (grant->until_ns == INT64_MAX)
            json_array_append_new(list, json_pack("{so sb}", access_name(grant->access.kind),
                                                  json_bytes(grant->access.target), "tunnel",
                                                  grant->access.tunnel));
    return list;
}

static json_t *describe_time_left(const struct pause *pause)
{
    const struct events *events = &pause->box->events;
    double limit = events->limits->of[LIMIT_WALL_CLOCK].value;
    int64_t now_ns = pause->phase ? pause->since_ns : events->used.ended_ns;
    double used = (double)(now_ns - events->used.started_ns - pause->frozen_ns) / NS_PER_S;

    return limit > 0 ? json_real(MAX(limit - used, 0.001)) : NULL;
}

static int save(struct pause *pause)
{
    const struct run_context *context = context_of(pause);
    const struct mount_plan *mounts = &pause->box->plan->mounts;
    struct run_totals totals =
        context->counters < 0 ? (struct run_totals){0} : gateway_counters_read(context->counters);
    json_auto_t *saved = json_pack(
        "{si ss ss ss so ss* so so sb sO so so* sO* sO*}", "version", SAVED_FORMAT, "box",
        context->lasting->name, "run", context->run->id, "boundary",
        boundary_name(context->policy->boundary), "workspace", json_bytes(context->workspace),
        "image", mounts->image ? mounts->image->digest : NULL, "hide",
        json_bytes_list(context->policy->hide.items), "places", saved_describe_places(mounts),
        "untrusted", (bool)totals.has_read_untrusted, "revoked", pause->revoked, "grants",
        describe_grants(pause->grants), "left_s", describe_time_left(pause), "guest",
        pause->box->plan->boundary.guest, "narrowing", context->policy->narrowing);

    if (json_equal(saved, pause->saved))
        return 0;
    if (json_write_at(context->lasting->fd, SAVED_INFO, saved) < 0)
        return -1;
    json_decref(pause->saved);
    pause->saved = json_deep_copy(saved);
    return 0;
}

static int restore_grant(const struct pause *pause, const json_t *saved)
{
    struct grants *grants = pause->grants;
    AUTO_ACCESS struct access access = access_from_json(saved);
    struct port_map map =
        access.kind == ACCESS_PUBLISH ? policy_port(access.target) : (struct port_map){0};

    access.tunnel = json_is_true(json_object_get(saved, "tunnel"));

    int result = access.kind == ACCESS_PUBLISH
                     ? grants_publish(grants, &map, FOR_THE_RUN, "resume")
                     : grants_give(grants, access, true, FOR_THE_RUN, "resume");
    if (result > 0)
        say_problem("%s is no longer granted: %s", access.target, error_text());
    return result;
}

int pause_restore_grants(struct pause *pause)
{
    const struct lasting_box *box = context_of(pause)->lasting;
    json_t *each;
    size_t i;

    json_array_foreach (json_object_get(box ? box->saved : NULL, "revoked"), i, each) {
        AUTO_ACCESS struct access access = access_from_json(each);

        if (grants_revoke(pause->grants, access, "resume") < 0)
            return -1;
        json_array_append(pause->revoked, each);
    }
    json_array_foreach (json_object_get(box ? box->saved : NULL, "grants"), i, each)
        if (restore_grant(pause, each) < 0)
            return -1;
    return 0;
}

json_t *pause_describe_parent(const struct lasting_box *box, bool has_memory)
{
    const json_t *saved = box ? box->saved : NULL;

    return !saved
               ? NULL
               : json_pack("{ss ss ss ss* sb sb}", "how",
                           json_object_get(saved, "created") ? "snapshot" : "resume", "box",
                           json_word(saved, "box"), "run", json_word(saved, "run"), "snapshot",
                           json_string_value(json_object_get(saved, "name")), "memory", has_memory,
                           "untrusted", json_is_true(json_object_get(saved, "untrusted")));
}

/* Whether the box is idle */

static bool runs_only_servers(pid_t first, bool has_sudo)
{
    AUTO_FREE char *init = xformat("/proc/%d/exe", first);
    AUTO_STRV struct strv pids = {0};
    struct stat own, other;

    process_descendants(first, &pids);
    if (pids.count > 1U + has_sudo || stat(init, &own) < 0)
        return false;
    STRV_FOREACH (pid, &pids) {
        AUTO_FREE char *program = xformat("/proc/%s/exe", pid);

        if (stat(program, &other) < 0 || other.st_dev != own.st_dev || other.st_ino != own.st_ino)
            return false;
    }
    return true;
}

static bool has_files_in_memory(const struct mount_plan *mounts, int tmpfs)
{
    FOREACH (mount, mounts) {
        bool is_in_memory = mount->kind == MOUNT_SCRATCH && !scratch_is_on_disk(mounts, mount);
        AUTO_FREE char *name = is_in_memory ? scratch_name(mounts, mount) : NULL;
        AUTO_STRV struct strv names = {0};

        if (name && (list_dir(tmpfs, name, &names) < 0 || names.count))
            return true;
    }
    return false;
}

/* Whether a new run on the same files would have all that this one has. */
static bool is_idle(const struct pause *pause)
{
    const struct box *box = pause->box;
    const struct policy *policy = box->plan->policy;

    return can_be_saved(pause) && caps_of(policy)->has_namespaces && !pause->calls->count &&
           !inputs_is_copy(policy->inputs) && !pause->grants->count && !policy->publish.count &&
           !policy->logins.count && !policy->limits.upload_mb && !policy->limits.disk_mb &&
           runs_only_servers(box->container.pid, policy->root) &&
           !has_files_in_memory(&box->plan->mounts, box->container.handles[HANDLE_SCRATCH]);
}

/* Freezing */

static void reply(const struct pause *pause, enum run_message type, int value, const char *text)
{
    struct message message = {(int)type, value};

    snprintf(message.text, sizeof message.text, "%s", text);
    channel_send(pause->daemon, &message, NULL, 0);
}

/* The launcher may have been taken over, so this does not wait for it. */
static bool tell_guest(int machine, enum machine_message type, int fd)
{
    return machine >= 0 && poll(&(struct pollfd){machine, POLLOUT}, 1, 0) > 0 &&
           channel_send(machine, &(struct message){(int)type}, &fd, fd >= 0) == 0;
}

/* This comes before the guest runs, since it then changes the disk that goes with that memory. */
static int drop_memory(const struct pause *pause)
{
    if (can_be_saved(pause) && unlinkat(context_of(pause)->lasting->fd, SAVED_MEMORY, 0) < 0 &&
        errno != ENOENT)
        return fail_errno("cannot remove the box's saved memory");
    return 0;
}

static int greet_launcher(struct pause *pause)
{
    const struct boundary_plan *boundary = &pause->box->plan->boundary;
    AUTO_FD int memory = boundary->restores_memory ? open_beneath(context_of(pause)->lasting->fd,
                                                                  SAVED_MEMORY, O_RDONLY, 0)
                                                   : -1;

    pause->has_greeted = true;
    if (boundary->restores_memory && memory < 0)
        return fail_errno("cannot open the box's saved memory");
    if (drop_memory(pause) < 0)
        return -1;
    if (boundary->guest)
        tell_guest(pause->box->fds.machine, MACHINE_BEGIN, memory);
    return 0;
}

/* saved.json goes first: it would not tell what the box reads from now on. */
static int let_go(struct pause *pause)
{
    struct box *box = pause->box;

    if (pause->saved && unlinkat(context_of(pause)->lasting->fd, SAVED_INFO, 0) < 0 &&
        errno != ENOENT)
        return fail_errno("cannot resume the box");
    if (drop_memory(pause) < 0)
        return -1;
    fd_close(&pause->memory);
    json_decref(take(&pause->saved));
    channel_send_value(box->watchdog.channel, WATCHDOG_FROZEN, false);
    freezer_release(&pause->freezer);
    tell_guest(box->fds.machine, MACHINE_THAW, -1);
    pause->frozen_ns += clock_ns() - pause->since_ns;
    pause->phase = PAUSE_NONE;
    box->is_frozen = false;
    return 0;
}

/* With the pending error. The box goes on. */
static int give_up(struct pause *pause)
{
    AUTO_FREE char *error = xstrdup(error_text());

    if (let_go(pause) < 0)
        return -1;
    reply(pause, RUN_NOT_FROZEN, 0, error);
    return 0;
}

static int start_freezer(struct pause *pause)
{
    pid_t ancestors[1 + CALLS_MAX] = {pause->box->container.pid};
    size_t count = 1;

    for (size_t i = 0; pause->calls->items && i < CALLS_MAX; i++)
        if (pause->calls->items[i].runner > 0)
            ancestors[count++] = pause->calls->items[i].runner;
    pause->phase = PAUSE_FREEZING;
    return freezer_start(&pause->freezer, ancestors, count) < 0 ? give_up(pause) : 0;
}

static int on_freezer(void *context, const struct pollfd *wait)
{
    struct pause *pause = context;
    struct message message;

    if (channel_receive(wait->fd, &message, NULL) <= 0)
        return fail("the process that holds the box frozen was killed, so the box was stopped");
    if (!message.value) {
        (void)fail("some of the box's processes do not stop");
        return give_up(pause);
    }
    pause->phase = PAUSE_SETTLING;
    return 0;
}

/* The box's init is not frozen, and finishes the copy-up of a folder that was being renamed. */
static bool is_copying_up(const struct pause *pause)
{
    AUTO_STRV struct strv notes = {0};

    list_dir(context_of(pause)->run->fd, RUN_COPY_UPS, &notes);
    return notes.count;
}

static int become_frozen(struct pause *pause)
{
    struct box *box = pause->box;

    if (can_be_saved(pause) && save(pause) < 0)
        return give_up(pause);
    channel_send_value(box->watchdog.channel, WATCHDOG_FROZEN, true);
    pause->phase = PAUSE_FROZEN;
    box->is_frozen = true;
    reply(pause, RUN_FROZEN,
          (can_be_saved(pause) ? RUN_IS_SAVED : 0) | (is_idle(pause) ? RUN_IS_IDLE : 0), "");
    return 0;
}

static int on_daemon(void *context, const struct pollfd *wait)
{
    struct pause *pause = context;
    struct box *box = pause->box;
    struct message message;
    bool is_gone = channel_receive(wait->fd, &message, NULL) <= 0;

    if (is_gone || message.type == RUN_END) {
        pause->was_ended = true;
        return box->events.has_exited ? 0 : events_exit(&box->events, is_gone ? SIGKILL : 0, 0);
    }
    if (message.type == RUN_RECORD)
        return box_catch_up(box)
                   ?: record_add(context_of(pause)->record, SOURCE_SUPERVISOR, "action",
                                 json_loads(message.text, 0, NULL));
    if (message.type == RUN_THAW)
        return let_go(pause);
    pause->phase = PAUSE_FLUSHING;
    pause->since_ns = clock_ns();
    if (message.value && box->plan->boundary.guest &&
        (pause->memory = openat(context_of(pause)->lasting->fd, ".",
                                O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600)) < 0)
        say_problem("the guest's memory is not saved: %s", strerror(errno));
    pause->flushes += tell_guest(box->fds.machine, MACHINE_FREEZE, pause->memory);
    return caps_of(box->plan->policy)->boots_guest ? 0 : start_freezer(pause);
}

static int on_machine(void *context, const struct pollfd *wait)
{
    struct pause *pause = context;
    struct message message;

    if (channel_receive(wait->fd, &message, NULL) <= 0)
        fd_close(&pause->box->fds.machine);
    /* An answer to a pause that was given up is about another file. */
    if (message.type != MACHINE_FLUSHED || !pause->flushes || --pause->flushes ||
        pause->phase != PAUSE_FLUSHING)
        return 0;

    AUTO_FD int memory = take_fd(&pause->memory);
    if (memory >= 0 && message.value &&
        linkat(AT_FDCWD, fd_path(memory).text, context_of(pause)->lasting->fd, SAVED_MEMORY,
               AT_SYMLINK_FOLLOW) < 0)
        say_problem("the guest's memory is not saved: %s", strerror(errno));
    if (memory >= 0 && !message.value)
        say_problem("the guest's memory is not saved: %s", message.text);
    return start_freezer(pause);
}

static int advance(struct pause *pause, struct poller *poller)
{
    int64_t end_ns = pause->since_ns + (int64_t)FLUSH_S * NS_PER_S;

    if (pause->phase == PAUSE_SETTLING && !is_copying_up(pause))
        return become_frozen(pause);
    if (pause->phase == PAUSE_FROZEN) /* a grant may have changed */
        return can_be_saved(pause) ? save(pause) : 0;
    if (pause->phase == PAUSE_NONE || pause->phase == PAUSE_FREEZING)
        return 0;
    poller_deadline(poller, end_ns);
    if (clock_ns() < end_ns)
        return 0;
    (void)fail("the box has not finished writing its files after %d s", FLUSH_S);
    return give_up(pause);
}

int pause_watch(struct pause *pause, struct poller *poller)
{
    if (pause->daemon < 0)
        return 0;
    if ((pause->box->fds.machine >= 0 && !pause->has_greeted && greet_launcher(pause) < 0) ||
        advance(pause, poller) < 0)
        return -1;
    if (pause->freezer.pid)
        poller_add(poller, pause->freezer.channel, POLLIN, on_freezer, pause);
    poller_add(poller, pause->box->fds.machine, POLLIN, on_machine, pause);
    poller_add(poller, pause->daemon, POLLIN, on_daemon, pause);
    return 0;
}

/* The end */

void pause_release(struct pause *pause)
{
    freezer_release(&pause->freezer);
}

int pause_finish(struct pause *pause)
{
    const struct outcome *outcome = &pause->box->events.outcome;
    bool was_out_of_memory = !pause->was_ended && outcome->status && outcome->limit &&
                             text_is(outcome->limit, limit_name(LIMIT_MEMORY));

    return can_be_saved(pause) && (pause->saved || was_out_of_memory) ? save(pause) : 0;
}

void pause_free(struct pause *pause)
{
    pause_release(pause);
    fd_close(&pause->memory);
    json_decref(take(&pause->saved));
    json_decref(take(&pause->revoked));
}
