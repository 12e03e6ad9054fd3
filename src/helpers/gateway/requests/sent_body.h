/*
 * Describes the body of a write for the record, as it passes: its fields, and its files by name and
 * hash. It is given the box's own bytes, before any secret is put into them. Pure.
 */
#pragma once

#include "lib/http/message.h"

struct sent_body;

struct sent_body *sent_body_new(const struct http *request);
void sent_body_add(struct sent_body *body, struct span piece);

/* The members of a `body` event, as JSON of at most EVENT_BODY_MAX bytes. Frees *body. */
char *sent_body_finish(struct sent_body **body, const struct http *request);
