#include "helpers/gateway/connections/records.h"

#include "helpers/gateway/connections/resolve.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/net/host.h"
#include "lib/os/loop.h"

#include <netdb.h>
#include <pthread.h>
#include <resolv.h>
#include <stdatomic.h>

/* A slot is not used again while its result is kept, so these two also limit the rate. */
enum { LOOKUPS_KEPT = 32, KEPT_S = 5 };

enum { FLAGS_AT = 2, TRUNCATED = 0x0200, SRV_NUMBERS_BYTES = 6 };

static struct record_lookup {
    struct records records;
    unsigned type;
    char name[HOST_MAX + 1];

    /* The thread's, while `running` */
    atomic_bool running;
    int length, error;
    unsigned char reply[RECORDS_BYTES_MAX];
    int64_t kept_until;
} lookups[LOOKUPS_KEPT];

/* Steps over a name, which may point elsewhere in the reply. Returns its length in `whole`. */
static size_t read_name(struct span reply, struct reader *reader, unsigned char whole[NS_MAXCDNAME])
{
    const unsigned char *start = (unsigned char *)reply.data;
    int used = reader_has_more(reader)
                   ? ns_name_unpack(start, start + reply.length, reader->at, whole, NS_MAXCDNAME)
                   : -1;
    size_t length = 0;

    read_part(reader, used < 0 ? SIZE_MAX : (size_t)used);
    if (used < 0)
        return 0;
    while (whole[length])
        length += 1 + (size_t)whole[length];
    return length + 1;
}

static bool add_answer(struct span reply, unsigned type, struct reader data, struct buffer *out)
{
    unsigned char target[NS_MAXCDNAME];
    struct reader copied = read_part(&data, type == ns_t_srv ? SRV_NUMBERS_BYTES : data.left);
    size_t target_bytes = type == ns_t_srv ? read_name(reply, &data, target) : 0;
    /* A pointer to the question's name, the type, the class, the TTL and the length */
    uint16_t head[] = {htons(0xc000 | NS_HFIXEDSZ),
                       htons((uint16_t)type),
                       htons(ns_c_in),
                       0,
                       htons(KEPT_S),
                       htons((uint16_t)(copied.left + target_bytes))};

    if (data.overrun || data.left)
        return false;
    buffer_add(out, head, sizeof head);
    buffer_add(out, copied.at, copied.left);
    buffer_add(out, target, target_bytes);
    return true;
}

bool records_read(struct span reply, unsigned type, struct records *records)
{
    struct reader reader = {(unsigned char *)reply.data, reply.length};
    struct reader header = read_part(&reader, NS_HFIXEDSZ);
    unsigned char name[NS_MAXCDNAME];

    read_part(&header, FLAGS_AT);
    if ((read_number(&header, 2) & TRUNCATED) || read_number(&header, 2) != 1)
        return false;
    read_name(reply, &reader, name);
    read_part(&reader, NS_QFIXEDSZ);
    for (size_t left = read_number(&header, 2); left && !reader.overrun; left--) {
        read_name(reply, &reader, name);

        bool is_wanted = read_number(&reader, 2) == type;
        is_wanted &= read_number(&reader, 2) == ns_c_in;
        read_part(&reader, NS_INT32SZ);

        struct reader data = read_counted(&reader, 2);
        if (reader.overrun || (is_wanted && !add_answer(reply, type, data, &records->answers)) ||
            buffer_length(&records->answers) > RECORDS_BYTES_MAX)
            return false;
        records->count += is_wanted;
    }
    return !reader.overrun;
}

/* On a thread of its own. The C library tries each server, and TCP if an answer is truncated. */
static void *ask_resolver(void *context)
{
    struct record_lookup *lookup = context;

    lookup->length =
        res_query(lookup->name, ns_c_in, (int)lookup->type, lookup->reply, sizeof lookup->reply);
    lookup->error = h_errno;
    lookup->kept_until = clock_ns() + (int64_t)KEPT_S * NS_PER_S;
    lookup->running = false;
    resolve_wake();
    return NULL;
}

static void finish(struct record_lookup *lookup)
{
    struct records *records = &lookup->records;
    struct span reply = {(char *)lookup->reply, (size_t)lookup->length};

    if (lookup->length < 0 && lookup->error != HOST_NOT_FOUND && lookup->error != NO_DATA)
        records->error = "the name server did not answer";
    if (lookup->length >= 0 &&
        (reply.length > sizeof lookup->reply || !records_read(reply, lookup->type, records)))
        records->error = "the answer is malformed, or larger than 8 KiB";
    records->state = records->error                                          ? RECORDS_FAILED
                     : lookup->length < 0 && lookup->error == HOST_NOT_FOUND ? RECORDS_NO_NAME
                                                                             : RECORDS_FOUND;
}

static const struct records *start(struct record_lookup *lookup, const char *name, unsigned type)
{
    pthread_t thread;

    buffer_free(&lookup->records.answers);
    *lookup = (struct record_lookup){.type = type, .running = true};
    snprintf(lookup->name, sizeof lookup->name, "%s", name);
    if (pthread_create(&thread, NULL, ask_resolver, lookup) != 0) {
        *lookup = (struct record_lookup){0};
        return NULL;
    }
    pthread_detach(thread);
    return &lookup->records;
}

/* The slot that has this lookup, or else a free one, whose `type` is 0; or NULL. */
static struct record_lookup *find_slot(const char *name, unsigned type)
{
    struct record_lookup *unused = NULL;

    for (struct record_lookup *lookup = lookups; lookup < lookups + COUNT(lookups); lookup++) {
        if (lookup->type && lookup->records.state == RECORDS_PENDING && !lookup->running)
            finish(lookup);
        if (lookup->records.state != RECORDS_PENDING && loop_now() >= lookup->kept_until)
            lookup->type = 0;
        if (lookup->type == type && text_is(lookup->name, name))
            return lookup;
        unused = unused ?: lookup->type ? NULL : lookup;
    }
    return unused;
}

bool records_can_find(const char *name, unsigned type)
{
    return find_slot(name, type);
}

const struct records *records_find(const char *name, unsigned type)
{
    struct record_lookup *lookup = find_slot(name, type);

    return !lookup ? NULL : lookup->type ? &lookup->records : start(lookup, name, type);
}
