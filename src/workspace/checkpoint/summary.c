#include "workspace/checkpoint/summary.h"

#include "lib/base/text.h"
#include "workspace/changeset/snapshot.h"

enum { NAMES_MAX = 5 };

static void add_name(json_t *summary, const char *key, const char *name)
{
    json_t *names = json_object_get(summary, key);

    if (json_array_size(names) < NAMES_MAX)
        json_array_append_new(names, json_bytes(name));
}

json_t *summary_of_changes(const struct changes *changes)
{
    json_t *summary =
        json_pack("{si si si s[] s[]}", "added", 0, "modified", 0, "deleted", 0, "paths", "refs");

    CHANGES_FOREACH (change, changes) {
        const char *name = snapshot_name_in_git_folder(change);
        enum git_part part = name ? git_part_of(name, false) : GIT_NONE;
        json_t *count = json_object_get(summary, !change->before.kind  ? "added"
                                                 : !change->after.kind ? "deleted"
                                                                       : "modified");

        if (change_is_folder(change))
            continue;
        if (part == GIT_REF || part == GIT_HEAD)
            add_name(summary, "refs", text_after(name, "refs/heads/") ?: name);
        if (part != GIT_NONE && part != GIT_CONTROL)
            continue;
        json_integer_set(count, json_integer_value(count) + 1);
        add_name(summary, "paths", change->path);
    }
    return summary;
}

bool summary_is_empty(const json_t *summary)
{
    return !json_array_size(json_object_get(summary, "paths")) &&
           !json_array_size(json_object_get(summary, "refs"));
}
