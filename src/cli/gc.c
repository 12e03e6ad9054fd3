/* motte gc */
#include "workspace/gc.h"
#include "cli/commands.h"
#include "guest/wasm/layout.h"
#include "image/image.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "policy/duration.h"
#include "supervisor/recover.h"
#include "workspace/review/review.h"

#include <sys/file.h>
#include <time.h>

#define DEFAULT_AGE "30d"

/* A run's folder is made an instant before it is locked. */
enum { HALF_MADE_SECONDS = 60 };

struct sweep {
    const struct state *state;
    int runs;
    double age;
    bool drops_pending;
    size_t removed, running, pending, recent, failed, modules;
    struct upkeep upkeep;
    struct image_sweep images;
};

static bool is_older(int dir, const char *name, double seconds)
{
    struct stat status;

    return fstatat(dir, name, &status, 0) == 0 && difftime(time(NULL), status.st_mtime) >= seconds;
}

static int sweep_half_made(struct sweep *sweep, const char *id)
{
    AUTO_FD int fd = open_beneath(sweep->runs, id, O_RDONLY | O_DIRECTORY, 0);

    if (fd < 0 || !is_older(fd, ".", HALF_MADE_SECONDS) || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return 0;
    sweep->upkeep.bytes_freed += disk_usage(sweep->runs, id);
    if (remove_tree(sweep->runs, id) < 0)
        return fail_errno("cannot remove run %s", id);
    sweep->removed++;
    return 0;
}

static int sweep_run(struct sweep *sweep, const char *id)
{
    AUTO_RUN struct run run = RUN_CLOSED;
    size_t pending = 0;

    if (run_open(sweep->state, id, &run) < 0)
        return errno == ENOENT ? sweep_half_made(sweep, id) : -1;
    /* A run that cannot be sealed still holds its changes, so it too goes only when asked. */
    if (run_recover(sweep->state, &run) < 0 && !sweep->drops_pending)
        return -1;
    if ((!run.end && !sweep->drops_pending) || run_lock(&run) < 0) {
        sweep->running++;
        return 0;
    }
    if (!sweep->drops_pending && review_pending(&run, &pending) < 0)
        return -1;
    if (pending)
        sweep->pending++;
    else if (sweep->age > 0 && !is_older(run.fd, run.end ? "end.json" : "run.json", sweep->age))
        sweep->recent++;
    else {
        sweep->upkeep.bytes_freed += disk_usage(sweep->runs, id);
        sweep->removed++;
        return run_remove(sweep->state, &run);
    }
    return 0;
}

/* wasmer reads one only as it starts. */
static void sweep_modules(struct sweep *sweep)
{
    AUTO_FD int store = open_beneath(sweep->state->fd, COMPILED_STORE, O_PATH | O_DIRECTORY, 0);
    AUTO_STRV struct strv names = {0};

    list_dir(store, "", &names);
    STRV_FOREACH (name, &names)
        if (sweep->age == 0 || is_older(store, name, sweep->age)) {
            sweep->upkeep.bytes_freed += disk_usage(store, name);
            sweep->modules += unlinkat(store, name, 0) == 0;
        }
}

static void tell_removed(size_t count, const char *thing)
{
    if (count)
        say_detail("with %zu %s%s", count, thing, plural(count));
}

static void tell_kept(size_t count, const char *thing, const char *why)
{
    if (count)
        say_detail("kept %zu %s%s %s", count, thing, plural(count), why);
}

static void tell(const struct sweep *sweep)
{
    const struct upkeep *upkeep = &sweep->upkeep;

    say("removed %zu run%s and %zu mirror%s, which took %s", sweep->removed, plural(sweep->removed),
        upkeep->mirrors_removed, plural(upkeep->mirrors_removed),
        text_size(upkeep->bytes_freed + sweep->images.bytes_freed).text);
    tell_removed(sweep->images.removed, "unpacked image");
    tell_removed(sweep->modules, "compiled module");
    tell_kept(sweep->pending, "run", "with pending changes; --pending drops those too");
    tell_kept(sweep->running, "run", "in use");
    tell_kept(sweep->recent, "run", "too recent for --older-than");
    tell_kept(upkeep->mirrors_kept, "mirror", "in use");
    tell_kept(sweep->images.in_use, "unpacked image", "in use");
    tell_kept(upkeep->homes_kept, "home", "(see `motte homes --help`)");
}

static int gc_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_STRV struct strv ids = {0};
    struct sweep sweep = {&state, .drops_pending = flag_value(arguments, "pending")};

    if (duration_parse(flag_value(arguments, "older-than") ?: DEFAULT_AGE, &sweep.age) < 0)
        return fail_context("--older-than");
    if (state_open(&state) < 0 || run_list(&state, &ids) < 0)
        return -1;

    AUTO_FD int runs = open_beneath(state.fd, "runs", O_RDONLY | O_DIRECTORY, 0);
    sweep.runs = runs;
    STRV_FOREACH (id, &ids)
        if (sweep_run(&sweep, id) < 0) {
            say_error(); /* one damaged run must not keep the others */
            sweep.failed++;
        }
    sweep_modules(&sweep);
    sweep.images.age = sweep.age;
    if (gc_stores(&state, &sweep.upkeep) < 0 || images_sweep(&state, &sweep.images) < 0)
        return -1;
    tell(&sweep);
    return sweep.failed ? EXIT_ERROR : 0;
}

const struct command gc_command = {
    .name = "gc",
    .usage = "[--older-than TIME] [--pending]",
    .summary = "Free the disk that old runs and idle mirrors take, in all folders.",
    .details = "Unpacked images and compiled modules go when no run has used them for that long.\n"
               "It keeps pending changes, runs that are still going, and kept homes.\n\n"
               "examples:\n"
               "  motte gc\n"
               "  motte gc --older-than 7d\n"
               "  motte gc --older-than 0 --pending\n",
    .flags =
        (const struct flag[]){
            {"older-than", 0, "TIME", "remove the runs that ended this long ago (" DEFAULT_AGE ")",
             NULL},
            {"pending", 0, NULL, "remove them even if they have pending changes", NULL},
            {0}},
    .main = gc_main,
};
