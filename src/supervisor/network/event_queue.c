#include "supervisor/network/event_queue.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/net/reason.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

/* After BURST events at more than one in EACH_MS, they are taken every PAUSE_MS instead. */
enum { BURST = 500, EACH_MS = 2, PAUSE_MS = 5 };

#define BIT(name) (1ULL << MEMBER_##name)

/* An event that has only these is of no interest to the summary, and needs no notice. */
static const uint64_t routine = BIT(host) | BIT(port) | BIT(method) | BIT(path) | BIT(decision) |
                                BIT(rule) | BIT(address) | BIT(secret) | BIT(untrusted) |
                                BIT(exchange) | BIT(status) | BIT(bytes) | BIT(incomplete) |
                                BIT(only_reads) | BIT(tunnelled);

int queue_open(struct queue_reader *queue)
{
    AUTO_FD int file = memfd_create("events", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    size_t size = sizeof *queue->shared;

    /* To read from a file that had shrunk would kill this process. */
    if (file < 0 || ftruncate(file, (off_t)size) < 0 || fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) < 0)
        return -1;

    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (shared == MAP_FAILED)
        return -1;
    *queue = (struct queue_reader){shared};
    /* Nothing in it is redacted yet, and no other process may add to it. */
    return madvise(shared, size, MADV_DONTFORK) < 0 ? -1 : take_fd(&file);
}

void queue_close(struct queue_reader *queue)
{
    if (queue->shared)
        munmap(queue->shared, sizeof *queue->shared);
    *queue = (struct queue_reader){0};
}

uint32_t queue_end(const struct queue_reader *queue)
{
    return queue->shared ? queue->shared->written : 0;
}

void queue_watch(struct queue_reader *queue, struct poller *poller)
{
    bool is_busy = queue->busy_until_ns > clock_ns();

    queue->shared->wants_message = !is_busy;
    if (is_busy)
        poller_timeout(poller, PAUSE_MS);
    else if ((int32_t)(queue_end(queue) - queue->recorded) > 0)
        poller_timeout(poller, 0);
}

static void note_rate(struct queue_reader *queue, int64_t count)
{
    int64_t now = clock_ns(), each = (int64_t)EACH_MS * NS_PER_MS;
    int64_t until = MAX(queue->busy_until_ns, now - BURST * each) + count * each;

    queue->busy_until_ns = MIN(until, now + 10LL * PAUSE_MS * NS_PER_MS);
}

static json_t *fields_of(const struct network_event *event)
{
    json_t *fields = allocated(json_object());

    for (const struct member_value *each = event->values; each < event->values + event->count;
         each++)
        json_object_set_new(fields, each->name,
                            each->kind == KIND_TEXT     ? json_bytes(each->text)
                            : each->kind == KIND_NUMBER ? json_integer((json_int_t)each->number)
                                                        : json_true());
    return fields;
}

static int record_event(struct events *events, const struct network_event *event,
                        uint64_t upload_mb)
{
    if (text_is(event->type, "dns"))
        recent_programs_check(&events->execs.recent);
    if (!(event->present & ~routine) && record_add_plain(events->record, event))
        return 0;

    json_auto_t *fields = fields_of(event);
    if (events_network(events, SOURCE_GATEWAY, event->type, json_incref(fields)) < 0)
        return -1;
    return reason_find(json_word(fields, "reason")) == REASON_UPLOAD
               ? events_upload_limit(events, upload_mb)
               : 0;
}

int queue_record(struct queue_reader *queue, uint32_t end, struct events *events,
                 uint64_t upload_mb)
{
    size_t length = end - queue->recorded, at = queue->recorded % EVENT_QUEUE_BYTES;

    if (!queue->shared || (int32_t)length <= 0)
        return 0;
    if (length > EVENT_QUEUE_BYTES)
        return 1;

    AUTO_FREE unsigned char *copy = allocated(malloc(length));
    size_t first = MIN(length, EVENT_QUEUE_BYTES - at);
    memcpy(mempcpy(copy, queue->shared->bytes + at, first), queue->shared->bytes, length - first);

    struct reader reader = {copy, length};
    struct network_event event;
    int64_t count = 0;
    int result = 0;
    for (; result == 0 && reader.left; count++)
        result = event_read(&reader, &event) ? record_event(events, &event, upload_mb) : 1;
    result = record_flush(events->record) ?: result;
    note_rate(queue, count);
    queue->shared->recorded = queue->recorded = end;
    syscall(SYS_futex, &queue->shared->recorded, FUTEX_WAKE, 1);
    return result;
}
