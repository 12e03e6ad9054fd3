#include "dotfiles/dotfiles.h"

#include "dotfiles/copy.h"
#include "dotfiles/servers.h"
#include "dotfiles/settings.h"
#include "dotfiles/syntax.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#include <glob.h>

#define COPIES RUN_SCRATCH "/dotfiles"

struct dotfiles_job {
    const struct dotfiles_request *request;
    struct dotfile_copier copier;
    json_t *merges;
    int copies; /* the folder, in which each has a number for its name */
    size_t count;
};

/* One file or folder for the box's home. */
struct home_entry {
    const struct dotfile *rules;
    const char *name; /* in the box's home */
    char *path;       /* the user's, or NULL if there is none */
    char *real;
};

static bool overlaps(const char *one, const char *other)
{
    return path_within(one, other) || path_within(other, one);
}

static void expand(const char *pattern, struct strv *paths)
{
    glob_t found = {0};

    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        strv_add(paths, found.gl_pathv[i]);
    globfree(&found);
}

/* Adds the absolute paths of what the user has for this entry of the policy. */
static void list_sources(const struct dotfile *rules, const char *users_home, struct strv *paths)
{
    AUTO_FREE char *home = glob_escape(users_home);

    for (size_t i = 0; i < (rules->from.count ?: 1) && !strv_has(&rules->from, "none"); i++) {
        AUTO_FREE char *pattern =
            path_join(home, rules->from.count ? rules->from.items[i] : rules->path);

        expand(pattern, paths);
    }
}

void dotfiles_list_hidden(const struct policy *policy, const char *users_home, struct strv *paths)
{
    AUTO_STRV struct strv hidden = {0}, sources = {0};

    STRV_FOREACH (pattern, &policy->hide)
        if (*pattern == '/' && policy->dotfiles.count)
            expand(pattern, &hidden);
    FOREACH (rules, &policy->dotfiles)
        if (hidden.count)
            list_sources(rules, users_home, &sources);
    STRV_FOREACH (path, &hidden)
        STRV_FOREACH (source, &sources)
            if (overlaps(path, source))
                strv_add_once(paths, path);
}

/* What the policy grants at or around this place, the box gets as it is. */
static bool is_taken(const struct dotfiles_request *request, const char *name)
{
    AUTO_FREE char *place = path_join(request->home, name);

    FOREACH (mount, request->mounts)
        if (path_within(mount->path, request->home) && !text_is(mount->path, request->home) &&
            overlaps(mount->path, place))
            return true;
    return false;
}

static void report(struct settings_filter *filter, const char *file)
{
    AUTO_FREE char *omitted = strv_join(&filter->omitted, ", ");
    AUTO_FREE char *withheld = strv_join(&filter->withheld, ", ");

    if (*omitted)
        say("left out of ~/%s, as the policy says: %s", file, omitted);
    if (*withheld)
        say("left out of ~/%s, as possible credentials: %s; broker a token with --secret, or set "
            "another variable with --env",
            file, withheld);
    strv_free(&filter->omitted);
    strv_free(&filter->withheld);
}

/* The user's settings as the box may have them, or NULL. */
static json_t *read_settings(struct dotfiles_job *job, const struct home_entry *entry)
{
    const struct dotfiles_request *request = job->request;
    const struct dotfile *rules = entry->rules;
    AUTO_FREE char *text = dotfile_read(&job->copier, entry->path, entry->real);
    json_auto_t *whole = text ? syntax_read(dotfile_syntax_of(entry->name), text) : NULL;
    const char *workspace = request->run->workspace,
               *file = path_within(entry->path, request->users_home);

    if (text && !whole)
        say("left out ~/%s: %s", file, error_text());
    if (!whole)
        return NULL;

    json_t *document =
        rules->merge.count ? settings_pick(whole, &rules->merge, workspace) : json_incref(whole);
    struct settings_filter filter = {workspace, request->brokered, request->env,
                                     dotfile_is_shown(&job->copier, entry->path, entry->real)};
    settings_omit(document, &rules->omit, &filter);
    settings_withhold_credentials(document, &filter);
    report(&filter, file);

    json_auto_t *set = json_deep_copy(rules->set);
    json_object_update_recursive(document, set);
    STRV_FOREACH (key_path, &rules->servers) {
        json_auto_t *tables = settings_find(document, key_path, workspace);

        for (size_t i = 0; i < json_array_size(tables); i++)
            servers_keep_runnable(json_array_get(tables, i), file, request);
    }
    return document;
}

static json_t *fill_defaults(const struct dotfile *rules, const struct template_values *values)
{
    AUTO_FREE char *template = json_dumps(rules->defaults, 0);
    AUTO_FREE char *text = template_fill(template ?: "{}", values);

    return json_loads(text, 0, NULL);
}

void dotfiles_merge(json_t *own, const json_t *merge)
{
    AUTO_STRV struct strv key_paths = {0};

    json_to_strv(json_object_get(merge, "keys"), &key_paths);
    settings_merge(own, json_object_get(merge, "picked"), &key_paths,
                   json_word(merge, "workspace"));
    settings_add_defaults(own, json_object_get(merge, "defaults"));
}

/* For a file that the box may write. */
static int plan_merge(struct dotfiles_job *job, const struct home_entry *entry, json_t *picked)
{
    const struct dotfiles_request *request = job->request;
    json_auto_t *own = json_object(),
                *merge = json_pack("{sO* so so so*}", "picked", picked, "keys",
                                   json_bytes_list(entry->rules->merge.items), "workspace",
                                   json_bytes(request->run->workspace), "defaults",
                                   fill_defaults(entry->rules, &request->values));

    if (request->kept_home)
        return json_object_set(job->merges, entry->name, merge);
    dotfiles_merge(own, merge);

    AUTO_FREE char *place = path_join(request->home, entry->name),
                   *text = syntax_write(DOTFILE_JSON, own);
    if (json_object_size(own))
        mount_plan_add(request->mounts, MOUNT_TEXT, place, text);
    return 0;
}

static int write_copy(struct dotfiles_job *job, const struct home_entry *entry, json_t *settings,
                      const char *name)
{
    const struct template_values *values = &job->request->values;
    AUTO_FREE char *text = NULL;

    if (settings) {
        json_auto_t *defaults = fill_defaults(entry->rules, values);

        settings_add_defaults(settings, defaults);
        text = syntax_write(dotfile_syntax_of(entry->name), settings);
    } else if (entry->real &&
               dotfile_copy(&job->copier, entry->path, entry->real,
                            text_is(path_name(entry->rules->path), "*"), job->copies, name) < 0)
        return -1;
    if (entry->rules->append) {
        AUTO_FREE char *filled = template_fill(entry->rules->append, values);

        text = xformat("%s%s\n", entry->real ? "\n\n" : "", filled);
    }
    return text ? dotfile_write(job->copies, name, text, strlen(text), false) : 0;
}

static int plan_mount(struct dotfiles_job *job, const struct home_entry *entry, json_t *settings)
{
    const struct dotfiles_request *request = job->request;
    AUTO_FREE char *name = xformat("%zu", job->count++),
                   *place = path_join(request->home, entry->name);
    AUTO_FREE char *source =
        xformat("%s/runs/%s/" COPIES "/%s", request->state->path, request->run->id, name);

    if ((job->copies < 0 && (job->copies = make_beneath(request->run->fd, COPIES, S_IRWXU)) < 0) ||
        write_copy(job, entry, settings, name) < 0)
        return fail_errno("cannot make the box's ~/%s", entry->name);
    if (faccessat(job->copies, name, F_OK, 0) == 0)
        mount_plan_add(request->mounts, MOUNT_OWN, place, source)->is_explicit = true;
    return mount_plan_settle(request->mounts);
}

static int plan_entry(struct dotfiles_job *job, struct home_entry entry)
{
    const struct dotfiles_request *request = job->request;
    const struct dotfile *rules = entry.rules;

    if (is_taken(request, entry.name))
        return 0;

    AUTO_FREE char *real = entry.path ? dotfile_resolve(&job->copier, entry.path) : NULL;
    if (real && !request->can_mount && !rules->merge.count) {
        dotfile_leave_out(&job->copier, entry.path, "which this boundary cannot mount in the box");
        free(take(&real));
    }
    entry.real = real;

    bool is_settings = dotfile_syntax_of(entry.name) != DOTFILE_TEXT;
    json_auto_t *settings = real && is_settings ? read_settings(job, &entry) : NULL;
    if (rules->merge.count || (rules->defaults && !settings))
        return plan_merge(job, &entry, settings) ?: mount_plan_settle(request->mounts);
    if (is_settings ? !settings : !real && !(rules->append && request->can_mount))
        return 0;
    return plan_mount(job, &entry, settings);
}

static int plan_dotfile(struct dotfiles_job *job, const struct dotfile *rules)
{
    AUTO_STRV struct strv paths = {0};
    const char *users_home = job->request->users_home;

    list_sources(rules, users_home, &paths);
    if (!strchr(rules->path, '*'))
        return plan_entry(
            job, (struct home_entry){rules, rules->path, paths.count ? *paths.items : NULL});
    STRV_FOREACH (path, &paths)
        if (plan_entry(job, (struct home_entry){rules, path_within(path, users_home), path}) < 0)
            return -1;
    return 0;
}

static void fill_etc(const struct dotfiles_request *request)
{
    STRV_FOREACH (file, &request->policy->etc) {
        AUTO_FREE char *path = xformat("/etc/%.*s", (int)strcspn(file, "="), file);
        struct mount *mount = (struct mount *)mount_plan_find(request->mounts, path);
        AUTO_FREE char *template = mount->source;

        mount->source = template_fill(template, &request->values);
    }
}

int dotfiles_plan(const struct dotfiles_request *request, json_t **merges)
{
    const struct mount *home = mount_plan_find(request->mounts, request->home);
    struct dotfiles_job job = {request, .copies = -1};

    fill_etc(request);
    /* The box may have been granted the user's whole home. */
    if (!request->policy->dotfiles.count || !home ||
        (!request->kept_home && home->kind != MOUNT_SCRATCH))
        return 0;

    int result = dotfile_copier_open(&job.copier, request);
    *merges = job.merges = allocated(json_object());
    FOREACH (rules, &request->policy->dotfiles)
        result = result ?: plan_dotfile(&job, rules);
    dotfile_copier_close(&job.copier);
    fd_close(&job.copies);
    return result;
}
