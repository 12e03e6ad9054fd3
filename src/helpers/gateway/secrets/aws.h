/*
 * The secrets that are AWS keys. The box signs with a placeholder, and the gateway signs again.
 *
 * A signature is a credential for one request, so the box must get none. Each is made for one of
 * the secret's services and hosts, at the gateway's own time. It goes in a header, also for a
 * presigned URL, since servers log their URLs. The caller scrubs it from the response.
 */
#pragma once

#include "helpers/gateway/secrets/aws_chunks.h"
#include "helpers/gateway/secrets/broker.h"

/* Whether this is a header with a placeholder that aws_check deals with. */
bool aws_takes_field(struct outbound to, struct field field);

/* Adds to the finding. Returns whether it must be called again, with the whole body. */
bool aws_check(struct outbound to, struct span body, struct finding *finding);

/*
 * For a request that has passed: signs the head that will be sent, if `used` has an AWS key, and
 * returns whether it did. The body must then go through `chunks`, whose signer has the signature.
 */
bool aws_sign(struct outbound to, struct span body, secret_bits used, struct http *head,
              struct aws_chunks *chunks);

/* These take a key as the supervisor sends it. The times are 0 if it does not expire. */
void aws_add_to_scrubber(const char *value);
time_t aws_expiry(const char *value);
time_t aws_renewal_time(const char *value, time_t now);
