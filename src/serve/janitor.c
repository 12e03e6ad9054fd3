#include "serve/janitor.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/say.h"
#include "base/text.h"
#include "run/recover.h"
#include "serve/server.h"
#include "workspace/upkeep.h"

#include <poll.h>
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
static void remove_run(const char *id)
{
    AUTO_RUN struct run run = RUN_CLOSED;

    if (run_open(&server.state, id, &run) < 0)
        return;
    if (run_lock(&run) < 0)
        strv_add(&unfinished, id);
    else if (run_remove(&server.state, &run) < 0)
        say_error();
}

static void trim(const struct tenant *tenant, struct shelf *shelf)
{
    for (struct kept *oldest = TAILQ_FIRST(&shelf->runs), *next; oldest; oldest = next) {
        if (shelf->count <= tenant->keep_runs && shelf->bytes <= tenant->keep_mb * MIB &&
            difftime(time(NULL), oldest->ended.tv_sec) <= tenant->keep_s)
            return;
        remove_run(oldest->run);
        next = TAILQ_NEXT(oldest, in_shelf);
        TAILQ_REMOVE(&shelf->runs, oldest, in_shelf);
        shelf->count--;
        shelf->bytes -= oldest->bytes;
        free(oldest);
    }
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
