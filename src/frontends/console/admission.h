/*
 * Who gets into the console. Pure.
 *
 * The page's files hold nothing of the user's, and need no secret. Every call needs the link's
 * secret in an Authorization header. There is no cookie, since a browser would send that to other
 * ports, and along with other sites' requests. The Host must be the console's own address, which
 * shuts out a name that was made to resolve to it.
 */
#pragma once

#include "lib/http/message.h"

struct console_keys {
    const char *host;   /* ADDRESS:PORT */
    const char *secret; /* of the link */
    /*
     * Stands for the secret on a browser's command line, where other users can read it. So it is
     * traded for the secret only once, and only on a connection of this user's. Then it is NULL.
     */
    const char *ticket;
    /*
     * Is in the reply to each call, and in no request. So the page can tell this console from a
     * later server at the same address.
     */
    const char *proof;
};

enum console_admission { CONSOLE_REFUSED, CONSOLE_FOR_FILE, CONSOLE_FOR_TICKET, CONSOLE_FOR_CALL };

#define CONSOLE_CALL_PREFIX "/api/"

/* What a request is for. If it is refused, the whole response is then in `out`. */
enum console_admission console_admit(const struct http *request, const struct console_keys *keys,
                                     struct buffer *out);

/* The head of a response that ends with its connection. `proof` is NULL except for a call. */
void console_put_head(struct buffer *out, unsigned status, const char *type, const char *proof);

/* A whole response with one line of text. Returns CONSOLE_REFUSED. */
enum console_admission console_refuse(struct buffer *out, unsigned status, const char *why);
