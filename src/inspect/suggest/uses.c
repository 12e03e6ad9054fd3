#include "inspect/suggest/uses.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/decision.h"
#include "record/recorded.h"
#include "record/verify.h"

static bool is_within(const struct strv *some, const struct strv *all)
{
    STRV_FOREACH (item, some)
        if (!strv_has(all, item))
            return false;
    return true;
}

static bool is_same_set(const struct strv *left, const struct strv *right)
{
    return is_within(left, right) && is_within(right, left);
}

/* A new owner or a later day does not make it another rule. */
static bool means_the_same(const struct rule *left, const struct rule *right)
{
    return left->port == right->port && text_is(left->host, right->host) &&
           left->private == right->private && text_is(left->address ?: "", right->address ?: "") &&
           is_same_set(&left->methods, &right->methods) &&
           is_same_set(&left->paths, &right->paths) &&
           is_same_set(&left->graphql, &right->graphql) && is_same_set(&left->push, &right->push);
}

static bool was_in_force(const struct rule *rule, const struct rules *had, time_t when)
{
    FOREACH (other, had)
        if (means_the_same(rule, other) && (!other->expires || when < rule_end(other)))
            return true;
    return false;
}

/* What the record has cut or redacted is taken to match. A lookup is no use. */
static bool is_use(const struct rule *rule, const json_t *event)
{
    const char *host = json_word(event, "host"), *method = json_word(event, "method");
    unsigned port = recorded_port(event);

    if (recorded_is_redacted(host) && text_is(json_word(event, "rule"), rule_text(rule).text))
        host = rule->host;
    if (!port || !rule_covers(rule, host, port) || (rule_is_narrowed(rule) && !*method))
        return false;

    AUTO_FREE char *path = json_to_bytes(json_object_get(event, "path"));
    struct rule timeless = *rule;
    timeless.expires = NULL;
    timeless.graphql = timeless.push = (struct strv){0};
    if (rule->push.count && !text_after(json_word(event, "operation"), "push to "))
        return false;
    if (!path || !recorded_path_is_whole(event))
        timeless.paths = (struct strv){0};
    return !rules_decide(&(struct rule_set){.allow = {&timeless, 1}},
                         (struct attempt){host, port, method, path}, 0)
                .reason;
}

/* The rules that one run could still show to be used, by their numbers. */
struct undecided_rules {
    size_t *numbers;
    size_t count;
};

static void mark_used(struct undecided_rules *undecided, const struct rules *rules,
                      struct use *uses, const json_t *event)
{
    for (size_t i = undecided->count; i-- > 0;)
        if (is_use(&rules->items[undecided->numbers[i]], event)) {
            uses[undecided->numbers[i]].seen = true;
            undecided->numbers[i] = undecided->numbers[--undecided->count];
        }
}

/* Reads only while some rule is undecided. False if the record may lack a use. */
static bool read_uses(const struct run *run, struct record_reader *reader,
                      struct undecided_rules *undecided, const struct rules *rules,
                      struct use *uses)
{
    bool whole = run->end;
    int more = 0;

    while (undecided->count && (more = reader_next(reader)) > 0) {
        const json_t *event = reader->event;

        whole &= reason_find(json_word(event, "reason")) != REASON_NO_GATEWAY;
        if (!text_is(json_word(event, "decision"), "allow") ||
            json_object_get(event, "published") || json_object_get(event, "tool"))
            continue;
        whole &= !json_object_get(event, "omitted");
        mark_used(undecided, rules, uses, event);
    }

    AUTO_FREE char *fault = undecided->count ? record_find_damage(reader, run) : NULL;
    return whole && more == 0 && !fault;
}

static void count_run(const struct run *run, const struct rules *rules, struct use *uses)
{
    AUTO_READER struct record_reader reader = {0};
    AUTO_RULEBOOK struct rule_set had = {0};
    AUTO_FREE size_t *numbers = xalloc(rules->count * sizeof *numbers);
    struct undecided_rules undecided = {numbers};

    if (reader_open(run->fd, &reader) < 0 || reader_next(&reader) <= 0)
        return;
    recorded_rules(reader.event, &had);

    time_t started = recorded_time(reader.event);
    for (size_t i = 0; i < rules->count; i++)
        if (!uses[i].seen && was_in_force(&rules->items[i], &had.allow, started))
            numbers[undecided.count++] = i;
    if (read_uses(run, &reader, &undecided, rules, uses))
        for (size_t i = 0; i < undecided.count; i++)
            uses[numbers[i]].idle_runs++;
}

void uses_count(const struct state *state, const struct rules *rules, struct use *uses)
{
    AUTO_STRV struct strv ids = {0};

    (void)run_list(state, &ids);
    STRV_FOREACH (id, &ids) {
        AUTO_RUN struct run run = RUN_CLOSED;

        if (run_open(state, id, &run) == 0)
            count_run(&run, rules, uses);
    }
}
