#include "state/run.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <sys/file.h>
#include <sys/random.h>

static bool is_id(const char *text)
{
    return strlen(text) == RUN_ID_LENGTH && strspn(text, "0123456789abcdef") == RUN_ID_LENGTH;
}

char *run_folder(const char *id)
{
    AUTO_FREE char *own = xstrndup(id, strcspn(id, "@"));
    const char *name = text_after(id + strlen(own), "@");

    if (!is_id(own) || strlen(id) >= RUN_ID_SIZE || (name && (!*name || strpbrk(name, "./"))))
        return NULL;
    return name ? xformat("runs/%s/" RUN_CHECKPOINTS "/" RUN_DERIVED "/%s", own, name)
                : xformat("runs/%s", id);
}

int run_create(const struct state *state, const char *workspace, struct run *run)
{
    char seed[16];
    AUTO_FD int runs = make_beneath(state->fd, "runs", 0700);

    if (runs < 0 || getrandom(seed, sizeof seed, 0) < 0)
        return fail_errno("cannot make a run in %s", state->path);
    snprintf(run->id, sizeof run->id, "%.*s", RUN_ID_LENGTH, hash_bytes(seed, sizeof seed).hex);
    if (mkdirat(runs, run->id, 0700) < 0 ||
        (run->fd = open_beneath(runs, run->id, O_RDONLY | O_DIRECTORY, 0)) < 0 ||
        flock(run->fd, LOCK_EX) < 0)
        return fail_errno("cannot make a run in %s", state->path);
    run->workspace = xstrdup(workspace);
    return 0;
}

int run_describe(struct run *run, json_t *info)
{
    json_object_set_new(info, "version", json_integer(RUN_FORMAT));
    json_object_set_new(info, "id", json_string(run->id));
    json_object_set_new(info, "started", json_string(clock_stamp().text));
    json_object_set_new(info, "workspace", json_bytes(run->workspace));
    run->info = json_incref(info);
    return json_write_at(run->fd, "run.json", info);
}

int run_read_end(struct run *run)
{
    if (run->end || json_read_at(run->fd, "end.json", RUN_FORMAT, &run->end) == 0 ||
        errno == ENOENT)
        return 0;
    return fail_context("run %s", run->id);
}

int run_open(const struct state *state, const char *id, struct run *run)
{
    AUTO_RUN struct run opened = RUN_CLOSED;
    AUTO_FREE char *path = run_folder(id);

    errno = ENOENT;
    if (!path || (opened.fd = open_beneath(state->fd, path, O_RDONLY | O_DIRECTORY, 0)) < 0)
        return fail_errno("cannot open run %s", id);
    snprintf(opened.id, sizeof opened.id, "%s", id);
    if (json_read_at(opened.fd, "run.json", RUN_FORMAT, &opened.info) < 0)
        return fail_context("run %s", id);
    opened.workspace = json_to_bytes(json_object_get(opened.info, "workspace"));
    errno = EBADMSG;
    if (!opened.workspace)
        return fail("run %s: run.json is damaged: it names no workspace", id);
    if (run_read_end(&opened) < 0)
        return -1;
    *run = opened;
    opened = (struct run)RUN_CLOSED;
    return 0;
}

int run_list(const struct state *state, struct strv *ids)
{
    AUTO_STRV struct strv names = {0};

    if (list_dir(state->fd, "runs", &names) < 0 && errno != ENOENT)
        return fail_errno("cannot list the runs in %s", state->path);
    STRV_FOREACH (name, &names)
        if (is_id(name))
            strv_add(ids, name);
    return 0;
}

/*
 * The latest of the box `name` if that is given, and else of `workspace`; or NULL. It skips `but`.
 */
static const char *latest_of(const struct state *state, const struct strv *ids,
                             const char *workspace, const char *name, const char *but)
{
    AUTO_FREE char *latest = xstrdup("");
    const char *found = NULL;

    STRV_FOREACH (id, ids) {
        AUTO_RUN struct run other = RUN_CLOSED;

        if (text_is(id, but) || run_open(state, id, &other) < 0 ||
            json_object_get(other.info, "internal") ||
            !text_is(name ? json_word(other.info, "box") : other.workspace, name ?: workspace) ||
            strcmp(json_word(other.info, "started"), latest) < 0)
            continue;
        free(latest);
        latest = xstrdup(json_word(other.info, "started"));
        found = id;
    }
    return found;
}

int run_find(const struct state *state, const char *name, const char *workspace, struct run *run)
{
    AUTO_STRV struct strv ids = {0};
    const char *found = NULL;

    if (run_list(state, &ids) < 0)
        return -1;
    bool is_last = text_is(name, "last");
    if (*name && !strv_has(&ids, name) &&
        (found = latest_of(state, &ids, workspace, is_last ? NULL : name, "")))
        return run_open(state, found, run);
    if (is_last)
        return fail("nothing has run in %s yet; `motte runs --all` lists the runs of other folders",
                    workspace);
    STRV_FOREACH (id, &ids) {
        if (!*name || strncasecmp(id, name, strlen(name)) != 0)
            continue;
        if (found)
            return fail("'%s' matches both %s and %s; give a longer prefix of the id", name, found,
                        id);
        found = id;
    }
    if (!found)
        return fail("there is no run '%s'; `motte runs` lists them", name);
    return run_open(state, found, run);
}

char *run_other_of_box(const struct state *state, const struct run *run)
{
    AUTO_STRV struct strv ids = {0};
    const char *other = run_list(state, &ids) < 0 ? NULL
                                                  : latest_of(state, &ids, run->workspace,
                                                              json_word(run->info, "box"), run->id);

    return other ? xstrdup(other) : NULL;
}

char *run_workspace_around(const struct state *state, const char *folder)
{
    AUTO_STRV struct strv ids = {0};
    size_t longest = 0;

    (void)run_list(state, &ids); /* run_find reports that */
    STRV_FOREACH (id, &ids) {
        AUTO_RUN struct run run = RUN_CLOSED;

        if (run_open(state, id, &run) < 0)
            continue;
        if (text_is(run.workspace, folder))
            return xstrdup(folder);
        if (path_within(folder, run.workspace) && strlen(run.workspace) > longest &&
            !text_is(json_word(run.info, "inputs"), "none"))
            longest = strlen(run.workspace);
    }
    return longest ? xstrndup(folder, longest) : xstrdup(folder);
}

int run_lock(struct run *run)
{
    if (flock(run->fd, LOCK_EX | LOCK_NB) == 0)
        return run_read_end(run);
    if (errno != EWOULDBLOCK)
        return fail_errno("cannot lock run %s", run->id);
    return fail("run %s is %s; try again when it has finished", run->id,
                run->end ? "in use by another motte" : "still running");
}

int run_hold_box(const struct run *run)
{
    AUTO_FD int fd = open_beneath(run->fd, "run.json", O_RDONLY, 0);

    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
        return fail_errno("cannot lock run %s", run->id);
    return take_fd(&fd);
}

void run_wait_for_box(const struct run *run)
{
    AUTO_FD int held __attribute__((unused)) = run_hold_box(run);
}

int run_finish(struct run *run, json_t *end)
{
    json_object_set_new(end, "version", json_integer(RUN_FORMAT));
    json_object_set_new(end, "ended", json_string(clock_stamp().text));
    if (json_write_at(run->fd, "end.json", end) < 0)
        return fail_context("run %s", run->id);
    json_decref(run->end);
    run->end = json_incref(end);
    return 0;
}

int run_remove(const struct state *state, const struct run *run)
{
    AUTO_FD int runs = open_beneath(state->fd, "runs", O_PATH | O_DIRECTORY, 0);

    /* run.json goes first, so that a crash cannot leave half a run that still opens. */
    if (runs < 0 || remove_tree(run->fd, "run.json") < 0 || remove_tree(runs, run->id) < 0)
        return fail_errno("cannot remove run %s", run->id);
    return 0;
}

void run_close(struct run *run)
{
    int saved = errno;

    fd_close(&run->fd);
    free(run->workspace);
    json_decref(run->info);
    json_decref(run->end);
    *run = (struct run)RUN_CLOSED;
    errno = saved;
}
