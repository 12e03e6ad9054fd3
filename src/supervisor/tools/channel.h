/* A deputy's talk with the supervisor and with the stand-in. */
#pragma once

#include "lib/net/reason.h"
#include "lib/os/channel.h"
#include "record/writer.h"
#include "supervisor/tools/runner.h"

#include <poll.h>

enum { LIAISON_WAITS = 3 };

/* A record_sink. Returns once the supervisor has written the event. */
int liaison_record(void *deputy, enum event_source source, const char *type, json_t *fields);

/* For the tool's gateway, which gets the answer later. The first takes `question`. */
int liaison_ask(struct deputy *deputy, uint64_t ticket, json_t *question);
int liaison_withdraw(const struct deputy *deputy, uint64_t ticket);

/* Asks about the call itself, and waits. */
enum reason liaison_confirm(struct deputy *deputy, const char *cause);

/* Waits for the stand-in's next message, which must be of this type. */
int liaison_expect(struct deputy *deputy, int type, struct message *message, int *fds);

/* The deputy's part of the loop of its box. That ends if the call is abandoned. */
size_t liaison_waits(const struct deputy *deputy, struct pollfd waits[LIAISON_WAITS]);
int liaison_serve(struct deputy *deputy, const struct pollfd waits[LIAISON_WAITS]);
