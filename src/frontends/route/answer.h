/* The answers that the router writes itself, in the form that a server would give them. */
#pragma once

#include "frontends/route/caller.h"

/* `fields` are whole lines, or "". */
void answer_text(struct caller *caller, unsigned status, const char *type, const char *fields,
                 const char *body);

void answer_error(struct caller *caller, unsigned status); /* the pending error */

/* The pending error, as the last message of a stream of the Connect protocol. */
void answer_end_stream(struct buffer *out, enum framing framing, unsigned status);
