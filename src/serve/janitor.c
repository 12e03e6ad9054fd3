#include "serve/janitor.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/say.h"
#include "base/text.h"
#include "run/recover.h"
#include "serve/server.h"
#include "workspace/upkeep.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <time.h>

#define MARK "served.json"

enum { MARK_FORMAT = 1, ROUND_MS = 1000, MIB = 1 << 20 };

struct kept {
    char run[RUN_ID_LENGTH + 1];
    struct timespec ended;
    uint64_t bytes;
    TAILQ_ENTRY(kept) in_shelf;
};

/* One tenant's, oldest first. */
static struct shelf {
    TAILQ_HEAD(kept_runs, kept) runs;
    uint64_t count, bytes;
} * shelves;

static struct strv unfinished;
static _Atomic uint64_t *removals; /* shared with the front */

int janitor_prepare(void)
{
    removals =
        mmap(NULL, sizeof *removals, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return removals == MAP_FAILED ? -1 : 0;
}

uint64_t janitor_removals(void)
{
    return *removals;
}

void janitor_mark(const struct tenant *tenant, int run_folder)
{
    json_auto_t *mark = json_pack("{si ss}", "version", MARK_FORMAT, "tenant", tenant->name);

    if (json_write_at(run_folder, MARK, mark) < 0)
        say_error();
}

void janitor_hand_over(const char *run)
{
    if (write(server.janitor, run, RUN_ID_LENGTH) < 0)
        say_problem("run %s is kept until the server starts again: %s", run, strerror(errno));
}

static struct shelf *shelf_of(const struct run *run)
{
    json_auto_t *mark = NULL;

    if (json_read_at(run->fd, MARK, MARK_FORMAT, &mark) == 0)
        TENANTS_FOREACH (tenant, &server.config)
            if (text_is(tenant->name, json_word(mark, "tenant")))
                return &shelves[tenant - server.config.tenants];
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

static void adopt(const char *id)
{
    AUTO_RUN struct run run = RUN_CLOSED;
    struct shelf *shelf = run_open(&server.state, id, &run) == 0 ? shelf_of(&run) : NULL;
    struct stat end;

    if (!shelf)
        return;
    if (run_recover(&server.state, &run) < 0)
        say_problem("run %s: %s", id, error_text());
    else if (fstatat(run.fd, "end.json", &end, 0) == 0)
        shelve(shelf, &run, end.st_mtim);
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

/* One that somebody is using just now comes back to the shelf later. */
static void remove_run(const struct tenant *tenant, const struct kept *kept, const char *key)
{
    AUTO_RUN struct run run = RUN_CLOSED;

    if (run_open(&server.state, kept->run, &run) < 0)
        return;
    if (run_lock(&run) < 0)
        strv_add(&unfinished, kept->run);
    else if (run_remove(&server.state, &run) < 0)
        say_error();
    else {
        say("removed run %s (%s) of tenant %s, past its %s", kept->run, text_size(kept->bytes).text,
            tenant->name, key);
        ++*removals;
    }
}

static void discard(const struct tenant *tenant, struct shelf *shelf, struct kept *kept,
                    const char *key)
{
    remove_run(tenant, kept, key);
    TAILQ_REMOVE(&shelf->runs, kept, in_shelf);
    shelf->count--;
    shelf->bytes -= kept->bytes;
    free(kept);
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

void janitor_main(int pipe)
{
    char id[RUN_ID_LENGTH + 1] = "";
    time_t last_round = 0;

    shelves = xalloc(server.config.tenant_count * sizeof *shelves);
    for (size_t i = 0; i < server.config.tenant_count; i++)
        TAILQ_INIT(&shelves[i].runs);
    if (run_list(&server.state, &unfinished) < 0)
        say_error();
    for (;;) {
        if (time(NULL) != last_round)
            adopt_unfinished();
        last_round = time(NULL);
        TENANTS_FOREACH (tenant, &server.config)
            trim(tenant, &shelves[tenant - server.config.tenants]);
        if (poll(&(struct pollfd){pipe, POLLIN}, 1, ROUND_MS) < 1)
            continue;
        if (read(pipe, id, RUN_ID_LENGTH) != RUN_ID_LENGTH)
            return;
        adopt(id);
    }
}
