#include "lib/http/query.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/net/url_path.h"

#include <string.h>

struct query_pairs query_split(const char *text, const char *separators)
{
    struct query_pairs pairs = {0};

    for (size_t length; *(text += strspn(text, separators)); text += length) {
        length = strcspn(text, separators);

        const char *end = text + length, *equals = memchr(text, '=', length);
        pairs.items = xgrow(pairs.items, pairs.count, sizeof *pairs.items);
        pairs.items[pairs.count++] =
            (struct query_pair){xstrndup(text, (size_t)((equals ?: end) - text)),
                                equals ? xstrndup(equals + 1, (size_t)(end - equals - 1)) : NULL};
    }
    return pairs;
}

static void decode(char **text)
{
    AUTO_FREE char *encoded = *text;

    if (!encoded)
        return;
    for (char *plus = encoded; (plus = strchr(plus, '+'));)
        *plus = ' ';
    *text = url_decode(encoded);
}

void query_pair_decode(struct query_pair *pair)
{
    decode(&pair->name);
    decode(&pair->value);
}

struct query_pairs query_decode(const char *text)
{
    struct query_pairs pairs = query_split(text, "&");

    FOREACH (pair, &pairs)
        query_pair_decode(pair);
    return pairs;
}

void query_pairs_free(struct query_pairs *pairs)
{
    FOREACH (pair, pairs) {
        free(pair->name);
        free(pair->value);
    }
    free(pairs->items);
    *pairs = (struct query_pairs){0};
}

json_t *query_object(const char *text)
{
    /* A NUL would cut a name short, and so turn it into another name. */
    if (strstr(text, "%00")) {
        (void)fail("the query contains a NUL character");
        return NULL;
    }

    AUTO_QUERY_PAIRS struct query_pairs pairs = query_decode(text);
    json_t *object = json_object();
    FOREACH (pair, &pairs)
        json_object_set_new(object, pair->name, json_bytes(pair->value ?: ""));
    return object;
}
