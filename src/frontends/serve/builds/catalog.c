#include "frontends/serve/builds/catalog.h"

#include "frontends/serve/admission.h"
#include "frontends/serve/builds/store.h"
#include "frontends/serve/handlers.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/server.h"
#include "frontends/serve/shared/sharing.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "policy/types.h"

enum { TAGS_MAX = 100, TEMPLATES_MAX = 1000 };

#define LONG_AGO "1970-01-01T00:00:00.000Z"

static int check_tag(const char *tag)
{
    size_t length = strspn(tag, LETTERS DIGITS "._-");

    return length && !tag[length] && length < sizeof((struct template_reference){0}.tag)
               ? 0
               : fail("a tag cannot be '%.64s'; use up to 128 letters, digits and ._-", tag);
}

int template_reference_parse(const char *text, struct template_reference *reference)
{
    const char *colon = strchrnul(text, ':');
    AUTO_FREE char *name = xstrndup(text, (size_t)(colon - text));

    if (check_label("a template's name", name) < 0 || (*colon && check_tag(colon + 1) < 0))
        return -1;
    snprintf(reference->name, sizeof reference->name, "%s", name);
    snprintf(reference->tag, sizeof reference->tag, "%s", *colon ? colon + 1 : "");
    return 0;
}

int catalog_read_tags(const json_t *list, struct strv *tags)
{
    if (list && !json_is_null(list) && (!json_is_array(list) || json_array_size(list) > TAGS_MAX))
        return fail("`tags` takes a list of at most %d", TAGS_MAX);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *tag = json_string_value(json_array_get(list, i)) ?: "";

        if (check_tag(tag) < 0)
            return -1;
        strv_add_once(tags, tag);
    }
    return 0;
}

static json_t *templates_in(const json_t *catalog)
{
    return json_object_get(catalog, "templates");
}

static json_t *load_catalog(const struct tenant *tenant)
{
    return server.config.is_sharing
               ? json_pack("{so}", "templates",
                           json_deep_copy(sharing_templates(tenant)) ?: json_object())
               : template_store_read(tenant);
}

static json_t *read_catalog(struct peer *peer)
{
    json_t *catalog = load_catalog(peer->request.tenant);

    if (!catalog)
        (void)refuse_as(peer, BROKEN);
    return catalog;
}

/* The tags of a template that the tenant has built, or NULL with an error. */
static json_t *find_tags(struct peer *peer, const json_t *catalog, const char *name)
{
    json_t *tags = json_object_get(templates_in(catalog), name);
    AUTO_STRV struct strv names = {0};

    if (tags || !catalog)
        return tags;
    if (tenant_template(peer->request.tenant, name)) {
        (void)refuse(peer, FORBIDDEN, "the template %s is the operator's", name);
        return NULL;
    }
    TEMPLATES_FOREACH (template, peer->request.tenant)
        strv_add(&names, template->name);
    for (void *at = json_object_iter(templates_in(catalog)); at;
         at = json_object_iter_next(templates_in(catalog), at))
        strv_add(&names, json_object_iter_key(at));

    AUTO_FREE char *known = strv_join(&names, ", ");
    (void)refuse_missing(peer, NOT_FOUND, "there is no template '%.64s'; this key has %.500s", name,
                         known);
    return NULL;
}

static json_t *find_built(struct peer *peer, const json_t *catalog,
                          const struct template_reference *reference)
{
    const char *wanted = *reference->tag ? reference->tag : DEFAULT_TAG, *tag;
    json_t *tags = find_tags(peer, catalog, reference->name), *built;

    if (!tags || json_object_get(tags, wanted))
        return json_object_get(tags, wanted);
    json_object_foreach (tags, tag, built)
        if (text_is(json_word(built, "buildID"), wanted))
            return built;
    (void)refuse(peer, NOT_FOUND, "the template %s has no tag %s; name one, as in %s:%s",
                 reference->name, wanted, reference->name,
                 json_object_iter_key(json_object_iter(tags)));
    return NULL;
}

const struct box_template *catalog_find(struct peer *peer, const char *text, json_t **built)
{
    const struct tenant *tenant = peer->request.tenant;
    struct template_reference reference;

    *built = NULL;
    if (template_reference_parse(text, &reference) < 0) {
        (void)refuse_as(peer, NOT_FOUND);
        return NULL;
    }

    const struct box_template *template = tenant_template(tenant, reference.name);
    if (template && (!*reference.tag || text_is(reference.tag, DEFAULT_TAG)))
        return template;

    json_auto_t *catalog = read_catalog(peer);
    if (catalog && text_is(text, INTERPRETER_TEMPLATE) &&
        !json_object_get(templates_in(catalog), text) &&
        (template = tenant_template(tenant, BASE_TEMPLATE)))
        return template;

    json_t *found = find_built(peer, catalog, &reference);
    if (found && !(template = tenant_template(tenant, json_word(found, "template"))))
        (void)refuse(peer, NOT_FOUND,
                     "%s was built on the template %s, which the server no longer has; build it "
                     "again",
                     reference.name, json_word(found, "template"));
    *built = template ? json_incref(found) : NULL;
    return found ? template : NULL;
}

int catalog_check_unused(struct peer *peer, const char *name)
{
    json_auto_t *catalog = read_catalog(peer);

    if (tenant_template(peer->request.tenant, name) || text_is(name, "tags") ||
        json_object_get(templates_in(catalog), name))
        return refuse(peer, CONFLICT, "the name %s is taken by a template; choose another", name);
    return catalog ? 0 : -1;
}

/* An image counts once, however many tags it has. */
static int check_room(const struct tenant *tenant, const json_t *catalog)
{
    json_auto_t *seen = json_object();
    uint64_t bytes = 0, count = 0;
    const char *name, *tag;
    json_t *tags, *built;

    json_object_foreach (templates_in(catalog), name, tags)
        json_object_foreach (tags, tag, built) {
            if (!json_object_get(seen, json_word(built, "image")))
                bytes += (uint64_t)json_integer_value(json_object_get(built, "bytes"));
            json_object_set_new(seen, json_word(built, "image"), json_true());
            count++;
        }
    if (bytes >> 20 > tenant->builds.max_mb)
        return fail("this key's templates would take %s, and may take %s; delete one",
                    text_size(bytes).text, text_size(tenant->builds.max_mb << 20).text);
    if (count > TEMPLATES_MAX || json_dumpb(catalog, NULL, 0, JSON_COMPACT) > CATALOG_MAX / 2)
        return fail("this key has too many templates and tags; delete some");
    return 0;
}

/* In the shared store each tag is on its own, so that no server undoes another's change. */
static int store_tags(const struct tenant *tenant, const json_t *catalog, const char *name,
                      const struct strv *tags, struct shared_wait *wait, struct task *task)
{
    if (!server.config.is_sharing)
        return template_store_write(tenant, catalog);

    json_t *changes = json_array();
    STRV_FOREACH (tag, tags)
        json_array_append_new(
            changes, json_pack("{ss ss sO*}", "name", name, "tag", tag, "built",
                               json_object_get(json_object_get(templates_in(catalog), name), tag)));
    sharing_change(wait, task, tenant, changes);
    return 0;
}

int catalog_add(const struct tenant *tenant, json_t *built, const struct strv *tags,
                struct shared_wait *wait, struct task *task)
{
    json_auto_t *catalog = load_catalog(tenant);
    const char *name = json_word(built, "name");

    if (!catalog)
        return -1;
    if (!json_object_get(templates_in(catalog), name))
        json_object_set_new(templates_in(catalog), name, json_object());
    STRV_FOREACH (tag, tags)
        json_object_set(json_object_get(templates_in(catalog), name), tag, built);
    return check_room(tenant, catalog) < 0 ? -1
                                           : store_tags(tenant, catalog, name, tags, wait, task);
}

static json_t *describe_build(const struct box_template *template, const json_t *built)
{
    const char *time = built ? json_word(built, "createdAt") : LONG_AGO;
    json_t *description =
        json_pack("{ss ss ss ss ss}", "buildID", json_word(built, "buildID"), "status", "ready",
                  "buildStatus", "ready", "createdAt", time, "updatedAt", time);

    json_object_update_new(description, api_describe_sizes(template ?: &(struct box_template){0}));
    return description;
}

/* `tags` is NULL for one of the operator's. Its details are those of its newest build. */
static json_t *describe_template(const struct tenant *tenant, const char *name, json_t *tags)
{
    json_t *builds = json_array(), *built, *newest = NULL;
    json_auto_t *seen = json_object();
    const char *tag;

    json_object_foreach (tags, tag, built) {
        if (!json_object_get(seen, json_word(built, "buildID")))
            json_array_append_new(
                builds,
                describe_build(tenant_template(tenant, json_word(built, "template")), built));
        json_object_set_new(seen, json_word(built, "buildID"), json_true());
        if (strcmp(json_word(built, "createdAt"), json_word(newest, "createdAt")) > 0)
            newest = built;
    }

    json_t *description = describe_build(
        tenant_template(tenant, newest ? json_word(newest, "template") : name), newest);
    json_object_update_new(description,
                           json_pack("{ss s[s] s[s] sb sn sn si sI so}", "templateID", name,
                                     "aliases", name, "names", name, "public", false, "createdBy",
                                     "lastSpawnedAt", "spawnCount", 0, "buildCount",
                                     (json_int_t)json_array_size(builds), "builds", builds));
    return description;
}

int catalog_list(struct peer *peer)
{
    const struct tenant *tenant = peer->request.tenant;
    json_auto_t *catalog = read_catalog(peer), *list = json_array();
    const char *name;
    json_t *tags;

    if (!catalog)
        return -1;
    TEMPLATES_FOREACH (template, tenant)
        json_array_append_new(list, describe_template(tenant, template->name, NULL));
    json_object_foreach (templates_in(catalog), name, tags)
        json_array_append_new(list, describe_template(tenant, name, tags));
    return reply_json(peer, OK, json_incref(list));
}

int catalog_describe(struct peer *peer)
{
    const char *name = *peer->request.parts.items;
    json_auto_t *catalog = read_catalog(peer);
    json_t *tags = find_tags(peer, catalog, name);

    if (!tags && !tenant_template(peer->request.tenant, name))
        return -1;
    return reply_json(peer, OK, describe_template(peer->request.tenant, name, tags));
}

int catalog_show_alias(struct peer *peer)
{
    const char *text = *peer->request.parts.items;
    json_auto_t *catalog = read_catalog(peer), *built = NULL;

    if (!catalog ||
        (!json_object_get(templates_in(catalog), text) && !catalog_find(peer, text, &built)))
        return -1;
    return reply_json(
        peer, OK, json_pack("{ss% sb}", "templateID", text, strcspn(text, ":"), "public", false));
}

/* Boxes that run on the template go on. */
static int remove_tags(struct peer *peer, const char *name, const struct strv *unwanted)
{
    json_auto_t *catalog = read_catalog(peer);
    json_t *tags = find_tags(peer, catalog, name), *built;
    AUTO_STRV struct strv removed = {0};
    const char *held;

    if (!tags)
        return -1;
    json_object_foreach (tags, held, built)
        if (!unwanted->count || strv_has(unwanted, held))
            strv_add(&removed, held);
    STRV_FOREACH (tag, &removed)
        json_object_del(tags, tag);
    if (!json_object_size(tags))
        json_object_del(templates_in(catalog), name);
    return store_tags(peer->request.tenant, catalog, name, &removed, &peer->request.shared,
                      &peer->task) < 0
               ? refuse_as(peer, BROKEN)
               : sharing_reply(peer, NO_CONTENT, NULL);
}

int catalog_delete(struct peer *peer)
{
    struct template_reference reference;
    AUTO_STRV struct strv tags = {0};

    if (template_reference_parse(*peer->request.parts.items, &reference) < 0)
        return refuse_as(peer, NOT_FOUND);
    if (*reference.tag)
        strv_add(&tags, reference.tag);
    return remove_tags(peer, reference.name, &tags);
}

static int read_some_tags(struct peer *peer, struct strv *tags)
{
    if (catalog_read_tags(json_object_get(peer->request.message, "tags"), tags) < 0)
        return -1;
    return tags->count ? 0 : fail("the request needs `tags`");
}

int catalog_remove_tags(struct peer *peer)
{
    AUTO_STRV struct strv tags = {0};

    return read_some_tags(peer, &tags) < 0
               ? -1
               : remove_tags(peer, json_word(peer->request.message, "name"), &tags);
}

int catalog_assign_tags(struct peer *peer)
{
    json_auto_t *catalog = read_catalog(peer);
    struct template_reference reference;
    AUTO_STRV struct strv tags = {0};
    json_t *built;

    if (read_some_tags(peer, &tags) < 0 ||
        template_reference_parse(json_word(peer->request.message, "target"), &reference) < 0 ||
        !(built = find_built(peer, catalog, &reference)) ||
        catalog_add(peer->request.tenant, built, &tags, &peer->request.shared, &peer->task) < 0)
        return -1;
    return sharing_reply(peer, CREATED,
                         json_pack("{so ss}", "tags", json_bytes_list(tags.items), "buildID",
                                   json_word(built, "buildID")));
}

int catalog_list_tags(struct peer *peer)
{
    const char *name = *peer->request.parts.items, *tag;
    json_auto_t *catalog = read_catalog(peer), *list = json_array();
    json_t *tags = find_tags(peer, catalog, name), *built;

    if (!tags && !tenant_template(peer->request.tenant, name))
        return -1;
    json_object_foreach (tags, tag, built)
        json_array_append_new(list, json_pack("{ss ss ss}", "tag", tag, "buildID",
                                              json_word(built, "buildID"), "createdAt",
                                              json_word(built, "createdAt")));
    return reply_json(peer, OK, json_incref(list));
}
