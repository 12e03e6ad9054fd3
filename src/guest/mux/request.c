#include "guest/mux/request.h"

#include "guest/command.h"
#include "lib/base/error.h"

#include <grp.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

enum { ORDER_MAX = 8 << 20 /* more than exec takes */, SIGNALS = 64 };

struct ferry_order ferry_order_like_mine(char *const argv[])
{
    static char here[PATH_MAX];
    struct rlimit size = {RLIM_INFINITY};
    mode_t mask = umask(0);

    umask(mask);
    getrlimit(RLIMIT_FSIZE, &size);
    return (struct ferry_order){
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

static void note_signals(struct order_head *head)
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

void order_send(struct link *link, const struct ferry_order *order, const struct fittings *fittings)
{
    struct order_head head = {0,          order->umask,     order->uid,
                              order->gid, order->processes, order->file_size};
    struct bytes all = {0};

    head.fittings = *fittings;
    head.is_errand = order->is_errand;
    if (!order->has_own_signals)
        note_signals(&head);
    bytes_add(&all, &head, sizeof head);
    bytes_add(&all, order->directory, strlen(order->directory) + 1);
    head.words = add_words(&all, order->argv);
    add_words(&all, order->env);
    memcpy(all.data, &head, sizeof head);
    while (bytes_held(&all)) {
        bool is_last = bytes_held(&all) <= FRAME_BODY_MAX;
        uint16_t length = is_last ? (uint16_t)bytes_held(&all) : FRAME_BODY_MAX;

        link_send(link, (struct frame){FRAME_ORDER, 0, length, is_last}, all.data + all.start);
        all.start += length;
    }
    free(all.data);
}

int order_hear(struct order *order, const struct frame *frame, const char *body)
{
    struct bytes *all = &order->pieces;

    if (order->directory || all->end + frame->length > ORDER_MAX)
        return fail("the command and its environment are longer than %d MiB", ORDER_MAX >> 20);
    bytes_add(all, body, frame->length);
    if (!frame->value)
        return 0;
    if (all->end <= sizeof order->head || all->data[all->end - 1])
        return fail("the command came through the wall in part");

    memcpy(&order->head, all->data, sizeof order->head);
    const char *word = order->directory = all->data + sizeof order->head;
    while ((word += strlen(word) + 1) < all->data + all->end)
        strv_add(order->argv.count < order->head.words ? &order->argv : &order->env, word);
    return order->argv.count ? 1 : fail("the command is empty");
}

void order_inherit(const struct order *order)
{
    sigset_t blocked;

    sigemptyset(&blocked);
    for (int number = 1; number <= SIGNALS; number++) {
        signal(number, order->head.ignored & bit(number) ? SIG_IGN : SIG_DFL);
        if (order->head.blocked & bit(number))
            sigaddset(&blocked, number);
    }
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    umask(order->head.umask);
}

int order_assume(const struct order *order)
{
    static char *none[] = {NULL};
    uid_t uid = order->head.uid;
    gid_t gid = order->head.gid;

    if (command_limit(order->head.processes, order->head.file_size) < 0)
        return -1;
    if ((getuid() != uid || getgid() != gid) &&
        (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0))
        return fail_errno("cannot become the box's user");
    if (chdir(order->directory) < 0)
        return fail_errno("cannot enter %s in the box", order->directory);
    environ = order->env.items ?: none;
    return 0;
}

void order_free(struct order *order)
{
    free(order->pieces.data);
    strv_free(&order->argv);
    strv_free(&order->env);
}
