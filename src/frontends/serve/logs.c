/*
 * A sandbox's logs are a view of its record. They have only what its tenant did, and what the box
 * ran, tried and was denied. The policy and the operator's paths are left out.
 */
#include "frontends/serve/handlers.h"
#include "frontends/serve/message.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/sandbox.h"
#include "frontends/serve/server.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/query.h"
#include "lib/proto/init.h"

#include <sys/param.h>

enum { READINGS_MAX = 32, PAGE_BYTES_MAX = 256 << 10 }; /* at once; and of messages in one */
enum { ENTRIES_MAX = 1000, VALUE_MAX = 2048, READ_BYTES = 64 << 10, EVENT_MAX = 1 << 20 };

static const char *const levels[] = {"debug", "info", "warn", "error"};

enum log_level { LEVEL_DEBUG, LEVEL_INFO, LEVEL_WARN, LEVEL_ERROR };

struct log_reading {
    int record;
    struct buffer unread;
    bool is_skipping; /* the rest of a line that is too long */
    json_t *query, *entries;
    char from[32], until[32]; /* times, which compare as text */
    size_t limit, least_level, bytes;
    bool is_backward, is_v2;
};

static size_t readings;

static void drop_reading(struct peer *peer)
{
    struct log_reading *reading = peer->request.job;

    fd_close(&reading->record);
    buffer_free(&reading->unread);
    json_decref(reading->query);
    json_decref(reading->entries);
    free(reading);
    readings--;
}

static bool is_shown(const json_t *event)
{
    static const char *const types[] = {"exec", "dns", "connect", "http", "limit"};
    const char *type = json_word(event, "type");

    if (text_is(type, "exec") && text_is(json_word(event, "path"), GUEST_PATH))
        return false;
    for (size_t i = 0; i < COUNT(types); i++)
        if (text_is(type, types[i]))
            return true;
    return text_is(type, "action") && text_is(json_word(event, "via"), "serve");
}

static enum log_level level_of(const json_t *event)
{
    const char *type = json_word(event, "type");

    return text_is(type, "limit") ? LEVEL_ERROR
           : json_object_get(event, "error") || text_is(json_word(event, "decision"), "deny")
               ? LEVEL_WARN
           : text_is(type, "dns") ? LEVEL_DEBUG
                                  : LEVEL_INFO;
}

static json_t *describe(const json_t *event)
{
    static const char *const shown[] = {"action", "argv",   "method", "host",
                                        "port",   "path",   "limit",  "decision",
                                        "reason", "status", "error",  "narrowing"};
    json_t *fields = json_pack("{ss}", "logger", json_word(event, "type"));
    AUTO_BUFFER struct buffer message = {0};

    for (size_t i = 0; i < COUNT(shown); i++) {
        const json_t *value = json_object_get(event, shown[i]);
        AUTO_FREE char *text = !value ? NULL : json_to_bytes(value) ?: json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);

        if (!text)
            continue;
        text[strnlen(text, VALUE_MAX)] = '\0';
        json_object_set_new(fields, shown[i], json_bytes(text));
        buffer_add_text(&message, " ", shown[i], "=", text);
    }
    buffer_add(&message, "", 1);

    AUTO_FREE char *whole = xformat("%s%s", json_word(event, "type"), message.data);
    return json_pack("{ss ss so so}", "timestamp", json_word(event, "time"), "level",
                     levels[level_of(event)], "message", json_bytes(whole), "fields", fields);
}

/* Only as far as the millisecond counts. */
static int compare_time(const json_t *event, const char *time)
{
    return strncmp(json_word(event, "time"), time, strcspn(time, "Z"));
}

static bool is_page_full(const struct log_reading *reading)
{
    return json_array_size(reading->entries) >= reading->limit || reading->bytes > PAGE_BYTES_MAX;
}

static void take_line(struct log_reading *reading, struct span line)
{
    json_auto_t *event = json_loadb(line.data, line.length, 0, NULL);

    if (!is_shown(event) || level_of(event) < reading->least_level ||
        compare_time(event, reading->from) < 0 || compare_time(event, reading->until) > 0)
        return;

    json_auto_t *entry = describe(event);
    if (!strstr(json_word(entry, "message"), json_word(reading->query, "search")))
        return;
    while (reading->is_backward && is_page_full(reading) && json_array_size(reading->entries)) {
        size_t last = json_array_size(reading->entries) - 1;

        reading->bytes -= strlen(json_word(json_array_get(reading->entries, last), "message"));
        json_array_remove(reading->entries, last);
    }
    if (is_page_full(reading))
        return;
    reading->bytes += strlen(json_word(entry, "message"));
    json_array_insert(reading->entries,
                      reading->is_backward ? 0 : json_array_size(reading->entries), entry);
}

static json_t *line_of(json_t *entry)
{
    json_auto_t *flat = json_copy(json_object_get(entry, "fields"));

    json_object_set(flat, "level", json_object_get(entry, "level"));
    json_object_set(flat, "message", json_object_get(entry, "message"));

    AUTO_FREE char *text = allocated(json_dumps(flat, JSON_COMPACT));
    return json_pack("{sO ss}", "timestamp", json_object_get(entry, "timestamp"), "line", text);
}

static int answer(struct peer *peer, const struct log_reading *reading)
{
    json_t *lines, *entry;
    size_t i;

    if (reading->is_v2)
        return reply_json(peer, OK, json_pack("{sO}", "logs", reading->entries));
    lines = json_array();
    json_array_foreach (reading->entries, i, entry)
        json_array_append_new(lines, line_of(entry));
    return reply_json(peer, OK,
                      json_pack("{so sO}", "logs", lines, "logEntries", reading->entries));
}

static int read_on(struct peer *peer)
{
    struct log_reading *reading = peer->request.job;
    struct buffer *unread = &reading->unread;
    ssize_t got = read(reading->record, buffer_reserve(unread, READ_BYTES), READ_BYTES);

    if (got < 0)
        return refuse(peer, BROKEN, "cannot read the record");
    unread->end += (size_t)got;
    for (char *end; (end = memchr(unread->data + unread->start, '\n', buffer_length(unread)));) {
        struct span line = buffer_take(unread, (size_t)(end + 1 - unread->data) - unread->start);

        if (!reading->is_skipping)
            take_line(reading, line);
        reading->is_skipping = false;
    }
    if (buffer_length(unread) > EVENT_MAX) {
        buffer_take(unread, SIZE_MAX);
        reading->is_skipping = true;
    }
    if (!got || (!reading->is_backward && is_page_full(reading)))
        return answer(peer, reading);
    loop_wake(&peer->task);
    return 0;
}

static int read_query(struct log_reading *reading)
{
    const json_t *query = reading->query;
    int64_t ms = -1, limit = ENTRIES_MAX;

    if (!query || message_query_number(query, reading->is_v2 ? "cursor" : "start", &ms) < 0 ||
        message_query_number(query, "limit", &limit) < 0)
        return -1;
    reading->limit = (size_t)MIN(limit, ENTRIES_MAX);
    reading->is_backward = text_is(json_word(query, "direction"), "backward");
    for (size_t i = 0; i < COUNT(levels); i++)
        if (text_is(json_word(query, "level"), levels[i]))
            reading->least_level = i;

    json_auto_t *time = message_time((struct timespec){ms / 1000, ms % 1000 * 1000000});
    snprintf(reading->is_backward ? reading->until : reading->from, sizeof reading->from, "%s",
             ms < 0 ? "" : json_string_value(time));
    return 0;
}

int api_logs(struct peer *peer)
{
    /* Answers that nobody reads must leave room for all other requests. */
    if (readings >= READINGS_MAX || buffers_held() > server.buffered_max / 2)
        return refuse(peer, TOO_MANY, "the server is busy with logs; ask again");

    struct log_reading *reading = xalloc(sizeof *reading);
    readings++;
    *reading = (struct log_reading){-1, .query = query_object(peer->request.query),
                                    .entries = json_array(),
                                    .is_v2 = text_after(http_start(&peer->http), "/v2/")};
    peer->request.job = reading;
    peer->request.step = read_on;
    peer->request.drop = drop_reading;
    if (read_query(reading) < 0)
        return -1;
    reading->record = connector_open(&peer->request.sandbox->client, SERVER_OPEN_RECORD, "", NULL);
    return reading->record < 0 ? refuse_as(peer, BROKEN) : 0;
}
