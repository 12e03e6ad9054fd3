#include "helpers/data/fault.h"

#include "lib/base/alloc.h"
#include "policy/spelling.h"

#include <stdint.h>
#include <string.h>

enum { DETAIL_MAX = 1000 };

static const struct {
    const char *code;
    int status;
} kinds[] = {
    [FAULT_MALFORMED] = {"malformed", 400},     [FAULT_METHOD] = {"method", 405},
    [FAULT_SOURCE] = {"unknown_source", 404},   [FAULT_VIEW] = {"unknown_view", 404},
    [FAULT_COLUMN] = {"unknown_column", 400},   [FAULT_QUERY] = {"bad_query", 400},
    [FAULT_RECORD_FULL] = {"record_full", 429}, [FAULT_REJECTED] = {"rejected", 400},
    [FAULT_TOO_LARGE] = {"too_large", 400},     [FAULT_TIMEOUT] = {"timeout", 504},
    [FAULT_UNAVAILABLE] = {"unavailable", 502}, [FAULT_FAILED] = {"failed", 500},
};

static enum fault last = FAULT_FAILED;
static json_t *hints;
static char *private_detail;

void fault_set(enum fault fault)
{
    last = fault;
    json_decref(take(&hints));
    free(take(&private_detail));
}

static const char *nearest_of(const struct strv *known, const char *name)
{
    const char *nearest = NULL;
    size_t best = SIZE_MAX;

    STRV_FOREACH (each, known) {
        size_t distance = spelling_distance(name, each);

        if (distance < best) {
            best = distance;
            nearest = each;
        }
    }
    return nearest;
}

void fault_set_unknown(enum fault fault, const char *noun, const char *name,
                       const struct strv *known)
{
    const char *nearest = nearest_of(known, name);
    AUTO_FREE char *list = strv_join(known, ", ");

    if (nearest)
        (void)refuse(fault, "there is no %s '%.64s'; did you mean '%s'?", noun, name, nearest);
    else
        (void)refuse(fault, "there is no %s '%.64s'; choose from %.1000s", noun, name, list);
    hints = json_pack("{so* so}", "nearest", nearest ? json_bytes(nearest) : NULL, "choices",
                      json_bytes_list(known->items));
}

void fault_set_detail(const char *detail)
{
    AUTO_STRV struct strv lines = {0};

    strv_split(&lines, detail, "\n\t");

    AUTO_FREE char *line = strv_join(&lines, " ");
    free(private_detail);
    private_detail = xstrndup(line, DETAIL_MAX);
}

json_t *fault_describe(void)
{
    json_t *error =
        json_pack("{ss so}", "code", kinds[last].code, "message", json_bytes(error_text()));

    json_object_update(error, hints);
    return json_pack("{si sb s{so} so*}", "status", kinds[last].status, "denied",
                     last < FAULT_REJECTED, "body", "error", error, "detail",
                     private_detail ? json_bytes(private_detail) : NULL);
}
