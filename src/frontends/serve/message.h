/* What handlers share in reading a client's messages and writing their own. */
#pragma once

#include "lib/base/json.h"

#include <time.h>

/* Fails unless the member is absent, or an object of texts. With `are_variables`, of those. */
int message_check_texts(json_t *message, const char *name, bool are_variables);

/* Sets those in a list of NAME=VALUE. */
void message_add_variables(struct strv *env, json_t *variables);

/* A whole number from 0 to `most`. If the member is absent, *number stays as it is. */
int message_number(const json_t *message, const char *name, int64_t most, int64_t *number);

int message_query_number(const json_t *query, const char *name, int64_t *number); /* of any size */

json_t *message_time(struct timespec time); /* in RFC 3339, to the millisecond */
