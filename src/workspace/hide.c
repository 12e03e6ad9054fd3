/*
 * Every pattern becomes a plain folder, its base, and the parts that must follow. A path is matched
 * by carrying along the set of parts that could come next, as bits of a word. So `**` never
 * backtracks, and the same pass tells whether a match is still possible further down.
 */
#include "workspace/hide.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#include <unistd.h>

enum { PARTS_MAX = 60 };

struct pattern {
    char *base;
    struct strv parts;
    uint64_t any_depth; /* which parts are `**` */
    bool folders_only;
    char *text; /* as written, in the first of the patterns that it became; else NULL */
    bool has_matched;
};

enum match { MATCH_NEVER, MATCH_DEEPER, MATCH_HERE };

static void add_pattern(struct hide *hide, const char *base, char *const parts[], bool folders_only)
{
    struct pattern pattern = {.base = xstrdup(base), .folders_only = folders_only};

    for (; *parts; parts++) {
        bool any_depth = text_is(*parts, "**");

        /* A final `**` is all inside a folder, and not the folder itself. */
        if (any_depth && parts[1])
            pattern.any_depth |= 1ULL << pattern.parts.count;
        strv_add(&pattern.parts, any_depth ? "*" : *parts);
    }
    hide->patterns = xgrow(hide->patterns, hide->count, sizeof pattern);
    hide->patterns[hide->count++] = pattern;
}

/* Any literal part of a pattern may be a link, so the pattern also applies at its target. */
static void add_resolved(struct hide *hide, const char *base, char *const parts[],
                         bool folders_only)
{
    AUTO_FREE char *name = *parts ? glob_literal(*parts) : NULL;

    if (!name)
        return;

    AUTO_FREE char *plain = path_join(base, name), *real = realpath(plain, NULL);
    if (!real)
        return;
    if (!text_is(real, plain))
        add_pattern(hide, real, parts + 1, folders_only);
    add_resolved(hide, real, parts + 1, folders_only);
}

int hide_add(struct hide *hide, const char *text, const char *workspace)
{
    AUTO_STRV struct strv written = {0}, parts = {0};
    const char *base = *text == '/' ? "/" : workspace;

    strv_split(&written, text, "/");
    if (*text != '/' && written.count == 1)
        strv_add(&parts, "**");
    STRV_FOREACH (part, &written)
        if (!text_is(part, "."))
            strv_add(&parts, part);
    if (*text == '!')
        return fail("cannot hide '%s': patterns cannot be negated; write \\! for a literal '!'",
                    text);
    if (!parts.count || parts.count > PARTS_MAX || strv_has(&parts, ".."))
        return fail("cannot hide '%s': a pattern must have 1 to %d parts, and none can be '..'",
                    text, PARTS_MAX);

    bool folders_only = text[strlen(text) - 1] == '/';
    add_pattern(hide, base, parts.items, folders_only);
    hide->patterns[hide->count - 1].text = xstrdup(text);
    if (*text == '/') {
        add_resolved(hide, base, parts.items, folders_only);
        add_pattern(hide, workspace, parts.items, folders_only); /* as .gitignore would read it */
    }
    return 0;
}

void hide_free(struct hide *hide)
{
    for (size_t i = 0; i < hide->count; i++) {
        free(hide->patterns[i].base);
        free(hide->patterns[i].text);
        strv_free(&hide->patterns[i].parts);
    }
    free(hide->patterns);
    strv_free(&hide->found);
    *hide = (struct hide){0};
}

static uint64_t advance(const struct pattern *pattern, uint64_t expected, const char *name)
{
    uint64_t next = 0;

    for (size_t i = 0; i < pattern->parts.count; i++) {
        uint64_t bit = 1ULL << i;

        if (expected & bit & pattern->any_depth) {
            next |= bit;          /* it takes this name, */
            expected |= bit << 1; /* or leaves it to the next part */
        } else if ((expected & bit) && glob_matches(pattern->parts.items[i], name))
            next |= bit << 1;
    }
    return next;
}

static enum match match(const struct pattern *pattern, const char *path, bool is_dir)
{
    const char *rest = path_within(path, pattern->base);
    uint64_t expected = 1, complete = 1ULL << pattern->parts.count;

    if (!rest)
        return path_within(pattern->base, path) ? MATCH_DEEPER : MATCH_NEVER;
    for (; *rest && expected && !(expected & complete); rest = next_part(rest))
        expected = advance(pattern, expected, rest);
    if ((expected & complete) && (*rest || is_dir || !pattern->folders_only))
        return MATCH_HERE;
    return expected ? MATCH_DEEPER : MATCH_NEVER;
}

bool hide_matches(const struct hide *hide, const char *path, bool is_dir)
{
    for (size_t i = 0; i < hide->count; i++)
        if (match(&hide->patterns[i], path, is_dir) == MATCH_HERE)
            return true;
    return false;
}

bool hide_covers(const struct policy *policy, const char *workspace, const char *path)
{
    AUTO_HIDE struct hide hide = {0};
    AUTO_FREE char *real = policy->hide.count ? realpath(path, NULL) : NULL;

    STRV_FOREACH (text, &policy->hide)
        if (hide_add(&hide, text, workspace) < 0)
            return true;
    return hide_matches(&hide, path, true) || (real && hide_matches(&hide, real, true));
}

bool hide_names(const struct hide *hide, const char *path)
{
    for (size_t i = 0; i < hide->count; i++)
        if (!hide->patterns[i].any_depth && match(&hide->patterns[i], path, true) != MATCH_NEVER)
            return true;
    return hide_matches(hide, path, true);
}

bool hide_may_match_beneath(const struct hide *hide, const char *path)
{
    for (size_t i = 0; i < hide->count; i++)
        if (match(&hide->patterns[i], path, true) != MATCH_NEVER)
            return true;
    return false;
}

void hide_record_match(struct hide *hide, const char *path, bool is_dir)
{
    for (size_t i = 0, first = 0; i < hide->count; i++) {
        first = hide->patterns[i].text ? i : first;
        hide->patterns[first].has_matched |= match(&hide->patterns[i], path, is_dir) == MATCH_HERE;
    }
    if (hide->found.count < HIDE_FOUND_MAX)
        strv_add_once(&hide->found, path);
}

int hide_refuse_direct(const char *pattern)
{
    return fail(
        "cannot hide '%s', because `inputs: direct` gives the box the workspace itself; use "
        "`inputs: live` or `copy_in`, or %s",
        pattern,
        *pattern == '/' ? "move what it names out of the workspace (motte also hides the files "
                          "that secrets come from)"
                        : "remove it from `hide`");
}

/*
 * A pattern that starts with a slash is read both from the host's root and from the workspace. The
 * second reading, which hide_add adds last, is taken as meant only if the first leads nowhere.
 */
static int check_direct(const char *text, const char *workspace, const char *tree)
{
    AUTO_HIDE struct hide hide = {0};
    AUTO_FREE char *top = xstrndup(text, 1 + strcspn(text + 1, "/"));

    if (hide_add(&hide, text, workspace) < 0)
        return -1;

    size_t meant = hide.count - (*text == '/' && access(top, F_OK) == 0);
    return hide_may_match_beneath(&(struct hide){hide.patterns, meant}, tree)
               ? hide_refuse_direct(text)
               : 0;
}

int hide_check_direct(const struct policy *run, const char *workspace, const char *tree)
{
    BOXES_FOREACH (box, run)
        STRV_FOREACH (text, &box->hide)
            if (run->inputs == INPUTS_DIRECT && box->inputs != INPUTS_NONE &&
                check_direct(text, workspace, tree) < 0)
                return -1;
    return 0;
}

void hide_warn_of_unmatched(const struct hide *hide)
{
    AUTO_STRV struct strv idle = {0};

    for (size_t i = 0; i < hide->count; i++)
        if (hide->patterns[i].text && !hide->patterns[i].has_matched)
            strv_take(&idle, xformat("'%s'", hide->patterns[i].text));

    AUTO_FREE char *list = strv_join(&idle, ", ");
    if (idle.count)
        say("nothing was hidden by %s; if something should be, check the pattern", list);
}
