/* The table of keys as JSON: with one policy's values, or as the JSON Schema of any policy. */
#include "lib/base/alloc.h"
#include "policy/document.h"
#include "policy/types.h"

json_t *describe_section(const void *record, const char *section)
{
    json_t *object = allocated(json_object());

    for (const struct key *key = policy_keys; key->path; key++) {
        json_t *value = NULL;

        if (!key_is_in(key, section))
            continue;
        if (key->type->shape == SHAPE_SECTION)
            value = describe_section(record, key->path);
        else if (key->type->describe)
            value = key->type->describe(key, (const char *)record + key->offset);
        if (value)
            json_object_set_new(object, key_name(key), value);
    }
    return object;
}

json_t *policy_describe(const struct policy *policy)
{
    const struct desktop *desktop = &policy->desktop;
    json_t *whole = describe_section(policy, "");

    if (!desktop->width && !desktop->height && !desktop->keys.count && !desktop->regions.count &&
        !desktop->ignored.count)
        json_object_del(json_object_get(whole, "sandbox"), "desktop");
    if (!setup_is_given(&policy->setup))
        json_object_del(json_object_get(whole, "sandbox"), "setup");
    if (!policy->records_no_content && !policy->signing_key)
        json_object_del(json_object_get(whole, "sandbox"), "record");
    if (json_object_size(policy->narrowing))
        json_object_set_new(json_object_get(json_object_get(whole, "sandbox"), "network"),
                            NARROWING, json_copy(policy->narrowing));
    FOREACH (part, &policy->rules.public_only) {
        json_t *network = json_object_get(json_object_get(whole, "sandbox"), "network");

        if (!json_object_get(network, PUBLIC_ONLY))
            json_object_set_new(network, PUBLIC_ONLY, json_array());
        json_array_append_new(json_object_get(network, PUBLIC_ONLY),
                              json_string(rule_text(part).text));
    }
    return whole;
}

static void add_bounds(json_t *schema, const struct key *key)
{
    if (key->choices) {
        json_object_set_new(schema, "enum", json_bytes_list((char *const *)key->choices));
        json_object_set_new(schema, "default", json_string(key->choices[0]));
    }
    if (key->type->shape == SHAPE_NUMBER) {
        json_object_set_new(schema, "minimum", json_number_of(key->least));
        json_object_set_new(schema, "maximum", json_number_of(key->most));
    }
    if (key->type->shape >= SHAPE_LIST && key->type->shape != SHAPE_TABLE)
        json_object_set_new(schema, "maxItems", json_integer(LIST_MAX));
    if (key->type->shape == SHAPE_TABLE)
        json_object_set_new(schema, "maxProperties", json_integer(LIST_MAX));
}

static json_t *schema_of(const struct key *key)
{
    json_t *schema = allocated(json_pack("{ss}", "description", key->description));

    add_bounds(schema, key);
    json_object_update_new(schema, allocated(json_loads(key->type->schema, 0, NULL)));

    json_t *record = key->type->shape < SHAPE_LIST ? schema : json_object_get(schema, "items") ?: json_object_get(schema, "additionalProperties");
    for (const struct key *inner = policy_keys; inner->path; inner++)
        if (key_is_in(inner, key->path))
            json_object_set_new(json_object_get(record, "properties"), key_name(inner),
                                schema_of(inner));
    return schema;
}

json_t *policy_schema(void)
{
    static const struct key top = {"", &section_type, 0,
                                   "A motte policy, which says what a box is allowed to access."};
    json_t *schema = allocated(json_pack(
        "{ss ss}", "$schema", "http://json-schema.org/draft-07/schema#", "title", "motte policy"));

    json_object_update_new(schema, schema_of(&top));
    return schema;
}
