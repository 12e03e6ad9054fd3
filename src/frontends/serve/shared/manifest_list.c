#include "frontends/serve/shared/manifest_list.h"

#include "frontends/serve/server.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#include <sys/param.h>

static struct manifest_list list_of(const struct tenant *tenant, const char *kind)
{
    return (struct manifest_list){tenant, objects_folder(tenant, kind), text_is(kind, SHARED_BOXES),
                                  .manifests = json_object()};
}

int manifest_list_open(const struct tenant *tenant, const char *kind, struct manifest_list *list)
{
    *list = list_of(tenant, kind);
    if (!(list->sizes = objects_list(list->folder, 1)))
        return -1;
    list->ends = listing_find_ends(list->sizes);
    return 0;
}

void manifest_list_close(struct manifest_list *list)
{
    free(list->folder);
    json_decref(list->sizes);
    json_decref(list->ends);
    json_decref(list->manifests);
}

static int open_copies(const struct manifest_list *list)
{
    AUTO_FREE char *path = path_join("shared", list->folder);

    return make_beneath(server.state.fd, path, S_IRWXU);
}

static int read_one(struct manifest_list *list, int dir, const char *text)
{
    json_auto_t *manifest = NULL;
    struct object_name name;

    if (json_read_at(dir, text, MANIFEST_FORMAT, &manifest) < 0)
        return -1;
    errno = EBADMSG;
    if (!object_name_parse(text, &name) ||
        shared_manifest_check(manifest, list->tenant->name, name.key, list->has_boxes) < 0)
        return -1;
    return json_object_set(list->manifests, text, manifest);
}

static void pass_over(struct manifest_list *list, const char *name)
{
    list->lacks_some = true;
    say_problem("%s/%s in the shared store is passed over: %s", list->folder, name, error_text());
}

static int read_named(struct manifest_list *list, const struct strv *names)
{
    AUTO_STAGING struct staging staging = STAGING_CLOSED;
    AUTO_STRV struct strv missing = {0};
    AUTO_FD int copies = open_copies(list);

    STRV_FOREACH (name, names)
        if (!json_object_get(list->manifests, name) && read_one(list, copies, name) < 0)
            strv_add(&missing, name);
    if (missing.count &&
        (staging_open(&staging) < 0 || objects_get(list->folder, &missing, &staging) < 0))
        return -1;
    STRV_FOREACH (name, &missing)
        if (read_one(list, staging.fd, name) == 0)
            renameat(staging.fd, name, copies, name);
        else
            pass_over(list, name);
    return 0;
}

static void drop_old_copies(const struct manifest_list *list)
{
    AUTO_FD int copies = open_copies(list);
    AUTO_STRV struct strv names = {0};

    list_dir(copies, "", &names);
    STRV_FOREACH (name, &names)
        if (!json_object_get(list->ends, name))
            unlinkat(copies, name, 0);
}

static bool is_gone(const char *text)
{
    return text_is(strrchr(text, '.') + 1, GONE_SUFFIX);
}

int manifest_list_read(struct manifest_list *list, int64_t since)
{
    AUTO_STRV struct strv names = {0};
    const char *name;
    json_t *end;

    drop_old_copies(list);
    json_object_foreach (list->ends, name, end) {
        if (json_integer_value(end) < since || is_gone(name))
            continue;
        if (json_integer_value(json_object_get(list->sizes, name)) <= MANIFEST_BYTES_MAX) {
            strv_add(&names, name);
        } else {
            (void)fail("it is too large");
            pass_over(list, name);
        }
    }
    return read_named(list, &names);
}

static const char *find_newest(const struct manifest_list *list, const char *key,
                               struct object_name *name)
{
    const char *text;
    json_t *end;

    json_object_foreach (list->ends, text, end)
        if (json_integer_value(end) == INT64_MAX && object_name_parse(text, name) &&
            text_is(name->key, key))
            return text;
    return NULL;
}

const char *manifest_list_find(const struct manifest_list *list, const char *key)
{
    const char *text = find_newest(list, key, &(struct object_name){0});

    return text && !is_gone(text) ? text : NULL;
}

int64_t manifest_list_next_time(const struct manifest_list *list, const char *key)
{
    struct object_name name;
    int64_t now = objects_now();

    return find_newest(list, key, &name) ? MAX(name.time + 1, now) : now;
}

/* What no server would read back must not pass for stored. */
int manifest_list_put(const struct manifest_list *list, const char *key, int64_t time,
                      json_t *manifest)
{
    AUTO_FREE char *suffix = manifest ? xformat("%s.json", server.id_prefix) : xstrdup(GONE_SUFFIX);
    AUTO_FREE char *name = object_name_make(key, time, suffix);

    json_object_set_new(manifest, "version", json_integer(MANIFEST_FORMAT));
    if (manifest && shared_manifest_check(manifest, list->tenant->name, key, list->has_boxes) < 0)
        return -1;

    AUTO_FREE char *text = manifest ? allocated(json_dumps(manifest, JSON_COMPACT)) : xstrdup("");
    return strlen(text) > MANIFEST_BYTES_MAX ? fail("its description is too large")
                                             : objects_put_text(list->folder, name, text);
}

json_t *manifest_fetch(const struct tenant *tenant, const char *kind, const char *name)
{
    AUTO_MANIFEST_LIST struct manifest_list list = list_of(tenant, kind);
    AUTO_STRV struct strv names = {0};

    if (!object_name_parse(name, &(struct object_name){0})) {
        (void)fail("'%.100s' is not the name of a manifest", name);
        return NULL;
    }
    strv_add(&names, name);
    return read_named(&list, &names) < 0 ? NULL
                                         : json_incref(json_object_get(list.manifests, name));
}
