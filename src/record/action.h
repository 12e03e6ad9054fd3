/*
 * Actions: what a client does to a long-lived box from outside, such as to run code. The client
 * tells the supervisor, which writes an `action` event and keeps the files that go with it
 * (record/kept.h). An action may be told more than once, as when it begins and when it ends; its
 * events share an `id`. What a client has added and never told is kept when the run ends.
 */
#pragma once

#include "record/arriving.h"
#include "state/run.h"

enum { ACTION_FILES_MAX = 4, ACTION_FILE_BYTES_MAX = ARRIVING_BYTES_MAX };

struct action {
    const struct run *run;
    char id[RUN_ID_LENGTH + 1];
    const char *verb, *via;
    struct action_file {
        const char *name;
        struct arriving_file out;
        uint64_t omitted;
    } files[ACTION_FILES_MAX];
    size_t file_count;
};

#define AUTO_ACTION SCOPED(action_close)

/* `via` names the client: "command", "mcp", "serve". It keeps all three pointers. */
void action_open(struct action *action, const struct run *run, const char *verb, const char *via);

/* Adds to the file `name`, a constant such as "code" or "stdout". Past its bound it only counts. */
int action_add(struct action *action, const char *name, const void *bytes, size_t length);

/*
 * Has the event written, with `fields`, which it takes, and the files that were added since it was
 * last told. The supervisor redacts them (supervisor/actions.h). Begin nothing before this returns.
 */
int action_tell(struct action *action, json_t *fields);

/* The same in two steps: the first returns a descriptor, and the second takes it when readable. */
int action_send(struct action *action, json_t *fields);
int action_await(const struct action *action, int line);

/*
 * Asks a person to confirm it, who sees the latest PNG file that was told as "screenshot". `what`
 * follows "may", and is also what a lasting answer covers; `details` are more lines, or NULL.
 * Returns a descriptor that is readable once there is an answer: action_await then fails for a no,
 * and gives 1 for a yes that an earlier one covers.
 * To close it withdraws the request.
 */
int action_ask(const struct action *action, const char *what, char *const details[]);

void action_close(struct action *action);
