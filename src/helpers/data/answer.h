/* What a request gets. Whatever needs a database is done in a process that ends with its time. */
#pragma once

#include "helpers/data/source.h"
#include "helpers/data/target.h"

enum { STATUS_OK = 200 };

/*
 * Either a fault as fault_describe has it, or {status, csv, rows, truncated, next_offset}, as far
 * as they apply, with what is to be sent in the file `body`. `client` is only closed in that
 * process.
 */
json_t *answer(const struct sources *sources, const struct data_target *target, int body,
               int client);
