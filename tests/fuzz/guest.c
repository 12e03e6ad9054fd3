/* What a box sends: a mux's frames, to each of their readers; entries; and a tool's call. */
#include "client/call.h"
#include "fuzz.h"
#include "lib/mux/connections.h"
#include "lib/mux/request.h"
#include "lib/os/channel.h"
#include "lib/proto/file_entry.h"

/* The call gets its connection as a confined client does, from a broker's reply. */
static void read_call(int taken, bool reattaches)
{
    AUTO_FD int connection = taken, ours = -1, broker = -1;
    struct call call;
    size_t ends = 0;

    assert(channel_pair(&ours, &broker) == 0 &&
           channel_send(broker, &(struct message){0}, &connection, 1) == 0);

    struct client client = client_via_connector(ours, "0123456789ab", "fuzz");
    call_open(&call, &client, "exec", NULL);
    assert((reattaches ? call_reattach(&call, 0)
                       : call_begin(&call, NULL,
                                    &(struct call_spec){(char *[]){(char[]){"true"}, NULL}})) == 0);
    for (struct call_event event; call_next(&call, &event);) {
        assert(!ends && (event.kind != CALL_OUTPUT || call.streams.started));
        ends += event.kind >= CALL_EXITED;
        call_write(&call, "input", strlen("input"));
    }
    assert(ends == 1);
    call_close(&call);
}

static void as_client(int taken)
{
    read_call(taken, false);
}

static void as_later_client(int taken)
{
    read_call(taken, true);
}

static int receive(struct mux *mux, struct exec_request *request, const struct frame *frame,
                   const char *body)
{
    if (frame->type == FRAME_REQUEST)
        return exec_request_receive(request, frame, body);
    if (frame->type == FRAME_CONNECT)
        return close(connection_take(mux, frame->value, CONNECTIONS_MAX));
    return mux_receive(mux, frame, body);
}

static void as_streams(int taken)
{
    AUTO_FD int fd = taken, null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    SCOPED(mux_close) struct mux mux = {{fd, null}};
    SCOPED(exec_request_free) struct exec_request request = {0};
    struct frame frame;

    stream_open_sink(&mux, STDOUT_FILENO, dup(null));
    stream_open_source(&mux, STDIN_FILENO, dup(null));
    while (!mux.transport.ended) {
        transport_read(&mux.transport, (struct pollfd[TRANSPORT_WAITS]){{.revents = POLLIN}});
        for (const char *body; (body = transport_next(&mux.transport, &frame));)
            if (receive(&mux, &request, &frame, body) < 0)
                return;
        for (size_t i = 0; i < STREAM_COUNT; i++)
            assert(buffer_length(&mux.of[i].held) <= STREAM_WINDOW &&
                   mux.of[i].credit <= STREAM_WINDOW);
    }
}

static void as_entries(int taken)
{
    AUTO_FD int fd = taken;
    static struct entry entry;

    while (entry_read(fd, &entry) == 0)
        assert(strlen(entry.path) == entry.head.path_length);
}

static void as_call(int taken)
{
    AUTO_FD int fd = taken;
    AUTO_STRV struct strv words = {0};

    if (strings_read(fd, 1 << 20, &(char){0}, 0, &words) < 0)
        return;

    AUTO_FREE char *shown = text_command(words.items);
    assert(is_printable(shown, strlen(shown), ""));
}

FUZZ(input)
{
    static void (*const readers[])(int taken) = {as_client, as_streams, as_entries, as_call,
                                                 as_later_client};
    size_t kind = choice(&input) % COUNT(readers);

    readers[kind](memory_file(input.data, input.length));
}
