#include "guest/mux/request.h"

#include "guest/command.h"
#include "lib/base/error.h"

#include <grp.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

enum { ORDER_MAX = 8 << 20 /* more than exec takes */, SIGNALS = 64 };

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

static uint64_t bit(int number)
{
    return UINT64_C(1) << (number - 1);
}

static void note_signals(struct exec_request_head *head)
{
    struct sigaction action;
    sigset_t blocked;

    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number <= SIGNALS; number++) {
        if (sigismember(&blocked, number) > 0)
            head->blocked |= bit(number);
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            head->ignored |= bit(number);
    }
}

static uint32_t add_words(struct bytes *bytes, char *const words[])
{
    uint32_t count = 0;

    for (; words && words[count]; count++)
        bytes_add(bytes, words[count], strlen(words[count]) + 1);
    return count;
}

void exec_request_send(struct transport *transport, const struct exec_spec *request,
                       const struct stdio_info *stdio_info)
{
    struct exec_request_head head = {
        0, request->umask, request->uid, request->gid, request->processes, request->file_size};
    struct bytes all = {0};

    head.stdio_info = *stdio_info;
    head.is_file_op = request->is_file_op;
    if (!request->has_own_signals)
        note_signals(&head);
    bytes_add(&all, &head, sizeof head);
    bytes_add(&all, request->directory, strlen(request->directory) + 1);
    head.words = add_words(&all, request->argv);
    add_words(&all, request->env);
    memcpy(all.data, &head, sizeof head);
    while (bytes_held(&all)) {
        bool is_last = bytes_held(&all) <= FRAME_BODY_MAX;
        uint16_t length = is_last ? (uint16_t)bytes_held(&all) : FRAME_BODY_MAX;

        transport_send(transport, (struct frame){FRAME_REQUEST, 0, length, is_last},
                       all.data + all.start);
        all.start += length;
    }
    free(all.data);
}

int exec_request_receive(struct exec_request *request, const struct frame *frame, const char *body)
{
    struct bytes *all = &request->pieces;

    if (request->directory || all->end + frame->length > ORDER_MAX)
        return fail("the command and its environment are longer than %d MiB", ORDER_MAX >> 20);
    bytes_add(all, body, frame->length);
    if (!frame->value)
        return 0;
    if (all->end <= sizeof request->head || all->data[all->end - 1])
        return fail("the command came through the wall in part");

    memcpy(&request->head, all->data, sizeof request->head);
    const char *word = request->directory = all->data + sizeof request->head;
    while ((word += strlen(word) + 1) < all->data + all->end)
        strv_add(request->argv.count < request->head.words ? &request->argv : &request->env, word);
    return request->argv.count ? 1 : fail("the command is empty");
}

void exec_request_inherit(const struct exec_request *request)
{
    sigset_t blocked;

    sigemptyset(&blocked);
    for (int number = 1; number <= SIGNALS; number++) {
        signal(number, request->head.ignored & bit(number) ? SIG_IGN : SIG_DFL);
        if (request->head.blocked & bit(number))
            sigaddset(&blocked, number);
    }
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    umask(request->head.umask);
}

int exec_request_apply(const struct exec_request *request)
{
    static char *none[] = {NULL};
    uid_t uid = request->head.uid;
    gid_t gid = request->head.gid;

    if (command_limit(request->head.processes, request->head.file_size) < 0)
        return -1;
    if ((getuid() != uid || getgid() != gid) &&
        (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0))
        return fail_errno("cannot become the box's user");
    if (chdir(request->directory) < 0)
        return fail_errno("cannot enter %s in the box", request->directory);
    environ = request->env.items ?: none;
    return 0;
}

void exec_request_free(struct exec_request *request)
{
    free(request->pieces.data);
    strv_free(&request->argv);
    strv_free(&request->env);
}
