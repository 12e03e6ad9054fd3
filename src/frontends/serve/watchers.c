#include "frontends/serve/watchers.h"

#include "frontends/serve/file_call.h"
#include "frontends/serve/file_description.h"
#include "frontends/serve/handlers.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/server.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

enum { WATCHERS_A_BOX = 100, EVENTS_BYTES_MAX = 8 << 20 };

struct polled_watcher {
    struct task task;
    struct file_call file; /* its answer holds the events */
    struct peer *waiter;   /* the request that creates it, or that fetches */
    unsigned unanswered;   /* times that the box was asked to catch up */
    struct token id;
    char *folder; /* once it has started */
    char *error;  /* once it has ended */
    enum status fault;
    LIST_ENTRY(polled_watcher) in_sandbox;
};

static void watcher_free(struct polled_watcher *watcher)
{
    if (watcher->waiter) {
        watcher->waiter->request.job = NULL;
        loop_wake(&watcher->waiter->task);
    }
    file_call_close(&watcher->file);
    loop_remove(&watcher->task);
    LIST_REMOVE(watcher, in_sandbox);
    free(watcher->folder);
    free(watcher->error);
    free(watcher);
}

void watchers_close_all(struct sandbox *sandbox)
{
    for (struct polled_watcher *watcher = LIST_FIRST(&sandbox->watchers), *next; watcher;
         watcher = next) {
        next = LIST_NEXT(watcher, in_sandbox);
        watcher_free(watcher);
    }
}

static int hold_change(struct file_call *file, const struct entry *entry)
{
    struct polled_watcher *watcher = (struct polled_watcher *)file->task;

    if (!watcher->folder) {
        watcher->folder = xstrdup(entry->path);
        return 0;
    }
    if (entry->head.change == CHANGE_CAUGHT_UP) {
        watcher->unanswered -= watcher->unanswered > 0;
        return 0;
    }
    if (buffer_length(&file->answer) > EVENTS_BYTES_MAX || buffers_held() > server.buffered_max) {
        file->fault = TOO_MANY;
        return fail("the watcher has ended, because over %s of its events were not fetched",
                    text_size(EVENTS_BYTES_MAX).text);
    }

    json_auto_t *change = file_describe_change(entry, watcher->folder, file->includes_entry);
    AUTO_FREE char *text = json_dumps(change, JSON_COMPACT);
    if (text)
        buffer_add_text(&file->answer, buffer_length(&file->answer) ? "," : "", text);
    return 0;
}

static void run(struct task *task)
{
    struct polled_watcher *watcher = (struct polled_watcher *)task;
    int result = watcher->error ? 0 : file_call_step(&watcher->file);

    if (result) {
        watcher->error = xstrdup(result < 0 ? error_text() : "the watcher has ended");
        watcher->fault = watcher->file.fault ?: BROKEN;
        sandbox_call_close(&watcher->file.box);
    }
    if (watcher->waiter)
        loop_wake(&watcher->waiter->task);
}

static int await_start(struct peer *peer)
{
    struct polled_watcher *watcher = peer->request.job;

    if (!watcher || peer->request.sandbox->phase != SANDBOX_READY)
        return refuse(peer, BOX_GONE, BOX_HAS_ENDED);
    if (!watcher->folder)
        return watcher->error ? refuse(peer, watcher->fault, "%s", watcher->error) : 0;
    watcher->waiter = peer->request.job = NULL;
    return reply_json(peer, OK, json_pack("{ss}", "watcherId", watcher->id.text));
}

static void drop_unstarted(struct peer *peer)
{
    if (peer->request.job)
        watcher_free(peer->request.job);
}

int watchers_create(struct peer *peer)
{
    struct sandbox *sandbox = peer->request.sandbox;
    struct polled_watcher *watcher;
    size_t count = 0;

    LIST_FOREACH (watcher, &sandbox->watchers, in_sandbox)
        count++;
    if (count >= WATCHERS_A_BOX)
        return refuse(peer, TOO_MANY, "a sandbox can have at most %d watchers; stop some",
                      WATCHERS_A_BOX);
    watcher = xalloc(sizeof *watcher);
    *watcher = (struct polled_watcher){
        .file = {.peer = peer, .task = &watcher->task, .take_entry = hold_change},
        .waiter = peer,
        .id = token_make(),
    };
    LIST_INSERT_HEAD(&sandbox->watchers, watcher, in_sandbox);
    loop_add(&watcher->task, run);
    peer->request.job = watcher;
    peer->request.step = await_start;
    peer->request.drop = drop_unstarted;

    int result = file_call_watch(&watcher->file);
    watcher->file.peer = NULL;
    return result;
}

static struct polled_watcher *find(struct peer *peer)
{
    struct polled_watcher *watcher;

    LIST_FOREACH (watcher, &peer->request.sandbox->watchers, in_sandbox)
        if (text_is(watcher->id.text, json_word(peer->request.message, "watcherId")))
            return watcher;
    (void)refuse(peer, NOT_FOUND, "there is no such watcher");
    return NULL;
}

/* The events from before an error come first. */
static int await_events(struct peer *peer)
{
    struct polled_watcher *watcher = peer->request.job;

    if (!watcher)
        return refuse(peer, NOT_FOUND, "the watcher has been removed");
    if (peer->request.sandbox->phase != SANDBOX_READY)
        return refuse(peer, BOX_GONE, BOX_HAS_ENDED);
    if (watcher->unanswered && !watcher->error)
        return 0;

    struct span events = buffer_span(&watcher->file.answer);
    if (watcher->error && !events.length)
        return refuse(peer, watcher->fault, "%s", watcher->error);

    AUTO_FREE char *text = xformat("{\"events\":[%.*s]}", (int)events.length, events.data);
    buffer_free(&watcher->file.answer);
    return reply_bytes(peer, OK, "application/json", (struct span){text, strlen(text)});
}

static void stop_waiting(struct peer *peer)
{
    struct polled_watcher *watcher = peer->request.job;

    if (watcher)
        watcher->waiter = NULL;
}

/* The box catches up first, so that a change that the client has made is among the events. */
int watchers_fetch(struct peer *peer)
{
    struct polled_watcher *watcher = find(peer);

    if (!watcher)
        return -1;
    if (watcher->waiter)
        return reply_json(peer, OK, json_object()); /* the other request gets them */
    if (!watcher->error)
        watcher->unanswered += (unsigned)call_write(&watcher->file.box.call, "\n", 1);
    watcher->waiter = peer;
    peer->request.job = watcher;
    peer->request.step = await_events;
    peer->request.drop = stop_waiting;
    loop_wake(&watcher->task);
    return 0;
}

int watchers_remove(struct peer *peer)
{
    struct polled_watcher *watcher = find(peer);

    if (!watcher)
        return -1;
    watcher_free(watcher);
    return reply_json(peer, OK, json_object());
}
