#include "helpers/gateway/host_rules.h"

#include "helpers/gateway/config.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

#include <stdio.h>

static struct {
    char host[HOST_MAX + 1];
    struct rule_set rules;
} recent[256];

/*
 * Connections point into these, so none is freed. Hosts that have the same rules share one, so
 * their number depends on the rules, and not on what the box dials.
 */
static struct {
    struct rules *items;
    size_t count;
} selections;

static struct rules select_rules(const struct rules *all, const char *host)
{
    struct rules chosen = {0};

    FOREACH (rule, all)
        if (host_covers(rule->host, host))
            memcpy(rules_add(&chosen), rule, sizeof *rule);
    if (!chosen.count)
        return chosen;
    FOREACH (known, &selections)
        if (known->count == chosen.count &&
            memcmp(known->items, chosen.items, chosen.count * sizeof *chosen.items) == 0) {
            free(chosen.items);
            return *known;
        }
    selections.items = xgrow(selections.items, selections.count, sizeof chosen);
    return selections.items[selections.count++] = chosen;
}

const struct rule_set *host_rules(const char *host)
{
    size_t hash = 0;

    for (const char *letter = host; *letter; letter++)
        hash = hash * 31 + (unsigned char)*letter;

    __auto_type slot = &recent[hash % COUNT(recent)];
    if (!text_is(slot->host, host)) {
        snprintf(slot->host, sizeof slot->host, "%s", host);
        slot->rules = config.rules;
        slot->rules.allow = select_rules(&config.rules.allow, host);
        slot->rules.deny = select_rules(&config.rules.deny, host);
        slot->rules.original = select_rules(&config.rules.original, host);
    }
    return &slot->rules;
}

void host_rules_forget(void)
{
    for (size_t i = 0; i < COUNT(recent); i++)
        recent[i] = (typeof(*recent)){0};
}
