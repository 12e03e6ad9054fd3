#include "helpers/gateway/connections/dns_server.h"

#include "helpers/gateway/connections/dns.h"
#include "helpers/gateway/connections/sock.h"
#include "helpers/gateway/report.h"
#include "lib/base/alloc.h"

enum { QUERY_MAX = 1500, UDP_REPLY_MAX = 512, LENGTH_BYTES = 2 };
enum { WAITING_MAX = 128, STREAMS_MAX = 64, IDLE_MS = 30000 };

/* UDP */

struct datagram {
    struct task task;
    int fd;
    union socket_address asker;
    socklen_t size;
    struct dns_query query;
};

static size_t waiting, streams;

static bool send_reply(const struct datagram *datagram)
{
    AUTO_BUFFER struct buffer reply = {0};

    if (!dns_reply(&datagram->query, UDP_REPLY_MAX, &reply))
        return false;
    sendto(datagram->fd, buffer_span(&reply).data, buffer_length(&reply), 0, &datagram->asker.any,
           datagram->size);
    return true;
}

static void run_datagram(struct task *task)
{
    if (!send_reply((struct datagram *)task))
        return;
    loop_remove(task);
    free(task);
    waiting--;
}

bool dns_server_receive(int fd)
{
    char packet[QUERY_MAX];
    struct datagram datagram = {.fd = fd, .size = sizeof datagram.asker};
    ssize_t got = recvfrom(fd, packet, sizeof packet, 0, &datagram.asker.any, &datagram.size);

    if (got >= 0 &&
        dns_begin((struct span){packet, (size_t)got}, waiting < WAITING_MAX, &datagram.query) &&
        !send_reply(&datagram)) {
        loop_add(memcpy(xalloc(sizeof datagram), &datagram, sizeof datagram), run_datagram);
        waiting++;
    }
    return got >= 0;
}

/* TCP, one query at a time */

struct dns_stream {
    struct task task;
    struct sock sock;
    bool has_query;
    struct dns_query query;
};

static enum progress take_query(struct dns_stream *stream)
{
    struct span in = buffer_span(&stream->sock.in);
    struct reader reader = {(unsigned char *)in.data, in.length};
    size_t length = read_number(&reader, LENGTH_BYTES);

    if (reader.overrun || reader.left < length)
        return sock_receive(&stream->sock) ? MOVED : stream->sock.at_eof ? FINISHED : STALLED;
    buffer_take(&stream->sock.in, LENGTH_BYTES);
    stream->has_query = dns_begin(buffer_take(&stream->sock.in, length), true, &stream->query);
    task_set_timeout(&stream->task, IDLE_MS);
    return stream->has_query ? MOVED : FINISHED;
}

static enum progress step(struct dns_stream *stream)
{
    AUTO_BUFFER struct buffer reply = {0};

    if (!sock_is_flushed(&stream->sock))
        return sock_flush(&stream->sock) ? MOVED : STALLED;
    if (!stream->has_query)
        return take_query(stream);
    if (!dns_reply(&stream->query, UINT16_MAX, &reply))
        return STALLED;
    buffer_add(&stream->sock.out, &(uint16_t){htons((uint16_t)buffer_length(&reply))},
               LENGTH_BYTES);
    buffer_add(&stream->sock.out, buffer_span(&reply).data, buffer_length(&reply));
    stream->has_query = false;
    return MOVED;
}

static void close_stream(struct dns_stream *stream)
{
    sock_close(&stream->sock);
    loop_remove(&stream->task);
    free(stream);
    streams--;
}

static void run_stream(struct task *task)
{
    struct dns_stream *stream = (struct dns_stream *)task;
    enum progress progress = step(stream);

    if (progress == FINISHED || task_timed_out(task))
        close_stream(stream);
    else if (progress == MOVED)
        loop_wake(task);
}

void dns_server_accept(int fd)
{
    struct dns_stream *stream = xalloc(sizeof *stream);

    streams++;
    loop_add(&stream->task, run_stream);
    task_set_timeout(&stream->task, IDLE_MS);
    if (sock_open(&stream->sock, fd, &stream->task) < 0 || streams > STREAMS_MAX) {
        report(&(struct event){EVENT_DNS, "", .decision.reason = REASON_BUSY});
        close_stream(stream);
    }
}
