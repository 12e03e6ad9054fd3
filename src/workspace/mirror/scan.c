#include "workspace/mirror/scan.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "workspace/changeset/sensitive.h"
#include "workspace/secrets/scan.h"

#include <limits.h>
#include <string.h>

struct scanner {
    const struct scan_scope *scope;
    const struct scan_visitor *visitor;
    struct scan_result *scanned;
    size_t root_length;                     /* with the slash that follows it */
    bool is_git_folder[TREE_DEPTH_MAX + 1]; /* for the current folder at each depth */
};

void scan_count_unreadable(struct scan_result *scanned)
{
    scanned->unreadable += errno != ENOENT;
}

void scan_result_free(struct scan_result *scanned)
{
    strv_free(&scanned->masked);
    strv_free(&scanned->links);
    *scanned = (struct scan_result){0};
}

static int note_hidden(const struct scanner *scanner, const char *path)
{
    scanner->scanned->hidden++;
    strv_add(&scanner->scanned->masked, path);
    return WALK_SKIP;
}

/* What cannot be searched for hidden files is hidden whole: the box might guess their names. */
static int skip_unreadable(void *context, const struct walk_entry *entry)
{
    const struct scanner *scanner = context;
    const struct scan_scope *scope = scanner->scope;

    if (!entry->depth)
        return fail_errno("cannot read %s", entry->path);
    if (errno != ENOENT && scope->lists_hidden && hide_may_match_beneath(scope->hide, entry->path))
        return note_hidden(scanner, entry->path);
    scan_count_unreadable(scanner->scanned);
    return WALK_SKIP;
}

static struct scan_entry scan_entry_of(const struct scanner *scanner,
                                       const struct walk_entry *entry)
{
    int depth = entry->depth;

    return (struct scan_entry){entry->dir,
                               entry->name,
                               depth ? entry->path + scanner->root_length : "",
                               entry->path,
                               depth,
                               entry->status,
                               S_ISDIR(entry->status.st_mode) && scanner->is_git_folder[depth],
                               depth && scanner->is_git_folder[depth - 1],
                               NULL};
}

static bool looks_like_git_folder(const struct strv *names)
{
    return strv_has(names, "HEAD") && (strv_has(names, "objects") || strv_has(names, "commondir"));
}

static int visit_folder(void *context, const struct walk_entry *folder)
{
    struct scanner *scanner = context;

    scanner->is_git_folder[folder->depth] =
        is_dot_git(folder->name) || looks_like_git_folder(&folder->names);

    struct scan_entry entry = scan_entry_of(scanner, folder);
    return scanner->visitor->visit(scanner->visitor->context, &entry);
}

static int leave_folder(void *context, const struct walk_entry *folder)
{
    const struct scanner *scanner = context;
    struct scan_entry entry = scan_entry_of(scanner, folder);

    return scanner->visitor->leave ? scanner->visitor->leave(scanner->visitor->context, &entry) : 0;
}

static int visit_as_empty(struct scanner *scanner, const struct walk_entry *folder)
{
    int result = visit_folder(scanner, folder) ?: leave_folder(scanner, folder);

    return result < 0 ? -1 : WALK_SKIP;
}

static int visit_file(const struct scanner *scanner, const struct walk_entry *file)
{
    struct scan_entry entry = scan_entry_of(scanner, file);
    struct secret_scan *secret_scan = scanner->scope->secret_scan;
    bool is_link = S_ISLNK(file->status.st_mode);

    if (is_link && !is_in_packages(entry.path))
        strv_add(&scanner->scanned->links, entry.absolute);
    if (!is_link && (!S_ISREG(file->status.st_mode) ||
                     (secret_scan && !secret_scan_admits(secret_scan, &entry))))
        return 0;
    return scanner->visitor->visit(scanner->visitor->context, &entry);
}

static bool is_taken_as_empty(const struct scan_scope *scope, const struct walk_entry *folder)
{
    return scope->empty_folders && strv_has(scope->empty_folders, folder->path);
}

static bool is_excluded(const struct scan_scope *scope, const struct walk_entry *entry)
{
    return (entry->status.st_dev == scope->state.st_dev &&
            entry->status.st_ino == scope->state.st_ino) ||
           (scope->skipped && json_object_get(scope->skipped, entry->path));
}

/* A folder that is left out may be one that is slow to read, or hangs. */
static int skip_if_left_out(void *context, const struct walk_entry *folder)
{
    const struct scan_scope *scope = ((const struct scanner *)context)->scope;

    return is_excluded(scope, folder) || is_taken_as_empty(scope, folder) ||
                   (scope->hide && hide_matches(scope->hide, folder->path, true))
               ? WALK_SKIP
               : 0;
}

static int filter_entry(void *context, const struct walk_entry *entry)
{
    struct scanner *scanner = context;
    const struct scan_scope *scope = scanner->scope;
    bool is_folder = S_ISDIR(entry->status.st_mode);

    if (!entry->depth)
        return 0;
    if (is_excluded(scope, entry))
        return WALK_SKIP;
    if (scope->hide && hide_matches(scope->hide, entry->path, is_folder)) {
        hide_record_match(scope->hide, entry->path, is_folder);
        return note_hidden(scanner, entry->path);
    }
    if (entry->depth > TREE_DEPTH_MAX || strlen(entry->name) > NAME_MAX ||
        strlen(entry->path + scanner->root_length) > TREE_PATH_MAX) {
        errno = ENAMETOOLONG;
        return skip_unreadable(scanner, entry);
    }
    if (!is_folder)
        return visit_file(scanner, entry);
    return is_taken_as_empty(scope, entry) ? visit_as_empty(scanner, entry) : 0;
}

int scan_tree(const struct scan_scope *scope, const struct scan_visitor *visitor,
              struct scan_result *scanned)
{
    size_t length = strlen(scope->root);
    struct scanner scanner = {scope, visitor, scanned,
                              length + (length && scope->root[length - 1] != '/')};
    struct walk walk = {filter_entry,          &scanner,
                        TREE_DEPTH_MAX + 1,    .listed = visit_folder,
                        .leave = leave_folder, .error = skip_unreadable,
                        .pool = scope->pool,   .before_reading = skip_if_left_out};
    AUTO_FD int root =
        scope->opened ? open_folder(*scope->opened, "") : open_folder(AT_FDCWD, scope->root);

    return root < 0 ? fail_errno("cannot read %s", scope->root)
                    : walk_at(&walk, root, ".", scope->root);
}
