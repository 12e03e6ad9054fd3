/* A tool runner's talk with the supervisor and with the shim. */
#pragma once

#include "lib/net/reason.h"
#include "lib/os/channel.h"
#include "record/writer.h"
#include "supervisor/tools/runner.h"

#include <poll.h>

enum { TOOL_CHANNEL_WAITS = 3 };

/* A record_sink. Returns once the supervisor has written the event. */
int tool_channel_record(void *runner, enum event_source source, const char *type, json_t *fields);

/* For the tool's gateway, which gets the answer later. The first takes `question`. */
int tool_channel_ask(struct tool_runner *runner, uint64_t ticket, json_t *question);
int tool_channel_withdraw(const struct tool_runner *runner, uint64_t ticket);

/* Asks about the call itself, and waits. */
enum reason tool_channel_confirm(struct tool_runner *runner, const char *cause);

/* Waits for the shim's next message, which must be of this type. */
int tool_channel_expect(struct tool_runner *runner, int type, struct message *message, int *fds);

/* The tool runner's part of the loop of its box. That ends if the call is abandoned. */
size_t tool_channel_waits(const struct tool_runner *runner,
                          struct pollfd waits[TOOL_CHANNEL_WAITS]);
int tool_channel_serve(struct tool_runner *runner, const struct pollfd waits[TOOL_CHANNEL_WAITS]);
