/* motte gc */
#include "workspace/gc.h"
#include "cli/commands.h"
#include "guest/wasm/layout.h"
#include "image/store.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "policy/duration.h"
#include "state/box_snapshot.h"
#include "state/long_lived_box.h"
#include "supervisor/conclude.h"
#include "workspace/review/review.h"

#include <sys/file.h>
#include <time.h>

#define DEFAULT_AGE "30d"

/* A run's folder is made an instant before it is locked. */
enum { HALF_MADE_SECONDS = 60 };

struct gc_job {
    const struct state *state;
    int runs;
    double age;
    bool drops_pending;
    size_t removed, running, pending, recent, failed, modules;
    struct strv paused; /* the last runs of paused boxes, which have their changes */
    size_t snapshots;
    struct gc_totals totals;
    struct image_gc images;
};

static bool is_older(int dir, const char *name, double seconds)
{
    struct stat status;

    return fstatat(dir, name, &status, 0) == 0 && difftime(time(NULL), status.st_mtime) >= seconds;
}

static int collect_half_made(struct gc_job *job, const char *id)
{
    AUTO_FD int fd = open_beneath(job->runs, id, O_RDONLY | O_DIRECTORY, 0);

    if (fd < 0 || !is_older(fd, ".", HALF_MADE_SECONDS) || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return 0;
    job->totals.bytes_freed += disk_usage(job->runs, id);
    if (remove_tree(job->runs, id) < 0)
        return fail_errno("cannot remove run %s", id);
    job->removed++;
    return 0;
}

static int collect_run(struct gc_job *job, const char *id)
{
    AUTO_RUN struct run run = RUN_CLOSED;
    size_t pending = 0;

    if (run_open(job->state, id, &run) < 0)
        return errno == ENOENT ? collect_half_made(job, id) : -1;
    /* A run that cannot be finalized still holds its changes, so it too goes only when asked. */
    if (run_recover(job->state, &run) < 0 && !job->drops_pending)
        return -1;
    if ((!run.end && !job->drops_pending) || strv_has(&job->paused, id) || run_lock(&run) < 0) {
        job->running++;
        return 0;
    }
    if (!job->drops_pending && review_pending(&run, &pending) < 0)
        return -1;
    if (pending)
        job->pending++;
    else if (job->age > 0 && !is_older(run.fd, run.end ? "end.json" : "run.json", job->age))
        job->recent++;
    else {
        job->totals.bytes_freed += disk_usage(job->runs, id);
        job->removed++;
        return run_remove(job->state, &run);
    }
    return 0;
}

/* wasmer reads one only as it starts. */
static void collect_modules(struct gc_job *job)
{
    AUTO_FD int store = open_beneath(job->state->fd, COMPILED_STORE, O_PATH | O_DIRECTORY, 0);
    AUTO_STRV struct strv names = {0};

    list_dir(store, "", &names);
    STRV_FOREACH (name, &names)
        if (job->age == 0 || is_older(store, name, job->age)) {
            job->totals.bytes_freed += disk_usage(store, name);
            job->modules += unlinkat(store, name, 0) == 0;
        }
}

static int collect_saved(struct gc_job *job)
{
    AUTO_STRV struct strv boxes = {0}, snapshots = {0};

    if (long_lived_box_list(job->state, &boxes) < 0 ||
        box_snapshot_list(job->state, &snapshots) < 0)
        return -1;
    box_snapshot_remove_drafts(job->state);
    job->totals.bytes_freed += saved_sweep(job->state, disk_usage);
    job->snapshots = snapshots.count;
    return 0;
}

static void report_removed(size_t count, const char *thing)
{
    if (count)
        say_detail("with %zu %s%s", count, thing, plural(count));
}

static void report_kept(size_t count, const char *thing, const char *why)
{
    if (count)
        say_detail("kept %zu %s%s %s", count, thing, plural(count), why);
}

static void report(const struct gc_job *job)
{
    const struct gc_totals *totals = &job->totals;

    say("removed %zu run%s and %zu mirror%s, which took %s", job->removed, plural(job->removed),
        totals->mirrors_removed, plural(totals->mirrors_removed),
        text_size(totals->bytes_freed + job->images.bytes_freed).text);
    report_removed(job->images.removed, "unpacked image");
    report_removed(totals->caches_removed, "kept cache");
    report_removed(job->modules, "compiled module");
    report_kept(job->pending, "run", "with pending changes; --pending removes those too");
    report_kept(job->running, "run", "in use");
    report_kept(job->recent, "run", "too recent for --older-than");
    report_kept(totals->mirrors_kept, "mirror", "in use");
    report_kept(job->images.in_use, "unpacked image", "in use");
    report_kept(job->images.named, "image", "with a name (see `motte image --help`)");
    report_kept(totals->caches_kept, "cache", "in use, or too recent for --older-than");
    report_kept(job->snapshots, "snapshot", "(see `motte snapshots --help`)");
    report_kept(totals->homes_kept, "home", "(see `motte homes --help`)");
}

static int gc_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_STRV struct strv ids = {0};
    struct gc_job job = {&state, .drops_pending = flag_value(arguments, "pending")};

    if (duration_parse(flag_value(arguments, "older-than") ?: DEFAULT_AGE, &job.age) < 0)
        return fail_context("--older-than");
    if (state_open(&state) < 0 || run_list(&state, &ids) < 0)
        return -1;

    AUTO_FD int runs = open_beneath(state.fd, "runs", O_RDONLY | O_DIRECTORY, 0);
    job.runs = runs;
    saved_list_values(state.fd, "boxes", "run", &job.paused);
    STRV_FOREACH (id, &ids)
        if (collect_run(&job, id) < 0) {
            say_error(); /* one damaged run must not keep the others */
            job.failed++;
        }
    strv_free(&job.paused);
    collect_modules(&job);
    job.images.age = job.age;
    job.totals.age = job.age;
    if (collect_saved(&job) < 0 || gc_stores(&state, &job.totals) < 0 ||
        images_gc(&state, &job.images) < 0)
        return -1;
    report(&job);
    return job.failed ? EXIT_ERROR : 0;
}

const struct command gc_command = {
    .name = "gc",
    .usage = "[--older-than TIME] [--pending]",
    .summary = "Free the disk space used by old runs and unused workspace mirrors, in all folders.",
    .details = "It also removes unnamed images and compiled WebAssembly modules that no run has\n"
               "used within the --older-than time. It does not remove runs that are still going,\n"
               "paused boxes, snapshots, kept homes, or (unless you use --pending) runs that have\n"
               "pending changes.\n\n"
               "examples:\n"
               "  motte gc\n"
               "  motte gc --older-than 7d\n"
               "  motte gc --older-than 0 --pending\n",
    .flags =
        (const struct flag[]){
            {"older-than", 0, "TIME",
             "remove runs that ended at least this long ago (default: " DEFAULT_AGE ")"},
            {"pending", 0, NULL, "also remove runs that have pending changes"},
            {0}},
    .main = gc_main,
};
