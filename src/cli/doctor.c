/* motte doctor */
#include "cli/commands.h"
#include "inspect/selftest/child.h"
#include "inspect/selftest/trials.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/landlock.h"
#include "supervisor/supervisor.h"

#include <sys/stat.h>

enum { CLEANUP_MS = 5000 };

enum check_result { FINE, WEAKER, BROKEN };

static const char *const status_names[] = {"ok", "note", "missing"};

/* Takes `detail`. */
static void add_row(json_t *rows, const char *id, enum check_result status, char *detail)
{
    json_array_append_new(rows, json_pack("{ss ss so}", "id", id, "status", status_names[status],
                                          "detail", json_bytes(detail)));
    free(detail);
}

static void add_failure(json_t *rows, const char *id)
{
    add_row(rows, id, BROKEN, xstrdup(error_text()));
}

static void check_landlock(json_t *rows)
{
    int abi = landlock_abi();

    if (abi < 0)
        add_failure(rows, "landlock");
    else if (abi < LANDLOCK_ABI_SOCKETS)
        add_row(rows, "landlock", WEAKER,
                xformat("version %d; before %d, sockets inside a granted folder are reported but "
                        "cannot be blocked",
                        abi, LANDLOCK_ABI_SOCKETS));
    else
        add_row(rows, "landlock", FINE, xformat("version %d", abi));
}

/* A whole run, in this very process, so that it gets its cgroup as a user's run would. */
static int try_run(const char *top, const char *inputs)
{
    AUTO_FREE char *workspace = path_join(top, "work"), *program = xstrdup("true");
    AUTO_STATE struct state state = {path_join(top, "state"), -1};
    AUTO_POLICY struct policy policy = {0};
    AUTO_RUN struct run run = RUN_CLOSED;
    struct policy_override overrides[] = {{"--inputs", "filesystem.inputs", inputs},
                                          {"--cpu", "limits.cpu", "1"}};
    struct policy_request wanted = {workspace, user_home(), &(struct strv){0}, overrides,
                                    COUNT(overrides)};
    struct run_request request = {&state, &policy, workspace, workspace, (char *[]){program, NULL}};
    struct outcome outcome = {0};
    int result = -1;

    if ((state.fd = open(state.path, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        (void)fail_errno("cannot open %s", state.path);
    else if (policy_load(&wanted, &policy) == 0 && supervisor_run(&request, &run, &outcome) == 0)
        result = outcome.status == 0 ? 0 : fail("`true` gave status %d in a box", outcome.status);
    json_decref(outcome.changes);
    json_decref(outcome.denials);
    return result;
}

/* A run takes over the standard streams, and these test runs must not. */
static int try_run_silently(const char *top, const char *inputs)
{
    AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int saved[STDERR_FILENO + 1];

    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        saved[fd] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        dup2(null, fd);
    }

    int result = try_run(top, inputs);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        dup2(saved[fd], fd);
        close(saved[fd]);
    }
    return result;
}

static void check_runs(json_t *rows, const char *top)
{
    if (try_run_silently(top, "none") < 0) {
        add_failure(rows, "container");
        return;
    }
    add_row(rows, "container", FINE, xstrdup("a box started with all isolation layers enabled"));
    if (try_run_silently(top, "copy_in") < 0)
        add_failure(rows, "copy_in");
    else
        add_row(rows, "copy_in", FINE, xstrdup("a box started on a copy of a folder"));
}

/* A run needs none of these. */
static int check_options(json_t *rows, const struct state *state, const char *top,
                         const struct strv *wanted)
{
    json_auto_t *results = json_array();
    int result = children_begin() < 0 ? -1 : trials_run(state, top, wanted, results);
    const json_t *trial;
    size_t i;

    children_end(result < 0 ? 0 : CLEANUP_MS);
    json_array_foreach (results, i, trial)
        add_row(rows, json_word(trial, "id"),
                json_is_true(json_object_get(trial, "works")) ? FINE : WEAKER,
                json_to_bytes(json_object_get(trial, "detail")));
    return result;
}

static void check_limits(json_t *rows)
{
    static const char *const caveats[] = {
        [BY_RLIMIT] = "; briefly hitting the limit may go unreported",
        [BY_AFFINITY] = "; whole cores only",
    };
    struct limits all = {.cpu = 1, .wall_clock_s = 1, .memory_mb = 1, .disk_mb = 1};
    struct limit_set quota = {0};

    if (limit_set_plan(&quota, &all, "doctor") < 0)
        add_failure(rows, "limits");
    for (enum limit limit = 0; limit < LIMIT_COUNT && quota.of[limit].by; limit++) {
        enum enforcer by = quota.of[limit].by;
        bool wants_cgroup = limit < LIMIT_DISK && by != BY_CGROUP1 && by != BY_CGROUP2;

        add_row(rows, limit_key(limit), wants_cgroup ? WEAKER : FINE,
                xformat("by %s%s%s", enforcer_name(by), enforcer_is_soft(by) ? " (soft)" : "",
                        by < COUNT(caveats) && caveats[by] ? caveats[by] : ""));
    }
    if (!quota.cgroup.version)
        add_row(rows, "cgroup", WEAKER,
                xstrdup("none is available; for hard limits, run motte in a systemd user session "
                        "on cgroup v2, or alone in a cgroup that is delegated to you"));
    cgroup_free(&quota.cgroup);
}

static int make_folders(const struct state *state, const char *name)
{
    AUTO_FD int top = make_beneath(state->fd, name, 0700);
    AUTO_FD int work = make_beneath(top, "work", 0700), inner = make_beneath(top, "state", 0700);

    return work < 0 || inner < 0 ? fail_errno("cannot write in %s", state->path) : 0;
}

/* The throwaway state folder lies in the real one, whose file system is part of the test. */
static int check_boxes(json_t *rows, const struct strv *wanted)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_FREE char *name = xformat("doctor-%d", getpid());

    if (!user_home() || state_open(&state) < 0 || make_folders(&state, name) < 0) {
        add_failure(rows, "state");
        check_limits(rows);
        return 0;
    }

    AUTO_FREE char *top = path_join(state.path, name);
    add_row(rows, "state", FINE, xstrdup(state.path));
    check_runs(rows, top);
    check_limits(rows);

    int result = check_options(rows, &state, top, wanted);
    remove_tree(state.fd, name);
    children_release();
    return result;
}

static int choose_trials(const struct arguments *arguments, struct strv *wanted)
{
    AUTO_STRV struct strv known = {0};

    strv_add(&known, "container");
    for (size_t i = 0; trial_name(i); i++)
        strv_add(&known, trial_name(i));

    AUTO_FREE char *list = strv_join(&known, " ");
    for (char **word = arguments->word_count ? arguments->words : known.items; *word; word++) {
        if (!strv_has(&known, *word))
            return fail("there is no check '%s'; choose from: %s", *word, list);
        strv_add(wanted, *word);
    }
    return 0;
}

static int doctor_main(const struct arguments *arguments)
{
    json_auto_t *rows = json_array();
    AUTO_STRV struct strv wanted = {0};
    bool broken = false, as_json = flag_value(arguments, "json");
    size_t i;
    json_t *row;

    check_landlock(rows);
    if (choose_trials(arguments, &wanted) < 0 || check_boxes(rows, &wanted) < 0)
        return -1;
    json_array_foreach (rows, i, row) {
        AUTO_FREE char *detail = text_escape(json_word(row, "detail"));

        broken |= text_is(json_word(row, "status"), status_names[BROKEN]);
        if (!as_json)
            printf("%-8s %-14s %s\n", json_word(row, "status"), json_word(row, "id"), detail);
    }
    if (as_json)
        json_print(stdout, rows);
    return broken;
}

const struct command doctor_command = {
    .name = "doctor",
    .usage = "[CHECK]... [--json]",
    .summary = "Check that this machine can run boxes, and show how to fix what is missing.",
    .details =
        "It starts real boxes: behind each boundary, and through each frontend. Name some\n"
        "checks to try only those, besides the container. The exit status is 1 if something\n"
        "that runs need is missing.\n\n"
        "examples:\n"
        "  motte doctor\n"
        "  motte doctor gvisor browser\n",
    .max_words = SIZE_MAX,
    .flags = (const struct flag[]){{"json", 0, NULL, "print a JSON array"}, {0}},
    .main = doctor_main,
};
