/* motte-browser. frontend.h describes its parts. */
#include "client/action.h"
#include "frontends/browser/agent.h"
#include "frontends/browser/chromium.h"
#include "frontends/browser/command.h"
#include "frontends/browser/download.h"
#include "frontends/browser/frontend.h"
#include "frontends/browser/held.h"
#include "frontends/browser/live.h"
#include "frontends/browser/reattach.h"
#include "frontends/browser/takeover.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/http/listener.h"
#include "lib/os/channel.h"
#include "lib/os/confine.h"
#include "lib/os/program.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/resource.h>

enum { OPTIONS_MAX = 1 << 20, EMULATION_FACTOR = 20, START_MS = 60 * 1000, ENDING_MS = 5000 };

#define MEMORY_MAX (4ULL << 30)

struct browser_frontend frontend = {.client = CLIENT_CLOSED};

static struct http_listener listener;
static int stop;       /* the pipe from `motte browser` */
static int version_id; /* until Chromium has answered */

static void keep_failure(void)
{
    frontend.failure = frontend.failure ?: xstrdup(error_text());
}

int64_t frontend_deadline(int64_t ms)
{
    return clock_ns() + ms * NS_PER_MS * (frontend.options.is_emulated ? EMULATION_FACTOR : 1);
}

void frontend_record(const char *verb, json_t *fields, const void *png, size_t length)
{
    AUTO_ACTION struct action action;
    json_auto_t *held = fields;

    action_open(&action, &frontend.client, verb);
    if (*json_word(held, "id"))
        snprintf(action.id, sizeof action.id, "%s", json_word(held, "id"));
    json_object_set_new(held, "id", json_string(action.id));
    live_keep_frame(png, length);
    if ((png && action_add(&action, "screenshot", png, length) < 0) ||
        action_record(&action, json_incref(held)) < 0)
        keep_failure();
}

static int confine(void)
{
    /* Either fails only if the limit is lower already. */
    setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_MAX, MEMORY_MAX});
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ARRIVING_FILE_MAX, ARRIVING_FILE_MAX});
    json_object_seed(0); /* while it can still read /dev/urandom */
    return confine_self(PROFILE_BROWSER, NULL);
}

static int open_listener(void)
{
    AUTO_FREE char *place = xformat("%u", frontend.options.port);

    if (listener_open(place, &listener) < 0)
        return fail_errno("cannot listen on port %s of the loopback; choose another with --port",
                          place);
    /* Connections inherit it. */
    setsockopt(listener.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return 0;
}

static void on_message(struct span text)
{
    struct devtools_id session = devtools_session(text);

    if (agents_relay(text, session))
        return;

    json_auto_t *message = devtools_parse(text);
    pages_on_message(message, session);
    commands_on_own_message(message);
    live_on_message(message);

    const struct tab *tab = pages_find(session);
    if (tab) {
        page_writes_on_event(tab, message);
        takeover_on_message(tab, message);
    }
    if (*session.text || reattach_on_own_message(message))
        return;
    downloads_on_event(message, NULL);
    agents_on_message(message);
    if (chromium_answers(message, version_id)) {
        version_id = 0;
        connector_ask(&frontend.client, FRONTEND_READY, 0,
                      agents_open(listener.fd, listener.url, json_object_get(message, "result")),
                      NULL);
    }
}

static int begin(void)
{
    AUTO_STRV struct strv words = {0};
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    if (channel_receive(HELPER_CHANNEL, &message, fds) <= 0 ||
        strings_read(fds[0], OPTIONS_MAX, &frontend.options, sizeof frontend.options, &words) < 0 ||
        words.count < 3)
        return fail("motte-browser is an internal program; use `motte browser`");
    close(fds[0]);
    stop = fds[1];
    frontend.client = client_via_connector(HELPER_CHANNEL, message.text, "browser");
    frontend.workspace = xstrdup(words.items[0]);
    live_open(fds[2]);
    if (open_listener() < 0 || confine() < 0 || held_follow() < 0 ||
        chromium_start(words.items + 2, on_message) < 0)
        return -1;
    frontend.placeholders = json_loads(words.items[1], 0, NULL);
    /* An agent need not wait for the other two, since its commands will come after them. */
    version_id = chromium_ask(NULL, "Browser.getVersion", NULL);
    pages_watch();
    downloads_configure();
    return 0;
}

static int on_stop(void *end_by, const struct pollfd *wait __attribute__((unused)))
{
    *(int64_t *)end_by = frontend_deadline(ENDING_MS);
    return 0;
}

/* Each of these may give work to those after it. Returns the next deadline, or 0. */
static int64_t run_due_for_agents(void)
{
    int64_t next = live_run_due();

    next = sooner(next, held_run_due());
    next = sooner(next, commands_run_due());
    return sooner(next, agents_flush());
}

static int serve(void)
{
    int64_t start_by = frontend_deadline(START_MS), end_by = 0;
    struct poller poller;
    int result = 0;

    while (!result && !frontend.failure) {
        int64_t for_agents = run_due_for_agents();
        int64_t next = pages_run_due(end_by);

        if (end_by && (!next || end_by <= clock_ns()))
            break;
        if (version_id && start_by <= clock_ns())
            return fail("Chromium has started, but does not answer on its debugging pipe");
        poller_begin(&poller);
        poller_deadline(&poller, sooner(sooner(next, for_agents), version_id ? start_by : end_by)
                                     ?: INT64_MAX);
        if (!end_by) {
            poller_add(&poller, stop, POLLIN, on_stop, &end_by);
            agents_watch(&poller);
            live_watch(&poller);
        }
        chromium_watch(&poller);
        held_watch(&poller); /* after the events of the pages that have made the requests */
        result = poller_run(&poller);
    }
    return result > 0 && version_id ? fail("Chromium ended before it was ready") : result;
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (begin() < 0 || serve() < 0)
        keep_failure();
    agents_flush();
    (void)live_finish(); /* it fails only if the run has ended */
    if (frontend.failure)
        connector_ask(&frontend.client, FRONTEND_FAILED, frontend.status, frontend.failure, NULL);
    return frontend.failure ? EXIT_ERROR : 0;
}
