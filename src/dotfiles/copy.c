/*
 * Dotfiles are often links, so links are followed, and the box gets what they lead to. None is
 * followed that a box or the workspace could have chosen, or that a downloaded skill has brought.
 */
#include "dotfiles/copy.h"

#include "dotfiles/redaction.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "policy/installed.h"
#include "workspace/changeset/node.h"
#include "workspace/review/describe.h"

#include <fnmatch.h>

enum {
    DOTFILE_BYTES_MAX = 4 << 20,
    SETTINGS_BYTES_MAX = 64 << 20, /* Claude Code's has held whole conversations */
    COPIED_BYTES_MAX = 64 << 20,
    COPIED_FILES_MAX = 10000,
    COPIED_DEPTH_MAX = 16,
};

#define TOO_LARGE "as too much to copy; --read the folder that the policy names to mount it whole"
#define CREDENTIALS "for what may be credentials; --show PATTERN lets the box see a file"

/* A file or folder on its way in. */
struct copied_item {
    const char *path, *real;
    int depth;
    const struct copied_item *top; /* the one at depth 1 that holds it, such as a skill */
};

int dotfile_copier_open(struct dotfile_copier *copier, const struct dotfiles_request *request)
{
    *copier = (struct dotfile_copier){request, .left_out = allocated(json_object())};
    STRV_FOREACH (pattern, &request->policy->hide)
        if (hide_add(&copier->hide, pattern, request->run->workspace) < 0)
            return -1;
    STRV_FOREACH (pattern, &request->policy->show)
        if (hide_add(&copier->show, pattern, request->run->workspace) < 0)
            return -1;
    return 0;
}

void dotfile_copier_close(struct dotfile_copier *copier)
{
    const char *why;
    json_t *list;

    json_object_foreach (copier->left_out, why, list) {
        AUTO_STRV struct strv paths = {0};

        json_to_strv(list, &paths);

        AUTO_FREE char *names = name_some(&paths);
        say("left out %s, %s", names, why);
    }
    json_decref(copier->left_out);
    hide_free(&copier->hide);
    hide_free(&copier->show);
}

static void note(struct dotfile_copier *copier, const char *part, const char *path, const char *why)
{
    AUTO_FREE char *name = xformat("%s~/%s", part, path_within(path, copier->request->users_home));

    if (!json_object_get(copier->left_out, why))
        json_object_set_new(copier->left_out, why, json_array());
    json_array_append_new(json_object_get(copier->left_out, why), json_bytes(name));
}

void dotfile_leave_out(struct dotfile_copier *copier, const char *path, const char *why)
{
    note(copier, "", path, why);
}

static bool matches(const struct hide *patterns, const char *path, const char *real)
{
    struct stat status;
    bool is_folder = patterns->count && stat(real, &status) == 0 && S_ISDIR(status.st_mode);

    return hide_matches(patterns, path, is_folder) || hide_matches(patterns, real, is_folder);
}

bool dotfile_is_shown(const struct dotfile_copier *copier, const char *path, const char *real)
{
    return matches(&copier->show, path, real);
}

static bool may_enter(struct dotfile_copier *copier, const char *path, const char *real,
                      bool by_link)
{
    const struct strv *foreign = &copier->request->policy->foreign;

    if (matches(&copier->hide, path, real) || path_within(real, copier->request->state->path))
        return false;
    if (by_link ? installed_is_trusted(path, foreign) : !path_within_any(real, foreign))
        return true;
    note(copier, "", path, "which the workspace or a `write` grant could have chosen");
    return false;
}

char *dotfile_resolve(struct dotfile_copier *copier, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);

    return real && may_enter(copier, path, real, true) ? take(&real) : NULL;
}

static char *read_bytes(struct dotfile_copier *copier, const struct copied_item *item, size_t limit,
                        size_t *length)
{
    AUTO_FD int root = open_folder(-1, "/"),
                fd = open_regular(root, item->real + 1, &(struct stat){0});
    char *bytes = NULL;

    if (fd < 0 || read_all(fd, limit, &bytes, length) < 0)
        note(copier, "", item->path, errno == EFBIG ? TOO_LARGE : "which cannot be read as a file");
    return bytes;
}

char *dotfile_read(struct dotfile_copier *copier, const char *path, const char *real)
{
    return read_bytes(copier, &(struct copied_item){path, real}, SETTINGS_BYTES_MAX, &(size_t){0});
}

/* Root's box is another user, and the run's folder keeps everybody else out. */
int dotfile_write(int dir, const char *name, const char *bytes, size_t length, bool is_program)
{
    AUTO_FD int fd = open_beneath(dir, name, O_WRONLY | O_CREAT | O_APPEND, S_IRUSR | S_IWUSR);

    return fd < 0 || fchmod(fd, is_program ? 0755 : 0644) < 0 ? -1 : write_all(fd, bytes, length);
}

static bool holds_brokered(const struct known_secrets *brokered, const char *bytes, size_t length)
{
    FOREACH (each, brokered)
        if (!is_ordinary_word(each->value) &&
            memmem(bytes, length, each->value, strlen(each->value)))
            return true;
    return false;
}

/* By either name: the second is what a link makes of ~/.netrc, or of an agent's own login. */
static enum secret_file kind_of_item(const struct copied_item *item, size_t length)
{
    const char *const paths[] = {item->path, item->real};
    enum secret_file kind = SECRET_FILE_NONE;

    for (size_t i = 0; i < COUNT(paths) && kind <= SECRET_FILE_MAYBE_KEY; i++)
        kind = fnmatch("@(?(.)credentials?(.json)|auth.json|*creds.json|*token?(s).json|?(.)token)",
                       path_name(paths[i]), FNM_EXTMATCH) == 0
                   ? SECRET_FILE_KEY
                   : secret_file_of(paths[i], length, false);
    return kind;
}

static int copy_file(struct dotfile_copier *copier, const struct copied_item *item, int dir,
                     const char *name)
{
    const struct known_secrets *brokered = copier->request->brokered;
    size_t length = 0;
    AUTO_FREE char *bytes = read_bytes(copier, item, DOTFILE_BYTES_MAX, &length);

    if (!bytes)
        return 0;

    bool is_shown = dotfile_is_shown(copier, item->path, item->real);
    bool is_text = strlen(bytes) == length, is_program = access(item->real, X_OK) == 0;
    enum secret_file kind = is_shown ? SECRET_FILE_NONE : kind_of_item(item, length);
    copier->bytes += length;
    if (kind == SECRET_FILE_KEY || (!is_shown && holds_key(bytes, length)) ||
        (!is_text && (is_settings_file(kind) || holds_brokered(brokered, bytes, length)))) {
        note(copier, "", item->path, CREDENTIALS);
        return 0;
    }
    if (!is_text)
        return dotfile_write(dir, name, bytes, length, is_program);

    AUTO_FREE char *masked = is_settings_file(kind) ? mask_text(kind, name, bytes, brokered) : NULL;
    AUTO_FREE char *clean =
        redaction_apply(masked ?: bytes, is_shown ? SUSPECT_NOTHING : SUSPECT_TOKENS, brokered);
    if (!text_is(clean, bytes))
        note(copier, "parts of ", item->path, CREDENTIALS);
    return dotfile_write(dir, name, clean, strlen(clean), is_program);
}

/*
 * The user made the links at the top of a folder. One further down may have come with a download,
 * so it must stay in that, or be what a manager of dotfiles makes: the same path in another tree.
 */
static bool is_users_link(const struct copied_item *item)
{
    if (item->depth <= 1 || path_within(item->real, item->top->real) ||
        path_within(item->real, "/nix/store"))
        return true;

    const char *ending = item->path + (strrchr(item->top->path, '/') - item->top->path);
    return strlen(item->real) >= strlen(ending) &&
           text_is(item->real + strlen(item->real) - strlen(ending), ending);
}

static int copy_item(struct dotfile_copier *copier, const struct copied_item *item, int dir,
                     const char *name);

static int copy_child(struct dotfile_copier *copier, const struct copied_item *folder, int dir,
                      const char *name)
{
    AUTO_FREE char *path = path_join(folder->path, name), *place = path_join(folder->real, name);
    AUTO_FREE char *real = realpath(place, NULL);
    struct copied_item item = {path, real, folder->depth + 1, folder->top ?: &item};

    if (!real || text_is(name, ".git") || !may_enter(copier, path, real, !text_is(real, place)))
        return 0;
    if (!is_users_link(&item) || path_within(folder->real, real))
        note(copier, "", path, "as a link out of its own folder");
    else if (item.depth > COPIED_DEPTH_MAX || copier->files > COPIED_FILES_MAX ||
             copier->bytes > COPIED_BYTES_MAX ||
             fnmatch("@(node_modules|?(.)venv)", name, FNM_EXTMATCH) == 0)
        note(copier, "", path, TOO_LARGE);
    else
        return copy_item(copier, &item, dir, name);
    return 0;
}

static int copy_item(struct dotfile_copier *copier, const struct copied_item *item, int dir,
                     const char *name)
{
    AUTO_FD int from = open_folder(-1, item->real);
    AUTO_STRV struct strv names = {0};

    copier->files++;
    if (from < 0 || list_dir(from, "", &names) < 0)
        return copy_file(copier, item, dir, name);

    AUTO_FD int to = make_beneath(dir, name, S_IRWXU);
    if (to < 0 || fchmodat(dir, name, 0755, 0) < 0)
        return -1;
    STRV_FOREACH (inner, &names)
        if (copy_child(copier, item, to, inner) < 0)
            return -1;
    return 0;
}

int dotfile_copy(struct dotfile_copier *copier, const char *path, const char *real, bool is_child,
                 int dir, const char *name)
{
    struct copied_item item = {path, real, is_child, is_child ? &item : NULL};

    return copy_item(copier, &item, dir, name);
}
