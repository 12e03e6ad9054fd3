#include "image/sources.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/image.h"

#include <ctype.h>
#include <limits.h>

/* Patterns */

static bool is_any_depth(const char *part)
{
    return text_after(part, "**") && strchr("/", part[2]);
}

/* Docker reads `**.log` as any depth too. */
static char *clean_pattern(const char *text, bool is_exception)
{
    AUTO_FREE char *clean = path_absolute("/", text);
    AUTO_STRV struct strv parts = {0}, spelled = {0};

    strv_split(&parts, clean, "/");
    STRV_FOREACH (part, &parts)
        strv_take(&spelled, xformat("%s%s", text_after(part, "**") && part[2] ? "**/" : "", part));

    AUTO_FREE char *joined = strv_join(&spelled, "/");
    return xformat("%s%s%s", is_exception ? "!" : "", *joined == '!' ? "\\" : "", joined);
}

int ignore_parse(const char *text, struct strv *patterns)
{
    AUTO_STRV struct strv lines = {0};

    strv_split(&lines, text_after(text, "\xEF\xBB\xBF") ?: text, "\r\n");
    STRV_FOREACH (line, &lines) {
        const char *start = line + strspn(line, " \t");
        bool is_exception = *start == '!';

        for (char *end = strchr(line, '\0'); end > start && isblank((unsigned char)end[-1]);)
            *--end = '\0';
        start += is_exception;
        start += strspn(start, " \t");
        if (strlen(start) >= PATH_MAX || patterns->count >= PATTERNS_MAX)
            return fail("it can have up to %d patterns, of up to %d bytes each", PATTERNS_MAX,
                        PATH_MAX - 1);
        if (*line != '#' && start[strspn(start, "/")] && !text_is(start, "."))
            strv_take(patterns, clean_pattern(start, is_exception));
    }
    return 0;
}

/* Only the latest ** is ever tried again, as glob_matches does with a star. */
static bool matches_start(const char *pattern, const char *path)
{
    const char *after_stars = NULL, *retry = NULL;

    while (*pattern && *path)
        if (is_any_depth(pattern)) {
            after_stars = pattern = next_part(pattern);
            retry = path;
        } else if (glob_matches(pattern, path)) {
            pattern = next_part(pattern);
            path = next_part(path);
        } else if (retry) {
            pattern = after_stars;
            path = retry = next_part(retry);
        } else {
            return false;
        }
    return !*pattern;
}

bool ignore_matches(const struct strv *patterns, const char *path)
{
    for (size_t i = patterns->count; *path && i--;) {
        bool is_exception = *patterns->items[i] == '!';

        if (matches_start(patterns->items[i] + is_exception, path))
            return !is_exception;
    }
    return false;
}

static bool may_match_beneath(const char *pattern, const char *folder)
{
    for (; *pattern && *folder; pattern = next_part(pattern), folder = next_part(folder))
        if (is_any_depth(pattern))
            return true;
        else if (!glob_matches(pattern, folder))
            return false;
    return *pattern;
}

static bool is_wholly_ignored(const struct strv *patterns, const char *path)
{
    STRV_FOREACH (pattern, patterns)
        if (*pattern == '!' && may_match_beneath(pattern + 1, path))
            return false;
    return ignore_matches(patterns, path);
}

/* Finding the sources */

struct source_search {
    const struct copy_sources *sources;
    struct strv found;
    size_t visited;
};

static bool is_taken(const struct copy_sources *sources, const char *path)
{
    AUTO_FD int fd = open_in_root(sources->root, path, O_PATH);
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 &&
           (S_ISDIR(status.st_mode) || !ignore_matches(&sources->ignored, path));
}

/* Adds what `pattern` matches beneath `folder`. A ** leads through no link. */
static int find(struct source_search *search, const char *folder, const char *pattern)
{
    const struct copy_sources *sources = search->sources;
    AUTO_FREE char *literal = glob_literal(pattern);
    AUTO_STRV struct strv names = {0};
    AUTO_FD int dir = -1;

    if (++search->visited > IMAGE_ENTRIES_MAX || search->found.count >= SOURCES_MAX)
        return fail("its wildcards match more than %d files; copy their folder", SOURCES_MAX);
    if (is_wholly_ignored(&sources->ignored, folder))
        return 0;
    if (!*pattern && is_taken(sources, folder))
        strv_add(&search->found, folder);
    if (!*pattern || (dir = open_in_root(sources->root, folder, O_PATH | O_DIRECTORY)) < 0)
        return 0;
    if (is_any_depth(pattern) && find(search, folder, next_part(pattern)) < 0)
        return -1;
    if (literal)
        strv_add(&names, literal);
    else if (!text_is(pattern, "**"))
        list_dir(dir, "", &names);
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *path = path_join(folder, name);
        AUTO_FD int inner =
            is_any_depth(pattern) ? open_beneath(dir, name, O_PATH | O_DIRECTORY, 0) : -1;

        if ((inner >= 0 || (!is_any_depth(pattern) && glob_matches(pattern, name))) &&
            find(search, path, inner >= 0 ? pattern : next_part(pattern)) < 0)
            return -1;
    }
    return 0;
}

/* Walking them */

struct source_walk {
    const struct copy_sources *sources;
    struct source source;
    const char *real; /* where its links lead */
    source_visitor *visit;
    void *context;
};

static int enter_entry(void *context, const struct walk_entry *entry)
{
    const struct source_walk *walk = context;
    const struct copy_sources *sources = walk->sources;
    AUTO_FREE char *path = entry->depth ? path_join(walk->real, entry->path) : xstrdup(walk->real);
    bool is_folder = S_ISDIR(entry->status.st_mode);
    const char *own = entry->depth || is_folder ? entry->path : path_name(walk->source.path);

    if (!ignore_matches(&sources->ignored, path) && !ignore_matches(&sources->excluded, own))
        return walk->visit(walk->context, &walk->source, entry);
    return is_folder && (is_wholly_ignored(&sources->ignored, path) ||
                         is_wholly_ignored(&sources->excluded, own))
               ? WALK_SKIP
               : 0;
}

static int refuse_entry(void *context, const struct walk_entry *entry)
{
    const struct source_walk *walk = context;
    AUTO_FREE char *path = path_join(walk->source.path, entry->path);

    return fail_errno("cannot read %.200s; list it in .dockerignore if it is not needed", path);
}

static char *real_path(int fd)
{
    return realpath(fd_path(fd).text, NULL);
}

static int walk_source(struct source_walk walk)
{
    int root = walk.sources->root;
    AUTO_FD int fd = open_in_root(root, walk.source.path, O_PATH);
    AUTO_FREE char *top = real_path(root), *real = real_path(fd);

    if (!top || !real || !(walk.real = path_within(real, top)))
        return fail("%.200s has just been moved", walk.source.path);

    AUTO_FREE char *folder = path_parent(walk.real);
    AUTO_FD int dir = open_beneath(root, folder, O_PATH | O_DIRECTORY, 0);
    return walk_at(&(struct walk){enter_entry, &walk, IMAGE_DEPTH_MAX, .error = refuse_entry}, dir,
                   *walk.real ? path_name(walk.real) : ".", "");
}

static int refuse_missing(const struct copy_sources *sources, const char *path)
{
    if (ignore_matches(&sources->ignored, path))
        return fail("%.200s is left out by .dockerignore", path);
    return fail("there is no %.200s to copy", path);
}

int sources_walk(const struct copy_sources *sources, source_visitor *visit, void *context)
{
    STRV_FOREACH (pattern, &sources->patterns) {
        AUTO_FREE char *clean = path_absolute("/", pattern);
        struct source_search search = {sources};
        int result = find(&search, "", clean + 1);
        AUTO_STRV struct strv found = search.found;

        if (result < 0)
            return -1;
        if (!found.count && !strpbrk(clean, "*?["))
            return refuse_missing(sources, clean + 1);
        STRV_FOREACH (path, &found) {
            struct source source = {pattern, path, found.count > 1 || sources->patterns.count > 1};

            if (walk_source((struct source_walk){sources, source, NULL, visit, context}) < 0)
                return -1;
        }
    }
    return 0;
}

struct copy_sources sources_of(int root, const json_t *request)
{
    struct copy_sources sources = {root};

    json_to_strv(json_object_get(request, "sources"), &sources.patterns);
    json_to_strv(json_object_get(request, "ignored"), &sources.ignored);
    json_to_strv(json_object_get(request, "excluded"), &sources.excluded);
    return sources;
}

void sources_free(struct copy_sources *sources)
{
    strv_free(&sources->patterns);
    strv_free(&sources->ignored);
    strv_free(&sources->excluded);
}
