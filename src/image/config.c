#include "image/config.h"

#include "lib/base/error.h"
#include "lib/base/text.h"

enum { ENV_BYTES_MAX = 128 << 10, CONFIG_BYTES_MAX = 1 << 20 };

static json_t *copy_text(json_t *given)
{
    return json_is_string(given) ? json_copy(given) : NULL;
}

static json_t *copy_items(json_t *given, bool are_variables)
{
    json_t *list = json_is_array(given) ? json_array() : NULL;

    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *text = json_string_value(json_array_get(given, i));

        if (text && (!are_variables || (*text != '=' && strchr(text, '='))))
            json_array_append_new(list, json_string(text));
    }
    return list;
}

static json_t *copy_list(json_t *given)
{
    return copy_items(given, false);
}

static json_t *copy_variables(json_t *given)
{
    return copy_items(given, true);
}

static json_t *copy_members(json_t *given, bool has_values)
{
    json_t *map = json_is_object(given) ? json_object() : NULL, *value;
    const char *key;

    json_object_foreach (given, key, value)
        if (!has_values || json_is_string(value))
            json_object_set_new(map, key, has_values ? json_copy(value) : json_object());
    return map;
}

static json_t *copy_labels(json_t *given)
{
    return copy_members(given, true);
}

static json_t *copy_set(json_t *given)
{
    return copy_members(given, false);
}

int image_config_check(const json_t *given, json_t **config)
{
    static const struct {
        const char *key;
        json_t *(*copy)(json_t *given);
    } members[] = {
        {"Env", copy_variables},    {"Cmd", copy_list},        {"Entrypoint", copy_list},
        {"Shell", copy_list},       {"OnBuild", copy_list},    {"User", copy_text},
        {"WorkingDir", copy_text},  {"StopSignal", copy_text}, {"Labels", copy_labels},
        {"ExposedPorts", copy_set}, {"Volumes", copy_set},
    };
    json_auto_t *kept = json_object();

    for (size_t i = 0; i < COUNT(members); i++) {
        json_t *copy = members[i].copy(json_object_get(given, members[i].key));

        if (copy)
            json_object_set_new(kept, members[i].key, copy);
    }
    if (json_dumpb(json_object_get(kept, "Env"), NULL, 0, 0) > ENV_BYTES_MAX)
        return fail("its variables take more than %s", text_size(ENV_BYTES_MAX).text);
    if (json_dumpb(kept, NULL, 0, 0) > CONFIG_BYTES_MAX)
        return fail("its configuration takes more than %s", text_size(CONFIG_BYTES_MAX).text);
    *config = json_incref(kept);
    return 0;
}
