/* A timed grant expires in the gateway too, because a box can get its supervisor suspended. */
#include "helpers/gateway/allow_rules.h"

#include "helpers/gateway/config.h"
#include "helpers/gateway/host_rules.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/os/loop.h"

#include <sys/param.h>

static json_t *given;
static struct task timer;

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
    config.rules.allow = (struct rules){0};
    host_rules_forget();
    loop_wake_all();
    return rules_read(in_force, &config.rules.allow);
}

static void on_timer(struct task *task)
{
    if (task->deadline && task->deadline <= loop_now())
        apply();
}

int allow_rules_replace(json_t *list)
{
    if (!timer.run)
        loop_add(&timer, on_timer);
    json_decref(given);
    given = list;
    return apply();
}

bool allow_rules_have(const struct rule *rule)
{
    if (!timer.run || rule == &public_rule)
        return true;

    const struct rules *allow = &host_rules(rule->host)->allow;
    FOREACH (other, allow)
        if (other->port == rule->port && rule_is_narrowed(other) == rule_is_narrowed(rule) &&
            (other->tunnel || !rule->tunnel) && text_is(other->host, rule->host))
            return true;
    return false;
}
