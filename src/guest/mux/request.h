/* The order on its way through the wall: what to run, and all that it would have inherited. */
#pragma once

#include "guest/mux/mux.h"
#include "guest/mux/transport.h"
#include "lib/base/strv.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>

/* What the outer side's standard streams are. */
struct fittings {
    uint8_t is_terminal[3];
    uint8_t outputs_are_one; /* as after 2>&1: they then share a pipe, which keeps their order */
    uint8_t input_is_file;   /* so what the command leaves of it can be given back */
    struct termios modes;
    struct winsize size;
};

/* On the link, the directory, the arguments and the environment follow, each NUL-ended. */
struct order_head {
    uint32_t words;
    mode_t umask;
    uid_t uid;
    gid_t gid;
    rlim_t processes, file_size;
    uint64_t blocked, ignored; /* signal n is bit n - 1 */
    struct fittings fittings;
    uint8_t is_errand;
};

struct order {
    struct bytes pieces;
    /* once it is whole */
    struct order_head head;
    const char *directory;
    struct strv argv, env;
};

void order_send(struct link *link, const struct ferry_order *order,
                const struct fittings *fittings);

/* Takes a FRAME_ORDER. Returns 1 when the order is whole. */
int order_hear(struct order *order, const struct frame *frame, const char *body);

/* Gives this process the order's signals and umask. */
void order_inherit(const struct order *order);

/* And its limits, user, directory and environment. */
int order_assume(const struct order *order);

void order_free(struct order *order);

static inline bool ends_a_job(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

static inline bool died_of(int status, int number)
{
    return WIFSIGNALED(status) && WTERMSIG(status) == number;
}
