#include "workspace/git/tracked.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/git/program.h"
#include "workspace/review/describe.h"
#include "workspace/secrets/recognise.h"

#include <limits.h>

/* The layout is that of gitformat-index(5). */
enum {
    HEADER_SIZE = 12,
    STAT_SIZE = 40,
    FLAGS_SIZE = 2,
    HAS_MORE_FLAGS = 0x40,
    INTENT_TO_ADD = 0x20,
    NAME_MASK = 0xfff,
    ALIGNMENT = 8,
    SHA1_SIZE = 20,
    SHA256_SIZE = 32,
    INDEX_MAX = 1 << 30,
    LIKELY_SIZE = 1024, /* of a file that secret_file_of is asked about unseen */
};

struct cursor {
    const uint8_t *at, *end;
    size_t id_size, version, length;
    bool is_intended; /* by `git add -N`, which has stored nothing of it */
    char path[PATH_MAX];
};

static size_t number_at(const uint8_t *bytes)
{
    return (size_t)bytes[0] << 24 | (size_t)bytes[1] << 16 | (size_t)bytes[2] << 8 | bytes[3];
}

/* Version 4 has how many bytes to drop from the path before, and then the rest. */
static bool drop_from_path(struct cursor *cursor)
{
    size_t dropped = *cursor->at & 0x7f;

    while (*cursor->at++ & 0x80) {
        if (cursor->at == cursor->end || dropped > PATH_MAX)
            return false;
        dropped = (dropped + 1) << 7 | (*cursor->at & 0x7f);
    }
    cursor->length -= dropped;
    return cursor->length < PATH_MAX;
}

static bool read_entry(struct cursor *cursor)
{
    const uint8_t *start = cursor->at;

    if ((size_t)(cursor->end - start) <= STAT_SIZE + cursor->id_size + FLAGS_SIZE + FLAGS_SIZE)
        return false;

    const uint8_t *flags = start + STAT_SIZE + cursor->id_size;
    cursor->at = flags + FLAGS_SIZE + (*flags & HAS_MORE_FLAGS ? FLAGS_SIZE : 0);
    cursor->is_intended = *flags & HAS_MORE_FLAGS && flags[FLAGS_SIZE] & INTENT_TO_ADD;
    if (cursor->version < 4)
        cursor->length = 0;
    else if (!drop_from_path(cursor))
        return false;

    size_t whole = (size_t)(flags[0] << 8 | flags[1]) & NAME_MASK, rest = whole - cursor->length;
    if (whole <= cursor->length - (cursor->length > 0) ||
        rest >= (size_t)(cursor->end - cursor->at) || cursor->at[rest])
        return false;
    memcpy(cursor->path + cursor->length, cursor->at, rest + 1);
    cursor->length = whole;
    cursor->at += rest + 1;

    size_t padding = cursor->version < 4 ? (size_t)(start - cursor->at) % ALIGNMENT : 0;
    if (padding > (size_t)(cursor->end - cursor->at))
        return false;
    cursor->at += padding;
    return true;
}

bool tracked_parse(const uint8_t *bytes, size_t length, size_t id_size,
                   void (*visit)(void *context, const char *path), void *context)
{
    if (length < HEADER_SIZE + id_size || memcmp(bytes, "DIRC", 4) != 0)
        return false;

    struct cursor cursor = {bytes + HEADER_SIZE, bytes + length - id_size, id_size,
                            number_at(bytes + 4)};
    if (cursor.version < 2 || cursor.version > 4)
        return false;
    for (size_t count = number_at(bytes + 8); count; count--) {
        if (!read_entry(&cursor))
            return false;
        if (!cursor.is_intended)
            visit(context, cursor.path);
    }
    for (size_t left; (left = (size_t)(cursor.end - cursor.at));) {
        if (left < 8 || number_at(cursor.at + 4) > left - 8 || memcmp(cursor.at, "link", 4) == 0)
            return false;
        cursor.at += 8 + number_at(cursor.at + 4);
    }
    return true;
}

struct index_listing {
    bool (*wants)(const struct index_listing *listing, const char *path);
    const char *top;
    const struct hide *hide;
    struct strv paths;
};

static void add_if_wanted(void *context, const char *path)
{
    struct index_listing *listing = context;

    if (listing->wants(listing, path))
        strv_add(&listing->paths, path);
}

static int open_index(const char *top, struct stat *status)
{
    AUTO_FD int dir = open_folder(-1, top);
    AUTO_FREE char *pointer = NULL;
    const char *folder = ".git";

    if (read_regular(dir, ".git", PATH_MAX, &pointer) == 0) {
        pointer[strcspn(pointer, "\r\n")] = '\0';
        folder = text_after(pointer, "gitdir: ") ?: folder;
    }

    AUTO_FD int git = openat(dir, folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return git < 0 ? -1 : open_regular(git, "index", status);
}

/* git is asked only about an index that is split, or of a kind that is not known here. */
static void list(struct index_listing *listing)
{
    AUTO_STRV struct strv all = {0};
    struct stat status;
    AUTO_FD int fd = open_index(listing->top, &status);

    if (fd < 0 || status.st_size > INDEX_MAX)
        return;

    AUTO_FREE uint8_t *bytes = allocated(malloc((size_t)status.st_size + 1));
    ssize_t length = read(fd, bytes, (size_t)status.st_size);
    for (size_t size = SHA1_SIZE; length > 0 && size <= SHA256_SIZE;
         size += SHA256_SIZE - SHA1_SIZE) {
        if (tracked_parse(bytes, (size_t)length, size, add_if_wanted, listing))
            return;
        strv_free(&listing->paths);
    }
    git_run(&(struct git){.work_tree = listing->top},
            &(struct git_call){WORDS("ls-files", "-z"), .output = &all, .ends_in_nul = true});
    STRV_FOREACH (path, &all)
        add_if_wanted(listing, path);
}

static bool may_hold_secrets(const struct index_listing *listing __attribute__((unused)),
                             const char *path)
{
    return secret_file_of(path, LIKELY_SIZE, false);
}

bool tracked_has(json_t *known, const char *path)
{
    AUTO_FREE char *parent = path_parent(path), *top = git_top(parent);

    if (top && !json_object_get(known, top)) {
        struct index_listing listing = {may_hold_secrets, top};
        json_t *paths = allocated(json_object());

        list(&listing);
        STRV_FOREACH (each, &listing.paths)
            json_object_set_new_nocheck(paths, each, json_true());
        json_object_set_new_nocheck(known, top, paths);
        strv_free(&listing.paths);
    }
    return top && json_object_get(json_object_get(known, top), path_within(path, top));
}

/* Unless there were too many to keep, the scan has named all that it hid. */
static bool is_hidden(const struct index_listing *listing, const char *path)
{
    const struct hide *hide = listing->hide;

    if (hide->found.count == HIDE_FOUND_MAX) {
        AUTO_FREE char *absolute = path_join(listing->top, path);

        return hide_matches(hide, absolute, false);
    }
    STRV_FOREACH (found, &hide->found) {
        const char *inside = path_within(found, listing->top);

        if (inside && *inside == *path && path_within(path, inside))
            return true;
    }
    return false;
}

void tracked_warn(const struct hide *hide, const char *workspace, const char *git_folder)
{
    struct index_listing listing = {is_hidden, workspace, hide};

    if (!hide->found.count || say_is_quiet() || hide_matches(hide, git_folder, true))
        return;
    list(&listing);

    AUTO_STRV struct strv hidden = listing.paths;
    AUTO_FREE char *names = name_some(&hidden);
    if (hidden.count)
        say("git tracks the hidden %s: the box can read what was committed, and `git commit -a` "
            "there commits a deletion; hide .git too, or have the box commit files by name",
            names);
}
