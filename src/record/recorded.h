/* Reading rules and network attempts back from a record. A damaged record may hold any values. */
#pragma once

#include "lib/base/json.h"
#include "lib/net/rules.h"

#define AUTO_RULEBOOK SCOPED(rule_set_free)

/* Adds the rules of the policy in a run.start. Any other event has none. */
void recorded_rules(const json_t *start, struct rule_set *book);

time_t recorded_time(const json_t *event);    /* 0 if it has none */
unsigned recorded_port(const json_t *event);  /* the same */
uint64_t recorded_count(const json_t *event); /* how many attempts it stands for */

bool recorded_is_redacted(const char *text);
bool recorded_path_is_whole(const json_t *event); /* neither cut nor redacted */

/* A member like `argv` as one quoted line, or ""; a new string. */
char *recorded_command(const json_t *event, const char *key);
