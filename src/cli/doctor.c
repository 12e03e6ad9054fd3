/* motte doctor */
#include "boundary/boundary.h"
#include "cli/commands.h"
#include "inspect/machine.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "supervisor/supervisor.h"

#include <sys/stat.h>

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

static void check_program(json_t *rows, const char *name, const char *loss, const char *package)
{
    char *path = system_program(name);

    add_row(rows, name, path ? FINE : WEAKER,
            path ?: xformat("not installed, so %s; `sudo apt install %s`", loss, package));
}

/* The one test that leaves nothing out: a whole run, in a throwaway state folder. */
static int try_run(const struct state *state, const char *inputs)
{
    AUTO_FREE char *name = xformat("doctor-%d", getpid()), *top = path_join(state->path, name);
    AUTO_FREE char *workspace = path_join(top, "work"), *program = xstrdup("true");
    AUTO_FD int made = make_beneath(state->fd, path_within(workspace, state->path), 0700);
    AUTO_STATE struct state test_state = {path_join(top, "state"), -1};
    AUTO_POLICY struct policy policy = {0};
    AUTO_RUN struct run run = RUN_CLOSED;
    struct policy_override override = {"--inputs", "filesystem.inputs", inputs};
    struct policy_request wanted = {workspace, user_home(), &(struct strv){0}, &override, 1};
    struct run_request request = {&test_state, &policy, workspace, workspace,
                                  (char *[]){program, NULL}};
    struct outcome outcome = {0};
    int result = -1;

    if (made < 0 || (test_state.fd = make_beneath(
                         state->fd, path_within(test_state.path, state->path), 0700)) < 0)
        (void)fail_errno("cannot write in %s", state->path);
    else if (policy_load(&wanted, &policy) == 0 && supervisor_run(&request, &run, &outcome) == 0)
        result = outcome.status == 0 ? 0 : fail("`true` gave status %d in a box", outcome.status);
    json_decref(outcome.changes);
    json_decref(outcome.denials);
    remove_tree(state->fd, name);
    return result;
}

/* A run takes over the standard streams, and these test runs must not. */
static int try_run_silently(const struct state *state, const char *inputs)
{
    AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int saved[STDERR_FILENO + 1];

    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        saved[fd] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        dup2(null, fd);
    }

    int result = try_run(state, inputs);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        dup2(saved[fd], fd);
        close(saved[fd]);
    }
    return result;
}

static void check_runs(json_t *rows)
{
    AUTO_STATE struct state state = STATE_CLOSED;

    if (!user_home() || state_open(&state) < 0) {
        add_failure(rows, "state");
        return;
    }
    add_row(rows, "state", FINE, xstrdup(state.path));
    if (try_run_silently(&state, "none") < 0) {
        add_failure(rows, "container");
        return;
    }
    add_row(rows, "container", FINE, xstrdup("a box started with all isolation layers enabled"));
    if (try_run_silently(&state, "copy_in") < 0)
        add_failure(rows, "copy_in");
    else
        add_row(rows, "copy_in", FINE, xstrdup("a box started on a copy of a folder"));
}

/* None of them is needed. The container has had a real run, which tells more. */
static void check_boundaries(json_t *rows)
{
    for (enum boundary_kind boundary = 0; boundary < BOUNDARY_COUNT; boundary++) {
        const char *name = boundary_name(boundary);

        if (!boundary) /* the default, which the rows above are about */
            continue;
        if (machine_has(boundary, false) == 0) {
            add_row(rows, name, FINE,
                    boundary_of(boundary)->caps.runs == RUNS_DISK
                        ? xstrdup("ready for `motte desktop --boundary vm --image DISK`")
                        : xformat("ready; test it with `motte selftest --boundary %s`", name));
            continue;
        }

        AUTO_FREE char *reason = xstrdup(error_text());
        if (machine_has(boundary, true) == 0)
            add_row(rows, name, WEAKER, xformat("ready only with --emulate: %s", reason));
        else if (text_is(reason, error_text()))
            add_row(rows, name, WEAKER, take(&reason));
        else
            add_row(rows, name, WEAKER, xformat("%s. With --emulate, %s", reason, error_text()));
    }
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

static int doctor_main(const struct arguments *arguments)
{
    json_auto_t *rows = json_array();
    bool broken = false, as_json = flag_value(arguments, "json");
    size_t i;
    json_t *row;

    check_landlock(rows);
    check_runs(rows);
    check_boundaries(rows);
    check_limits(rows);
    check_program(rows, "git", "commits cannot be applied and text files cannot be merged", "git");
    check_program(rows, "skopeo", "images cannot be pulled", "skopeo");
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
    .usage = "[--json]",
    .summary = "Check that this machine can run boxes, and show how to fix what is missing.",
    .details = "The checks start real boxes. The exit status is 1 if something that runs need is\n"
               "missing.\n\n"
               "examples:\n"
               "  motte doctor\n",
    .flags = (const struct flag[]){{"json", 0, NULL, "print a JSON array"}, {0}},
    .main = doctor_main,
};
