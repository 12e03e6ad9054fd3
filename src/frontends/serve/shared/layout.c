#include "frontends/serve/shared/layout.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "policy/types.h"

/* With a fixed width, the names of a key sort by their time. */
enum { TIME_DIGITS = 16, SUFFIX_MAX = 100 };

bool object_name_parse(const char *text, struct object_name *name)
{
    size_t length = strspn(text, LETTERS DIGITS);

    if (!length || length >= sizeof name->key || text[length] != '.')
        return false;

    const char *time = text + length + 1;
    if (strspn(time, DIGITS) != TIME_DIGITS || time[TIME_DIGITS] != '.')
        return false;
    *name = (struct object_name){.time = strtoll(time, NULL, 10), .suffix = time + TIME_DIGITS + 1};
    memcpy(name->key, text, length);
    length = strspn(name->suffix, LETTERS DIGITS "._-");
    return length && length <= SUFFIX_MAX && !name->suffix[length];
}

char *object_name_make(const char *key, int64_t time, const char *suffix)
{
    return xformat("%s.%0*jd.%s", key, TIME_DIGITS, (intmax_t)time, suffix);
}

struct hash index_key(bool is_snapshot, const char *name, const char *tag)
{
    AUTO_FREE char *text = xformat("%s %s:%s", is_snapshot ? "snapshot" : "template", name, tag);

    return hash_bytes(text, strlen(text));
}

json_t *listing_find_ends(json_t *listing)
{
    AUTO_STRV struct strv names = {0};
    struct object_name name, later = {""};
    json_t *ends = json_object(), *size;
    const char *text;

    json_object_foreach (listing, text, size)
        strv_add(&names, text);
    strv_sort(&names);
    for (size_t i = names.count; i-- > 0;) {
        if (!object_name_parse(names.items[i], &name) || text_is(name.key, PARTIAL_KEY))
            continue;
        json_object_set_new(ends, names.items[i],
                            json_integer(text_is(name.key, later.key) ? later.time : INT64_MAX));
        later = name;
    }
    return ends;
}
