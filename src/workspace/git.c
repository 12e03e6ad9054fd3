#include "workspace/git.h"

#include "base/alloc.h"
#include "base/text.h"

json_t *git_ignored(const char *workspace, const struct strv *paths)
{
    AUTO_STRV struct strv asked = {0}, matched = {0}, tracked = {0};
    struct git git = {.work_tree = workspace};
    json_t *ignored = allocated(json_object());

    STRV_FOREACH (path, paths)
        strv_take(&asked, xformat("./%s", path));
    if (git_run(&git, &(struct git_call){WORDS("check-ignore", "--no-index", "-z", "--stdin"),
                                         &asked, &matched, true}) < 0 ||
        git_run(&git, &(struct git_call){WORDS("ls-files", "-zci", "--exclude-standard"), NULL,
                                         &tracked, true}) < 0)
        return ignored;
    STRV_FOREACH (path, &matched)
        json_object_set_new_nocheck(ignored, text_after(path, "./") ?: path, json_true());
    STRV_FOREACH (path, &tracked)
        json_object_del(ignored, path);
    return ignored;
}

bool git_reaches(const char *git_folder, const char *tip, const char *ancestor)
{
    return git_run(&(struct git){git_folder},
                   &(struct git_call){WORDS("merge-base", "--is-ancestor", ancestor, tip)}) == 0;
}

struct hash git_index_entries(const char *git_folder, const char *index)
{
    AUTO_STRV struct strv entries = {0};

    if (access(index, R_OK) < 0 ||
        git_run(&(struct git){git_folder, "/", .index = index},
                &(struct git_call){WORDS("ls-files", "--stage", "-v"), .output = &entries}) < 0)
        return (struct hash){0};

    AUTO_FREE char *all = strv_join(&entries, "\n");
    return hash_bytes(all, strlen(all));
}
