/*
 * Signs a streamed upload again. Each chunk's signature covers the one before, back to that of the
 * head, and comes before its data. So one chunk at a time is held. No length changes. Pure.
 */
#pragma once

#include "helpers/gateway/secrets/aws_signature.h"

enum { AWS_CHUNK_MAX = 16 << 20, AWS_TRAILER_MAX = 4 << 10 };

/* All zeroes leaves a body as it is. */
struct aws_chunks {
    enum { AWS_CHUNKS_NONE, AWS_CHUNKS_PLAIN, AWS_CHUNKS_WITH_TRAILER } form;
    struct aws_signer signer; /* that has signed the head */
    struct buffer held;
    bool has_last_chunk;
};

/* Replaces `piece` with what may be sent, which is valid until the next call. */
int aws_chunks_sign(struct aws_chunks *chunks, struct span *piece, bool is_last);

void aws_chunks_free(struct aws_chunks *chunks);
