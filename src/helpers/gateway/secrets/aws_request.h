/*
 * Reading a request to a host that has an AWS key: whose signature it has, for what, and whether it
 * is one that must not be sent. The box's signature is not verified, since its key is no secret.
 * Pure.
 */
#pragma once

#include "helpers/gateway/secrets/aws_signature.h"
#include "lib/net/reason.h"

#define AWS_PAYLOAD_FIELD "X-Amz-Content-Sha256"
#define AWS_TOKEN_FIELD "X-Amz-Security-Token"
#define AWS_UNSIGNED "UNSIGNED-PAYLOAD"
#define AWS_SIGNED_CHUNKS "STREAMING-" AWS_ALGORITHM "-PAYLOAD"

struct aws_request {
    enum reason reason;
    const char *why;
    bool is_signed; /* with the placeholder */
    bool is_presigned;
    bool names_call;  /* in its query or a header */
    bool is_document; /* a POST that declares another type than a form's */
    struct aws_scope scope;
    char *signed_names;  /* the headers that the box has signed, with ; around each */
    const char *payload; /* what is signed in place of the body, or NULL for the body's hash */
    bool is_multipart;   /* a POST that S3 would take for a form, which brings its own signature */
    bool needs_body;     /* it must be read again with the whole body */
};

#define AUTO_AWS_REQUEST SCOPED(aws_request_free)

/* `body` counts only if the request is complete. */
struct aws_request aws_request_read(const struct http *request, struct span body);
void aws_request_free(struct aws_request *read);

/* The target of a presigned request without its signature, as a new string. */
char *aws_target_unsigned(const char *target);
