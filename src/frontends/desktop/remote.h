/*
 * Requests for a screen, on a socket in the run's folder, which no box can see. A request is a
 * document (state/control.h) with `verb`, `via`, `arguments` and `patience_ms`. It is answered with
 * any number of notes, and then with a message whose type says how it went, and whose text says why
 * it is not done. That may have a PNG, whose size is in `value` and `extra`.
 *
 * To close the connection before that withdraws the request. After SCREEN_WAITING it stands.
 */
#pragma once

#include "frontends/desktop/input.h"
#include "state/run.h"

#define RUN_SCREEN "screen"

enum screen_outcome { SCREEN_DONE, SCREEN_DENIED, SCREEN_WAITING, SCREEN_FAILED = -1 };

enum {
    SCREEN_NOTE = 100, /* text: what the agent should know */
    SCREEN_ASKING,     /* text: what a person is now being asked to allow */
};

struct remote_request {
    enum verb verb;
    const json_t *arguments;
    const char *via;
    int patience_ms; /* how long to wait for a person before SCREEN_WAITING; -1 for no limit */
    int cancelled;   /* it gives up once this is readable; or -1 */
    void (*on_asking)(const char *question); /* or NULL */
};

/* All zeroes is empty. */
struct remote_answer {
    struct strv notes;
    char *png; /* or NULL */
    size_t size;
    int width, height;
};

#define AUTO_REMOTE_ANSWER SCOPED(remote_answer_free)

int remote_connect(const struct run *run);

/* Sets an error unless it is done. */
enum screen_outcome remote_call(int connection, const struct remote_request *request,
                                struct remote_answer *answer);

void remote_answer_free(struct remote_answer *answer);
