/*
 * The datagrams of a box's ask socket, which the supervisor serves. motte-ask sends questions,
 * which ask for a grant. A boundary's launcher sends notes, which report what happens behind the
 * boundary. guest/ask.h is the sending side.
 */
#pragma once

#include "lib/base/strv.h"

#include <limits.h>
#include <sys/types.h>

#define ASK_NAME "motte-ask"

/* A question is three lines: its kind, what it asks for, and why. A letter starts the answer. */
enum { ASK_MESSAGE_MAX = 2 * PATH_MAX, ASK_GRANTED = 'y', ASK_REFUSED = 'n' };

/* A limit that a guest's own kernel has enforced. */
enum guests_limit {
    GUEST_LIMIT_MEMORY,
    GUEST_LIMIT_PROCESSES,
    GUEST_LIMIT_DISK,
    GUEST_LIMIT_COUNT
};

/* The head of a note. For an exec, the path and the arguments follow, each NUL-ended. */
struct launcher_note {
    enum { NOTE_EXEC = 1, NOTE_NO_PROGRAM, NOTE_LIMIT } kind; /* no question starts with these */
    int value; /* the process id, the errno, or the limit */
    int truncated;
};

enum { ASK_NOTE_MAX = 64 << 10, ASK_REASON_MAX = 500, ASK_ARGUMENTS_MAX = 4096 };

/* A datagram, parsed. All of it is untrusted. It owns its strings. */
struct ask_message {
    enum { ASK_IS_QUESTION, ASK_IS_EXEC, ASK_IS_NO_PROGRAM, ASK_IS_LIMIT } type;
    struct {
        char *kind, *what, *reason; /* may be empty, but are never NULL in a question */
    } question;
    struct {
        pid_t pid;
        char *path; /* or NULL */
        struct strv argv;
        bool truncated;
        bool unreadable; /* it has neither a path nor arguments */
    } exec;
    int exec_errno; /* for ASK_IS_NO_PROGRAM */
    enum guests_limit limit;
};

#define AUTO_ASK_MESSAGE SCOPED(ask_message_free)

/*
 * Never fails: whatever is not a note is a question. Without a launcher nothing is a note, since
 * the command itself could send one and so write its own record.
 */
struct ask_message ask_parse(const char *bytes, size_t length, bool has_launcher);
void ask_message_free(struct ask_message *message);
