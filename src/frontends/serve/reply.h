/* Answers, in the dialect of their route. Those that return a number return 0. */
#pragma once

#include "frontends/serve/peer.h"

int reply_bytes(struct peer *peer, enum status status, const char *type, struct span body);
int reply_json(struct peer *peer, enum status status, json_t *body); /* takes it; NULL for none */

/* The pending error. An answer that has begun and cannot carry it is broken off. */
void reply_error(struct peer *peer);

/* An answer of unknown length: pieces of a file, or the messages of a stream; and then its end. */
void reply_piece(struct peer *peer, const void *bytes, size_t length);
void reply_message(struct peer *peer, json_t *message); /* takes it */
void reply_message_text(struct peer *peer, const char *json);
int reply_end(struct peer *peer);

/* A flag and a length come before each message of a stream. */
enum { ENVELOPE_BYTES = 5 };
