#include "helpers/data/source.h"

#include "helpers/data/fault.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/proto/data.h"

#include <fcntl.h>

int sources_read(struct sources *sources, int fd)
{
    json_auto_t *config = json_from_file(fd, DATA_CONFIG_MAX);
    const char *name;
    json_t *item;

    if (!json_object_size(config))
        return fail("cannot read its settings");
    sources->items = xalloc(json_object_size(config) * sizeof *sources->items);
    json_object_foreach (config, name, item) {
        const json_t *file = json_object_get(item, "file");
        struct data_source *source = &sources->items[sources->count];

        strv_add(&sources->names, name);
        *source = (struct data_source){
            sources->names.items[sources->count++],
            file ? &sqlite_engine : &postgresql_engine,
            json_to_bytes(file ?: json_object_get(item, "url")),
            .max_rows = (uint64_t)json_integer_value(json_object_get(item, "max_rows")),
            .max_result_mb = (uint64_t)json_integer_value(json_object_get(item, "max_result_mb")),
            .timeout_s = json_number_value(json_object_get(item, "timeout_s")),
        };
        json_to_strv(json_object_get(item, "views"), &source->views);
    }
    return 0;
}

const struct data_source *sources_find(const struct sources *sources, const char *name)
{
    for (size_t i = 0; i < sources->count; i++)
        if (text_is(sources->items[i].name, name))
            return &sources->items[i];
    fault_set_unknown(FAULT_SOURCE, "source", name, &sources->names);
    return NULL;
}

int source_timed_out(const struct data_source *source)
{
    return refuse(FAULT_TIMEOUT, "the query was stopped after %g s; filter it, or ask for less",
                  source->timeout_s);
}
