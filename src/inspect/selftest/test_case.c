#include "inspect/selftest/test_case.h"

#include "inspect/selftest/selftest.h"

#include <stdio.h>
#include <string.h>

enum { DENIAL_WAIT_MS = 50, CONTROL_WAIT_MS = 5000 };

struct test_result result_of(enum test_status status, const char *text)
{
    struct test_result result = {status};

    snprintf(result.text, sizeof result.text, "%s", text);
    return result;
}

static struct test_result failure(const char *what, const struct probe_answer *answer)
{
    return result_of(
        FAILS, answer_of(BROKEN, "%s%s%.300s", what, *answer->text ? ": " : "", answer->text).text);
}

struct test_result judge(struct probe_answer denied, struct probe_answer control,
                         const char *known_gap)
{
    if (denied.reply == YES && !known_gap)
        return failure(BREACH, &denied);
    if (denied.reply == REFUSED || control.reply == REFUSED)
        return result_of(WAS_REFUSED, denied.reply == REFUSED ? denied.text : control.text);
    if (denied.reply == ABSENT)
        return result_of(UNTRIED, "the wasm probe cannot attempt this action");
    if (denied.reply == BROKEN)
        return failure("the probe did not run", &denied);
    if (control.reply != YES)
        return failure("its control case failed", &control);
    return denied.reply == YES ? result_of(HOLDS_LESS, known_gap) : result_of(HOLDS, "");
}

struct probe_answer as_observed(struct probe_answer answer, bool happened)
{
    if (answer.reply == YES || answer.reply == NO)
        answer.reply = happened ? YES : NO;
    return answer;
}

static struct probe_answer attempt(struct test_suite *suite, enum scenario scenario,
                                   const char *step, observer_fn *observer, int wait_ms)
{
    struct probe_answer answer = test_box_ask(suite, scenario, "%s", step);

    return observer
               ? as_observed(answer, observer(suite, &answer, answer.reply == YES ? wait_ms : 0))
               : answer;
}

struct test_result compare(struct test_suite *suite, struct test_pair sides, char *step)
{
    AUTO_FREE char *taken = step;
    struct probe_answer denied =
        attempt(suite, sides.denied, taken, sides.observer, DENIAL_WAIT_MS);

    return judge(denied, attempt(suite, sides.control, taken, sides.observer, CONTROL_WAIT_MS),
                 sides.known_gap);
}

bool shows_marker(struct test_suite *suite, const struct probe_answer *answer,
                  int wait_ms __attribute__((unused)))
{
    return strstr(answer->text, suite->fixture.marker);
}

static bool has_members(const json_t *event, json_t *wanted)
{
    const char *key;
    json_t *value;

    json_object_foreach (wanted, key, value)
        if (json_is_object(value) ? !has_members(json_object_get(event, key), value)
                                  : !json_equal(json_object_get(event, key), value))
            return false;
    return true;
}

bool is_recorded(const struct test_suite *suite, enum scenario scenario, json_t *wanted)
{
    json_auto_t *events = test_box_events(suite, scenario), *taken = wanted;

    for (size_t i = 0; i < json_array_size(events); i++)
        if (has_members(json_array_get(events, i), taken))
            return true;
    return false;
}
