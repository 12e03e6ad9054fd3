#include "workspace/apply/times.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "workspace/mirror/scan.h"
#include <sys/param.h>

#include <fcntl.h>

enum { STEP_NS = 1000 }; /* some file systems keep nothing finer */

struct newer_search {
    const struct merge *merge;
    int64_t after_ns;
    char *found;
};

int time_set(int dir, const char *name, int64_t time_ns)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {time_ns / NS_PER_S, time_ns % NS_PER_S}};

    if (time_ns <= 0 || utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    return errno == EPERM || errno == EOPNOTSUPP ? 0 : -1; /* as on a share with one owner */
}

static bool is_compiled(const struct content *content, const struct node *node)
{
    char start[8] = "";
    struct stat status;
    AUTO_FD int fd = open_regular(content->fd, node->hash.hex, &status);

    return fd >= 0 && read(fd, start, sizeof start - 1) > 0 &&
           (text_after(start, "\177ELF") || text_is(start, "!<arch>"));
}

/* Whether it replaces a file from which the user may have built something. */
static bool replaces_source(const struct merge *merge, const struct change *change)
{
    const struct merge_outcome *outcome = outcome_of(merge, change);

    return outcome->decision == DECISION_WRITE && outcome->time_ns && change->git == GIT_NONE &&
           outcome->seen.kind == KIND_FILE && change->after.kind == KIND_FILE &&
           !text_is(outcome->seen.hash.hex, change->after.hash.hex) && !change->ignored &&
           !is_in_packages(change->path) && !is_compiled(&merge->set->content, &change->after);
}

static int stop_at_newer(void *context, const struct scan_entry *entry)
{
    struct newer_search *search = context;

    if (entry->is_git_folder)
        return WALK_SKIP;
    if (!S_ISREG(entry->status.st_mode) || file_time_of(&entry->status) <= search->after_ns)
        return 0;

    const struct change *change = changes_find(search->merge->changes, 0, entry->path);
    if (change && decision_of(search->merge, change) == DECISION_WRITE)
        return 0;
    search->found = xstrdup(entry->path);
    return -1;
}

/* A file of the workspace that stays and is newer than that, or NULL. */
static char *find_newer(const struct merge *merge, int64_t time_ns)
{
    struct newer_search search = {merge, time_ns};
    AUTO_SCAN_RESULT struct scan_result scanned = {0};

    scan_tree(&(struct scan_scope){merge->root_paths.items[0]},
              &(struct scan_visitor){stop_at_newer, NULL, &search}, &scanned);
    return search.found;
}

static int by_time(const void *left, const void *right)
{
    int64_t a = **(int64_t *const *)left, b = **(int64_t *const *)right;

    return (a > b) - (a < b);
}

/* They keep their order, since one may have been made from another. */
static void set_times_to_now(int64_t **sorted, size_t count)
{
    int64_t next = file_time_now(), last = *sorted[count - 1];

    for (size_t i = count; i-- > 0;) {
        next -= *sorted[i] == last ? 0 : STEP_NS;
        last = *sorted[i];
        *sorted[i] = next;
    }
}

void times_choose(struct merge *merge)
{
    AUTO_FREE int64_t **sources = xalloc(merge->changes->count * sizeof *sources);
    int64_t now = file_time_now();
    size_t count = 0;
    bool brings_built = false;

    CHANGES_FOREACH (change, merge->changes) {
        struct merge_outcome *outcome = outcome_of(merge, change);

        outcome->time_ns = outcome->is_merged ? 0 : MIN(change->time_ns, now);
        if (replaces_source(merge, change))
            sources[count++] = &outcome->time_ns;
        else if (!brings_built && outcome->decision == DECISION_WRITE && change->git == GIT_NONE &&
                 change->after.kind == KIND_FILE)
            brings_built = change->ignored || is_compiled(&merge->set->content, &change->after);
    }
    if (!count)
        return;
    qsort(sources, count, sizeof *sources, by_time);

    AUTO_FREE char *newer = find_newer(merge, *sources[0]);
    if (!newer)
        return;
    set_times_to_now(sources, count);
    if (brings_built)
        strv_take(&merge->notes,
                  xformat("your %s is newer than the box's edits, so those are dated now; "
                          "build again whatever the box built from it",
                          newer));
}
