/* A `dns`, `connect` or `http` event in words. Each gives a new string, not yet escaped. */
#pragma once

#include "lib/base/json.h"

char *attempt_text(const json_t *event);    /* "GET example.com:443/index.html" */
char *attempt_outcome(const json_t *event); /* why it was denied, how it failed, or its rule */
