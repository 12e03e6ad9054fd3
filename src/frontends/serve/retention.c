#include "frontends/serve/retention.h"

#include "frontends/serve/leftovers.h"
#include "frontends/serve/server.h"
#include "frontends/serve/shared/records.h"
#include "frontends/serve/shared/upkeep.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "supervisor/conclude.h"
#include "workspace/gc.h"
#include "workspace/review/review.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <time.h>

#define MARK "served.json"

enum { MARK_FORMAT = 1, ROUND_MS = 1000, RECHECKS_A_ROUND = 100, MIB = 1 << 20 };
enum { SWEEP_S = 60, TENANTS_MAX = 1 << 20 /* more than a configuration file has room for */ };

struct ended_run {
    char run[RUN_ID_LENGTH + 1];
    struct timespec ended; /* or when its changes were last applied or discarded */
    uint64_t bytes;
    TAILQ_ENTRY(ended_run) in_queue;
};

struct run_queue {
    TAILQ_HEAD(ended_runs, ended_run) runs;
    uint64_t count, bytes;
};

/* One tenant's ended runs. */
static struct tenant_usage {
    struct run_queue removable; /* oldest first */
    struct run_queue pending;   /* those with pending changes, the next to be checked first */
} * usages;

static struct strv unfinished;
static json_t *queued; /* the ids in all queues, since the frontend may hand one over twice */

/* Memory that is shared with the frontend. */
static struct {
    _Atomic uint64_t removals, pending;
    _Atomic bool is_full[]; /* for each tenant */
} * shared;

int retention_prepare(void)
{
    shared = mmap(NULL, sizeof *shared + TENANTS_MAX * sizeof *shared->is_full,
                  PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return shared == MAP_FAILED ? -1 : 0;
}

uint64_t retention_removals(void)
{
    return shared->removals;
}

uint64_t retention_pending(void)
{
    return shared->pending;
}

int retention_check_room(const struct tenant *tenant)
{
    if (!shared->is_full[tenant - server.config.tenants])
        return 0;
    return fail("this key's ended sandboxes have reached the server's limit on pending changes; "
                "the operator must apply or discard some");
}

void retention_mark(const char *tenant, int run_folder)
{
    json_auto_t *mark = json_pack("{si so}", "version", MARK_FORMAT, "tenant", json_bytes(tenant));

    /* Only once, so that a frontend that was taken over cannot give a run to another tenant. */
    if (faccessat(run_folder, MARK, F_OK, 0) < 0 && json_write_at(run_folder, MARK, mark) < 0)
        say_error();
}

void retention_hand_over(const char *run)
{
    upkeep_note_ended_run();
    if (write(server.helpers.retention, run, RUN_ID_LENGTH) < 0)
        say_problem("run %s is kept until the server starts again: %s", run, strerror(errno));
}

const struct tenant *retention_tenant_of(int run_folder)
{
    json_auto_t *mark = NULL;

    return json_read_at(run_folder, MARK, MARK_FORMAT, &mark) < 0
               ? NULL
               : config_tenant_named(&server.config, json_word(mark, "tenant"));
}

static struct tenant_usage *usage_of(const struct run *run)
{
    const struct tenant *tenant = retention_tenant_of(run->fd);

    return tenant ? &usages[tenant - server.config.tenants] : NULL;
}

static bool is_before(struct timespec one, struct timespec other)
{
    return one.tv_sec == other.tv_sec ? one.tv_nsec < other.tv_nsec : one.tv_sec < other.tv_sec;
}

static void enqueue(struct run_queue *queue, const struct run *run, struct timespec ended)
{
    struct ended_run *entry = xalloc(sizeof *entry), *older = TAILQ_LAST(&queue->runs, ended_runs);
    AUTO_FREE char *folder = xformat("runs/%s", run->id);

    *entry = (struct ended_run){.ended = ended, .bytes = disk_usage(server.state.fd, folder)};
    memcpy(entry->run, run->id, sizeof entry->run);
    while (older && is_before(ended, older->ended))
        older = TAILQ_PREV(older, ended_runs, in_queue);
    if (older)
        TAILQ_INSERT_AFTER(&queue->runs, older, entry, in_queue);
    else
        TAILQ_INSERT_HEAD(&queue->runs, entry, in_queue);
    queue->count++;
    json_object_set_new(queued, run->id, json_true());
    queue->bytes += entry->bytes;
}

static void dequeue(struct run_queue *queue, struct ended_run *entry)
{
    TAILQ_REMOVE(&queue->runs, entry, in_queue);
    queue->count--;
    json_object_del(queued, entry->run);
    queue->bytes -= entry->bytes;
    free(entry);
}

/* In doubt, it counts as having some. */
static bool has_pending(const struct run *run)
{
    size_t count;

    return review_pending(run, &count) < 0 || count;
}

/* Such a run has the box's changes to the workspace, and its logs. */
static bool is_last_of_paused_box(const struct run *run)
{
    AUTO_FREE char *path = xformat("boxes/%s", json_word(run->info, "box"));
    AUTO_FD int box = open_beneath(server.state.fd, path, O_PATH | O_DIRECTORY, 0);
    json_auto_t *saved = NULL;

    return box >= 0 && json_read_at(box, SAVED_INFO, SAVED_FORMAT, &saved) == 0 &&
           text_is(json_word(saved, "run"), run->id);
}

/* A run's age is that of its folder, so that an old run does not go the moment it is applied. */
static void adopt(const char *id)
{
    AUTO_RUN struct run run = RUN_CLOSED;
    struct tenant_usage *own = run_open(&server.state, id, &run) == 0 ? usage_of(&run) : NULL;
    struct stat folder;

    if (!own || json_object_get(queued, run.id))
        return;
    if (is_last_of_paused_box(&run)) {
        strv_add(&unfinished, id);
        return;
    }
    if (run_recover(&server.state, &run) < 0) {
        say_problem("run %s: %s", id, error_text());
        return;
    }

    struct run_queue *queue = run.end && has_pending(&run) ? &own->pending : &own->removable;
    if (run.end && fstat(run.fd, &folder) == 0)
        enqueue(queue, &run, folder.st_mtim);
    else
        strv_add(&unfinished, id);
}

static void adopt_unfinished(void)
{
    AUTO_STRV struct strv ids = unfinished;

    unfinished = (struct strv){0};
    STRV_FOREACH (id, &ids)
        adopt(id);
}

static bool is_still_pending(const char *id)
{
    AUTO_RUN struct run run = RUN_CLOSED;

    return run_open(&server.state, id, &run) < 0 ? errno != ENOENT : has_pending(&run);
}

/* Checks some runs at a time, in turn. One that was applied or discarded is adopted anew. */
static void recheck(struct run_queue *pending)
{
    for (uint64_t left = MIN(pending->count, RECHECKS_A_ROUND); left; left--) {
        struct ended_run *entry = TAILQ_FIRST(&pending->runs);

        if (is_still_pending(entry->run)) {
            TAILQ_REMOVE(&pending->runs, entry, in_queue);
            TAILQ_INSERT_TAIL(&pending->runs, entry, in_queue);
        } else {
            strv_add(&unfinished, entry->run);
            dequeue(pending, entry);
        }
    }
}

static bool awaits_copy(const struct run *run, const char *key)
{
    return server.config.is_sharing && !shared_records_have(run->fd) && !text_is(key, "keep_for");
}

/* One that somebody is using just now, or whose changes are pending again, is adopted anew. */
static void remove_run(const struct tenant *tenant, const struct ended_run *entry, const char *key)
{
    AUTO_RUN struct run run = RUN_CLOSED;

    if (run_open(&server.state, entry->run, &run) < 0)
        return;
    if (awaits_copy(&run, key) || run_lock(&run) < 0 || has_pending(&run))
        strv_add(&unfinished, entry->run);
    else if (run_remove(&server.state, &run) < 0)
        say_error();
    else {
        say("removed run %s (%s) of tenant %s, which exceeded its %s", entry->run,
            text_size(entry->bytes).text, tenant->name, key);
        shared->removals++;
    }
}

static void discard(const struct tenant *tenant, struct run_queue *queue, struct ended_run *entry,
                    const char *key)
{
    remove_run(tenant, entry, key);
    dequeue(queue, entry);
}

static bool can_never_fit(const struct tenant *tenant, const struct ended_run *entry)
{
    return entry->bytes > tenant->keep_mb * MIB;
}

/* The key by which the oldest run has to go; or NULL. */
static const char *exceeded(const struct tenant *tenant, const struct run_queue *queue)
{
    const struct ended_run *oldest = TAILQ_FIRST(&queue->runs);
    const struct ended_run *newest = TAILQ_LAST(&queue->runs, ended_runs);
    uint64_t bytes = queue->bytes - (can_never_fit(tenant, newest) ? newest->bytes : 0);

    return difftime(time(NULL), oldest->ended.tv_sec) > tenant->keep_s ? "keep_for"
           : queue->count > tenant->keep_runs                          ? "keep_runs"
           : bytes > tenant->keep_mb * MIB                             ? "keep_mb"
                                                                       : NULL;
}

/*
 * To remove others would make no room for a run that is over keep_mb by itself. So it is not
 * counted while it is the newest, and is the first to go after that.
 */
static void trim(const struct tenant *tenant, struct run_queue *queue)
{
    struct ended_run *entry, *next;

    for (entry = TAILQ_FIRST(&queue->runs); entry && (next = TAILQ_NEXT(entry, in_queue));
         entry = next)
        if (can_never_fit(tenant, entry))
            discard(tenant, queue, entry, "keep_mb");
    for (const char *key; (entry = TAILQ_FIRST(&queue->runs)) && (key = exceeded(tenant, queue));)
        discard(tenant, queue, entry, key);
}

/* Since pending changes are never removed, only a refusal of new boxes can bound them. */
static void limit_pending(const struct tenant *tenant, const struct run_queue *pending)
{
    _Atomic bool *is_full = &shared->is_full[tenant - server.config.tenants];
    const char *key = pending->count >= tenant->keep_runs      ? "keep_runs"
                      : pending->bytes > tenant->keep_mb * MIB ? "keep_mb"
                                                               : NULL;

    if (key && !*is_full)
        say_problem("tenant %s cannot create sandboxes while runs with pending changes (%ju, %s) "
                    "fill its %s; list them with `motte runs --all`, then apply or discard some",
                    tenant->name, (uintmax_t)pending->count, text_size(pending->bytes).text, key);
    *is_full = key != NULL;
}

static void enforce_limits(void)
{
    uint64_t pending = 0;

    TENANTS_FOREACH (tenant, &server.config) {
        struct tenant_usage *own = &usages[tenant - server.config.tenants];

        trim(tenant, &own->removable);
        limit_pending(tenant, &own->pending);
        pending += own->pending.count;
    }
    shared->pending = pending;
}

static void begin_round(void)
{
    static time_t last_sweep;
    double interval_s = SWEEP_S;

    for (size_t i = 0; i < server.config.tenant_count; i++) {
        recheck(&usages[i].pending);
        interval_s = MIN(interval_s, server.config.tenants[i].keep_paused_s);
    }
    if (difftime(time(NULL), last_sweep) >= interval_s) {
        leftovers_sweep(!last_sweep && !server.has_reloaded);
        last_sweep = time(NULL);
    }
    adopt_unfinished();
}

void retention_main(int pipe)
{
    char id[RUN_ID_LENGTH + 1] = "";
    time_t last_round = 0;

    queued = json_object();
    usages = xalloc(server.config.tenant_count * sizeof *usages);
    for (size_t i = 0; i < server.config.tenant_count; i++) {
        TAILQ_INIT(&usages[i].removable.runs);
        TAILQ_INIT(&usages[i].pending.runs);
    }
    if (run_list(&server.state, &unfinished) < 0)
        say_error();
    for (;;) {
        if (time(NULL) != last_round)
            begin_round();
        last_round = time(NULL);
        enforce_limits();
        if (poll(&(struct pollfd){pipe, POLLIN}, 1, ROUND_MS) < 1)
            continue;
        if (read(pipe, id, RUN_ID_LENGTH) != RUN_ID_LENGTH)
            return;
        adopt(id);
    }
}
