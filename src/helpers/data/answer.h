/*
 * Answers a request. All work on a database is done in a further process, which has a time limit.
 */
#pragma once

#include "helpers/data/source.h"
#include "helpers/data/target.h"

enum { STATUS_OK = 200 };

/*
 * Returns either a fault as fault_describe has it, or those of {status, csv, rows, truncated,
 * next_offset} that apply, with the response's body in the file `body`. `client` is given only so
 * that the query's process can close it.
 */
json_t *answer_request(const struct sources *sources, const struct data_target *target, int body,
                       int client);
