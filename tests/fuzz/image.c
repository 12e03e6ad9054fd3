/* An image's name on the first line, and then a registry's manifest or configuration. */
#include "builder/pull_login.h"
#include "builder/pull_manifest.h"
#include "fuzz.h"
#include "image/config.h"
#include "lib/proto/image_name.h"

static void check_name(const char *text, json_t *logins)
{
    AUTO_IMAGE_NAME struct image_name name = {0}, again = {0};

    if (image_name_parse(text, &name) < 0)
        return;
    assert(!strchr("-./", *name.whole) && !strstr(name.whole, "/.") && !strchr(name.whole, ' '));
    assert(is_printable(name.whole, strlen(name.whole), "") && !is_image_digest(name.whole));
    assert(image_name_parse(name.whole, &again) == 0 && text_is(again.whole, name.whole));
    registry_login_key(logins, name.repository);
}

static void check_manifest(struct span input)
{
    static struct manifest manifest;
    AUTO_FREE char *next = NULL;
    uint64_t bytes = 0;

    if (manifest_parse(input.data, input.length, &next, &manifest) < 0)
        return;
    assert(is_image_digest(next ?: manifest.config.digest));
    for (size_t i = 0; !next && i < manifest.count; i++) {
        assert(is_image_digest(manifest.layers[i].digest));
        bytes += manifest.layers[i].size;
    }
    assert(bytes <= IMAGE_BYTES_MAX);
}

static void check_config(struct span input)
{
    json_auto_t *given = NULL, *config = NULL;
    AUTO_STRV struct strv env = {0};

    if (manifest_parse_config(input.data, input.length, &given) < 0 ||
        image_config_check(given, &config) < 0)
        return;
    json_to_strv(json_object_get(config, "Env"), &env);
    STRV_FOREACH (setting, &env)
        assert(strchr(setting, '='));
}

FUZZ(input)
{
    AUTO_FREE char *name = cut_line(&input);
    json_auto_t *document = json_loadb(input.data, input.length, 0, NULL);

    check_name(name, json_object_get(document, "auths"));
    check_manifest(input);
    check_config(input);
}
