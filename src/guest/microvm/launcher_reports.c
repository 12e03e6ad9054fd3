/* All that the guest agent says is the word of whatever has the guest's kernel, and is recorded so.
 */
#include "guest/ask.h"
#include "guest/microvm/launcher.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/spawn.h"

#include <string.h>
#include <sys/socket.h>

static bool receive(int agent, void *data, size_t size)
{
    return !size || recv(agent, data, size, MSG_WAITALL) == (ssize_t)size;
}

bool reports_receive(int agent, struct agent_report *report, struct strv *strings)
{
    static char text[NEWS_MAX + 1];

    if (!receive(agent, report, sizeof *report) || report->size > NEWS_MAX ||
        !receive(agent, text, report->size))
        return false;
    text[report->size] = '\0';
    strv_add(strings, text);
    for (const char *string = text; (string += strlen(string) + 1) < text + report->size;)
        strv_add(strings, string);
    return true;
}

static bool pass_one(int agent)
{
    AUTO_STRV struct strv strings = {0};
    struct agent_report news;

    if (!reports_receive(agent, &news, &strings))
        return false;
    if (news.kind == NEWS_EXEC)
        launcher_report_exec(news.pid, *strings.items, strings.items + 1);
    else
        launcher_report_limit(news.kind == NEWS_MEMORY_HIT ? GUESTS_MEMORY
                              : news.kind == NEWS_DISK_HIT ? GUESTS_DISK
                                                           : GUESTS_PROCESSES);
    return send(agent, "", 1, MSG_NOSIGNAL) == 1;
}

static int pass_all(void *agent)
{
    while (pass_one(*(int *)agent))
        continue;
    return 0;
}

/* In a session of its own, out of the way of the job's signals. */
int news_begin(int agent)
{
    struct spawn child = {.function = pass_all,
                          .context = &agent,
                          .keep = FDS(agent),
                          .group = GROUP_NEW_SESSION,
                          .outlives_parent = true};

    return spawn(&child, NULL) < 0 ? fail_errno("cannot listen to the guest") : 0;
}
