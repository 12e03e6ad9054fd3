#include "frontends/route/choice.h"

#include "frontends/route/destination.h"
#include "lib/base/error.h"
#include "lib/base/json.h"
#include "lib/base/text.h"

#include <sys/param.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyz0123456789"

/* A server that said it was full may have room by now, but asking all would multiply an overload.
 */
enum { UNLIKELY_ASKS_MAX = 8 };

enum tier { TIER_ACCEPTING, TIER_WARMING, TIER_FULL, TIER_DRAINING, TIER_SILENT, TIER_NONE };

void backend_set_add(struct backend_set *set, const struct backend_list *list,
                     const struct backend *backend)
{
    size_t index = (size_t)(backend - list->items);

    set->bits[index / 8] |= (uint8_t)(1 << index % 8);
    set->count++;
}

int load_report_parse(struct span json, struct load_report *report)
{
    json_auto_t *object = json_loadb(json.data, json.length, 0, NULL);
    const char *prefix, *name = json_word(object, "name");
    int accepting, draining;
    json_int_t boxes;
    double load;

    if (json_unpack(object, "{ss sb sb sI sF}", "id_prefix", &prefix, "accepting", &accepting,
                    "draining", &draining, "boxes", &boxes, "load", &load) < 0 ||
        !*prefix || strlen(prefix) > SANDBOX_ID_LENGTH || prefix[strspn(prefix, PLAIN)] ||
        boxes < 0 || boxes > UINT32_MAX || load < 0)
        return fail("its answer to GET /load is not that of `motte serve`");
    if (!*name) /* and so does not say which of its errors are refusals */
        return fail("it has no name; start it with --name");
    *report = (struct load_report){.is_accepting = accepting && !draining,
                                   .is_draining = draining,
                                   .boxes = (uint64_t)boxes,
                                   .load = MIN(load, 1)};
    snprintf(report->id_prefix, sizeof report->id_prefix, "%s", prefix);
    snprintf(report->name, sizeof report->name, "%s", name);
    return 0;
}

struct backend *choose_by_prefix(struct backend_list *list, const char *id)
{
    struct backend *best = NULL;

    for (struct backend *backend = list->items; backend < list->items + list->count; backend++)
        if (backend->state > (best ? best->state : BACKEND_NEW) && *id &&
            *backend->report.id_prefix == *id && text_after(id, backend->report.id_prefix))
            best = backend;
    return best;
}

struct backend *choose_away(struct backend_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].is_away)
            return &list->items[i];
    return NULL;
}

static enum tier tier_of(const struct backend_list *list, const struct backend_set *asked,
                         size_t index, bool minds_room)
{
    const struct backend *backend = &list->items[index];

    if (!backend_may_answer(backend) || asked->bits[index / 8] & 1 << index % 8)
        return TIER_NONE;
    return backend->state == BACKEND_SILENT              ? TIER_SILENT
           : backend->report.is_draining                 ? TIER_DRAINING
           : minds_room && !backend->report.is_accepting ? TIER_FULL
           : backend->is_warming                         ? TIER_WARMING
                                                         : TIER_ACCEPTING;
}

/* Each new box is taken to weigh what those of the two do. Between equal loads, the count decides.
 */
static struct backend *less_loaded(struct backend *one, struct backend *other)
{
    double weight = (one->report.load + other->report.load) /
                    (double)MAX(one->report.boxes + other->report.boxes, 1);
    double placed = (double)one->placed - (double)other->placed;
    double boxes = (double)one->report.boxes - (double)other->report.boxes + placed;

    return one->report.load - other->report.load + placed * weight + boxes / 1000 > 0 ? other : one;
}

/*
 * The better of two that are drawn by chance. All routers have the same stale loads, so if each
 * took the very best, they would all take the same.
 */
struct backend *choose_by_load(struct backend_list *list, const struct backend_set *asked,
                               uint64_t random)
{
    struct backend *equals[BACKENDS_MAX];
    enum tier best = asked->count < UNLIKELY_ASKS_MAX ? TIER_SILENT : TIER_WARMING;
    size_t count = 0;

    for (size_t i = 0; i < list->count; i++) {
        enum tier tier = tier_of(list, asked, i, true);

        if (tier < best) {
            best = tier;
            count = 0;
        }
        if (tier == best)
            equals[count++] = &list->items[i];
    }
    if (count < 2)
        return count ? *equals : NULL;

    size_t one = (uint32_t)random % count, other = (one + 1 + (random >> 32) % (count - 1)) % count;
    return less_loaded(equals[one], equals[other]);
}

/* The last step of MurmurHash3, after which each bit depends on all. */
static uint64_t mix(uint64_t number)
{
    number = (number ^ number >> 33) * 0xff51afd7ed558ccd;
    number = (number ^ number >> 33) * 0xc4ceb9fe1a85ec53;
    return number ^ number >> 33;
}

/* Rendezvous hashing: a server that comes or goes leaves the order of the others as it is. */
struct backend *choose_by_hash(struct backend_list *list, const struct backend_set *asked,
                               uint64_t hash)
{
    struct backend *best = NULL;
    enum tier best_tier = TIER_SILENT;
    uint64_t best_weight = 0;

    for (size_t i = 0; i < list->count; i++) {
        enum tier tier = tier_of(list, asked, i, false);
        uint64_t weight = mix(hash ^ destination_hash(list->items[i].report.id_prefix));

        if (tier < best_tier || (tier == best_tier && weight >= best_weight)) {
            best = &list->items[i];
            best_tier = tier;
            best_weight = weight;
        }
    }
    return best;
}
