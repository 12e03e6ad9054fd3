#include "lib/mux/request.h"

#include "lib/base/error.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

enum { REQUEST_MAX = 8 << 20 /* more than exec takes */ };

struct exec_spec exec_spec_inherit(char *const argv[])
{
    static char here[PATH_MAX];
    struct rlimit size = {RLIM_INFINITY};
    mode_t mask = umask(0);

    umask(mask);
    getrlimit(RLIMIT_FSIZE, &size);
    return (struct exec_spec){
        .argv = argv,
        .env = environ,
        .directory = getcwd(here, sizeof here) ?: "/",
        .umask = mask,
        .uid = getuid(),
        .gid = getgid(),
        .file_size = size.rlim_cur == RLIM_INFINITY ? 0 : size.rlim_cur,
    };
}

static void note_signals(struct exec_request_head *head)
{
    struct sigaction action;
    sigset_t blocked;

    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number <= REQUEST_SIGNALS; number++) {
        if (sigismember(&blocked, number) > 0)
            head->blocked |= signal_bit(number);
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            head->ignored |= signal_bit(number);
    }
}

static uint32_t add_strings(struct buffer *bytes, char *const strings[])
{
    uint32_t count = 0;

    for (; strings && strings[count]; count++)
        buffer_add(bytes, strings[count], strlen(strings[count]) + 1);
    return count;
}

void exec_request_send(struct transport *transport, const struct exec_spec *request,
                       const struct stdio_info *stdio_info)
{
    struct exec_request_head head = {
        0, request->umask, request->uid, request->gid, request->processes, request->file_size};
    struct buffer all = {0};

    head.stdio_info = *stdio_info;
    head.is_file_op = request->is_file_op;
    if (!request->has_own_signals)
        note_signals(&head);
    buffer_add(&all, &head, sizeof head);
    buffer_add(&all, request->directory, strlen(request->directory) + 1);
    head.argc = add_strings(&all, request->argv);
    add_strings(&all, request->env);
    memcpy(all.data, &head, sizeof head);
    while (buffer_length(&all)) {
        bool is_last = buffer_length(&all) <= FRAME_BODY_MAX;
        uint16_t length = is_last ? (uint16_t)buffer_length(&all) : FRAME_BODY_MAX;

        transport_send(transport, (struct frame){FRAME_REQUEST, 0, length, is_last},
                       all.data + all.start);
        all.start += length;
    }
    buffer_free(&all);
}

void call_label_send(struct transport *transport, struct span label, int timeout_ms)
{
    for (size_t at = 0; at < label.length; at += FRAME_BODY_MAX) {
        size_t left = label.length - at;
        uint16_t length = left < FRAME_BODY_MAX ? (uint16_t)left : FRAME_BODY_MAX;

        transport_send(transport, (struct frame){FRAME_LABEL, 0, length, timeout_ms},
                       label.data + at);
    }
}

int exec_request_receive(struct exec_request *request, const struct frame *frame, const char *body)
{
    struct buffer *all = &request->pieces;

    if (request->directory || all->end + frame->length > REQUEST_MAX)
        return fail("the command and its environment are longer than %d MiB", REQUEST_MAX >> 20);
    buffer_add(all, body, frame->length);
    if (!frame->value)
        return 0;
    if (all->end <= sizeof request->head || all->data[all->end - 1])
        return fail("only part of the command arrived across the boundary");

    memcpy(&request->head, all->data, sizeof request->head);
    const char *string = request->directory = all->data + sizeof request->head;
    while ((string += strlen(string) + 1) < all->data + all->end)
        strv_add(request->argv.count < request->head.argc ? &request->argv : &request->env, string);
    return request->argv.count ? 1 : fail("the command is empty");
}

void exec_request_free(struct exec_request *request)
{
    buffer_free(&request->pieces);
    strv_free(&request->argv);
    strv_free(&request->env);
}
