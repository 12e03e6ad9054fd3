#include "frontends/browser/page.h"

#include "frontends/browser/chromium.h"
#include "frontends/browser/frontend.h"
#include "frontends/browser/input_record.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/net/meaning.h"

#include <sys/queue.h>

enum {
    PAGES_MAX = 1024,
    STEP_BYTES = 1024, /* what one counts for, beside its command */
    TRIES_MAX = 3,
    LABEL_MAX = 100, /* a longer one is left out, since a secret that is cut is not recognised */
    SHOT_MS = 3000,
    LOAD_MS = 5000,    /* a page that is still loading by then is shown as it is */
    UNASKED_MS = 1000, /* between screenshots of what a page's scripts do */
};

/* The field that has the focus. It cannot be seen in another origin or a closed shadow tree. */
static const char field_script[] =
    "{" PAGE_IS_PASSWORD "let it = document.activeElement;"
    "for (let inner; inner = (it.shadowRoot ?? it.contentDocument)?.activeElement;) it = inner;"
    "const name = it => it.getAttribute('name') || it.getAttribute('id') || it.localName;"
    "const place = [...it.getRootNode().querySelectorAll(CSS.escape(it.localName))]"
    ".filter(other => name(other) == name(it) && other.offsetParent).indexOf(it);"
    "({field: name(it) + (place > 0 ? `#${place + 1}` : ''), plain: !isPassword(it) && "
    "!/frame$|^object$|^embed$/.test(it.localName) && "
    "(!!it.shadowRoot || it.isContentEditable || !it.localName.includes('-'))})}";

/* The words on the button, the link or the choice at a point. */
static const char label_script[] =
    "((x, y) => { const it = document.elementFromPoint(x, y).closest('a, button, label, summary,"
    "[role=button], [role=menuitem], [role=tab], input[type=submit], input[type=button],"
    "input[type=checkbox], input[type=radio]');"
    "return {label: (it.innerText?.trim() || it.ariaLabel || it.labels?.[0]?.innerText ||"
    "it.title || it.value || '').replace(/\\s+/g, ' ').trim()}})";

struct page_step {
    json_t *action, *command; /* either may be NULL */
    size_t size;
    bool has_asked;
    unsigned tries; /* for a screenshot, which fails while one document replaces another */
    STAILQ_ENTRY(page_step) in_queue;
};

struct page {
    struct tab tab;
    STAILQ_HEAD(, page_step) queue;
    int frame_query;   /* the id of the command that asks where it is, until it is known */
    int shot;          /* the id of the command for a screenshot, until it is answered */
    int aim_query;     /* the same for what the input of the first step will reach */
    int64_t due;       /* while the first step waits for either */
    char *emptied_url; /* that a takeover is going to load again */
    char *loading_url; /* a URL that is loading */
    int64_t loaded;    /* when it counts as loaded */
    int64_t quiet_until;
    struct input_record record;
    LIST_ENTRY(page) in_all;
};

static LIST_HEAD(, page) pages;
static size_t page_count, backlog;
static json_t *deferred; /* commands that would take pages away before they have been shown */
static int64_t deferred_due;

size_t pages_backlog(void)
{
    return backlog;
}

/* Finds a page by either of its ids. */
static struct page *find(struct devtools_id id)
{
    struct page *page;

    LIST_FOREACH (page, &pages, in_all)
        if (text_is(page->tab.session.text, id.text) || text_is(page->tab.target.text, id.text))
            break;
    return page;
}

const struct tab *pages_find(struct devtools_id id)
{
    return (const struct tab *)find(id);
}

const struct tab *pages_next(const struct tab *tab)
{
    return (const struct tab *)(tab ? LIST_NEXT((const struct page *)tab, in_all)
                                    : LIST_FIRST(&pages));
}

/* `picture` is in base64. If it is NULL, `why_none` says why. */
static void finish_step(struct page *page, const char *picture, const char *why_none)
{
    struct page_step *step = STAILQ_FIRST(&page->queue);

    STAILQ_REMOVE_HEAD(&page->queue, in_queue);
    page->due = page->aim_query = 0;
    backlog -= step->size;
    if (step->action)
        input_record_add(&page->record, step->action, frontend.is_private ? NULL : picture,
                         frontend.is_private ? "person" : why_none);
    if (step->command && !frontend.failure)
        chromium_send(json_incref(step->command));
    json_decref(step->command);
    free(step);
}

/* A script that tells what an input will reach, or NULL. */
static char *question_for(const json_t *action)
{
    const json_t *point = json_object_get(action, "point");

    if (json_object_get(action, "password"))
        return xstrdup(field_script);
    return text_is(json_word(action, "action"), "click")
               ? xformat("%s(%g, %g)", label_script, json_number_value(json_array_get(point, 0)),
                         json_number_value(json_array_get(point, 1)))
               : NULL;
}

static void advance(struct page *page)
{
    for (struct page_step *step; !page->due && (step = STAILQ_FIRST(&page->queue));) {
        AUTO_FREE char *question =
            step->has_asked || page->tab.dialog ? NULL : question_for(step->action);

        if (question) {
            page->aim_query = chromium_ask(page->tab.session.text, "Runtime.evaluate",
                                           json_pack("{ss sb sb}", "expression", question, "silent",
                                                     true, "returnByValue", true));
            page->due = frontend_deadline(SHOT_MS);
            step->has_asked = true;
        } else if (step->action && !step->tries &&
                   !input_record_is_new(&page->record, step->action)) {
            json_decref(take(&step->action));
        } else if (!step->action || frontend.is_private || page->tab.dialog || page->shot) {
            finish_step(page, NULL, page->tab.dialog ? "dialog" : "late");
        } else {
            page->shot = chromium_ask(page->tab.session.text, "Page.captureScreenshot",
                                      json_pack("{sb}", "optimizeForSpeed", true));
            page->due = frontend_deadline(SHOT_MS);
            step->tries++;
        }
    }
}

/* Takes both. */
static void add_step(struct page *page, json_t *action, json_t *command, size_t size)
{
    struct page_step *step = xalloc(sizeof *step);

    *step = (struct page_step){action, command, size + STEP_BYTES};
    backlog += step->size;
    STAILQ_INSERT_TAIL(&page->queue, step, in_queue);
    advance(page);
}

static json_t *at_url(const char *verb, const char *url)
{
    AUTO_FREE char *shown = xstrndup(url, strcspn(url, frontend.is_private ? "?#" : ""));

    return json_pack("{ss so ss*}", "action", verb, "url", devtools_excerpt(shown), "by",
                     frontend.is_private ? "person" : NULL);
}

static void record_navigation(struct page *page)
{
    AUTO_FREE char *url = take(&page->loading_url);

    if (url)
        add_step(page, at_url("navigate", url), NULL, 0);
}

static void record_missed_navigation(struct page *page)
{
    AUTO_FREE char *url = take(&page->loading_url);

    if (url)
        input_record_add(&page->record, at_url("navigate", url), NULL, "gone");
}

static void send_deferred(void)
{
    json_auto_t *commands = take(&deferred);

    for (size_t i = 0; i < json_array_size(commands); i++)
        chromium_send(json_incref(json_array_get(commands, i)));
}

void pages_set_private(bool is_private)
{
    struct page *page;

    send_deferred(); /* which may detach an agent that has just gone */
    LIST_FOREACH (page, &pages, in_all) {
        record_navigation(page);
        input_record_flush(&page->record, true);
    }
    frontend.is_private = is_private;
}

static void set_url(struct page *page, const char *url, const char *fragment)
{
    free(page->tab.url);
    page->tab.url = xformat("%s%s", url, fragment);
}

/* What a page's scripts can do many times a second is not shown each time. */
static bool may_show(struct page *page)
{
    if (clock_ns() < page->quiet_until)
        return false;
    page->quiet_until = clock_ns() + (int64_t)UNASKED_MS * NS_PER_MS;
    return true;
}

/* What Chromium sends */

static void on_navigation(struct page *page, const json_t *params)
{
    const json_t *frame = json_object_get(params, "frame");
    const char *failed = json_word(frame, "unreachableUrl");

    if (json_object_get(frame, "parentId") ||
        (page->frame_query && !strstr(json_word(frame, "url"), "://")))
        return; /* the second is a new window that is still blank */
    page->frame_query = 0;
    record_missed_navigation(page);

    AUTO_FREE char *left = take(&page->tab.url), *emptied = take(&page->emptied_url);
    set_url(page, *failed ? failed : json_word(frame, "url"), json_word(frame, "urlFragment"));
    if (frontend.is_private && text_is(page->tab.url, "about:blank"))
        page->emptied_url = take(&left);
    else if (!frontend.is_private || !emptied || !text_is(page->tab.url, emptied))
        page->loading_url = xstrdup(*failed ? failed : json_word(frame, "url"));
    page->loaded = frontend_deadline(LOAD_MS);
    page->quiet_until = 0;
    page->shot = page->due ? page->shot : 0; /* one that is late may now never come */
}

static bool is_of_top_frame(const struct page *page, const json_t *params)
{
    return text_is(json_word(params, "frameId"), page->tab.target.text);
}

static void on_lifecycle_event(struct page *page, const json_t *params)
{
    if (is_of_top_frame(page, params) && text_is(json_word(params, "name"), "load"))
        record_navigation(page);
}

static void on_new_url(struct page *page, const json_t *params)
{
    if (!is_of_top_frame(page, params) ||
        (frontend.is_private && text_is(json_word(params, "url"), page->tab.url ?: "about:blank")))
        return; /* the second is a takeover's own doing */

    json_t *action = at_url("navigate", json_word(params, "url"));
    json_object_set_new(action, "same_document", json_true());
    set_url(page, json_word(params, "url"), "");
    record_navigation(page);
    if (may_show(page))
        add_step(page, action, NULL, 0);
    else
        input_record_add(&page->record, action, NULL, "frequent");
}

/* So whoever is asked about a request sees the page as it was then, even if no input led to it. */
static void on_request(struct page *page, const json_t *params)
{
    const json_t *request = json_object_get(params, "request");
    const char *method = json_word(request, "method");
    json_t *go_on =
        chromium_command(page->tab.session.text, "Fetch.continueRequest",
                         json_pack("{ss}", "requestId", json_word(params, "requestId")));

    if (method_reads(method) ||
        !(text_is(json_word(params, "resourceType"), "Document") || may_show(page))) {
        chromium_send(go_on);
        return;
    }

    json_t *action = at_url("submit", json_word(request, "url"));
    json_object_set_new(action, "method", devtools_excerpt(method));
    record_navigation(page);
    add_step(page, action, go_on, 0);
}

static void on_dialog(struct page *page, const json_t *params)
{
    json_decref(take(&page->tab.dialog));
    if (json_object_get(params, "type"))
        page->tab.dialog = devtools_excerpt(json_word(params, "message"));
    if (page->tab.dialog && page->due)
        finish_step(page, NULL, "dialog");
}

static void on_aim(struct page *page, const json_t *found)
{
    json_t *action = STAILQ_FIRST(&page->queue)->action;

    if (*json_word(found, "field"))
        json_object_set_new(action, "field", devtools_excerpt(json_word(found, "field")));
    if (*json_word(found, "label") && strlen(json_word(found, "label")) <= LABEL_MAX)
        json_object_set(action, "label", json_object_get(found, "label"));
    if (json_is_true(json_object_get(found, "plain")))
        json_object_del(action, "password");
    page->due = page->aim_query = 0;
}

static void on_screenshot(struct page *page, const char *picture)
{
    if (page->aim_query) { /* so this is a late one, for an earlier step */
        page->shot = 0;
        return;
    }
    if (page->due && (*picture || STAILQ_FIRST(&page->queue)->tries == TRIES_MAX))
        finish_step(page, picture, "failed");
    page->shot = 0;
    page->due = 0;
}

static void open_page(const json_t *params)
{
    struct devtools_id session = devtools_id_of(params, "sessionId");
    struct devtools_id target = devtools_id_of(json_object_get(params, "targetInfo"), "targetId");

    if (!*session.text || !*target.text || page_count == PAGES_MAX)
        return;

    struct page *page = xalloc(sizeof *page);
    *page = (struct page){{session, target}};
    STAILQ_INIT(&page->queue);
    LIST_INSERT_HEAD(&pages, page, in_all);
    page_count++;
    chromium_ask(session.text, "Page.enable", NULL);
    /* A new window may have arrived before that takes effect. These two report the past. */
    page->frame_query = chromium_ask(session.text, "Page.getFrameTree", NULL);
    chromium_ask(session.text, "Page.setLifecycleEventsEnabled",
                 json_pack("{sb}", "enabled", true));
    /* For page_write.c, which wants no contents. */
    chromium_ask(session.text, "Network.enable",
                 json_pack("{si si si}", "maxTotalBufferSize", 1, "maxResourceBufferSize", 1,
                           "maxPostDataSize", 1));
    chromium_ask(session.text, "Fetch.enable",
                 json_pack("{s[{ss} {ss} {ss}]}", "patterns", "resourceType", "Document",
                           "resourceType", "XHR", "resourceType", "Fetch"));
}

static void close_page(struct page *page)
{
    while (!STAILQ_EMPTY(&page->queue))
        finish_step(page, NULL, "gone");
    record_missed_navigation(page);
    input_record_flush(&page->record, true);
    LIST_REMOVE(page, in_all);
    page_count--;
    json_decref(page->tab.dialog);
    free(page->tab.url);
    free(page->emptied_url);
    free(page);
}

static void on_page_message(struct page *page, const json_t *message)
{
    static const struct {
        const char *method;
        void (*on_message)(struct page *page, const json_t *params);
    } events[] = {
        {"Page.frameNavigated", on_navigation},       {"Page.lifecycleEvent", on_lifecycle_event},
        {"Page.navigatedWithinDocument", on_new_url}, {"Page.javascriptDialogOpening", on_dialog},
        {"Page.javascriptDialogClosed", on_dialog},   {"Fetch.requestPaused", on_request},
    };
    const json_t *result = json_object_get(message, "result");

    if (chromium_answers(message, page->frame_query)) {
        on_navigation(page, json_object_get(result, "frameTree"));
        page->frame_query = 0;
    }
    if (chromium_answers(message, page->aim_query))
        on_aim(page, json_object_get(json_object_get(result, "result"), "value"));
    if (chromium_answers(message, page->shot))
        on_screenshot(page, json_word(result, "data"));
    for (size_t i = 0; i < COUNT(events); i++)
        if (text_is(json_word(message, "method"), events[i].method))
            events[i].on_message(page, json_object_get(message, "params"));
    advance(page);
}

void pages_watch(void)
{
    chromium_ask(NULL, "Target.setAutoAttach",
                 json_pack("{sb sb sb s[{ss}]}", "autoAttach", true, "waitForDebuggerOnStart",
                           false, "flatten", true, "filter", "type", "page"));
}

void pages_on_message(const json_t *message, struct devtools_id session)
{
    const char *method = json_word(message, "method");
    const json_t *params = json_object_get(message, "params");
    struct page *page = find(*session.text ? session : devtools_id_of(params, "sessionId"));

    if (*session.text && page)
        on_page_message(page, message);
    else if (page && text_is(method, "Target.detachedFromTarget"))
        close_page(page);
    else if (!*session.text && text_is(method, "Target.attachedToTarget") &&
             text_is(json_word(json_object_get(params, "targetInfo"), "type"), "page"))
        open_page(params);
}

/* What agents send */

void pages_defer(json_t *command)
{
    if (!deferred) {
        deferred = json_array();
        deferred_due = frontend_deadline(SHOT_MS);
    }
    json_array_append_new(deferred, command);
}

int pages_pass(json_t *command, size_t size, struct devtools_id target)
{
    struct page *page = find(target);
    json_auto_t *action = devtools_action(command);
    bool leaves = devtools_leaves_page(command);

    if (!page && action)
        return fail("%s is refused: input must be sent to a page, where it can be recorded",
                    json_word(command, "method"));
    if (page && page->tab.dialog &&
        text_is(json_word(command, "method"), "Page.handleJavaScriptDialog"))
        json_object_set(action, "message", page->tab.dialog);
    if (input_record_has_characters(action)) /* until the page says otherwise */
        json_object_set_new(action, "password", json_true());
    if (page && (action || leaves)) {
        record_navigation(page);
        LIST_REMOVE(page, in_all);
        LIST_INSERT_HEAD(&pages, page, in_all);
    }
    if (page)
        add_step(page, json_incref(action), json_incref(command), size);
    else if (leaves && json_array_size(deferred) < PAGES_MAX && size < STEP_BYTES)
        pages_defer(json_incref(command));
    else
        chromium_send(json_incref(command));
    return 0;
}

/* A page with a dialog answers nothing, so no agent could attach to it to close that. */
void pages_dismiss_dialogs(void)
{
    struct page *page;

    LIST_FOREACH (page, &pages, in_all) {
        if (!page->tab.dialog)
            continue;
        add_step(page, json_pack("{ss sO}", "action", "dismiss", "message", page->tab.dialog),
                 chromium_command(page->tab.session.text, "Page.handleJavaScriptDialog",
                                  json_pack("{sb}", "accept", false)),
                 0);
        json_decref(take(&page->tab.dialog));
    }
}

int64_t pages_run_due(bool is_ending)
{
    int64_t next = 0, now = clock_ns();
    bool is_busy = false;
    struct page *page;

    LIST_FOREACH (page, &pages, in_all) {
        if (page->due && page->due <= now)
            finish_step(page, NULL, "late");
        if (is_ending || deferred || page->loaded <= now)
            record_navigation(page);
        advance(page);
        next = sooner(sooner(next, page->due), page->loading_url ? page->loaded : 0);
        next = sooner(next, input_record_flush(&page->record, is_ending));
        is_busy |= page->due || page->frame_query;
    }
    if (!is_busy || deferred_due <= now)
        send_deferred();
    return sooner(next, deferred ? deferred_due : 0);
}
