/* An exec request, which a mux's client sends first: what to run, and all that it would inherit. */
#pragma once

#include "lib/base/strv.h"
#include "lib/mux/transport.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <termios.h>

struct exec_spec {
    char *const *argv, *const *env;
    const char *directory;
    mode_t umask;
    uid_t uid; /* the command becomes this user, unless the server already is */
    gid_t gid;
    rlim_t processes, file_size; /* 0 leaves the limit as it is */
    bool reports_execs;          /* the launcher reports each exec, and so the command's too */
    bool has_own_signals; /* none is blocked or ignored, whatever this process does with them */
    bool is_file_op;      /* only for an exec server: see lib/proto/file_op.h */
};

/* The request to run `argv` as this process was run, but with no limit on processes. */
struct exec_spec exec_spec_inherit(char *const argv[]);

/* What the client's standard streams are. */
struct stdio_info {
    uint8_t is_terminal[3];
    uint8_t outputs_are_one; /* as after 2>&1: they then share a pipe, which keeps their order */
    uint8_t input_is_file;   /* so what the command leaves of it can be given back */
    struct termios modes;
    struct winsize size;
};

/* On the transport, the directory, the arguments and the environment follow, each NUL-ended. */
struct exec_request_head {
    uint32_t argc;
    mode_t umask;
    uid_t uid;
    gid_t gid;
    rlim_t processes, file_size;
    uint64_t blocked, ignored; /* signal n is bit n - 1 */
    struct stdio_info stdio_info;
    uint8_t is_file_op;
};

struct exec_request {
    struct buffer pieces;
    /* once it is whole */
    struct exec_request_head head;
    const char *directory;
    struct strv argv, env;
};

void exec_request_send(struct transport *transport, const struct exec_spec *request,
                       const struct stdio_info *stdio_info);

/* For a lasting call (lib/proto/exec_server.h). */
void call_label_send(struct transport *transport, struct span label, int timeout_ms);

/* Takes a FRAME_REQUEST. Returns 1 when the request is complete. */
int exec_request_receive(struct exec_request *request, const struct frame *frame, const char *body);

void exec_request_free(struct exec_request *request);

static inline bool ends_a_job(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

static inline bool died_of(int status, int number)
{
    return WIFSIGNALED(status) && WTERMSIG(status) == number;
}

enum { REQUEST_SIGNALS = 64 };

static inline uint64_t signal_bit(int number)
{
    return UINT64_C(1) << (number - 1);
}
