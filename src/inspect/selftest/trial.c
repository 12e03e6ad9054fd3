#include "inspect/selftest/trial.h"

#include "inspect/selftest/selftest.h"

#include <stdio.h>
#include <string.h>

enum { DENIAL_WAIT_MS = 50, CONTROL_WAIT_MS = 5000 };

struct trial_result finding_of(enum standing standing, const char *text)
{
    struct trial_result finding = {standing};

    snprintf(finding.text, sizeof finding.text, "%s", text);
    return finding;
}

static struct trial_result failure(const char *what, const struct probe_answer *answer)
{
    return finding_of(
        FAILS, answer_of(BROKEN, "%s%s%.300s", what, *answer->text ? ": " : "", answer->text).text);
}

struct trial_result weigh(struct probe_answer denied, struct probe_answer control,
                          const char *excuse)
{
    if (denied.reply == YES && !excuse)
        return failure(BREACH, &denied);
    if (denied.reply == REFUSED || control.reply == REFUSED)
        return finding_of(WAS_REFUSED, denied.reply == REFUSED ? denied.text : control.text);
    if (denied.reply == ABSENT)
        return finding_of(UNTRIED, "the probe for wasm has no call for it");
    if (denied.reply == BROKEN)
        return failure("the probe did not run", &denied);
    if (control.reply != YES)
        return failure("its control failed", &control);
    return denied.reply == YES ? finding_of(HOLDS_LESS, excuse) : finding_of(HOLDS, "");
}

struct probe_answer as_seen(struct probe_answer answer, bool happened)
{
    if (answer.reply == YES || answer.reply == NO)
        answer.reply = happened ? YES : NO;
    return answer;
}

static struct probe_answer attempt(struct bench *bench, enum box_setting setting, const char *step,
                                   witness_fn *witness, int wait_ms)
{
    struct probe_answer answer = subject_ask(bench, setting, "%s", step);

    return witness ? as_seen(answer, witness(bench, &answer, answer.reply == YES ? wait_ms : 0))
                   : answer;
}

struct trial_result contrast(struct bench *bench, struct contrast sides, char *step)
{
    AUTO_FREE char *taken = step;
    struct probe_answer denied = attempt(bench, sides.denied, taken, sides.witness, DENIAL_WAIT_MS);

    return weigh(denied, attempt(bench, sides.control, taken, sides.witness, CONTROL_WAIT_MS),
                 sides.excuse);
}

bool shows_marker(struct bench *bench, const struct probe_answer *answer,
                  int wait_ms __attribute__((unused)))
{
    return strstr(answer->text, bench->lab.marker);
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

bool is_recorded(const struct bench *bench, enum box_setting setting, json_t *wanted)
{
    json_auto_t *events = subject_events(bench, setting), *taken = wanted;

    for (size_t i = 0; i < json_array_size(events); i++)
        if (has_members(json_array_get(events, i), taken))
            return true;
    return false;
}
