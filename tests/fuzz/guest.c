/* What a box sends: a mux's frames, to each of their readers; entries; and a tool's call. */
#include "client/call.h"
#include "fuzz.h"
#include "lib/mux/connections.h"
#include "lib/mux/request.h"
#include "lib/proto/file_entry.h"

static void as_client(int taken)
{
    struct client client;
    size_t ends = 0;

    client_open(&client, taken, &(struct client_order){(char *[]){(char[]){"true"}, NULL}});
    for (struct news news; client_next(&client, &news);) {
        assert(!ends && (news.kind != NEWS_OUTPUT || client.started));
        ends += news.kind >= NEWS_EXITED;
        client_write(&client, "input", strlen("input"));
    }
    assert(ends == 1);
    client_close(&client);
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

    if (words_read(fd, 1 << 20, &(char){0}, 0, &words) < 0)
        return;

    AUTO_FREE char *shown = text_command(words.items);
    assert(is_printable(shown, strlen(shown), ""));
}

FUZZ(input)
{
    static void (*const readers[])(int taken) = {as_client, as_streams, as_entries, as_call};
    size_t kind = choice(&input) % COUNT(readers);

    readers[kind](memory_file(input.data, input.length));
}
