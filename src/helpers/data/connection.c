#include "helpers/data/connection.h"

#include "helpers/data/answer.h"
#include "helpers/data/fault.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/http/message.h"
#include "lib/http/reader.h"
#include "lib/http/writer.h"
#include "lib/proto/data.h"

#include <poll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

enum { REQUEST_MS = 10000, STALL_MS = 60000, LINGER_MS = 1000, READ_BYTES = 16384 };

/* False once the time is up or the box has ended. */
static bool await(int client, short events, int64_t deadline_ns)
{
    struct pollfd waits[] = {{client, events}, {DATA_CHANNEL, POLLRDHUP}};
    int64_t left_ms = (deadline_ns - clock_ns()) / NS_PER_MS;

    return left_ms > 0 && poll(waits, COUNT(waits), (int)left_ms) > 0 && waits[0].revents;
}

static int64_t after_ms(int64_t ms)
{
    return clock_ns() + ms * NS_PER_MS;
}

static bool receive(int client, struct buffer *in, int64_t deadline_ns)
{
    ssize_t got = await(client, POLLIN, deadline_ns)
                      ? read(client, buffer_reserve(in, READ_BYTES), READ_BYTES)
                      : 0;

    in->end += got > 0 ? (size_t)got : 0;
    return got > 0;
}

/* Returns 0 if the client sent nothing, as when it only checks whether the port is open. */
static int read_request(int client, struct data_target *target)
{
    SCOPED(http_free) struct http http = {0};
    AUTO_BUFFER struct buffer in = {0};
    int64_t deadline_ns = after_ms(REQUEST_MS);
    int whole = 0;

    http_begin(&http, HTTP_REQUEST);
    while (!whole && receive(client, &in, deadline_ns))
        whole = http_read_head(&http, &in);
    if (whole < 0) {
        fault_set(FAULT_MALFORMED);
        return fail_context("cannot parse the request; spaces in the URL must be escaped");
    }
    if (!whole)
        return http.head_bytes
                   ? refuse(FAULT_MALFORMED, "the complete request did not arrive within %d s",
                            REQUEST_MS / 1000)
                   : 0;
    if (target_parse(target, http_start(&http)) < 0)
        return -1;
    if (!text_is(http_method(&http), "GET"))
        return refuse(FAULT_METHOD, "the broker is read-only, and accepts only GET; see GET /");
    return 1;
}

static json_t *describe_event(const struct data_target *target, const json_t *result, off_t bytes)
{
    static const char *const names[] = {[SEGMENT_SOURCE] = "database", [SEGMENT_VIEW] = "view"};
    const json_t *error = json_object_get(json_object_get(result, "body"), "error");
    bool denied = json_is_true(json_object_get(result, "denied"));
    json_t *event = json_object();

    for (size_t i = 0; i < COUNT(names) && i < target->segments.count; i++)
        json_object_set_new(event, names[i], json_bytes(target->segments.items[i]));
    json_object_update_new(
        event,
        json_pack("{so* ss sO* sO* sO* sO* so* sO*}", "parameters",
                  target->segments.count == RESOURCE_ROWS || target->parameters.count
                      ? json_bytes_list(target->parameters.items)
                      : NULL,
                  "decision", denied ? "deny" : "allow", "reason", json_object_get(error, "code"),
                  "error", json_object_get(error, "message"), "detail",
                  json_object_get(result, "detail"), "rows", json_object_get(result, "rows"),
                  "bytes", error ? NULL : json_integer(bytes), "truncated",
                  json_object_get(result, "truncated")));
    return event;
}

/* Takes `event`, and returns once it is in the record. */
static int record_event(json_t *event, int64_t started_ns)
{
    json_auto_t *fields = event;
    int ends[2] = {-1, -1};
    char acknowledgement;

    json_object_set_new(fields, "duration_ms", json_integer((clock_ns() - started_ns) / NS_PER_MS));

    AUTO_FD int file = json_file(fields);
    bool is_sent = file >= 0 && pipe2(ends, O_CLOEXEC) == 0 &&
                   channel_send(DATA_CHANNEL, &(struct message){.type = DATA_EVENT},
                                (int[]){file, ends[1]}, 2) == 0;
    AUTO_FD int receipt = ends[0];
    fd_close(&ends[1]);
    return is_sent && read(receipt, &acknowledgement, 1) == 1
               ? 0
               : refuse(FAULT_RECORD_FULL,
                        "the run's record is full, so no more queries are accepted");
}

static bool send_file(int client, int file)
{
    off_t size = lseek(file, 0, SEEK_END), at = 0;

    while (at < size)
        if (!await(client, POLLOUT, after_ms(STALL_MS)) ||
            (sendfile(client, file, &at, (size_t)(size - at)) < 0 && errno != EAGAIN))
            return false;
    return true;
}

static int write_head(const json_t *result, off_t length)
{
    unsigned status = (unsigned)json_integer_value(json_object_get(result, "status"));
    const json_t *error = json_object_get(json_object_get(result, "body"), "error");
    AUTO_FREE char *next = json_dumps(json_object_get(result, "next_offset"), JSON_ENCODE_ANY);
    AUTO_BUFFER struct buffer head = {0};

    /* Python's urllib shows the phrase, and not the body. */
    AUTO_FREE char *phrase = text_escape(error ? json_word(error, "message") : "OK");
    for (char *byte = phrase; *byte; byte++)
        if (*byte & 0x80)
            *byte = '?';
    http_put_status(&head, status, phrase);
    http_put_field(&head, "Content-Type",
                   json_is_true(json_object_get(result, "csv")) ? "text/csv; charset=utf-8"
                                                                : "application/json");
    if (text_is(json_word(error, "code"), "method"))
        http_put_field(&head, "Allow", "GET");
    if (*json_word(result, "truncated"))
        http_put_field(&head, "Motte-Truncated", json_word(result, "truncated"));
    if (next)
        http_put_field(&head, "Motte-Next-Offset", next);
    http_put_framing(&head, BODY_SIZED, (uint64_t)length);
    http_end_head(&head, true);
    return memory_file(head.data, head.end);
}

/* To close with bytes unread would reset the connection, and might cost the client the reply. */
static void respond(int client, const json_t *result, int rows)
{
    const json_t *error = json_object_get(result, "body");
    AUTO_FD int error_file = error ? json_file(error) : -1;
    AUTO_BUFFER struct buffer rest = {0};
    int body = error ? error_file : rows;

    if (error && (lseek(error_file, 0, SEEK_END) < 0 || write_all(error_file, "\n", 1) < 0))
        return;

    AUTO_FD int head = write_head(result, lseek(body, 0, SEEK_END));
    if (!send_file(client, head) || !send_file(client, body))
        return;
    shutdown(client, SHUT_WR);
    for (int64_t deadline_ns = after_ms(LINGER_MS); error && receive(client, &rest, deadline_ns);)
        buffer_take(&rest, READ_BYTES);
}

void data_connection_serve(const struct sources *sources, int client)
{
    SCOPED(target_free) struct data_target target = {0};
    AUTO_FD int body = memory_file("", 0);
    int read_result = read_request(client, &target);
    int64_t started_ns = clock_ns();

    if (!read_result)
        return;

    json_auto_t *result =
        read_result < 0 ? fault_describe() : answer_request(sources, &target, body, client);
    if (record_event(describe_event(&target, result, lseek(body, 0, SEEK_END)), started_ns) < 0) {
        json_decref(result);
        result = fault_describe();
    }
    respond(client, result, body);
}
