#include "frontends/serve/query.h"

#include "lib/base/error.h"
#include "lib/net/url_path.h"

#include <string.h>

json_t *query_parse(const char *query)
{
    AUTO_STRV struct strv pairs = {0};

    /* It would cut a name short, and so make it another's. */
    if (strstr(query, "%00")) {
        (void)fail("the query holds a NUL character");
        return NULL;
    }

    json_t *all = json_object();
    strv_split(&pairs, query, "&");
    STRV_FOREACH (pair, &pairs) {
        char *value = strchrnul(pair, '=');

        for (char *plus = pair; (plus = strchr(plus, '+'));)
            *plus = ' ';
        if (*value)
            *value++ = '\0';

        AUTO_FREE char *name = url_decode(pair), *text = url_decode(value);
        json_object_set_new(all, name, json_bytes(text));
    }
    return all;
}
