#include "builder/screening.h"

#include "image/sources.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/git/tracked.h"
#include "workspace/hide.h"
#include "workspace/secrets/recognise.h"

#include <fcntl.h>

/* The box's supervisor would warn of each pattern that matched nothing. */
static bool is_relevant(const char *pattern, const char *folder)
{
    AUTO_HIDE struct hide hide = {0};

    return hide_add(&hide, pattern, "/") < 0 || hide_may_match_beneath(&hide, folder);
}

/* A pattern with a slash starts at the workspace, and also at a folder that lies outside that. */
static void move_patterns(const struct strv *given, const char *workspace, const char *folder,
                          struct strv *moved)
{
    AUTO_FREE char *top = glob_escape(workspace);
    bool is_inner = *(path_within(folder, workspace) ?: "");

    STRV_FOREACH (pattern, given) {
        bool is_name = *pattern != '/' && !*next_part(pattern);
        AUTO_FREE char *anchored = path_join(top, pattern + (*pattern == '/'));

        if (is_name || !is_inner || (*pattern == '/' && is_relevant(pattern, folder)))
            strv_add_once(moved, pattern);
        if (!is_name && !text_is(folder, workspace) && is_relevant(anchored, folder))
            strv_add_once(moved, anchored);
    }
}

int screening_plan(const struct builder *builder, const char *folder, struct screening *screening)
{
    AUTO_FREE char *home = realpath(user_home(), NULL);

    if (home && path_within(home, folder))
        return fail("it would copy from %s, which contains your whole home folder; build in a "
                    "project's folder",
                    folder);
    if (hide_covers(builder->policy, builder->workspace, folder))
        return fail("it would copy from %s, which the policy hides", folder);
    move_patterns(&builder->policy->hide, builder->workspace, folder, &screening->hide);
    move_patterns(&builder->policy->show, builder->workspace, folder, &screening->show);
    return 0;
}

void screening_free(struct screening *screening)
{
    strv_free(&screening->hide);
    strv_free(&screening->show);
}

json_t *screening_describe(const struct builder *builder, const struct screening *screening)
{
    json_t *list = json_pack("[oo]", json_bytes_list(screening->hide.items),
                             json_bytes_list(screening->show.items));

    BOXES_FOREACH (box, builder->policy) {
        FOREACH (secret, &box->secrets)
            json_array_append_new(list, json_string(secret->name));
        FOREACH (database, &box->data)
            json_array_append_new(list, json_string(database->name));
    }
    return list;
}

struct screened_sources {
    const char *folder;
    struct fingerprint *print;
    json_t *tracked; /* for tracked_has */
};

static int note_source(void *context, const struct source *source, const struct walk_entry *entry)
{
    struct screened_sources *sources = context;
    AUTO_FREE char *path = path_join(source->path, entry->path);
    struct stat status = entry->status;

    /* Its times change with each ignored file in it, and the other files speak for themselves. */
    if (S_ISDIR(status.st_mode))
        status = (struct stat){.st_mode = status.st_mode};
    /* Such a file is masked or left out unless git tracks it. */
    if (S_ISREG(status.st_mode) && secret_file_of(path, (uint64_t)status.st_size, false)) {
        AUTO_FREE char *absolute = path_join(sources->folder, path);

        if (tracked_has(sources->tracked, absolute))
            fingerprint_add(sources->print, "/tracked", &status);
    }
    return fingerprint_add(sources->print, path, &status);
}

int screening_fingerprint(const struct copy_step *step, struct fingerprint *print)
{
    AUTO_FD int root = step->folder ? open(step->folder, O_PATH | O_CLOEXEC) : -1;
    SCOPED(sources_free) struct copy_sources sources = sources_of(root, step->request);
    json_auto_t *tracked = json_object();

    fingerprint_begin(print);
    if (step->folder && sources_walk(&sources, note_source,
                                     &(struct screened_sources){step->folder, print, tracked}) < 0)
        return -1;
    fingerprint_end(print);
    return 0;
}
