#include "frontends/serve/retention.h"

#include "frontends/serve/server.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "supervisor/recover.h"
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

struct kept {
    char run[RUN_ID_LENGTH + 1];
    struct timespec ended; /* or when its changes were last applied or discarded */
    uint64_t bytes;
    TAILQ_ENTRY(kept) in_shelf;
};

struct shelf {
    TAILQ_HEAD(kept_runs, kept) runs;
    uint64_t count, bytes;
};

/* One tenant's ended runs. */
static struct tenant_usage {
    struct shelf removable; /* oldest first */
    struct shelf pending;   /* those with pending changes, the next to be checked first */
} * holdings;

static struct strv unfinished;

/* What the front reads. */
static struct {
    _Atomic uint64_t removals, pending;
    _Atomic bool is_full[]; /* for each tenant */
} * shared;

int retention_prepare(void)
{
    shared = mmap(NULL, sizeof *shared + server.config.tenant_count * sizeof *shared->is_full,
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
    return fail("this key's ended sandboxes have left as many pending changes as the server keeps; "
                "its operator must apply or discard some");
}

void retention_mark(const struct tenant *tenant, int run_folder)
{
    json_auto_t *mark = json_pack("{si ss}", "version", MARK_FORMAT, "tenant", tenant->name);

    if (json_write_at(run_folder, MARK, mark) < 0)
        say_error();
}

void retention_hand_over(const char *run)
{
    if (write(server.retention, run, RUN_ID_LENGTH) < 0)
        say_problem("run %s is kept until the server starts again: %s", run, strerror(errno));
}

static struct tenant_usage *holdings_of(const struct run *run)
{
    json_auto_t *mark = NULL;

    if (json_read_at(run->fd, MARK, MARK_FORMAT, &mark) == 0)
        TENANTS_FOREACH (tenant, &server.config)
            if (text_is(tenant->name, json_word(mark, "tenant")))
                return &holdings[tenant - server.config.tenants];
    return NULL;
}

static bool is_before(struct timespec one, struct timespec other)
{
    return one.tv_sec == other.tv_sec ? one.tv_nsec < other.tv_nsec : one.tv_sec < other.tv_sec;
}

static void shelve(struct shelf *shelf, const struct run *run, struct timespec ended)
{
    struct kept *kept = xalloc(sizeof *kept), *older = TAILQ_LAST(&shelf->runs, kept_runs);
    AUTO_FREE char *folder = xformat("runs/%s", run->id);

    *kept = (struct kept){.ended = ended, .bytes = disk_usage(server.state.fd, folder)};
    memcpy(kept->run, run->id, sizeof kept->run);
    while (older && is_before(ended, older->ended))
        older = TAILQ_PREV(older, kept_runs, in_shelf);
    if (older)
        TAILQ_INSERT_AFTER(&shelf->runs, older, kept, in_shelf);
    else
        TAILQ_INSERT_HEAD(&shelf->runs, kept, in_shelf);
    shelf->count++;
    shelf->bytes += kept->bytes;
}

static void unshelve(struct shelf *shelf, struct kept *kept)
{
    TAILQ_REMOVE(&shelf->runs, kept, in_shelf);
    shelf->count--;
    shelf->bytes -= kept->bytes;
    free(kept);
}

/* In doubt the answer is yes. */
static bool has_pending(const struct run *run)
{
    size_t count;

    return review_pending(run, &count) < 0 || count;
}

/* It goes by the time of its folder, so that an old run does not go the moment it is applied. */
static void adopt(const char *id)
{
    AUTO_RUN struct run run = RUN_CLOSED;
    struct tenant_usage *own = run_open(&server.state, id, &run) == 0 ? holdings_of(&run) : NULL;
    struct stat folder;

    if (!own)
        return;
    if (run_recover(&server.state, &run) < 0) {
        say_problem("run %s: %s", id, error_text());
        return;
    }

    struct shelf *shelf = run.end && has_pending(&run) ? &own->pending : &own->removable;
    if (run.end && fstat(run.fd, &folder) == 0)
        shelve(shelf, &run, folder.st_mtim);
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

/* Some at a time, in turn. One that was applied or discarded is adopted anew. */
static void recheck(struct shelf *pending)
{
    for (uint64_t left = MIN(pending->count, RECHECKS_A_ROUND); left; left--) {
        struct kept *kept = TAILQ_FIRST(&pending->runs);

        if (is_still_pending(kept->run)) {
            TAILQ_REMOVE(&pending->runs, kept, in_shelf);
            TAILQ_INSERT_TAIL(&pending->runs, kept, in_shelf);
        } else {
            strv_add(&unfinished, kept->run);
            unshelve(pending, kept);
        }
    }
}

/* One that somebody is using just now, or whose changes are pending again, is adopted anew. */
static void remove_run(const struct tenant *tenant, const struct kept *kept, const char *key)
{
    AUTO_RUN struct run run = RUN_CLOSED;

    if (run_open(&server.state, kept->run, &run) < 0)
        return;
    if (run_lock(&run) < 0 || has_pending(&run))
        strv_add(&unfinished, kept->run);
    else if (run_remove(&server.state, &run) < 0)
        say_error();
    else {
        say("removed run %s (%s) of tenant %s, past its %s", kept->run, text_size(kept->bytes).text,
            tenant->name, key);
        shared->removals++;
    }
}

static void discard(const struct tenant *tenant, struct shelf *shelf, struct kept *kept,
                    const char *key)
{
    remove_run(tenant, kept, key);
    unshelve(shelf, kept);
}

static bool can_never_fit(const struct tenant *tenant, const struct kept *kept)
{
    return kept->bytes > tenant->keep_mb * MIB;
}

/* The key by which the oldest run has to go; or NULL. */
static const char *exceeded(const struct tenant *tenant, const struct shelf *shelf)
{
    const struct kept *oldest = TAILQ_FIRST(&shelf->runs);
    const struct kept *newest = TAILQ_LAST(&shelf->runs, kept_runs);
    uint64_t bytes = shelf->bytes - (can_never_fit(tenant, newest) ? newest->bytes : 0);

    return difftime(time(NULL), oldest->ended.tv_sec) > tenant->keep_s ? "keep_for"
           : shelf->count > tenant->keep_runs                          ? "keep_runs"
           : bytes > tenant->keep_mb * MIB                             ? "keep_mb"
                                                                       : NULL;
}

/*
 * To remove others would make no room for a run that is over keep_mb by itself. So it is not
 * counted while it is the newest, and is the first to go after that.
 */
static void trim(const struct tenant *tenant, struct shelf *shelf)
{
    struct kept *kept, *next;

    for (kept = TAILQ_FIRST(&shelf->runs); kept && (next = TAILQ_NEXT(kept, in_shelf)); kept = next)
        if (can_never_fit(tenant, kept))
            discard(tenant, shelf, kept, "keep_mb");
    for (const char *key; (kept = TAILQ_FIRST(&shelf->runs)) && (key = exceeded(tenant, shelf));)
        discard(tenant, shelf, kept, key);
}

/* Since pending changes are never removed, only a refusal of new boxes can bound them. */
static void limit_pending(const struct tenant *tenant, const struct shelf *pending)
{
    _Atomic bool *is_full = &shared->is_full[tenant - server.config.tenants];
    const char *key = pending->count >= tenant->keep_runs      ? "keep_runs"
                      : pending->bytes > tenant->keep_mb * MIB ? "keep_mb"
                                                               : NULL;

    if (key && !*is_full)
        say_problem("tenant %s gets no new sandbox while runs with pending changes (%ju, %s) fill "
                    "its %s; `motte runs --all` lists them, to apply or discard",
                    tenant->name, (uintmax_t)pending->count, text_size(pending->bytes).text, key);
    *is_full = key != NULL;
}

static void enforce_limits(void)
{
    uint64_t pending = 0;

    TENANTS_FOREACH (tenant, &server.config) {
        struct tenant_usage *own = &holdings[tenant - server.config.tenants];

        trim(tenant, &own->removable);
        limit_pending(tenant, &own->pending);
        pending += own->pending.count;
    }
    shared->pending = pending;
}

static void begin_round(void)
{
    for (size_t i = 0; i < server.config.tenant_count; i++)
        recheck(&holdings[i].pending);
    adopt_unfinished();
}

void retention_main(int pipe)
{
    char id[RUN_ID_LENGTH + 1] = "";
    time_t last_round = 0;

    holdings = xalloc(server.config.tenant_count * sizeof *holdings);
    for (size_t i = 0; i < server.config.tenant_count; i++) {
        TAILQ_INIT(&holdings[i].removable.runs);
        TAILQ_INIT(&holdings[i].pending.runs);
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
