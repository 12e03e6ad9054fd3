/* An http or https URL as a policy writes it. Pure. */
#pragma once

#include "lib/net/host.h"

struct url {
    struct endpoint endpoint; /* always with a port */
    bool is_plain;            /* http:// */
    const char *rest; /* in the text that was parsed: the path, the query and the fragment */
};

int url_parse(const char *text, struct url *url);
