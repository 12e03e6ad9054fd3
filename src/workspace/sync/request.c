#include "workspace/sync/request.h"

#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"
#include "policy/policy.h"
#include "state/control.h"

#include <fcntl.h>
#include <sys/socket.h>

enum { NAME_LENGTH_MAX = 64 };

bool run_has_copy(const struct run *run)
{
    const char *inputs = json_word(run->info, "inputs");

    return text_is(inputs, inputs_name(INPUTS_COPY_IN)) ||
           text_is(inputs, inputs_name(INPUTS_LIVE));
}

/* Takes `request`. A large change takes as long as it takes, so there is no timeout. */
static json_int_t ask(const struct run *run, json_t *request, const char *result_key)
{
    json_auto_t *owned = request;

    errno = EINVAL;
    if (!run_has_copy(run))
        return fail("run %s has no copy of the workspace, since it has `inputs: %s`", run->id,
                    json_word(run->info, "inputs"));

    AUTO_FD int connection = control_send(
        socket_connect_at(run->fd, RUN_WORKSPACE_SOCKET, SOCK_SEQPACKET), run->id, take(&owned));
    json_auto_t *reply = connection < 0 ? NULL : control_receive(connection, 0);
    AUTO_FREE char *said = json_to_bytes(json_object_get(reply, "said"));
    AUTO_FREE char *error = json_to_bytes(json_object_get(reply, "error"));

    if (said && (error || !say_is_quiet()))
        fputs(said, stderr); /* say has escaped it */
    errno = reply ? EIO : ESRCH;
    if (!reply && connection >= 0 && faccessat(run->fd, RUN_WORKSPACE_SOCKET, F_OK, 0) == 0)
        return fail("the process that follows the files of run %s has ended; try again", run->id);
    errno = reply ? EIO : ESRCH;
    if (!reply || error)
        return error ? fail("%s", error) : fail("run %s is not running", run->id);
    return json_integer_value(json_object_get(reply, result_key));
}

static int check_name(const char *name)
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");

    errno = EINVAL;
    if (name[length] || length > NAME_LENGTH_MAX || length == strspn(name, "0123456789") ||
        *name == '-')
        return fail(
            "'%.100s' cannot name a checkpoint; use up to %d letters, digits, dots, dashes and "
            "underscores, and not digits alone",
            name, NAME_LENGTH_MAX);
    return 0;
}

json_int_t request_checkpoint(const struct run *run, const char *reason, const char *name)
{
    if (name && check_name(name) < 0)
        return -1;
    return ask(run, json_pack("{ss ss ss*}", "do", "checkpoint", "reason", reason, "name", name),
               "number");
}

json_int_t request_sync(const struct run *run, bool force)
{
    return ask(run, json_pack("{ss sb}", "do", "sync", "force", force), "changes");
}

json_int_t request_rewind(const struct run *run, const char *name)
{
    return ask(run, json_pack("{ss so}", "do", "rewind", "name", json_bytes(name)), "before");
}
