#include "policy/preset.h"

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"

bool is_preset_name(const char *name)
{
    return !strpbrk(name, "./");
}

bool preset_is_for_agent(const char *name)
{
    for (const struct preset *preset = presets; preset->name; preset++)
        if (text_is(preset->name, name))
            return strstr(preset->text, " dotfiles:\n");
    return false;
}

const struct preset *preset_find(const char *name)
{
    AUTO_STRV struct strv names = {0};

    for (const struct preset *preset = presets; preset->name; preset++) {
        if (text_is(preset->name, name))
            return preset;
        strv_add(&names, preset->name);
    }

    AUTO_FREE char *known = strv_join(&names, ", ");
    (void)fail("there is no preset '%.64s'; use one of %s, or for a file write ./%.64s", name,
               known, name);
    return NULL;
}
