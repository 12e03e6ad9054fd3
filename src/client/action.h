/*
 * Actions: what a client does to a running box from outside, such as to run code. The client
 * sends it to the supervisor, which writes an `action` event and keeps the files that go with it
 * (record/kept.h). An action may be recorded more than once, as when it begins and when it ends;
 * its events share an `id`. Files that a client added and never recorded are kept when the run
 * ends.
 */
#pragma once

#include "client/client.h"

enum { ACTION_FILES_MAX = 4, ACTION_FILE_BYTES_MAX = ARRIVING_BYTES_MAX };

struct action {
    const struct client *client;
    char id[RUN_ID_LENGTH + 1];
    const char *verb, *via; /* the second starts as the client's */
    const char *request;    /* to the supervisor: "act", or a verb that also carries it out */
    struct action_file {
        const char *name;
        struct arriving_file out;
        uint64_t omitted;
    } files[ACTION_FILES_MAX];
    size_t file_count;
};

#define AUTO_ACTION SCOPED(action_close)

/* It keeps both pointers. */
void action_open(struct action *action, const struct client *client, const char *verb);

/* Adds to the file `name`, a constant such as "code" or "stdout". Past its bound it only counts. */
int action_add(struct action *action, const char *name, const void *bytes, size_t length);

/*
 * Has the event written, with `fields`, which it takes, and the files that were added since it was
 * last recorded. The supervisor redacts them. Do not begin the action before this returns.
 */
int action_record(struct action *action, json_t *fields);

/* The same in two steps: the first returns a connection, and the second takes it when readable. */
int action_send(struct action *action, json_t *fields);
int action_await(const struct action *action, int connection);

/*
 * Asks a person to confirm the action. They see the latest PNG file that was recorded as
 * "screenshot". `what` follows "may", and is also what a lasting answer covers; `details` are more
 * lines, or NULL. Returns a connection that is readable once there is an answer: action_await then
 * fails for a denial, and gives 1 if an earlier approval covers it. Closing it withdraws the
 * request.
 */
int action_ask(const struct action *action, const char *what, char *const details[]);

void action_close(struct action *action);
