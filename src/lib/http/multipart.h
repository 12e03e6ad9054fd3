/* Reading multipart/form-data. Pure. */
#pragma once

#include "lib/base/buffer.h"

#define MULTIPART_TYPE "multipart/form-data"

enum multipart_step {
    MULTIPART_WANTS_MORE,
    MULTIPART_PART, /* a part begins, and `head` and `filename` are now its own */
    MULTIPART_DATA, /* the piece is valid until more is added to the input */
    MULTIPART_PART_END,
    MULTIPART_END,
};

struct multipart {
    enum { MULTIPART_IN_PREAMBLE, MULTIPART_AT_DELIMITER, MULTIPART_IN_PART } state;
    char *delimiter;
    char *head;     /* all between the delimiter and the blank line, so each line follows a CRLF */
    char *filename; /* or NULL */
};

#define AUTO_MULTIPART SCOPED(multipart_close)

void multipart_close(struct multipart *form);

/* A server reads a form as it arrives, and holds back no more than one part's head. */

/* Fails unless `content_type` names a boundary. `in` is empty, and the body will arrive there. */
int multipart_open(struct multipart *form, const char *content_type, struct buffer *in);

/* Returns a step, or fails. */
int multipart_next(struct multipart *form, struct buffer *in, struct span *piece);

/*
 * The gateway reads a form that is in memory, and must see the same parts as any server would. So
 * these refuse all that browsers do not write: a quoted boundary or another parameter, a preamble,
 * an epilogue, padding after a delimiter, and a delimiter that overlaps a part's head.
 */

/* Whether `content_type` is as browsers write it. */
bool multipart_type_is_strict(const char *content_type);

/* Takes the first delimiter from `body`. */
bool multipart_open_strict(struct multipart *form, const char *content_type, struct span *body);

/*
 * Takes one part from `body`. Returns MULTIPART_PART_END with its content, MULTIPART_DATA with the
 * start of its content if the body stops there, MULTIPART_END after the last part, or -1.
 */
int multipart_next_strict(struct multipart *form, struct span *body, struct span *content);
