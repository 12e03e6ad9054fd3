#include "frontends/route/listing.h"

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/http/query.h"

#include <sys/param.h>

enum { PAGE_MAX = 100 }; /* as a server has it */

void merged_page_begin(struct merged_page *page, const struct route_destination *to,
                       const char *target)
{
    const char *mark = strchr(target, '?');
    json_auto_t *query = query_object(mark ? mark + 1 : "");
    uint64_t limit = strtoull(json_word(query, "limit"), NULL, 10) ?: PAGE_MAX;

    *page = (struct merged_page){
        .items = json_array(),
        .ids = json_object(),
        .listed_by = to->listed_by,
        .limit = to->is_paged ? MIN(limit, PAGE_MAX) : 0,
        .ascends = text_is(to->listed_by, "sandboxID") && text_is(json_word(query, "order"), "asc"),
    };
}

static json_int_t serial_at(const json_t *items, size_t index)
{
    return json_integer_value(json_object_get(json_array_get(items, index), "serial"));
}

static bool precedes(const struct merged_page *page, json_int_t one, json_int_t other)
{
    return page->ascends ? one < other : one > other;
}

/* What is not before `serial` is left for the next page. */
static void end_before(struct merged_page *page, json_int_t serial)
{
    if (serial > 0 && (!page->next || precedes(page, serial, page->next)))
        page->next = serial;
    for (size_t count; page->next && (count = json_array_size(page->items)) &&
                       !precedes(page, serial_at(page->items, count - 1), page->next);)
        json_array_remove(page->items, count - 1);
}

/* A token cannot tell equal serials apart, so they stay on one page, even if that is too long. */
static void keep_to_limit(struct merged_page *page)
{
    for (size_t i = page->limit; i < json_array_size(page->items); i++)
        if (serial_at(page->items, i) != serial_at(page->items, 0))
            end_before(page, serial_at(page->items, i));
}

/* Every server lists what is in the shared store. */
int merged_page_add(struct merged_page *page, struct span json, const char *next_token)
{
    json_auto_t *items = json_loadb(json.data, json.length, 0, NULL);

    if (!json_is_array(items) || (page->limit && json_array_size(items) > PAGE_MAX))
        return fail("its listing is not a page");
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        const char *id = json_word(item, page->listed_by);
        json_int_t serial = serial_at(items, i);
        size_t at = json_array_size(page->items);

        if (!*id || (page->limit && serial <= 0))
            return fail("an item of its listing lacks `%s` or `serial`", page->listed_by);
        if (json_object_get(page->ids, id))
            continue;
        while (page->limit && at && precedes(page, serial, serial_at(page->items, at - 1)))
            at--;
        json_object_set_new(page->ids, id, json_true());
        json_array_insert(page->items, at, item);
    }
    if (page->limit) {
        end_before(page, strtoll(next_token, NULL, 10));
        keep_to_limit(page);
    }
    return 0;
}

void merged_page_free(struct merged_page *page)
{
    json_decref(take(&page->items));
    json_decref(take(&page->ids));
}
