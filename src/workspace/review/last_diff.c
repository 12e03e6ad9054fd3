#include "workspace/review/last_diff.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"

/* The record is a symbolic link to "ID DIGEST", because that needs no block on a full disk. */
static char *describe(const struct changeset *set)
{
    return xformat("%.*s %.32s", RUN_ID_LENGTH, set->id, changeset_digest(set).hex);
}

static bool is_not_older(const struct state *state, int store, const struct run *run)
{
    AUTO_FREE char *recorded = read_link(store, LAST_DIFF_FILE);
    AUTO_FREE char *id = recorded ? xstrndup(recorded, RUN_ID_LENGTH) : NULL;
    AUTO_RUN struct run shown = RUN_CLOSED;

    return id && (run_open(state, id, &shown) < 0 ||
                  strcmp(json_word(run->info, "started"), json_word(shown.info, "started")) >= 0);
}

void last_diff_record(const struct state *state, const struct run *run, const struct changeset *set)
{
    AUTO_FREE char *dir = state_workspace_dir(run->workspace), *note = describe(set);
    AUTO_FREE char *draft = xformat(LAST_DIFF_FILE "-%d", getpid());
    AUTO_FD int store = make_beneath(state->fd, dir, S_IRWXU);

    if (symlinkat(note, store, draft) == 0)
        renameat(store, draft, store, LAST_DIFF_FILE);
}

int last_diff_check(int store, const struct changeset *set)
{
    AUTO_FREE char *recorded = read_link(store, LAST_DIFF_FILE), *now = describe(set);

    if (!recorded || text_is(recorded, now))
        return 0;
    if (strncmp(recorded, set->id, RUN_ID_LENGTH) == 0)
        return fail(
            "run %s has changed more since `motte diff last` showed it; read the diff again",
            set->id);
    return fail(
        "`motte diff last` showed run %.*s, but the last run is now %s; read `motte diff last` "
        "again, or name the run that you mean",
        RUN_ID_LENGTH, recorded, set->id);
}

void last_diff_forget(const struct state *state, int store, const struct run *run)
{
    if (is_not_older(state, store, run))
        unlinkat(store, LAST_DIFF_FILE, 0);
}
