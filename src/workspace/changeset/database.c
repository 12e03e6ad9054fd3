#include "workspace/changeset/database.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "workspace/changeset/capture.h"
#include "workspace/changeset/collect.h"

enum { PAGE_MIN = 512 };

/* SQLite's, and last that of DuckDB. */
const char *const database_suffixes[] = {"", "-wal", "-shm", "-journal", ".wal", NULL};

struct change *database_file(const struct changes *changes, const struct change *change,
                             const char *suffix)
{
    AUTO_FREE char *path = xformat("%.*s%s", (int)change->database, change->path, suffix);

    return changes_find(changes, change->tree, path);
}

static bool is_sqlite(const struct content *content, const struct node *node)
{
    static const char magic[] = "SQLite format 3";
    char start[sizeof magic];
    AUTO_FD int fd = node->kind == KIND_FILE && node->size && node->size % PAGE_MIN == 0
                         ? content_open_file(content, node)
                         : -1;

    return fd >= 0 && read(fd, start, sizeof start) == sizeof start &&
           memcmp(start, magic, sizeof magic) == 0;
}

static bool is_file(const struct capture *capture, size_t tree, const char *path)
{
    const struct change *change = changes_find(capture->changes, tree, path);
    struct stat status;
    AUTO_FD int fd =
        change ? -1 : open_regular(lower_layer(capture->lowers[tree], path), path, &status);

    return change ? change->before.kind == KIND_FILE || change->after.kind == KIND_FILE : fd >= 0;
}

/* The length of the path of the database that a change is to, or 0. */
static size_t find_database(const struct capture *capture, const struct change *change)
{
    const struct content *content = &capture->set->content;
    size_t length = strlen(change->path);

    for (const char *const *suffix = database_suffixes + 1; *suffix; suffix++) {
        size_t stem = length - strlen(*suffix);
        AUTO_FREE char *path = length > strlen(*suffix) && text_is(change->path + stem, *suffix)
                                   ? xstrndup(change->path, stem)
                                   : NULL;

        if (path && is_file(capture, change->tree, path))
            return stem;
    }
    return is_sqlite(content, &change->after) || is_sqlite(content, &change->before) ? length : 0;
}

/* The files that the box left alone are listed too, since the user may have changed those. */
static int mark_files(struct capture *capture, const struct change *change, struct changes *added)
{
    for (const char *const *suffix = database_suffixes; *suffix; suffix++) {
        AUTO_FREE char *path = xformat("%.*s%s", (int)change->database, change->path, *suffix);
        struct change *file = changes_find(capture->changes, change->tree, path);

        if (!file) {
            if (collect_unchanged(change->tree, capture->lowers[change->tree], path,
                                  &capture->set->content, added) < 0)
                return -1;
            file = changes_end(added) - 1;
            classify_file(capture, file);
        }
        file->database = change->database;
    }
    return 0;
}

int databases_mark(struct capture *capture)
{
    AUTO_CHANGES struct changes added = {0};

    CHANGES_FOREACH (change, capture->changes) {
        if (!change_is_pending(change) || change->git != GIT_NONE || change->database ||
            change_is_folder(change) || change_is_noop(change))
            continue;
        change->database = find_database(capture, change);
        if (change->database && mark_files(capture, change, &added) < 0)
            return -1;
    }
    changes_join(capture->changes, &added);
    return 0;
}
