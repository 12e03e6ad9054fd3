#include "frontends/browser/live.h"

#include "client/live_screen.h"
#include "frontends/browser/chromium.h"
#include "frontends/browser/frontend.h"
#include "frontends/browser/input_record.h"
#include "frontends/browser/notice.h"
#include "frontends/browser/person_input.h"
#include "frontends/browser/takeover.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <sys/socket.h>

#define IN_DIALOG "Accept this dialog to wait for that."

enum {
    VIEWERS_MAX = 16,
    REQUEST_MS = 2000, /* for a connection to send its request */
    FRAME_MS = 700,    /* after which it gets the last frame that there is */
    CAPTURE_MS = 3000, /* after which a capture is taken to be lost */
    QUALITY = 80,
};

static struct viewer {
    int64_t deadline; /* 0 for an unused slot */
    int fd;
    bool wants_frame;
    uint64_t frame_id; /* that it has */
} viewers[VIEWERS_MAX];

static struct live_screen live;
static int server_socket = -1;
static struct buffer frame;
static uint64_t frame_id;
static int capture; /* the id of that command, until it is answered */
static int64_t capture_lost;
static bool owes_notice; /* that the agents may go on */

void live_open(int listener)
{
    server_socket = listener;
    live.client = &frontend.client;
}

int live_finish(void)
{
    return live_screen_finish(&live);
}

/* What agents are told */

const char *live_obstacle(void)
{
    return live_screen_obstacle(&live)
               ?: takeover_admits_agents() ? NULL
                                           : "the user is handing the screen back";
}

char *live_words(const char *advice)
{
    return xformat("motte: %s, so you are waiting for a person to let you go on. %s",
                   live_obstacle(), advice);
}

void live_announce(struct agent_session *session)
{
    AUTO_FREE char *words = live_words(IN_DIALOG);

    notice_show(session, words);
}

/* Frames */

static void hang_up(struct viewer *viewer)
{
    close(viewer->fd);
    *viewer = (struct viewer){0};
}

void live_keep_frame(const void *image, size_t length)
{
    if (!length || length > LIVE_FRAME_MAX ||
        (length == buffer_length(&frame) && memcmp(image, buffer_span(&frame).data, length) == 0))
        return;
    buffer_free(&frame);
    buffer_add(&frame, image, length);
    frame_id++;
}

static void send_frame(struct viewer *viewer)
{
    const struct tab *tab = pages_next(NULL);
    AUTO_FREE char *asks = tab && tab->dialog
                               ? xformat("The page asks: %s (Enter accepts, Escape dismisses)",
                                         json_string_value(tab->dialog))
                               : NULL;
    const char *address = tab && tab->url ? tab->url : "";

    if (frame_id)
        live_screen_reply_frame(&live, viewer->fd, &(struct message){.id = viewer->frame_id},
                                frame_id, buffer_span(&frame), asks ?: address);
    else
        live_screen_reply(&live, viewer->fd, fail("the browser has shown no page yet"));
    hang_up(viewer);
}

static void request_frame(struct viewer *viewer, uint64_t has)
{
    const struct tab *tab = pages_next(NULL);

    *viewer = (struct viewer){clock_ns() + (int64_t)FRAME_MS * NS_PER_MS, viewer->fd, true, has};
    if (!tab || tab->dialog) {
        send_frame(viewer);
    } else if (!capture || capture_lost <= clock_ns()) {
        capture = chromium_ask(tab->session.text, "Page.captureScreenshot",
                               json_pack("{ss si}", "format", "jpeg", "quality", QUALITY));
        capture_lost = frontend_deadline(CAPTURE_MS);
    }
}

void live_on_message(const json_t *message)
{
    AUTO_BUFFER struct buffer image = {0};

    if (!chromium_answers(message, capture))
        return;
    capture = 0;
    input_record_decode(json_word(json_object_get(message, "result"), "data"), "\xff\xd8\xff",
                        &image);
    live_keep_frame(buffer_span(&image).data, buffer_length(&image));
    for (struct viewer *viewer = viewers; viewer < viewers + VIEWERS_MAX; viewer++)
        if (viewer->wants_frame)
            send_frame(viewer);
}

/* Requests */

static void follow_mode(void)
{
    takeover_set(live.mode == LIVE_PERSON);
    owes_notice = true;
    if (live.mode == LIVE_AGENT)
        return;

    AUTO_FREE char *words = live_words(IN_DIALOG);
    notice_show_to_all(words);
}

static int carry_out(const struct message *request)
{
    const struct tab *tab = pages_next(NULL);
    struct live_screen before = live;

    if (request->type >= LIVE_POINTER && live.mode == LIVE_PERSON &&
        (!takeover_admits_person() || !tab))
        return fail(
            tab ? "the tabs are being reloaded, so that no script of the agent's is left in "
                  "them; try again in a moment"
                : "the browser has no tab");
    if (live_screen_admit(&live, request) < 0)
        return -1;
    if (request->type == LIVE_TEXT || (request->type == LIVE_KEY && request->value <= '~'))
        takeover_note_typing();
    if (tab && before.mode == LIVE_PERSON)
        person_input_send(tab, &before, &live, request);
    if (live.mode != before.mode)
        follow_mode();
    return 0;
}

static int on_request(void *context, const struct pollfd *wait __attribute__((unused)))
{
    struct viewer *viewer = context;
    struct message request;

    if (!viewer->deadline) /* it was answered earlier in this turn */
        return 0;
    if (viewer->wants_frame || channel_receive(viewer->fd, &request, NULL) <= 0) {
        hang_up(viewer);
    } else if (request.type == LIVE_FRAME) {
        request_frame(viewer, request.id);
    } else {
        live_screen_reply(&live, viewer->fd, carry_out(&request));
        hang_up(viewer);
    }
    return 0;
}

static int on_connection(void *context, const struct pollfd *wait)
{
    int fd = accept4(wait->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0)
        *(struct viewer *)context = (struct viewer){frontend_deadline(REQUEST_MS), fd};
    return 0;
}

void live_watch(struct poller *poller)
{
    struct viewer *unused = NULL;

    for (struct viewer *viewer = viewers; viewer < viewers + VIEWERS_MAX; viewer++)
        if (viewer->deadline)
            poller_add(poller, viewer->fd, POLLIN, on_request, viewer);
        else
            unused = viewer;
    if (unused)
        poller_add(poller, server_socket, POLLIN, on_connection, unused);
}

int64_t live_run_due(void)
{
    int64_t next = takeover_run_due();

    if (owes_notice && !live_obstacle()) {
        owes_notice = false;
        notice_show_to_all("motte: the user has handed the screen back, and you may go on. Look at "
                           "the page again, since it may have changed.");
    }
    for (struct viewer *viewer = viewers; viewer < viewers + VIEWERS_MAX; viewer++) {
        if (viewer->deadline && viewer->deadline <= clock_ns())
            (viewer->wants_frame ? send_frame : hang_up)(viewer);
        next = sooner(next, viewer->deadline);
    }
    return next;
}
