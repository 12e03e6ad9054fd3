/* What a run changed, in a screenful. */
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/plan.h"
#include "workspace/review/describe.h"
#include "workspace/review/review.h"

enum { LINES_MAX = 12, REST_LINES_MAX = 4, SUMMARY_WIDTH = 160 };

/* A long name loses its middle, since both ends tell what it is. */
static char *shorten(const char *line)
{
    size_t length = strlen(line), half = SUMMARY_WIDTH / 2;

    if (length <= SUMMARY_WIDTH)
        return xstrdup(line);
    return xformat("%.*s...%s", (int)half, line, line + length - half);
}

/* Returns how many lines it took. In a direct tree a sensitive file is already in place. */
static size_t summarise(const struct changeset *set, bool sensitive, size_t room)
{
    const struct changes *changes = &set->changes;
    void (*report)(const char *, ...) PRINTF(1, 2) =
        sensitive && changes->is_direct ? say_problem : say_detail;
    size_t count = 0;

    CHANGES_FOREACH (change, changes) {
        if ((change->sensitive != NULL) != sensitive || !change_has_own_line(changes, change) ||
            !change_is_listed(changes, change) || ++count > room)
            continue;

        AUTO_FREE char *whole = describe_change(set, change, ID_SHORT), *line = shorten(whole);
        if (sensitive)
            report("%s  [sensitive: %s]", line, change->sensitive);
        else
            report("%s", line);
    }
    if (count > room)
        report("and %zu more%s", count - room, sensitive ? " that are sensitive" : "");
    return count < room ? count : room;
}

static void summarise_commits(const struct changes *changes)
{
    size_t commits = 0, orphans = 0;

    for (size_t number = 1; number <= changes->checkout_count; number++) {
        const json_t *history = describe_history(changes, number);

        commits += json_array_size(json_object_get(history, "commits"));
        orphans += json_array_size(json_object_get(history, "orphans"));
    }
    if (commits)
        say_detail("with %zu new commit%s", commits, plural(commits));
    if (orphans)
        say_detail("and %zu commit%s of yours no longer on any branch", orphans, plural(orphans));
}

static void summarise_rest(const struct changes *changes)
{
    AUTO_STRV struct strv rest = {0}, beside = {0};

    describe_rest(changes, &rest);
    for (size_t i = 0; i < rest.count && i < REST_LINES_MAX; i++) {
        AUTO_FREE char *shortened = shorten(rest.items[i]);

        say_detail("%s", shortened);
    }
    if (rest.count > REST_LINES_MAX)
        say_detail("and %zu more that git ignores", rest.count - REST_LINES_MAX);
    CHANGES_FOREACH (change, changes)
        if (describe_is_top_beside(changes, change))
            strv_take(&beside, change_label(changes, change));
    say_names("kept from outside the workspace, and applied only if you name them:", &beside);
}

static void warn(const struct run *run, const struct changes *changes)
{
    bool any_in_place = false, any_left_out = false;

    CHANGES_FOREACH (change, changes) {
        any_in_place |= change->sensitive && change_is_direct(changes, change);
        any_left_out |= change->left_out && change_is_pending(change);
    }
    if (any_in_place)
        say_problem("the sensitive files above are already in your folder; read them before you "
                    "use git, an editor or an agent there");
    if (changes->unreadable)
        say_problem("%ju path%s could not be checked for changes", (uintmax_t)changes->unreadable,
                    plural(changes->unreadable));

    AUTO_FREE char *folder = any_left_out ? realpath(fd_path(run->fd).text, NULL) : NULL;
    if (folder)
        say_problem("some changes were left out and cannot be applied; they are in %s/" LEFT_OUT
                    " until you discard the run",
                    folder);
}

static int print_summary(const struct run *run, bool is_applied)
{
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    const struct changes *changes = &set.changes;
    size_t count = 0, ignored = 0;

    if (changeset_open_for_review(run, &set) < 0)
        return -1;

    bool is_in_place = is_applied || changes->is_direct;
    CHANGES_FOREACH (change, changes)
        if (change_is_listed(changes, change))
            ++*(change->ignored && !is_in_place ? &ignored : &count);
    if (count)
        say("run %.*s made %zu change%s %s", RUN_ID_LENGTH, run->id, count, plural(count),
            is_in_place ? "in the workspace:" : "to its copy of the workspace:");
    else if (ignored)
        say("run %s changed only files that git ignores, which `motte apply %s --ignored` applies:",
            run->id, run->id);
    summarise(&set, false, LINES_MAX + 2 - summarise(&set, true, LINES_MAX));
    summarise_commits(changes);
    summarise_rest(changes);
    warn(run, changes);
    if (is_applied && count)
        say("`motte undo %.*s` takes them back", RUN_ID_LENGTH, run->id);
    return 0;
}

int review_summary(const struct run *run)
{
    return print_summary(run, false);
}

int review_summary_of_live(const struct run *applied)
{
    return print_summary(applied, true);
}

int review_summary_of_sensitive(const struct run *run)
{
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;

    if (changeset_open_for_review(run, &set) < 0)
        return -1;
    summarise(&set, true, LINES_MAX);
    return 0;
}

void review_mention_others(const struct state *state, const struct run *run)
{
    AUTO_STRV struct strv ids = {0}, others = {0};
    size_t count;

    if (workspace_open_runs(state, run->workspace, &ids) < 0)
        return;
    STRV_FOREACH (id, &ids) {
        AUTO_RUN struct run other = RUN_CLOSED;

        if (run_open(state, id, &other) == 0 && review_pending(&other, &count) == 0 && count)
            strv_add(&others, id);
    }

    AUTO_FREE char *names = name_some(&others);
    if (others.count)
        say("changes are pending in run%s %s; name %s instead", plural(others.count), names,
            others.count > 1 ? "one of those (see `motte runs`)" : "that one");
}
