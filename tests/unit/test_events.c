/* The gateway's events, from its queue to the record. */
#include "helpers/gateway/report.h"
#include "lib/base/alloc.h"
#include "lib/os/loop.h"
#include "record/reader.h"
#include "supervisor/network/event_queue.h"
#include "unit.h"

#define SECRET "made-up/secret"
#define VALUE "a-variables-value"

static void put_request(struct buffer *out, const char *path)
{
    event_begin(out, EVENT_HTTP);
    event_put_text(out, MEMBER_host, "example.com");
    event_put_number(out, MEMBER_port, 443);
    event_put_text(out, MEMBER_path, path);
    event_put_flag(out, MEMBER_untrusted, true);
}

static bool is_event(const char *bytes, size_t length)
{
    struct network_event event;

    return event_read(&(struct reader){(const unsigned char *)bytes, length}, &event);
}

#define IS_EVENT(...) is_event((char[]){__VA_ARGS__}, sizeof(char[]){__VA_ARGS__})

TEST(reads_only_known_types_and_members)
{
    assert_true(IS_EVENT(0, 5, EVENT_REPLY, MEMBER_host, 'a', 0, MEMBER_flagged));
    assert_false(IS_EVENT(0, 5, GATEWAY_EVENTS, MEMBER_host, 'a', 0, MEMBER_flagged));
    assert_false(IS_EVENT(0, 5, EVENT_REPLY, MEMBER_host, 'a', 0, MEMBER_COUNT));
    assert_false(IS_EVENT(0, 6, EVENT_REPLY, MEMBER_host, 'a', 0, MEMBER_flagged));
    assert_false(IS_EVENT(0, 3, EVENT_REPLY, MEMBER_host, 'a', 0));
    assert_false(IS_EVENT(0, 3, EVENT_REPLY, MEMBER_flagged, MEMBER_flagged));
    assert_false(IS_EVENT(0, 0));
    assert_true(IS_EVENT(0, 10, EVENT_REPLY, MEMBER_bytes, 127, 0, 0, 0, 0, 0, 0, 0));
    assert_false(IS_EVENT(0, 10, EVENT_REPLY, MEMBER_bytes, '\x80', 0, 0, 0, 0, 0, 0, 0));
}

/* A flood is recognised by comparing the bytes of events that have not been ended. */
TEST(an_event_keeps_nothing_of_the_one_before)
{
    AUTO_BUFFER struct buffer one = {0}, other = {0};

    put_request(&one, "/short");
    put_request(&other, "/a-longer-one");
    event_end(&one);
    event_end(&other);
    put_request(&one, "/");
    put_request(&other, "/");
    assert_memory_equal(one.data, other.data, one.end);
}

static void enqueue(struct queue_reader *queue, struct span bytes)
{
    for (size_t i = 0; i < bytes.length; i++)
        queue->shared->bytes[queue->shared->written++ % EVENT_QUEUE_BYTES] = bytes.data[i];
}

/* The queue starts just before both its memory and its positions wrap around. */
static struct events open_both(int dir, struct queue_reader *queue)
{
    struct events events = {0};
    AUTO_FD int file = queue_open(queue);

    assert_true(file >= 0 && ftruncate(file, 0) < 0);
    queue->shared->written = queue->recorded = UINT32_MAX - 10;
    assert_int_equal(record_create(dir, &events.record), 0);
    record_add_secret(events.record, "TOKEN", SECRET);
    record_redact(events.record, "NAME", VALUE);
    return events;
}

TEST(escapes_and_redacts_what_needs_it_in_a_batch)
{
    static const char *const paths[][2] = {
        {"/a", "/a"},
        {"/\",\"tool\":\"x", "/\",\"tool\":\"x"},
        {"/\\", "/\\"},
        {"/\n\x1b\x7f", "/\n\x1b\x7f"},
        {"/\xc3\xa9\xff", "/\xc3\xa9\xff"},
        {"/a=b", "/a=b"},
        {"/x" SECRET, "/x${TOKEN}"},
        {"/made-up%2Fsecret", "/${TOKEN}"},
        {"/" VALUE, "/${NAME}"},
        {"/;NAME=other", "/;NAME=[redacted]"},
        {"/a?key=1", "/a?[redacted]"},
        {"/a-later-secret", "/${LATER}"},
        {"", ""},
    };
    AUTO_SCRATCH struct scratch dir = scratch_make();
    SCOPED(queue_close) struct queue_reader queue = {0};
    struct events events = open_both(dir.fd, &queue);
    AUTO_READER struct record_reader reader = {0};
    AUTO_BUFFER struct buffer event = {0};

    assert_int_equal(record_expect_secrets(events.record), 0);
    for (size_t i = 0; i < COUNT(paths); i++) {
        if (strstr(paths[i][0], "later")) { /* so that it is the first of its batch */
            assert_int_equal(queue_record(&queue, queue_end(&queue), &events, 0), 0);
            assert_int_equal(record_send_secret(events.record, "LATER", "a-later-secret"), 0);
        }
        put_request(&event, paths[i][0]);
        enqueue(&queue, event_end(&event));
    }
    assert_int_equal(queue_record(&queue, queue_end(&queue), &events, 0), 0);
    assert_int_equal(reader_open(dir.fd, &reader), 0);
    for (size_t i = 0; i < COUNT(paths); i++) {
        assert_int_equal(reader_next(&reader), 1);
        assert_null(reader.fault);
        assert_int_equal(json_object_size(reader.event), 5 + 4);
        assert_made(json_to_bytes(json_object_get(reader.event, "path")), paths[i][1]);
    }
    assert_string_equal(reader.head.hex, record_head(events.record).hex);
    record_close(&events.record);
}

TEST(stops_at_what_is_no_event)
{
    AUTO_SCRATCH struct scratch dir = scratch_make();
    SCOPED(queue_close) struct queue_reader queue = {0};
    struct events events = open_both(dir.fd, &queue);
    AUTO_BUFFER struct buffer event = {0};

    put_request(&event, "/");
    enqueue(&queue, event_end(&event));
    enqueue(&queue, (struct span){(char[]){0, 1, GATEWAY_EVENTS}, 3});
    enqueue(&queue, event_end(&event));
    assert_int_equal(queue_record(&queue, queue.recorded + EVENT_QUEUE_BYTES + 1, &events, 0), 1);
    assert_int_equal(queue_record(&queue, queue.recorded - 1, &events, 0), 0);
    assert_int_equal(record_count(events.record), 0);
    assert_int_equal(queue_record(&queue, queue_end(&queue), &events, 0), 1);
    assert_int_equal(record_count(events.record), 1);
    record_close(&events.record);
}

TEST(a_position_that_goes_back_keeps_nobody_awake)
{
    SCOPED(queue_close) struct queue_reader queue = {0};
    AUTO_FD int file = queue_open(&queue);
    struct poller poller;

    assert_true(file >= 0);
    poller_begin(&poller);
    queue.shared->written = queue.recorded - 1;
    queue_watch(&queue, &poller);
    assert_int_equal(poller.timeout_ms, -1);
    queue.shared->written = queue.recorded + 1;
    queue_watch(&queue, &poller);
    assert_int_equal(poller.timeout_ms, 0);
}

/* Takes the gateway's last event as the supervisor would, and gives one of its numbers. */
static uint64_t take_number(struct queue_reader *queue, const char *name)
{
    unsigned char bytes[256];
    struct reader reader = {bytes};
    struct network_event event;

    while (queue->shared->recorded != queue->shared->written)
        bytes[reader.left++] =
            (unsigned char)queue->shared->bytes[queue->shared->recorded++ % EVENT_QUEUE_BYTES];
    assert_true(event_read(&reader, &event) && !reader.left);
    for (size_t i = 0; i < event.count; i++)
        if (strcmp(event.values[i].name, name) == 0)
            return event.values[i].number;
    return 0;
}

TEST(counts_what_is_past_an_allowance_that_grows)
{
    SCOPED(queue_close) struct queue_reader queue = {0};
    struct event request = {EVENT_HTTP, "example.com"};

    assert_true(loop_open() >= 0);
    assert_int_equal(report_open(queue_open(&queue)), 0);
    for (request.port = 1; report_sending(&request, false).exchange; request.port++)
        queue.shared->recorded = queue.shared->written;
    assert_int_equal(request.port - 1, 250000);
    assert_int_equal(queue.shared->recorded, queue.shared->written);
    report_flush();
    assert_int_equal(take_number(&queue, "omitted"), 1);
    report(&(struct event){EVENT_HTTP, "example.com", 1, .decision.reason = REASON_PORT});
    assert_int_equal(take_number(&queue, "port"), 1);

    sleep(1);
    loop_turn();
    for (uint64_t i = 1; i <= 25; i++, request.port++) {
        report_sending(&request, false);
        assert_int_equal(take_number(&queue, "exchange"), 250000 + i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_only_known_types_and_members),
        cmocka_unit_test(an_event_keeps_nothing_of_the_one_before),
        cmocka_unit_test(escapes_and_redacts_what_needs_it_in_a_batch),
        cmocka_unit_test(stops_at_what_is_no_event),
        cmocka_unit_test(a_position_that_goes_back_keeps_nobody_awake),
        cmocka_unit_test(counts_what_is_past_an_allowance_that_grows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
