#include "workspace/describe.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/say.h"
#include "base/text.h"
#include "workspace/refs.h"
#include "workspace/review.h"

enum { EXAMPLES_MAX = 4, SHORT_ID = 10, SUMMARY_LINES_MAX = 12, SUMMARY_WIDTH = 160 };

/* The first few of many names. */
struct examples {
    struct strv names;
    bool has_more;
};

int describe_open(const struct run *run, struct changes *changes, struct content *content)
{
    if (changes_read(run, changes) < 0)
        return -1;
    return faccessat(run->fd, CONTENT_DIR, F_OK, 0) == 0 ? content_open(run, content) : 0;
}

bool change_stands_alone(const struct change *change)
{
    return change->sensitive || change->left_out ||
           (!change->is_ignored && change->git == GIT_NONE);
}

static char *detail(const struct change *change)
{
    const struct node *before = &change->before, *after = &change->after;
    bool stays = before->kind != KIND_NONE && after->kind != KIND_NONE;

    if (change->left_out)
        return xformat(" (left out: %s)", change->left_out);
    if (change->target)
        return xformat(" (a link to %s)", change->target);
    if (stays && before->kind != after->kind)
        return xformat(" (was a %s)",
                       before->kind == KIND_DIR ? "folder" : kind_name(before->kind));
    if (stays && before->mode != after->mode)
        return xformat(" (%03o -> %03o)", before->mode, after->mode);
    return xstrdup("");
}

char *describe_change(const struct changes *changes, const struct change *change)
{
    enum kind kind = change->after.kind != KIND_NONE ? change->after.kind : change->before.kind;
    bool is_rename = change->partner && change->after.kind != KIND_NONE;
    AUTO_FREE char *label = change_label(changes, change), *more = detail(change);
    AUTO_FREE char *from = is_rename ? change_label(changes, change->partner) : NULL;

    return xformat("%-9s %s%s%s%s%s", change_name(change), from ? from : "", from ? " -> " : "",
                   label, kind == KIND_DIR ? "/" : "", more);
}

char *name_some(const struct strv *names)
{
    AUTO_STRV struct strv first = {0};

    for (size_t i = 0; i < names->count && i < EXAMPLES_MAX; i++)
        strv_add(&first, names->items[i]);

    AUTO_FREE char *list = strv_join(&first, ", ");
    return names->count > first.count ? xformat("%s and %zu more", list, names->count - first.count)
                                      : take(&list);
}

static void add_example(struct examples *examples, char *name)
{
    AUTO_FREE char *owned = name;

    if (strv_has(&examples->names, name))
        return;
    if (examples->names.count < EXAMPLES_MAX)
        strv_take(&examples->names, take(&owned));
    else
        examples->has_more = true;
}

static void add_line(struct strv *lines, const char *heading, size_t count,
                     struct examples *examples)
{
    if (examples->has_more)
        strv_add(&examples->names, "...");

    AUTO_FREE char *names = strv_join(&examples->names, ", ");
    if (count)
        strv_take(lines, xformat("%zu change%s %s%s%s", count, plural(count), heading,
                                 *names ? ": " : "", names));
    strv_free(&examples->names);
}

static char *describe_ref(const struct content *content, const struct change *change, bool is_live)
{
    const char *name = change->path + change->git_offset;
    AUTO_FREE char *value = content_text(content, &change->after, REF_TEXT_MAX);
    const char *target = value ? text_after(value, "ref: ") : NULL;

    name = text_after(name, "refs/heads/") ?: text_after(name, "refs/") ?: name;
    if (is_live && change->after.kind == KIND_NONE) /* there, refs are only seen as files */
        return xformat("%s deleted or packed", name);
    if (!value)
        return xformat("%s %s", name, change_name(change));
    if (target)
        return xformat("%s -> %.*s", name, (int)strcspn(target, "\n"), target);
    return xformat("%s -> %.*s", name, SHORT_ID, value);
}

void describe_rest(const struct changes *changes, const struct content *content, struct strv *lines)
{
    struct examples places = {0}, refs = {0};
    size_t ignored = 0, git = 0;

    for (const struct change *change = changes->items; change < changes_end(changes); change++) {
        if (change_stands_alone(change) || !change_is_listed(changes, change))
            continue;
        if (change->git == GIT_REF || change->git == GIT_HEAD)
            add_example(&refs, describe_ref(content, change, changes->is_live));
        if (change->is_ignored) {
            size_t top = strcspn(change->path, "/");

            add_example(&places, xstrndup(change->path, top + (change->path[top] == '/')));
        }
        ignored += change->is_ignored;
        git += !change->is_ignored;
    }
    add_line(lines, "to files that git ignores", ignored, &places);
    add_line(lines, "to git's own data", git, &refs);
}

/* A long name loses its middle, since both ends tell what it is. */
static char *shorten(const char *line)
{
    size_t length = strlen(line), half = SUMMARY_WIDTH / 2;

    if (length <= SUMMARY_WIDTH)
        return xstrdup(line);
    return xformat("%.*s...%s", (int)half, line, line + length - half);
}

/* Returns how many lines it took. In a live tree a sensitive file is already in place. */
static size_t summarise(const struct changes *changes, bool sensitive, size_t room)
{
    void (*tell)(const char *, ...) PRINTF(1, 2) =
        sensitive && changes->is_live ? say_problem : say_detail;
    size_t count = 0;

    for (const struct change *change = changes->items; change < changes_end(changes); change++) {
        if ((change->sensitive != NULL) != sensitive || !change_stands_alone(change) ||
            !change_is_listed(changes, change) || ++count > room)
            continue;

        AUTO_FREE char *whole = describe_change(changes, change), *line = shorten(whole);
        if (sensitive)
            tell("%s  [sensitive: %s]", line, change->sensitive);
        else
            tell("%s", line);
    }
    if (count > room)
        tell("and %zu more%s", count - room, sensitive ? " that are sensitive" : "");
    return count < room ? count : room;
}

static void warn(const struct run *run, const struct changes *changes)
{
    AUTO_FREE char *folder = realpath(fd_path(run->fd).text, NULL);
    bool any_sensitive = false, any_left_out = false;

    for (size_t i = 0; i < changes->count; i++) {
        any_sensitive |= changes->items[i].sensitive != NULL;
        any_left_out |= changes->items[i].left_out && changes->items[i].is_pending;
    }
    if (changes->is_live && any_sensitive)
        say_problem("the sensitive files above are already in your folder; read them before you "
                    "use git, an editor or an agent there");
    if (changes->unreadable)
        say_problem("%ju path%s could not be checked for changes", (uintmax_t)changes->unreadable,
                    plural(changes->unreadable));
    if (any_left_out && folder)
        say_problem("some changes were left out and cannot be applied; they lie in %s/left-out "
                    "until you discard the run",
                    folder);
}

int review_summary(const struct run *run)
{
    AUTO_CHANGES struct changes changes = {0};
    AUTO_CONTENT struct content content = CONTENT_CLOSED;
    AUTO_STRV struct strv rest = {0};
    size_t count = 0;

    if (describe_open(run, &changes, &content) < 0)
        return -1;
    for (size_t i = 0; i < changes.count; i++)
        count += change_is_listed(&changes, &changes.items[i]);
    if (count)
        say("run %s made %zu change%s %s", run->id, count, plural(count),
            changes.is_live ? "in the workspace:" : "to its copy:");
    summarise(&changes, false,
              SUMMARY_LINES_MAX + 2 - summarise(&changes, true, SUMMARY_LINES_MAX));
    describe_rest(&changes, &content, &rest);
    STRV_FOREACH (line, &rest) {
        AUTO_FREE char *shortened = shorten(line);

        say_detail("%s", shortened);
    }
    warn(run, &changes);
    return 0;
}

int review_recall_sensitive(const struct run *run)
{
    AUTO_CHANGES struct changes changes = {0};

    if (changes_read(run, &changes) < 0)
        return -1;
    summarise(&changes, true, SUMMARY_LINES_MAX);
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
