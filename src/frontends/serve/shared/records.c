#include "frontends/serve/shared/records.h"

#include "frontends/serve/retention.h"
#include "frontends/serve/server.h"
#include "frontends/serve/shared/blobs.h"
#include "frontends/serve/shared/layout.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/review/review.h"

#define COPIED "shared"
#define PENDING_SUFFIX "pending." BLOB_SUFFIX

enum { BATCH_MAX = 100 };

bool shared_records_have(int run_folder)
{
    return faccessat(run_folder, COPIED, F_OK, 0) == 0;
}

void shared_records_mark(int run_folder)
{
    mknodat(run_folder, COPIED, S_IFREG | S_IRUSR | S_IWUSR, 0);
}

/* Its name depends only on the run, so a second attempt leaves no second copy. */
static int pack_run(const struct run *run, const struct staging *into)
{
    AUTO_STRV struct strv names = {0};
    struct stat end;
    size_t pending;

    if (fstatat(run->fd, "end.json", &end, 0) < 0 || list_dir(run->fd, "", &names) < 0)
        return fail_errno("cannot read it");

    AUTO_FREE char *name = object_name_make(
        run->id, timespec_ns(end.st_mtim) / 1000,
        review_pending(run, &pending) < 0 || pending ? PENDING_SUFFIX : BLOB_SUFFIX);
    if (blob_pack(run->fd, &names, into, name) == 0)
        return 0;
    unlinkat(into->fd, name, 0);
    return -1;
}

/* One that cannot be packed must not hold the others up. */
static int put_batch(const struct tenant *tenant, char *const ids[], size_t count)
{
    AUTO_FREE char *folder = objects_folder(tenant, SHARED_RECORDS);
    AUTO_STAGING struct staging staging = STAGING_CLOSED;
    AUTO_STRV struct strv packed = {0};

    if (staging_open(&staging) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        AUTO_RUN struct run run = RUN_CLOSED;

        if (run_open(&server.state, ids[i], &run) < 0 || pack_run(&run, &staging) < 0)
            say_problem("run %s was not copied to the shared store: %s", ids[i], error_text());
        else
            strv_take(&packed, run_folder(ids[i]));
    }
    if (objects_put(folder, &staging) < 0)
        return -1;
    STRV_FOREACH (path, &packed) {
        AUTO_FD int run = open_beneath(server.state.fd, path, O_PATH | O_DIRECTORY, 0);

        shared_records_mark(run);
    }
    return 0;
}

int shared_records_put(const struct tenant *tenant, const struct run *run)
{
    return shared_records_have(run->fd) ? 0 : put_batch(tenant, (char *[]){(char *)run->id}, 1);
}

static void note_if_due(const char *id, json_t *due)
{
    AUTO_FREE char *path = run_folder(id);
    AUTO_FD int folder = open_beneath(server.state.fd, path, O_PATH | O_DIRECTORY, 0);
    const struct tenant *tenant =
        shared_records_have(folder) || faccessat(folder, "end.json", F_OK, 0) < 0
            ? NULL
            : retention_tenant_of(folder);

    if (tenant && !json_object_get(due, tenant->name))
        json_object_set_new(due, tenant->name, json_array());
    if (tenant)
        json_array_append_new(json_object_get(due, tenant->name), json_string(id));
}

int shared_records_put_all(void)
{
    AUTO_STRV struct strv all = {0};
    json_auto_t *due = json_object();

    if (run_list(&server.state, &all) < 0)
        return -1;
    STRV_FOREACH (id, &all)
        note_if_due(id, due);
    TENANTS_FOREACH (tenant, &server.config) {
        AUTO_STRV struct strv ids = {0};

        json_to_strv(json_object_get(due, tenant->name), &ids);
        for (size_t at = 0; at < ids.count; at += BATCH_MAX)
            if (put_batch(tenant, ids.items + at,
                          ids.count - at < BATCH_MAX ? ids.count - at : BATCH_MAX) < 0)
                return -1;
    }
    return 0;
}

static int compare_newest_first(const void *one, const void *other)
{
    return strcmp(strchr(*(char *const *)other, '.'), strchr(*(char *const *)one, '.'));
}

/* The server that had the pending changes may be gone, so only their age removes those. */
int shared_records_trim(const struct tenant *tenant)
{
    AUTO_FREE char *folder = objects_folder(tenant, SHARED_RECORDS);
    json_auto_t *listing = objects_list(folder, 1);
    AUTO_STRV struct strv names = {0}, unwanted = {0};
    uint64_t count = 0, bytes = 0;
    struct object_name name;
    const char *text;
    json_t *size;

    json_object_foreach (listing, text, size)
        if (object_name_parse(text, &name))
            strv_add(&names, text);
    if (names.count)
        qsort(names.items, names.count, sizeof *names.items, compare_newest_first);
    STRV_FOREACH (each, &names) {
        object_name_parse(each, &name);

        int64_t age = objects_now() - name.time;
        uint64_t own = (uint64_t)json_integer_value(json_object_get(listing, each));
        bool counts = text_is(name.suffix, BLOB_SUFFIX);
        if (text_is(name.key, PARTIAL_KEY)
                ? age > SHARED_GRACE_US
                : (double)age / US_PER_S > tenant->keep_s ||
                      (counts && count &&
                       (count >= tenant->keep_runs || bytes + own > tenant->keep_mb << 20))) {
            strv_add(&unwanted, each);
        } else if (counts) {
            count++;
            bytes += own > tenant->keep_mb << 20 ? 0 : own;
        }
    }
    return listing ? objects_remove(folder, &unwanted) : -1;
}
