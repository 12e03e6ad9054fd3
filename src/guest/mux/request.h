/* The order on its way through the boundary: what to run, and all that it would have inherited. */
#pragma once

#include "guest/mux/mux.h"
#include "guest/mux/transport.h"
#include "lib/base/strv.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>

/* What the outer side's standard streams are. */
struct stdio_info {
    uint8_t is_terminal[3];
    uint8_t outputs_are_one; /* as after 2>&1: they then share a pipe, which keeps their order */
    uint8_t input_is_file;   /* so what the command leaves of it can be given back */
    struct termios modes;
    struct winsize size;
};

/* On the link, the directory, the arguments and the environment follow, each NUL-ended. */
struct exec_request_head {
    uint32_t words;
    mode_t umask;
    uid_t uid;
    gid_t gid;
    rlim_t processes, file_size;
    uint64_t blocked, ignored; /* signal n is bit n - 1 */
    struct stdio_info stdio_info;
    uint8_t is_file_op;
};

struct exec_request {
    struct bytes pieces;
    /* once it is whole */
    struct exec_request_head head;
    const char *directory;
    struct strv argv, env;
};

void exec_request_send(struct transport *transport, const struct exec_spec *request,
                       const struct stdio_info *stdio_info);

/* Takes a FRAME_REQUEST. Returns 1 when the order is whole. */
int exec_request_receive(struct exec_request *request, const struct frame *frame, const char *body);

/* Gives this process the order's signals and umask. */
void exec_request_inherit(const struct exec_request *request);

/* And its limits, user, directory and environment. */
int exec_request_apply(const struct exec_request *request);

void exec_request_free(struct exec_request *request);

static inline bool ends_a_job(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

static inline bool died_of(int status, int number)
{
    return WIFSIGNALED(status) && WTERMSIG(status) == number;
}
