/*
 * Floods are counted instead of recorded. Of the equal events within one second, the first few are
 * queued, and then one that says how many more there were. The replies to those are summed up by
 * their status. Past an allowance that grows with time, only the number of events is kept. Denials
 * have an allowance of their own, so they cannot crowd out the events for what left the box.
 */
#include "helpers/gateway/report.h"

#include "helpers/gateway/config.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/os/loop.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

enum { EQUAL_EVENTS_SENT = 16, WINDOW_MS = 1000, EVENTS_AT_FIRST = 250000, EVENTS_A_SECOND = 25 };
enum { COUNTER_BITS = 8, STALL_MS = 10 };

static struct event_count {
    struct buffer event; /* not yet ended */
    uint64_t count;
    uint64_t exchange; /* that those past the first few share, or 0 */
} counters[1 << COUNTER_BITS];

static struct reply_sum {
    uint64_t exchange;
    struct reply total;
    uint64_t count;
} sums[256];

static size_t sum_count;
static struct event_queue *queue;
static uint32_t announced; /* the position in the last message */
static struct buffer draft;
static struct task window, stall;
static uint32_t stalled_at;
static int64_t opened_ns;
static uint64_t exchanges;
static uint64_t sent[2], omitted[2][GATEWAY_EVENTS]; /* by whether they were denied */

/* The queue */

int report_message(struct message *message, int fd)
{
    message->extra = (int)(announced = queue->written);
    return channel_send(GATEWAY_CHANNEL, message, &fd, fd >= 0);
}

static void wake_supervisor(void)
{
    if (report_message(&(struct message){.type = GATEWAY_QUEUED}, -1) < 0)
        _exit(EXIT_ERROR); /* what cannot be recorded does not happen */
}

static void await_supervisor(uint32_t recorded, const struct timespec *timeout)
{
    if (announced != queue->written)
        wake_supervisor();
    syscall(SYS_futex, &queue->recorded, FUTEX_WAIT, recorded, timeout);
}

uint32_t report_position(void)
{
    return queue->written;
}

/* It normally takes microseconds. A supervisor that is stopped must not stop this process too. */
bool report_is_recorded(uint32_t position)
{
    uint32_t recorded;

    while ((int32_t)(position - (recorded = queue->recorded)) > 0 && !stall.deadline) {
        await_supervisor(recorded, &(struct timespec){0, (long)STALL_MS * NS_PER_MS});
        if (queue->recorded == recorded) {
            stalled_at = recorded;
            task_set_timeout(&stall, STALL_MS);
        }
    }
    return (int32_t)(position - recorded) <= 0;
}

static void on_stall(struct task *task)
{
    if (!task->deadline)
        return;
    task_set_timeout(task, queue->recorded == stalled_at ? STALL_MS : 0);
    if (!task->deadline)
        loop_wake_all();
}

static void enqueue(struct buffer *event)
{
    struct span bytes = event_end(event);
    uint32_t end = queue->written + (uint32_t)bytes.length;
    size_t at = queue->written % EVENT_QUEUE_BYTES;
    size_t first = MIN(bytes.length, EVENT_QUEUE_BYTES - at);

    for (uint32_t recorded; end - (recorded = queue->recorded) > EVENT_QUEUE_BYTES;)
        await_supervisor(recorded, NULL);
    memcpy(queue->bytes + at, bytes.data, first);
    memcpy(queue->bytes, bytes.data + first, bytes.length - first);
    queue->written = end;
    if (queue->wants_message && atomic_exchange(&queue->wants_message, false))
        wake_supervisor();
}

/* Counting */

static bool may_record(bool denied)
{
    uint64_t seconds = (uint64_t)(MAX(loop_now() - opened_ns, 0) / NS_PER_S);
    bool has_room = sent[denied] < EVENTS_AT_FIRST + seconds * EVENTS_A_SECOND;

    sent[denied] += has_room;
    return has_room;
}

static void flush_counter(struct event_count *counter)
{
    if (counter->count > EQUAL_EVENTS_SENT) {
        event_put_number(&counter->event, MEMBER_exchange, counter->exchange);
        event_put_number(&counter->event, MEMBER_count, counter->count - EQUAL_EVENTS_SENT);
        enqueue(&counter->event);
    }
    counter->count = counter->exchange = 0;
}

static void enqueue_reply(struct reply_sum reply)
{
    event_begin(&draft, EVENT_REPLY);
    event_put_number(&draft, MEMBER_exchange, reply.exchange);
    event_put_number(&draft, MEMBER_status, reply.total.status);
    event_put_number(&draft, MEMBER_grpc_status, reply.total.grpc_status);
    event_put_size(&draft, MEMBER_bytes, reply.total.bytes);
    event_put_number(&draft, MEMBER_request_bytes, reply.total.request_bytes);
    event_put_flag(&draft, MEMBER_incomplete, !reply.total.is_complete);
    event_put_number(&draft, MEMBER_count, reply.count);
    enqueue(&draft);
}

static void flush_omitted(bool denied, enum gateway_event type)
{
    if (!omitted[denied][type])
        return;
    event_begin(&draft, type);
    event_put_text(&draft, MEMBER_decision, denied ? "deny" : "allow");
    event_put_number(&draft, MEMBER_omitted, omitted[denied][type]);
    enqueue(&draft);
    omitted[denied][type] = 0;
}

/* Requests come before their replies. */
void report_flush(void)
{
    for (size_t i = 0; i < COUNT(counters); i++)
        flush_counter(&counters[i]);
    for (size_t i = 0; i < sum_count; i++)
        enqueue_reply(sums[i]);
    sum_count = 0;
    for (enum gateway_event type = 0; type < GATEWAY_EVENTS; type++) {
        flush_omitted(false, type);
        flush_omitted(true, type);
    }
}

static void on_window(struct task *task)
{
    if (!task_timed_out(task))
        return;
    task_set_timeout(task, 0);
    report_flush();
}

static void begin_window(void)
{
    if (!window.deadline)
        task_set_timeout(&window, WINDOW_MS);
}

/* A collision only makes a flood take more lines. */
static struct event_count *counter_for(struct span event)
{
    uint64_t hash = 0;

    for (size_t at = 0; at < event.length; at += sizeof hash) {
        uint64_t word = 0;

        memcpy(&word, event.data + MIN(at, event.length - sizeof word), sizeof word);
        hash = (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15;
    }

    struct event_count *counter = &counters[hash >> (64 - COUNTER_BITS)];
    if (!counter->count || counter->event.end != event.length ||
        memcmp(counter->event.data, event.data, event.length) != 0)
        flush_counter(counter);
    return counter;
}

/* Reporting */

int report_open(int fd)
{
    AUTO_FD int file = fd;

    queue = mmap(NULL, sizeof *queue, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (queue == MAP_FAILED)
        return fail_errno("cannot map the queue of events");
    opened_ns = clock_ns();
    loop_add(&window, on_window);
    loop_add(&stall, on_stall);
    return 0;
}

/* The upstream proxy is not reported as unlisted, or `motte suggest` would offer a rule for it. */
static enum reason reason_of(const struct event *event)
{
    enum reason reason = event->decision.reason;
    bool unlisted = reason == REASON_UNLISTED || reason == REASON_PORT;

    return unlisted && config_is_proxy(event->host, event->port) ? REASON_PROXY : reason;
}

#define PUT_TEXT(name, most) event_put_text(out, MEMBER_##name, event->name);
#define PUT_NUMBER(name) event_put_number(out, MEMBER_##name, event->name);
#define PUT_FLAG(name) event_put_flag(out, MEMBER_##name, event->name);

static void describe(struct buffer *out, const struct event *event)
{
    enum reason reason = reason_of(event);

    event_begin(out, event->type);
    event_put_text(out, MEMBER_host, event->host);
    event_put_number(out, MEMBER_port, event->port);
    event_put_text(out, MEMBER_method, event->method);
    event_put_text(out, MEMBER_path, event->path);
    event_put_flag(out, MEMBER_truncated, event->path && strlen(event->path) > EVENT_PATH_MAX);
    event_put_text(out, MEMBER_decision, reason ? "deny" : "allow");
    if (event->decision.rule)
        event_put_text(out, MEMBER_rule, rule_text(event->decision.rule).text);
    event_put_text(out, MEMBER_reason, reason ? reason_word(reason) : NULL);
    EVENT_FIELDS(PUT_TEXT, PUT_NUMBER, PUT_FLAG)
}

static struct reported_request report_event(const struct event *event, bool expects_reply,
                                            bool is_write)
{
    bool denied = event->decision.reason;

    begin_window();
    describe(&draft, event);

    struct event_count *counter = counter_for(buffer_span(&draft));
    if (is_write) /* its body may differ */
        flush_counter(counter);
    /* The first that is counted takes from the allowance, for the line that they will all share. */
    if (counter->count <= EQUAL_EVENTS_SENT && !may_record(denied)) {
        omitted[denied][event->type]++;
        return (struct reported_request){0};
    }
    if (++counter->count == 1) {
        counter->event.end = 0;
        buffer_add(&counter->event, draft.data, draft.end);
    }
    if (counter->count > EQUAL_EVENTS_SENT) {
        if (expects_reply && !counter->exchange)
            counter->exchange = ++exchanges;
        return (struct reported_request){counter->exchange, true};
    }

    uint64_t exchange = expects_reply ? ++exchanges : 0;
    event_put_number(&draft, MEMBER_exchange, exchange);
    enqueue(&draft);
    return (struct reported_request){exchange};
}

void report(const struct event *event)
{
    report_event(event, false, false);
}

struct reported_request report_sending(const struct event *event, bool is_write)
{
    return report_event(event, true, is_write);
}

void report_body(struct reported_request request, const char *members)
{
    if (!request.exchange)
        return;
    event_begin(&draft, EVENT_BODY);
    event_put_number(&draft, MEMBER_exchange, request.exchange);
    event_put_text(&draft, MEMBER_body, members);
    enqueue(&draft);
}

static void add_to_sum(struct reply_sum reply)
{
    struct reply_sum *sum = sums;

    if (sum_count == COUNT(sums))
        report_flush();
    begin_window();
    while (sum < sums + sum_count &&
           (sum->exchange != reply.exchange || sum->total.status != reply.total.status ||
            sum->total.grpc_status != reply.total.grpc_status ||
            sum->total.is_complete != reply.total.is_complete))
        sum++;
    if (sum == sums + sum_count)
        sums[sum_count++] = reply;
    else {
        sum->total.bytes += reply.total.bytes;
        sum->total.request_bytes += reply.total.request_bytes;
    }
    sum->count++;
}

void report_reply(struct reported_request *request, struct reply reply)
{
    if (request->exchange)
        (request->is_counted ? add_to_sum
                             : enqueue_reply)((struct reply_sum){request->exchange, reply});
    *request = (struct reported_request){0};
}

void report_lost(enum gateway_event type, uint64_t count)
{
    begin_window();
    omitted[true][type] += count;
}
