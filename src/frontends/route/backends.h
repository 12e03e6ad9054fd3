/* The servers: each is asked for its load twice a second, and that is also how a lost one is known.
 */
#pragma once

#include "frontends/route/choice.h"
#include "frontends/route/link.h"

extern struct backend_list backends;

void backends_open(void);

/* Whether each has had its chance to answer since the start. */
bool backends_are_known(void);

/* Or NULL with an error. `is_fresh` asks for a connection that has not been used. */
struct server_link *backend_connect(const struct backend *backend, struct task *task,
                                    bool is_fresh);
