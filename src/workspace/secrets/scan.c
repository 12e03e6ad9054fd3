#include "workspace/secrets/scan.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/changeset/writers.h"
#include "workspace/git/tracked.h"
#include "workspace/review/describe.h"

#include <sys/param.h>

enum { CHUNK = 128 << 10 };

int secret_scan_open(struct secret_scan *scan, const struct workspace_request *request, int store)
{
    *scan = (struct secret_scan){request->secrets,         .cache = {store, request->secrets},
                                 .tracked = json_object(), .masked = json_object(),
                                 .omitted = json_object(), .files_with_values = json_object()};
    STRV_FOREACH (pattern, &request->policy->show)
        if (hide_add(&scan->show, pattern, request->run->workspace) < 0)
            return fail_context("filesystem.show");
    FOREACH (each, scan->secrets)
        if (is_ordinary_word(each->value))
            say("the value of '%s' is an ordinary word or a short number, so the workspace is not "
                "scanned for it",
                each->name);
        else
            scan->longest = MAX(scan->longest, strlen(each->value));
    return 0;
}

void secret_scan_close(struct secret_scan *scan)
{
    hide_free(&scan->show);
    clean_cache_free(&scan->cache);
    json_decref(scan->tracked);
    json_decref(scan->masked);
    json_decref(scan->omitted);
    json_decref(scan->files_with_values);
    free(scan->text);
    free(scan->window);
}

/* Returns false, so that a refusal can be noted and given in one step. */
static bool note(json_t *paths, const char *path, const char *secret)
{
    json_object_set_new_nocheck(paths, path, json_string(secret));
    return false;
}

static bool is_clean(struct secret_scan *scan, const char *bytes, size_t length, const char *path)
{
    FOREACH (each, scan->secrets)
        if (memmem(bytes, length, each->value, strlen(each->value)) &&
            !is_ordinary_word(each->value))
            return note(scan->files_with_values, path, each->name);
    return true;
}

/* Returns whether the file was read to its end and is clean. A value cannot span a hole. */
static bool search(struct secret_scan *scan, int fd, const struct stat *status, const char *path)
{
    size_t size = CHUNK + scan->longest;
    bool is_sparse = status->st_size > CHUNK && status->st_blocks * S_BLKSIZE < status->st_size;

    scan->window = scan->window ?: allocated(malloc(size));
    for (off_t at = 0;; at += CHUNK) {
        off_t data = is_sparse ? lseek(fd, at, SEEK_DATA) : at;

        if (data < 0 && errno == ENXIO)
            return true;
        at = MAX(at, data);

        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, scan->window, size, at));
        if (got < 0)
            return note(scan->omitted, path, "");
        if (!is_clean(scan, scan->window, (size_t)got, path))
            return false;
        if (got == 0 || at + got >= status->st_size)
            return true;
        at -= got < (ssize_t)size ? CHUNK - MAX(got - (off_t)scan->longest, 1) : 0;
    }
}

void secret_scan_search(struct secret_scan *scan, int fd, const char *path)
{
    struct stat status;

    if (scan->longest && fstat(fd, &status) == 0)
        search(scan, fd, &status, path);
}

/* Asked only of a file that holds a secret, since it may read git's whole index. */
static bool is_exempt(struct secret_scan *scan, const struct scan_entry *entry,
                      enum secret_file kind)
{
    return hide_matches(&scan->show, entry->absolute, false) ||
           (kind != SECRET_FILE_GIT &&
            !(scan->kept_out && strv_has(scan->kept_out, entry->absolute)) &&
            tracked_has(scan->tracked, entry->absolute));
}

/* Terraform's lists, objects and texts of several lines are more than spans.c can read. */
static bool hides_secrets_deeper(const char *name, const char *text)
{
    static const char *const words[] = {"pass", "secret", "token", "key", "credential"};
    bool names_secret = false;

    if (!strstr(name, ".tfvars") || (!strpbrk(text, "[{") && !strstr(text, "<<")))
        return false;
    for (size_t i = 0; i < COUNT(words); i++)
        names_secret |= strcasestr(text, words[i]) != NULL;
    return names_secret;
}

/*
 * The copy is made from the very text that was scanned, not from a later state of the file. What
 * cannot be read as text, such as UTF-16 or an editor's swap file, cannot be masked either.
 */
static bool admits_settings(struct secret_scan *scan, struct scan_entry *entry,
                            enum secret_file kind, int fd)
{
    AUTO_FREE char *text = NULL;
    size_t length;

    if (read_all(fd, SETTINGS_MAX, &text, &length) < 0 || strlen(text) != length ||
        hides_secrets_deeper(entry->name, text))
        return is_exempt(scan, entry, kind)
                   ? !scan->longest || search(scan, fd, &entry->status, entry->absolute)
                   : note(scan->omitted, entry->absolute, "");

    AUTO_FREE char *masked = mask_text(kind, entry->path, text, scan->secrets);
    bool is_masked = masked && !is_exempt(scan, entry, kind);

    if (is_masked)
        note(scan->masked, entry->absolute, "");
    free(scan->text);
    entry->text = scan->text = is_masked ? take(&masked) : take(&text);
    return is_clean(scan, entry->text, strlen(entry->text), entry->absolute);
}

static bool is_key(int fd, enum secret_file kind)
{
    AUTO_FREE char *bytes = NULL;
    size_t length;

    if (kind != SECRET_FILE_MAYBE_KEY)
        return kind == SECRET_FILE_KEY;
    return read_all(fd, SETTINGS_MAX, &bytes, &length) < 0 || holds_key(bytes, length);
}

bool secret_scan_admits(struct secret_scan *scan, struct scan_entry *entry)
{
    enum secret_file kind =
        secret_file_of(entry->path, (uint64_t)entry->status.st_size, entry->is_in_git_folder);
    struct stat status;

    if ((!kind && !scan->longest) || !entry->status.st_size ||
        (kind <= SECRET_FILE_MAYBE_KEY && clean_cache_has(&scan->cache, &entry->status, kind)))
        return true;

    AUTO_FD int fd = open_regular(entry->dir, entry->name, &status);
    if (fd < 0) /* then nobody can copy it, and the box cannot read it */
        return errno == EACCES || errno == ENOENT || note(scan->omitted, entry->absolute, "");
    entry->status = status;
    if (is_settings_file(kind))
        return admits_settings(scan, entry, kind, fd);

    bool is_settled = file_settle(fd, &status), holds_a_key = is_key(fd, kind);
    if (holds_a_key && !is_exempt(scan, entry, kind))
        return note(scan->omitted, entry->absolute, "");
    if (scan->longest && !search(scan, fd, &status, entry->absolute))
        return false;
    if (!holds_a_key && is_settled)
        clean_cache_add(&scan->cache, &status, kind);
    return true;
}

static void list_keys(json_t *object, struct strv *keys)
{
    const char *key;
    json_t *unused;

    json_object_foreach (object, key, unused)
        strv_add(keys, key);
}

void secret_scan_list(const struct secret_scan *scan, struct strv *paths)
{
    list_keys(scan->masked, paths);
    list_keys(scan->omitted, paths);
}

void secret_scan_omit(struct secret_scan *scan, const char *path)
{
    json_object_del(scan->masked, path);
    note(scan->omitted, path, "");
}

char *name_some_paths(const struct strv *paths, const char *workspace)
{
    AUTO_STRV struct strv names = {0};

    STRV_FOREACH (path, paths)
        strv_add(&names, path_within(path, workspace) ?: path);
    return name_some(&names);
}

static char *describe(json_t *object, const char *workspace, const char *before, const char *after)
{
    AUTO_STRV struct strv paths = {0};

    list_keys(object, &paths);

    AUTO_FREE char *names = name_some_paths(&paths, workspace);
    return paths.count ? xformat("%s%s%s", before, names, after) : xstrdup("");
}

int secret_scan_finish(struct secret_scan *scan, const char *workspace)
{
    void *first = json_object_iter(scan->files_with_values);

    clean_cache_save(&scan->cache);
    if (first) {
        AUTO_FREE char *names = describe(scan->files_with_values, workspace, "", "");

        return fail("the value of the secret '%s'%s is in %s, and would enter the box; remove it "
                    "from there, or hide that file with --hide",
                    json_string_value(json_object_iter_value(first)),
                    json_object_size(scan->files_with_values) > 1 ? ", or of another," : "", names);
    }

    AUTO_FREE char *masked = describe(scan->masked, workspace, "placeholders in ", "; ");
    AUTO_FREE char *omitted = describe(scan->omitted, workspace, "left out ", "; ");
    if (*masked || *omitted)
        say("kept secrets out of the box: %s%suse --show PATTERN to let the box see a file", masked,
            omitted);
    return 0;
}
