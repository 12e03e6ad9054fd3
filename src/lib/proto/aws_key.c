#include "lib/proto/aws_key.h"

#include "lib/base/alloc.h"

#include <inttypes.h>
#include <stdio.h>

char *aws_key_format(const struct aws_key *key)
{
    return xformat("%jd %s %s %s", (intmax_t)key->expires, key->id, key->secret, key->token);
}

bool aws_key_parse(const char *line, struct aws_key *key)
{
    char *rest;

    key->expires = (time_t)strtoimax(line, &rest, 10);
    *key->token = '\0';
    return sscanf(rest, "%128s %256s %8192s", key->id, key->secret, key->token) >= 2;
}
