/* What a tool sends to the ssh agent that it is lent. Only whole, harmless requests get through. */
#include "supervisor/tools/ssh_agent.h"

#include "fuzz.h"

#include <sys/socket.h>

enum { REPLIES = 2048, INPUT_MAX = 8192, LIST = 11, SIGN = 13, EXTENSION = 27 };

/* Returns the relay's end of a connection on which `bytes` have been sent, and nothing follows. */
static int connection_with(const void *bytes, size_t length, int *far)
{
    int ends[2];

    assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    assert(write_all(ends[1], bytes, length) == 0 && shutdown(ends[1], SHUT_WR) == 0);
    *far = ends[1];
    return ends[0];
}

FUZZ(input)
{
    static const char success[] = "\0\0\0\1\6", bind[] = "\0\0\0\030session-bind@openssh.com";
    char replies[REPLIES][sizeof success - 1];
    AUTO_FD int tool = -1, agent = -1;
    AUTO_FREE char *passed = NULL;
    size_t length;

    for (size_t i = 0; i < REPLIES; i++)
        memcpy(replies[i], success, sizeof replies[i]);

    struct span sent = cut(&input, INPUT_MAX);
    AUTO_FD int from_tool = connection_with(sent.data, sent.length, &tool);
    AUTO_FD int to_agent = connection_with(replies, sizeof replies, &agent);
    ssh_agent_relay(from_tool, to_agent);
    assert(shutdown(to_agent, SHUT_WR) == 0 && read_all(agent, INPUT_MAX, &passed, &length) == 0);

    for (struct reader all = {(const unsigned char *)passed, length}; all.left;) {
        struct reader request = read_counted(&all, 4);
        size_t type = read_number(&request, 1);

        assert(!all.overrun && !request.overrun);
        assert(type == LIST || type == SIGN ||
               (type == EXTENSION && request.left >= sizeof bind - 1 &&
                memcmp(request.at, bind, sizeof bind - 1) == 0));
    }
}
