/* An AWS access key, what a box holds in its place, and the line that carries it to the gateway. */
#pragma once

#include <stdbool.h>
#include <time.h>

#define AWS_ID_VARIABLE "AWS_ACCESS_KEY_ID"
#define AWS_SECRET_VARIABLE "AWS_SECRET_ACCESS_KEY"
#define AWS_TOKEN_VARIABLE "AWS_SESSION_TOKEN"

/* All keys share these, since a box has only one set of variables. The first two have AWS's form.
 */
#define AWS_ID_PLACEHOLDER "AKIAMOTTEPLACEHOLDER"
#define AWS_SECRET_PLACEHOLDER "mottePlaceholderForTheAwsSecretAccessKey"
#define AWS_TOKEN_PLACEHOLDER "mottePlaceholderForTheAwsSessionToken"

/* Each text is printable ASCII with no space. */
struct aws_key {
    char id[128 + 1], secret[256 + 1];
    char token[8192 + 1]; /* or empty */
    time_t expires;       /* or 0 */
};

char *aws_key_format(const struct aws_key *key); /* a new string */
bool aws_key_parse(const char *line, struct aws_key *key);
