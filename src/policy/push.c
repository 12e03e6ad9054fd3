#include "policy/push.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <fnmatch.h>

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* git would take most of these as names, but their authors mean something else. */
static const struct {
    const char *pattern, *advice;
} mistakes[] = {
    {"\\!*", "patterns cannot be negated; list the branch in a `deny` rule's `push`"},
    {"@(origin/*|remotes/*|upstream/main|upstream/master)",
     "leave out the remote's name. If the branch does start so, put refs/heads/ before it"},
    {"@(heads|tags)/*", "write a branch's name alone, like main; `push` takes no tags"},
    {"@(HEAD|[+-]*)", "write the name that the branch has on the server, with no + or option"},
    {"*@([!/]\\*\\*|\\*\\*[!/])*", "** must stand alone between slashes, as in release/**"},
};

static const char *find_mistake(const char *pattern)
{
    for (size_t i = 0; i < COUNT(mistakes); i++)
        if (matches(mistakes[i].pattern, pattern))
            return mistakes[i].advice;
    return NULL;
}

static int check_pattern(const char *pattern, const char *branch)
{
    AUTO_FREE char *example = xstrdup(branch);

    if (find_mistake(pattern))
        return fail("'%.64s' would not match the branches that you mean; %s", pattern,
                    find_mistake(pattern));
    for (char *star = example; (star = strchr(star, '*'));)
        *star = 'a';
    if (text_after(branch, "refs/") || !ref_is_valid(example))
        return fail("'%.64s' cannot match any branch; write branches like [main, \"agent/**\"], "
                    "with no other wildcards, and no tags or other refs",
                    pattern);
    return 0;
}

int push_set_branches(const struct setting *setting)
{
    const char *special = strpbrk(setting->text, "{}()|$;\"'");
    AUTO_STRV struct strv patterns = {0};

    if (special)
        return fail("'%.64s' has a %c, which means nothing in `push`; list each branch, with only "
                    "* and ** as wildcards",
                    setting->text, *special);
    strv_split(&patterns, setting->text, ", \t\n");
    if (!patterns.count)
        return fail("push has an empty entry; write branches like [\"agent/**\"]");
    STRV_FOREACH (pattern, &patterns) {
        const char *branch = text_after(pattern, "refs/heads/") ?: pattern;

        if (check_pattern(pattern, branch) < 0 || add_item(setting, branch) < 0)
            return -1;
    }
    return 0;
}

json_t *push_describe_branches(const struct key *key, const void *field)
{
    AUTO_STRV struct strv words = {0};

    STRV_FOREACH (branch, (const struct strv *)field)
        strv_take(&words, xformat("%s%s", find_mistake(branch) ? "refs/heads/" : "", branch));
    return describe_nonempty_list(key, &words);
}

static bool drop_ending(char *text, const char *ending)
{
    size_t length = strlen(text), cut = strlen(ending);
    bool has_it = length >= cut && text_is(text + length - cut, ending);

    text[length - (has_it ? cut : 0)] = '\0';
    return has_it;
}

static void add_path(struct strv *paths, const char *start, const char *rest)
{
    AUTO_FREE char *path = xformat("%s%s", start, rest);

    strv_add_once(paths, path);
}

/* Forges take a repository's name with and without .git, so both are denied. */
static void add_denied(struct strv *paths, char *path)
{
    (void)(drop_ending(path, "/**") || drop_ending(path, "/*") ||
           drop_ending(path, "/git-receive-pack"));
    drop_ending(path, ".git");
    add_path(paths, path, "/**");
    if (*path && !matches("*\\*", path))
        add_path(paths, path, ".git/**");
}

void push_complete_paths(struct strv *paths, bool to_deny)
{
    for (size_t i = 0, written = paths->count; i < written; i++) {
        AUTO_FREE char *path = xstrdup(paths->items[i]);

        drop_ending(path, "/");
        if (to_deny)
            add_denied(paths, path);
        else if (!matches("*/@(\\*\\*|git-receive-pack|info/refs)", path)) {
            add_path(paths, path, "/git-receive-pack");
            add_path(paths, path, "/info/refs");
        }
    }
}
