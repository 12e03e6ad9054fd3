/* AWS's Signature Version 4. Pure. */
#pragma once

#include "lib/base/hash.h"
#include "lib/http/message.h"

#include <time.h>

#define AWS_ALGORITHM "AWS4-HMAC-SHA256"

struct aws_scope {
    char region[64], service[64];
};

struct aws_signer {
    uint8_t key[SHA256_DIGEST_SIZE]; /* for one day, region and service */
    char stamp[sizeof "YYYYMMDDTHHMMSSZ"];
    char scope[sizeof "YYYYMMDD///aws4_request" + sizeof(struct aws_scope)];
    struct hash signature; /* the last one that it made */
};

/* S3 takes a path as it is, and the other services normalize it and encode it twice. */
bool aws_service_is_s3(const char *service);

struct aws_signer aws_signer_new(const char *secret, const struct aws_scope *scope, time_t now);

/* Signs `lines`, which follow the algorithm, the time and the scope in a string to sign. */
void aws_signer_sign(struct aws_signer *signer, const char *algorithm, const char *lines);

struct aws_signed_parts {
    const char *method, *target;
    const struct field *fields; /* all of these; it ends in one with no name */
    const char *payload;        /* the body's hash, or the word that takes its place */
    bool is_s3;
};

/* Returns the value of the Authorization header, as a new string. */
char *aws_signer_authorize(struct aws_signer *signer, const char *id,
                           struct aws_signed_parts parts);
