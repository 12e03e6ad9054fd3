#include "frontends/desktop/remote.h"

#include "frontends/desktop/screenshot.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"
#include "state/control.h"

#include <poll.h>
#include <sys/socket.h>

enum { DIALS = 20, DIAL_PAUSE_MS = 50 };

/* A box is ready a moment before its operator listens. */
static int dial(const struct run *run)
{
    for (int dials = 0; dials < DIALS; dials++) {
        int line = socket_connect_at(run->fd, RUN_SCREEN, SOCK_SEQPACKET);

        if (line >= 0 || errno != ENOENT)
            return line < 0 ? fail_errno("cannot reach the desktop") : line;
        poll(NULL, 0, DIAL_PAUSE_MS);
    }
    return fail("this box has no screen; `motte desktop` starts one that has");
}

static enum screen_outcome take_answer(int line, struct shot *shot)
{
    struct message answer;
    int fds[MESSAGE_FDS_MAX];

    if (channel_receive(line, &answer, fds) <= 0)
        return fail("the desktop has ended");

    AUTO_FD int png = *fds;
    if (answer.type != SCREEN_DONE) {
        (void)fail("%s", answer.text);
        return answer.type;
    }
    *shot = (struct shot){.width = answer.value, .height = answer.extra};
    if (read_all(png, PNG_BYTES_MAX, &shot->png, &shot->size) < 0)
        return fail_errno("it was done, but the screenshot cannot be read");
    return SCREEN_DONE;
}

enum screen_outcome remote_order(const struct run *run, enum verb verb, const json_t *arguments,
                                 const char *via, int cancelled, struct shot *shot)
{
    AUTO_FD int line = dial(run);
    struct pollfd waits[] = {{line, POLLIN}, {cancelled, POLLIN}};

    if (line < 0)
        return -1;
    if (control_put(line, json_pack("{ss ss sO}", "verb", verb_name(verb), "via", via, "arguments",
                                    arguments)) < 0)
        return fail_errno("cannot reach the desktop");
    TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), -1));
    return waits[0].revents ? take_answer(line, shot) : fail("the call was cancelled");
}

void shot_free(struct shot *shot)
{
    free(take(&shot->png));
}
