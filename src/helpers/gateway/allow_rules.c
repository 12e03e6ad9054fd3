/* A timed grant expires in the gateway too, because a box can get its supervisor suspended. */
#include "helpers/gateway/allow_rules.h"

#include "helpers/gateway/config.h"
#include "helpers/gateway/host_rules.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/os/loop.h"

#include <sys/param.h>

static json_t *given, *narrowing;
static unsigned narrowings;
static struct task timer;

/* What the operator grants holds beside a narrowing, and only a grant has an end. */
static int apply_only(const json_t *in_force)
{
    static struct rules only;
    json_auto_t *left = json_copy(json_object_get(narrowing, "allow"));
    json_t *rule;
    size_t i;

    json_array_foreach (in_force, i, rule)
        if (json_object_get(rule, "until_ns"))
            json_array_append(left, rule);
    rules_free(&only);
    config.rules.only = left ? &only : NULL;
    return rules_read(left, &only);
}

static int take_narrowing(json_t *latest)
{
    static size_t of_policy;
    struct rules deny = {0};

    of_policy = narrowing ? of_policy : config.rules.deny.count;
    for (size_t i = 0; i < of_policy; i++)
        *rules_add(&deny) = config.rules.deny.items[i];
    config.rules.deny = deny;
    json_decref(narrowing);
    narrowing = json_incref(latest);
    return rules_read(json_object_get(latest, "deny"), &config.rules.deny);
}

/* The earlier rules are not freed: connections point to them, and they seldom change. */
static int apply(void)
{
    json_auto_t *in_force = json_array();
    int64_t next = INT64_MAX;
    json_t *rule;
    size_t i;

    json_array_foreach (given, i, rule) {
        int64_t until = json_integer_value(json_object_get(rule, "until_ns")) ?: INT64_MAX;

        if (until > loop_now() && json_array_append(in_force, rule) == 0)
            next = MIN(next, until);
    }
    task_set_timeout(&timer, next == INT64_MAX ? 0 : (next - loop_now()) / NS_PER_MS + 1);
    if (given)
        config.rules.allow = (struct rules){0};
    narrowings += !!narrowing; /* a grant that ends leaves less of it too */
    host_rules_forget();
    loop_wake_all();
    return rules_read(in_force, &config.rules.allow) | apply_only(in_force);
}

static void on_timer(struct task *task)
{
    if (task->deadline && task->deadline <= loop_now())
        apply();
}

int allow_rules_update(const json_t *update)
{
    json_t *allow = json_object_get(update, "allow"), *latest = json_object_get(update, NARROWING);

    if (!timer.run)
        loop_add(&timer, on_timer);
    if (allow) {
        json_decref(given);
        given = json_incref(allow);
    }
    return latest && take_narrowing(latest) < 0 ? -1 : apply();
}

unsigned allow_rules_narrowings(void)
{
    return narrowings;
}

bool allow_rules_have(const struct rule *rule)
{
    if (!given || rule == &public_rule)
        return true;

    const struct rules *allow = &host_rules(rule->host)->allow;
    FOREACH (other, allow)
        if (other->port == rule->port && rule_is_narrowed(other) == rule_is_narrowed(rule) &&
            (other->tunnel || !rule->tunnel) && text_is(other->host, rule->host))
            return true;
    return false;
}
