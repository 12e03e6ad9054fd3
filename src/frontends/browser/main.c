/* motte-browser. frontend.h tells the story. */
#include "frontends/browser/agent.h"
#include "frontends/browser/chromium.h"
#include "frontends/browser/download.h"
#include "frontends/browser/frontend.h"
#include "frontends/browser/page.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/http/listener.h"
#include "lib/os/channel.h"
#include "lib/os/confine.h"
#include "lib/os/program.h"
#include "record/action.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>

enum { ORDERS_MAX = 1 << 20, EMULATION_FACTOR = 20, START_MS = 60 * 1000, ENDING_MS = 5000 };

#define MEMORY_MAX (4ULL << 30)

struct front front;

static struct http_listener listener;
static int version_id; /* until Chromium has answered */

static void keep_failure(void)
{
    front.failure = front.failure ?: xstrdup(error_text());
}

int64_t front_deadline(int64_t ms)
{
    return clock_ns() + ms * NS_PER_MS * (front.orders.is_emulated ? EMULATION_FACTOR : 1);
}

void front_record(const char *verb, json_t *fields, const void *png, size_t length)
{
    AUTO_ACTION struct action action;
    json_auto_t *held = fields;

    action_open(&action, &front.run, verb, "browser");
    if (*json_word(held, "id"))
        snprintf(action.id, sizeof action.id, "%s", json_word(held, "id"));
    json_object_set_new(held, "id", json_string(action.id));
    if ((png && action_add(&action, "screenshot", png, length) < 0) ||
        action_tell(&action, json_incref(held)) < 0)
        keep_failure();
}

static void tell(enum front_message type, const char *text)
{
    struct message message = {(int)type};

    snprintf(message.text, sizeof message.text, "%s", text);
    channel_send(HELPER_CHANNEL, &message, NULL, 0);
}

/* It can reach the supervisor and the box of its own run, and leave screenshots there. */
static int confine(void)
{
    AUTO_FD int arriving = open_beneath(front.run.fd, ARRIVING_FOLDER, O_PATH, 0);

    /* Either fails only if the limit is lower already. */
    setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_MAX, MEMORY_MAX});
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ARRIVING_FILE_MAX, ARRIVING_FILE_MAX});
    return confine_self(PROFILE_BROWSER, PATH_RULES({LANDLOCK_CONNECT, .fd = &front.run.fd},
                                                    {LANDLOCK_WRITE, .fd = &arriving}));
}

static int open_listener(void)
{
    AUTO_FREE char *place = xformat("%u", front.orders.port);

    if (listener_open(place, &listener) < 0)
        return fail_errno("cannot listen on port %s of the loopback; choose another with --port",
                          place);
    /* Connections inherit it. */
    setsockopt(listener.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return 0;
}

static int begin(void)
{
    AUTO_STRV struct strv words = {0};
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    if (channel_receive(HELPER_CHANNEL, &message, fds) <= 0 ||
        words_read(fds[1], ORDERS_MAX, &front.orders, sizeof front.orders, &words) < 0 ||
        words.count < 2)
        return fail("motte-browser is for `motte browser` to start");
    close(fds[1]);
    front.run.fd = fds[0];
    snprintf(front.run.id, sizeof front.run.id, "%.*s", RUN_ID_LENGTH, message.text);
    front.run.workspace = xstrdup(words.items[0]);
    if (open_listener() < 0 || confine() < 0)
        return -1;
    front_record("launch", json_pack("{sb}", "chromium_sandbox", front.orders.keeps_sandbox), NULL,
                 0);
    if (front.failure || chromium_start(words.items + 1) < 0)
        return -1;
    /* An agent need not wait for the other two, since its commands will come after them. */
    version_id = chromium_ask(NULL, "Browser.getVersion", NULL);
    pages_watch();
    downloads_claim();
    return 0;
}

static void hear(struct span text)
{
    struct tag session = devtools_session(text);

    if (agents_relay(text, session))
        return;

    json_auto_t *message = devtools_parse(text);
    pages_hear(message, session);
    if (*session.text)
        return;
    downloads_hear(message);
    agents_hear(message);
    if (chromium_answers(message, version_id)) {
        version_id = 0;
        tell(FRONT_READY,
             agents_open(listener.fd, listener.url, json_object_get(message, "result")));
    }
}

static int timeout_until(int64_t deadline)
{
    return deadline ? (int)(MAX(deadline - clock_ns(), 0) / NS_PER_MS) + 1 : -1;
}

static int serve(void)
{
    enum { CHROMIUM = AGENTS_WAITS, CHANNEL };
    int64_t start_by = front_deadline(START_MS), end_by = 0;
    struct pollfd waits[CHANNEL + 1];
    int result = 0;

    while (!result && !front.failure) {
        int64_t for_agents =
            agents_waits(waits); /* first, since one that leaves is news to pages */
        int64_t next = pages_tend(end_by);

        if (end_by && (!next || end_by <= clock_ns()))
            break;
        if (version_id && start_by <= clock_ns())
            return fail("Chromium has started, but does not answer on its debugging pipe");
        next = sooner(sooner(next, for_agents), version_id ? start_by : end_by);
        waits[CHROMIUM] = chromium_wait();
        waits[CHANNEL] = (struct pollfd){end_by ? -1 : HELPER_CHANNEL, POLLIN};
        poll(waits, COUNT(waits), timeout_until(next));
        if (waits[CHANNEL].revents)
            end_by = front_deadline(ENDING_MS);
        if (!end_by)
            agents_serve(waits);
        result = chromium_read(hear);
    }
    return result > 0 && version_id ? fail("Chromium ended before it was ready") : result;
}

int main(void)
{
    struct pollfd last[AGENTS_WAITS];

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (begin() < 0 || serve() < 0)
        keep_failure();
    agents_waits(last);
    if (front.failure)
        tell(FRONT_FAILED, front.failure);
    return front.failure ? EXIT_ERROR : 0;
}
