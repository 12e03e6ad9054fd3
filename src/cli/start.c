/* motte start */
#include "cli/start.h"

#include "cli/commands.h"
#include "client/daemon.h"
#include "client/snapshot.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"
#include "lib/os/spawn.h"
#include "policy/duration.h"
#include "policy/narrow.h"
#include "supervisor/daemon/daemon.h"
#include "supervisor/daemon/run.h"
#include "workspace/review/review.h"

#include <getopt.h>

#define START_FILE "start.json"

enum { START_FORMAT = 1, EXPIRE_S_MAX = 365 * 24 * 3600 };

// clang-format off
static const struct flag flags[] = {
    {"name", 0, "NAME", "name the box (default: a generated name)"},
    POLICY_FLAGS,
    {"from", 0, "RUN", "start from the pending changes of an earlier run"},
    CONTINUE_FLAGS,
    {"snapshot", 0, "NAME", "start with the files of this snapshot"},
    {"resume", 0, NULL, "resume the box --name, which was paused with --no-memory, with these flags"},
    {"no-memory", 0, NULL, "with either of those, take only the files of a microvm"},
    {"expire", 0, "TIME", "expire after this time, which `motte expire` can change"},
    {"on-expire", 0, "ACTION", "what it does then: stop (default), pause or pause-no-memory"},
    {"narrow", 0, "JSON", "restrict the policy further, with JSON such as {\"deny\": [\"HOST\"]}"},
    {"note", 0, "FILE", "keep the JSON object in this file with the box"},
    {"json", 0, NULL, "print the box as JSON"},
    {"attached", 0, NULL, "stay in the foreground, print the box as JSON, stop it when stdin closes"},
    {0},
};
// clang-format on

/* Those that say nothing of what the box may do, and are not given again. */
static const char *const once_only[] = {"name",   "from", "continue", "no-continue", "snapshot",
                                        "resume", "note", "json",     "quiet",       "no-memory"};

/* Only within start_again. */
static const json_t *earlier_start;
static const struct box_snapshot *given_snapshot;

static int narrow(struct policy *policy, const char *text)
{
    json_error_t error;
    json_auto_t *narrowing = text ? json_loads(text, JSON_REJECT_DUPLICATES, &error) : NULL;

    if (text && !json_is_object(narrowing))
        return fail("--narrow: %s", narrowing ? "it takes a JSON object" : error.text);
    return text && policy_narrow(policy, narrowing) < 0 ? fail_context("--narrow") : 0;
}

int expiry_parse(const char *time, const char *action, int64_t *ms, int *on_expire)
{
    double seconds = 0;

    if (time && duration_parse(time, &seconds) < 0)
        return -1;
    if (seconds > EXPIRE_S_MAX)
        return fail("a box can expire at most a year from now");
    *ms = seconds > 0 && seconds < 0.001 ? 1 : (int64_t)(seconds * 1000);
    for (*on_expire = action ? EXPIRE_SAVE : EXPIRE_AS_BEFORE; *on_expire; --*on_expire)
        if (text_is(action, on_expire_name((enum on_expire) * on_expire)))
            return 0;
    return action ? fail("--on-expire cannot be '%.64s'; choose stop, pause or pause-no-memory",
                         action)
                  : 0;
}

int note_copy(const char *path, int folder)
{
    AUTO_FD int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) : -1;
    AUTO_FREE char *text = NULL;

    if (!path)
        return 0;
    if (fd < 0 || read_all(fd, BOX_NOTE_MAX, &text, NULL) < 0)
        return fail_errno("--note %s", path);

    json_auto_t *note = json_loads(text, 0, NULL);
    return box_note_write(folder, note) < 0 ? fail_context("--note %s", path) : 0;
}

/* start.json */

static bool is_once_only(const struct flag *flag)
{
    for (size_t i = 0; i < COUNT(once_only); i++)
        if (text_is(flag->name, once_only[i]))
            return true;
    return false;
}

static int write_start(const struct job *job, int box)
{
    const struct arguments *arguments = job->arguments;
    AUTO_STRV struct strv words = {0};

    for (size_t i = 0; i < arguments->flag_count; i++) {
        const struct given_flag *given = &arguments->flags[i];

        if (!is_once_only(given->flag))
            strv_take(&words, xformat("--%s%s%s", given->flag->name, given->flag->value ? "=" : "",
                                      given->value));
    }

    json_auto_t *start =
        json_pack("{si so so sO}", "version", START_FORMAT, "directory", json_bytes(job->directory),
                  "flags", json_bytes_list(words.items), "policies", job->policy_hashes);
    return json_write_at(box, START_FILE, start);
}

int start_read(const struct long_lived_box *box, json_t **start)
{
    if (json_read_at(box->fd, START_FILE, START_FORMAT, start) == 0)
        return 0;
    return errno == ENOENT ? fail("box '%s' was started with --attached", box->name)
                           : fail_context("box '%s'", box->name);
}

int start_again(const json_t *start, const char *name, const struct box_snapshot *snapshot)
{
    AUTO_FREE char *directory = json_to_bytes(json_object_get(start, "directory"));
    AUTO_STRV struct strv argv = {0};

    strv_add(&argv, "start");
    json_to_strv(json_object_get(start, "flags"), &argv);
    STRV_FOREACH (word, &argv) {
        const char *policy = text_after(word, "--policy=");

        if (policy && !path_within(policy, "/dev/shm") &&
            (path_within(policy, "/dev") || path_within(policy, "/proc")))
            return fail("its policy came from %s, which cannot be read again; give its flags to "
                        "`motte start` with %s, or use the client of the server that started it",
                        policy, snapshot ? "--snapshot" : "--resume");
    }
    if (name)
        strv_take(&argv, xformat("--name=%s", name));
    if (!snapshot)
        strv_add(&argv, "--resume");
    if (say_is_quiet())
        strv_add(&argv, "--quiet");
    if (!directory || chdir(directory) < 0)
        return fail_errno("cannot enter %s, where the box was started", directory ?: "the folder");
    earlier_start = start;
    given_snapshot = snapshot;
    optind = 0;
    return command_main(&start_command, (int)argv.count, argv.items);
}

/* The daemon */

static int become_daemon(void *spec)
{
    return daemon_main(spec);
}

static void print_box(const struct long_lived_box *box, bool as_json)
{
    json_auto_t *info = NULL;

    if (as_json && json_read_at(box->fd, BOX_INFO, BOX_FORMAT, &info) < 0) /* it has ended */
        info = json_pack("{ss ss}", "name", box->name, "state", box_state_name(BOX_IS_ABSENT));
    if (as_json)
        json_dumpf(info, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    puts(as_json ? "" : box->name);
    if (isatty(STDOUT_FILENO) && !earlier_start)
        say("the box runs until `motte stop %s`; try `motte exec %s -- bash`", box->name,
            box->name);
}

static int start_detached(struct daemon_spec *spec)
{
    AUTO_FD int connection = -1;
    struct daemon_reply reply;

    /* Nothing that the caller waits on, such as a pipe or a terminal, stays open in the daemon. */
    if (channel_pair(&connection, &spec->starter) < 0 ||
        spawn(&(struct spawn){.function = become_daemon,
                              .name = "motte-boxd",
                              .context = spec,
                              .fds = FDS_NULL,
                              .keep = FDS(spec->starter, spec->request.state->fd, spec->from->fd,
                                          spec->box->fd, spec->box->lock),
                              .group = GROUP_NEW_SESSION,
                              .outlives_parent = true},
              NULL) < 0)
        return fail_errno("cannot start the box");
    close(spec->starter);
    fd_close(&spec->box->lock);
    if (daemon_await(take_fd(&connection), &reply) < 0)
        return -1;
    if (!reply.is_ready)
        return reply.status == EXIT_ERROR ? EXIT_ERROR : fail("the box ended before it was ready");
    return 0;
}

/* Where it starts from */

static int check_flags(const struct arguments *arguments)
{
    bool goes_on = flag_value(arguments, "snapshot") || flag_value(arguments, "resume");

    if (arguments->word_count)
        return fail("`motte start` takes no command; run commands with `motte exec`, and name the "
                    "box with --name");
    if (!!flag_value(arguments, "snapshot") + !!flag_value(arguments, "resume") +
            (flag_value(arguments, "from") || flag_value(arguments, "continue")) >
        1)
        return fail("give only one of --snapshot, --resume, --from and --continue");
    if (flag_value(arguments, "attached") && (goes_on || flag_value(arguments, "note")))
        return fail("--attached cannot be combined with --snapshot, --resume or --note");
    if (flag_value(arguments, "resume") && !flag_value(arguments, "name"))
        return fail("--resume needs the --name of a paused box");
    return 0;
}

static int take_saved_box(struct job *job, struct long_lived_box *box)
{
    const char *name = flag_value(job->arguments, "name");

    if (long_lived_box_open(&job->state, name, box) == 0)
        return fail("box '%s' is %s", name,
                    box->state == BOX_IS_FROZEN ? "paused with its memory; use `motte resume`"
                                                : "not paused");
    return box->state == BOX_IS_SAVED ? long_lived_box_take(box, &job->saved) : -1;
}

static int open_origin(struct job *job, struct long_lived_box *box, struct box_snapshot *snapshot)
{
    const char *name = flag_value(job->arguments, "snapshot");
    bool resumes = flag_value(job->arguments, "resume");

    if ((name || resumes) && state_open(&job->state) < 0)
        return -1;
    if (resumes)
        return take_saved_box(job, box);
    if (name && box_snapshot_open(&job->state, name, snapshot) < 0)
        return -1;
    given_snapshot = name ? snapshot : given_snapshot;
    job->saved = given_snapshot ? json_copy(given_snapshot->saved) : NULL;
    if (name)
        json_object_set_new(job->saved, "name", json_string(name));
    return 0;
}

static int claim(struct job *job, struct long_lived_box *box)
{
    const struct arguments *arguments = job->arguments;

    if (flag_value(arguments, "resume")
            ? saved_open_last_run(&job->state, job->saved, &job->from) < 0 ||
                  long_lived_box_reclaim(box) < 0
            : long_lived_box_claim(&job->state, flag_value(arguments, "name"), box) < 0)
        return -1;
    if ((given_snapshot &&
         snapshot_give_to_box(&job->state, given_snapshot, box, &job->from) < 0) ||
        note_copy(flag_value(arguments, "note"), box->fd) < 0 ||
        (!flag_value(arguments, "attached") && !flag_value(arguments, "resume") &&
         write_start(job, box->fd) < 0) ||
        (job->saved && job_check_saved_changes(job) < 0)) {
        if (!saved_exists(box->fd))
            long_lived_box_remove(&job->state, box);
        return -1;
    }
    if (flag_value(arguments, "no-memory"))
        unlinkat(box->fd, SAVED_MEMORY, 0);
    return 0;
}

/* The new run has its changes now, but not what it wrote beside the workspace. */
static void supersede_last_run(const struct job *job)
{
    bool was_quiet = say_is_quiet();

    say_set_quiet(true);
    if (job->from.fd >= 0 && faccessat(job->from.fd, RUN_BESIDE, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        review_discard(&job->state, &job->from);
    say_set_quiet(was_quiet);
}

static int start_main(const struct arguments *arguments)
{
    AUTO_JOB struct job job = JOB_FOR(arguments);
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;
    AUTO_BOX_SNAPSHOT struct box_snapshot snapshot = BOX_SNAPSHOT_CLOSED;
    int64_t expire_ms;
    int on_expire;

    job.earlier_hashes = json_object_get(earlier_start, "policies");
    if (check_flags(arguments) < 0 ||
        expiry_parse(flag_value(arguments, "expire"), flag_value(arguments, "on-expire"),
                     &expire_ms, &on_expire) < 0 ||
        open_origin(&job, &box, &snapshot) < 0 || job_prepare(&job, LIFETIME_PER_SESSION) < 0 ||
        narrow(&job.policy, flag_value(arguments, "narrow")) < 0 || claim(&job, &box) < 0)
        return -1;
    box_snapshot_close(&snapshot);
    if (earlier_start)
        saved_restore_narrowing(job.saved, &job.policy);

    struct daemon_spec spec = {job_request(&job),
                               &job.policy,
                               &job.from,
                               &box,
                               -1,
                               job.saved,
                               {expire_ms, (enum on_expire)on_expire ?: EXPIRE_STOP}};
    spec.request.name = box.name;
    if (flag_value(arguments, "attached"))
        return daemon_main(&spec);

    int status = start_detached(&spec);
    if (status == 0 && flag_value(arguments, "resume")) { /* one that fails changes nothing */
        supersede_last_run(&job);
        status = write_start(&job, box.fd);
    }
    if (status == 0 && !(earlier_start && flag_value(arguments, "resume")))
        print_box(&box, flag_value(arguments, "json"));
    return status;
}

const struct command start_command = {
    .name = "start",
    .usage = "[--name NAME] [-p POLICY]... [flags]",
    .summary = "Start a long-lived box that can run many commands, and print its name.",
    .details =
        "Run commands in the box with `motte exec`. Its files and background processes last\n"
        "until you run `motte stop`, or until its --timeout expires.\n\n"
        "examples:\n"
        "  motte start --name dev --timeout 2h -p python\n"
        "  motte exec dev -- python3 step1.py\n"
        "  motte stop dev\n"
        "  motte start --snapshot installed --expire 10m --on-expire pause\n",
    .flags = flags,
    .max_words = SIZE_MAX,
    .main = start_main,
};
