#include "inspect/explain/leak.h"
#include "lib/base/alloc.h"

const struct leak_kind *leak_kind_after(const struct leak_kind *kind)
{
    static const struct leak_kind *const tables[] = {host_leaks, network_leaks, credential_leaks,
                                                     data_leaks, requirements};
    bool is_next = !kind;

    for (size_t i = 0; i < COUNT(tables); i++)
        for (const struct leak_kind *row = tables[i]; row->id; row++) {
            if (is_next)
                return row;
            is_next = row == kind;
        }
    return NULL;
}

struct leak leak_find(const struct leak_kind *kind, const struct box_info *info)
{
    struct leak leak = {.edits = json_array(), .text = kind->text};

    if (kind->find)
        kind->find(info, &leak);
    FOREACH (rule, &info->box->rules.allow)
        if (kind->find_in_rule && box_info_in_force(info, rule))
            kind->find_in_rule(info, rule, &leak);
    return leak;
}

void leak_free(struct leak *leak)
{
    strv_free(&leak->subjects);
    strv_free(&leak->writes);
    json_decref(leak->edits);
}

void leak_note(struct leak *leak, const char *subject)
{
    strv_add_once(&leak->subjects, subject);
}

void leak_note_path(struct leak *leak, const struct box_info *info, const char *path)
{
    AUTO_FREE char *shown = box_info_path(info, path);

    leak_note(leak, shown);
}

void leak_note_rule(struct leak *leak, const struct rule *rule)
{
    leak_note(leak, rule_text(rule).text);
}

void leak_note_writes(struct leak *leak, const struct rule *rule, const struct strv *methods)
{
    struct rule writing = *rule;

    if (!methods->count)
        return;
    if (!rule_has_operations(rule))
        writing.methods = *methods;
    leak_note_rule(leak, rule);
    strv_take(&leak->writes, rule_describe(&writing));
    leak->has_limited_writes |= rule_is_narrowed(rule);
}

char *leak_describe(const struct leak *leak)
{
    AUTO_FREE char *list = rules_describe(&leak->writes);

    return leak->has_limited_writes ? xformat("%s This applies only to %s.", leak->text, list)
                                    : xstrdup(leak->text ?: "");
}

json_t *edit_new(const char *verb, const char *key, json_t *value)
{
    return json_pack("{ss ss* so*}", "do", verb, "key", key, "value", value);
}

void leak_edit(struct leak *leak, const char *verb, const char *key, json_t *value)
{
    json_array_append_new(leak->edits, edit_new(verb, key, value));
}

void leak_edit_rule(struct leak *leak, const struct box_info *info, const struct rule *rule,
                    const char *verb, const char *key, json_t *value)
{
    json_t *edit = edit_new(verb, key, value);

    json_object_set_new(edit, "rule",
                        json_pack("{sI ss so}", "index",
                                  (json_int_t)(rule - info->box->rules.allow.items), "host",
                                  rule_text(rule).text, "place", json_bytes(rule->place ?: "")));
    json_array_append_new(leak->edits, edit);
}

void leak_confirm(struct leak *leak, const struct box_info *info, const struct rule *rule,
                  const struct strv *methods)
{
    if (!methods->count)
        return;
    leak_note_writes(leak, rule, methods);
    if (rule->tunnel) /* which could not confirm anything */
        leak_edit_rule(leak, info, rule, "set", "tunnel", json_false());
    leak_edit_rule(leak, info, rule, "add", "confirm", json_bytes_list(methods->items));
}
