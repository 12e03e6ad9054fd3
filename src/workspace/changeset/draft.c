#include "workspace/changeset/draft.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

#include <string.h>

bool is_draft_of(const char *name, const char *original)
{
    static const char *const endings[] = {"~",     "#",      ".sw",      ".un~", ".~",
                                          ".bak",  ".old",   ".orig",    ".new", ".tmp",
                                          ".save", "___jb_", ".kate-swp"};
    const char *rest = text_after(name, original)
                           ?: strchr(".#", *name) ? text_after(name + 1, original)
                                                  : NULL;

    for (size_t i = 0; rest && i < COUNT(endings); i++)
        if (text_after(rest, endings[i]))
            return true;
    return false;
}
