#include "workspace/git/config.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#define REFUSAL                                                                                   \
    "echo motte: this filter is set outside the repository, so the box does not have it. To use " \
    "it, set it in .git/config and grant its program. >&2; false"

enum config_use {
    USE_COPY,
    USE_RECORD, /* motte acts on it */
    USE_SAFE_DIRECTORY,
    USE_SIGNING,
};

/* What a repository sets is in the box already, and a file that it names must not get there. */
static const struct config_key {
    const char *name;
    enum config_use use;
    bool of_any_scope;
} keys[] = {
    {"user.name", USE_COPY, true},
    {"user.email", USE_COPY, true},
    {"author.name"},
    {"author.email"},
    {"committer.name"},
    {"committer.email"},
    {"core.autocrlf"},
    {"core.eol"},
    {"core.safecrlf"},
    {"core.checkroundtripencoding"},
    {"i18n.commitencoding"},
    {"init.defaultbranch"},
    {"init.defaultobjectformat"},
    {"init.defaultrefformat"},
    {"merge.renormalize"},
    {"pull.ff"},
    {"pull.rebase"},
    {"lfs.fetchinclude"},
    {"lfs.fetchexclude"},
    {"core.hookspath", USE_RECORD, true},
    {"core.excludesfile", USE_RECORD},
    {"core.attributesfile", USE_RECORD},
    {"safe.directory", USE_SAFE_DIRECTORY},
    {"commit.gpgsign", USE_SIGNING, true},
    {"push.gpgsign", USE_SIGNING, true},
    {"tag.gpgsign", USE_SIGNING, true},
    {"tag.forcesignannotated", USE_SIGNING, true},
};

struct config_summary {
    const char *top, *home;
    FILE *out;
    json_t *result;
    json_t *filters; /* by "filter.NAME": whether the box must refuse to "clean" or "smudge" */
};

char *config_keys(void)
{
    AUTO_STRV struct strv names = {0};

    for (size_t i = 0; i < COUNT(keys); i++)
        strv_add(&names, keys[i].name);

    AUTO_FREE char *choices = strv_join(&names, "|");
    return xformat("^(%s|filter\\..*\\.(clean|smudge|process))$", choices);
}

bool config_may_matter(const char *text)
{
    for (size_t i = 0; i < COUNT(keys); i++) {
        const char *dot = strchr(keys[i].name, '.');
        AUTO_FREE char *section = xformat("[%.*s", (int)(dot - keys[i].name), keys[i].name);

        if (strcasestr(text, section) && strcasestr(text, dot + 1))
            return true;
    }
    return strcasestr(text, "[filter");
}

static void print_quoted(FILE *out, const char *text, const char *end)
{
    fputc('"', out);
    for (; text < end; text++)
        fprintf(out, strchr("\"\\", *text) ? "\\%c" : "%c", *text);
    fputc('"', out);
}

void config_print(FILE *out, const char *key, const char *value)
{
    const char *first = strchr(key, '.'), *last = strrchr(key, '.');

    fprintf(out, "[%.*s%s", (int)(first - key), key, first < last ? " " : "");
    if (first < last)
        print_quoted(out, first + 1, last);
    fprintf(out, "]\n\t%s = ", last + 1);
    print_quoted(out, value, strchrnul(value, '\n'));
    fputc('\n', out);
}

/* The other entries would tell the box which repositories the user has. */
static bool concerns_workspace(const struct config_summary *summary, const char *value)
{
    const char *in_home = summary->home ? text_after(value, "~/") : NULL;
    AUTO_FREE char *path = path_absolute(in_home ? summary->home : "/", in_home ?: value);
    AUTO_FREE char *folder = text_is(path_name(path), "*") ? path_parent(path) : xstrdup(path);

    return path_within(summary->top, folder) || path_within(folder, summary->top);
}

static void take_setting(struct config_summary *summary, const struct config_key *key,
                         const char *value)
{
    if (key->use == USE_COPY ||
        (key->use == USE_SAFE_DIRECTORY && concerns_workspace(summary, value)))
        config_print(summary->out, key->name, value);
    else if (key->use == USE_RECORD)
        json_object_set_new(summary->result, key->name, json_bytes(value));
    else if (key->use == USE_SIGNING)
        json_object_set_new(summary->result, "signs", json_true());
}

static void take_lfs(struct config_summary *summary, const char *value)
{
    json_object_set_new(summary->result, "lfs", json_true());
    if (strstr(value, "--skip"))
        json_object_set_new(summary->result, "lfs_skips_smudge", json_true());
}

static void take_filter(struct config_summary *summary, const char *key, const char *value,
                        bool is_users)
{
    const char *step = strrchr(key, '.') + 1;
    AUTO_FREE char *name = xstrndup(key, (size_t)(step - 1 - key));

    if (!*value)
        return;
    if (text_is(name, "filter.lfs")) {
        take_lfs(summary, value);
        return;
    }
    if (!json_object_get(summary->filters, name))
        json_object_set_new_nocheck(summary->filters, name, json_object());
    if (is_users && !text_is(value, "cat"))
        json_object_set_new(json_object_get(summary->filters, name), step, json_true());
}

static void take_field(struct config_summary *summary, const char *scope, const char *field)
{
    AUTO_FREE char *name = xstrndup(field, strcspn(field, "\n"));
    const char *value = field[strlen(name)] ? field + strlen(name) + 1 : "true";
    bool is_users = text_is(scope, "global") || text_is(scope, "system");

    if (text_is(scope, "command")) /* which are motte's own */
        return;
    if (text_after(name, "filter."))
        take_filter(summary, name, value, is_users);
    for (size_t i = 0; i < COUNT(keys); i++)
        if (text_is(name, keys[i].name) && (is_users || keys[i].of_any_scope))
            take_setting(summary, &keys[i], value);
}

/*
 * When a filter is unknown or fails, git stores the file as it is, unless the filter is required.
 * A required one needs both of its steps. The repository's own settings outrank these.
 */
static void print_filter(FILE *out, const char *name, const json_t *refused)
{
    static const char *const steps[] = {"clean", "smudge"};
    AUTO_FREE char *required = xformat("%s.required", name);

    for (size_t i = 0; i < COUNT(steps); i++) {
        AUTO_FREE char *key = xformat("%s.%s", name, steps[i]);
        bool refuses = json_object_get(refused, steps[i]) || json_object_get(refused, "process");

        config_print(out, key, refuses ? REFUSAL : "cat");
    }
    config_print(out, required, "true");
}

static void print_lfs(FILE *out)
{
    config_print(out, "filter.lfs.clean", "git-lfs clean -- %f");
    config_print(out, "filter.lfs.smudge", "git-lfs smudge -- %f");
    config_print(out, "filter.lfs.process", "git-lfs filter-process");
    config_print(out, "filter.lfs.required", "true");
}

json_t *config_digest(const struct strv *fields, const char *top, const char *home)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    json_auto_t *filters = json_object();
    struct config_summary summary = {top, home, allocated(open_memstream(&text, &size)),
                                     json_object(), filters};
    const char *name;
    json_t *refused;

    for (size_t i = 0; i + 1 < fields->count; i += 2)
        take_field(&summary, fields->items[i], fields->items[i + 1]);
    json_object_foreach (filters, name, refused)
        print_filter(summary.out, name, refused);
    if (json_object_get(summary.result, "lfs"))
        print_lfs(summary.out);
    fclose(summary.out);
    json_object_set_new(summary.result, "text", json_bytes(text));
    return summary.result;
}
