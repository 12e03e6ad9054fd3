#include "frontends/browser/takeover.h"

#include "frontends/browser/chromium.h"
#include "frontends/browser/frontend.h"
#include "frontends/browser/page_write.h"
#include "frontends/browser/reattach.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/http/query.h"
#include "workspace/secrets/recognise.h"

enum { SAVE_MS = 1500, EMPTY_MS = 10 * 1000, REATTACH_MS = 15 * 1000, SUBMIT_MS = 3000 };
enum { LOAD_MS = 5000, QUIET_MS = 500, WRITES_MS = 2 * 60 * 1000 };
enum { SAVED_MAX = 4 << 20 };

#define FIELDS                                                                       \
    "const fields = () => [...document.querySelectorAll('input, textarea, select')]" \
    ".filter(it => !['hidden', 'file'].includes(it.type));"                          \
    "const label = it => [it.type, it.name].join();"

static const char save_script[] =
    "(keepsPasswords => {" FIELDS PAGE_IS_PASSWORD "return JSON.stringify([scrollX, scrollY, "
    "fields().filter(it => keepsPasswords || !isPassword(it))"
    ".map(it => [label(it), it.value, it.checked])])})";

/* What the first gave is only data to this one, whatever a page has made of it. */
static const char restore_script[] =
    "(saved => {" FIELDS "const [x, y, values] = JSON.parse(saved);"
    "const restore = () => { for (const it of fields()) {"
    "  const at = values.findIndex(each => each[0] == label(it));"
    "  if (at < 0) continue;"
    "  const [[, value, checked]] = values.splice(at, 1);"
    "  const key = ['checkbox', 'radio'].includes(it.type) ? 'checked' : 'value';"
    "  const wanted = key == 'value' ? value : checked;"
    "  if (it[key] == wanted) continue;"
    "  Object.getOwnPropertyDescriptor(Object.getPrototypeOf(it), key).set.call(it, wanted);"
    "  it.dispatchEvent(new Event('input', {bubbles: true}));"
    "}};"
    "restore(); scrollTo(x, y); setTimeout(restore, 1000)})";

/* Replacing a history entry drops the form that led to it, which a reload would send again. */
static const char clear_script[] = "(function clear(view) { try {"
                                   "  view.performance.clearResourceTimings();"
                                   "  view.history.replaceState(view.history.state, '')"
                                   "} catch {} for (let i = 0; i < view.length; i++) clear(view[i])"
                                   "})(window); location.protocol != 'chrome-error:'";

/* If the person has typed, CLEARING leads through SETTLING to SAVING, and comes a second time. */
static enum phase {
    SHARED,
    SAVING,
    EMPTYING,
    PURGING,
    PRIVATE,
    CLEARING,
    SETTLING,
    REATTACHING
} phase;
static bool is_wanted, has_navigated, has_typed, was_writing;
static int64_t writes_from, writes_until; /* a script's write since the first delays a reload */
static int64_t due;

/*
 * By target: the `url` to return to, its `fields`, and whether it is `loading`; the id of the
 * command that is `awaited`; and the loaders that were `expected` and `seen`, which are the same
 * once the tab is empty.
 */
static json_t *tabs;

bool takeover_admits_person(void)
{
    return phase == PRIVATE;
}

bool takeover_admits_agents(void)
{
    return phase == SHARED;
}

static void enter(enum phase next, int64_t ms)
{
    phase = next;
    due = ms ? frontend_deadline(ms) : 0;
}

static json_t *state_of(const struct tab *tab)
{
    return json_object_get(tabs, tab->target.text);
}

static void await(const struct tab *tab, int id)
{
    json_object_set_new(state_of(tab), "awaited", json_integer(id));
}

static int evaluate(const struct tab *tab, const char *script)
{
    return chromium_ask(tab->session.text, "Runtime.evaluate",
                        json_pack("{ss sb}", "expression", script, "silent", true));
}

static int navigate(const struct tab *tab, const char *url)
{
    return chromium_ask(tab->session.text, "Page.navigate", json_pack("{ss}", "url", url));
}

static bool has_all_replies(void)
{
    for (const struct tab *tab = NULL; (tab = pages_next(tab));)
        if (json_object_get(state_of(tab), "awaited"))
            return false;
    return true;
}

static void begin_afresh(void)
{
    json_decref(tabs);
    tabs = json_object();
    pages_dismiss_dialogs();
    for (const struct tab *tab = NULL; (tab = pages_next(tab));)
        json_object_set_new(tabs, tab->target.text, json_pack("{ss*}", "url", tab->url));
}

/* An agent may have answered a request for a script itself, and that may still be in memory. */
static void disable_cache(const struct tab *tab, bool is_disabled)
{
    chromium_ask(tab->session.text, "Network.setCacheDisabled",
                 json_pack("{sb}", "cacheDisabled", is_disabled));
}

static void save(void)
{
    AUTO_FREE char *script = xformat("%s(%d)", save_script, !has_typed);

    begin_afresh();
    for (const struct tab *tab = NULL; (tab = pages_next(tab));) {
        disable_cache(tab, true);
        await(tab, evaluate(tab, script));
    }
    enter(SAVING, SAVE_MS);
}

static void empty(void)
{
    for (const struct tab *tab = NULL; (tab = pages_next(tab));)
        await(tab, navigate(tab, "about:blank"));
    enter(EMPTYING, EMPTY_MS);
}

static bool is_empty(const struct tab *tab)
{
    const json_t *state = state_of(tab);

    return *json_word(state, "expected") &&
           text_is(json_word(state, "expected"), json_word(state, "seen"));
}

/* A tab that has opened meanwhile, or that resists, is closed. */
static bool are_all_empty(bool is_late)
{
    bool are_empty = true;

    for (const struct tab *tab = NULL; (tab = pages_next(tab));) {
        if (is_empty(tab))
            continue;
        are_empty = false;
        if (state_of(tab) && !is_late)
            continue;
        json_object_set_new(tabs, tab->target.text, json_object());
        chromium_ask(NULL, "Target.closeTarget", json_pack("{ss}", "targetId", tab->target.text));
    }
    if (is_late)
        enter(EMPTYING, EMPTY_MS);
    return are_empty;
}

/*
 * A service worker outlives every document, and the agent may have supplied its script. A cached
 * reply may repeat what the person has typed.
 */
static void purge(void)
{
    for (const struct tab *tab = NULL; (tab = pages_next(tab));) {
        if (has_typed)
            chromium_ask(tab->session.text, "Network.clearBrowserCache", NULL);
        await(tab, chromium_ask(tab->session.text, "Storage.clearDataForOrigin",
                                json_pack("{ss ss}", "origin", "*", "storageTypes",
                                          "service_workers,cache_storage")));
    }
    enter(PURGING, 0);
}

static bool has_password_in_query(const char *url)
{
    AUTO_FREE char *located = xstrndup(url, strcspn(url, "#"));
    AUTO_QUERY_PAIRS struct query_pairs pairs =
        query_decode(text_after(strchrnul(located, '?'), "?") ?: "");

    FOREACH (pair, &pairs)
        if (key_kind_of(pair->name, strlen(pair->name)) == KEY_PASSWORD)
            return true;
    return false;
}

/* Any other kind of URL has contents that an agent may have written. */
static void reload(void)
{
    for (const struct tab *tab = NULL; (tab = pages_next(tab));) {
        const char *left = json_word(state_of(tab), "url");
        AUTO_FREE char *url =
            xstrndup(left, strcspn(left, has_typed && has_password_in_query(left) ? "?" : ""));

        if (!text_after(url, "http://") && !text_after(url, "https://"))
            continue;
        navigate(tab, url);
        json_object_set_new(state_of(tab), "loading", json_true());
    }
    if (pages_next(NULL))
        chromium_ask(pages_next(NULL)->session.text, "Page.bringToFront", NULL);
    has_typed = false;
    enter(PRIVATE, LOAD_MS);
}

static bool is_loading(void)
{
    for (const struct tab *tab = NULL; (tab = pages_next(tab));)
        if (json_object_get(state_of(tab), "loading"))
            return true;
    return false;
}

/* It has no deadline: a page that does not answer is not given to an agent. */
static void clear(void)
{
    begin_afresh();
    for (const struct tab *tab = NULL; (tab = pages_next(tab));) {
        chromium_ask(tab->session.text, "Page.resetNavigationHistory", NULL);
        chromium_ask(tab->session.text, "Log.clear", NULL);
        disable_cache(tab, false);
        chromium_ask(tab->session.text, "Runtime.discardConsoleEntries", NULL);
        await(tab, evaluate(tab, clear_script));
    }
    has_navigated = false;
    enter(CLEARING, 0);
}

/* A form that the person has just sent may not have reached the browser's process yet. */
static bool is_settled(void)
{
    for (const struct tab *tab = NULL; (tab = pages_next(tab));)
        if (!state_of(tab) ||
            page_writes_since(tab->target, clock_ns() - (int64_t)SUBMIT_MS * NS_PER_MS) ==
                WRITE_PAGE)
            return false;
    return !has_navigated;
}

/* A reload would cut off a login that a script has sent, and that may still need approval. */
static bool is_writing(void)
{
    for (const struct tab *tab = NULL; (tab = pages_next(tab));)
        if (clock_ns() < writes_until && page_writes_since(tab->target, writes_from) > WRITE_BEACON)
            return true;
    return false;
}

static void restore_fields(const struct tab *tab, json_t *state)
{
    AUTO_FREE char *saved = json_dumps(json_object_get(state, "fields"), JSON_ENCODE_ANY);
    AUTO_FREE char *script = saved ? xformat("%s(%s)", restore_script, saved) : NULL;

    if (script && text_is(tab->url, json_word(state, "url")))
        evaluate(tab, script);
    json_object_del(state, "fields");
    json_object_del(state, "loading");
}

void takeover_on_message(const struct tab *tab, const json_t *message)
{
    const char *method = json_word(message, "method");
    const json_t *params = json_object_get(message, "params");
    const json_t *result = json_object_get(message, "result");
    const json_t *frame = json_object_get(params, "frame");
    json_t *state = state_of(tab);

    if (phase == SHARED || phase == REATTACHING)
        return;
    if (phase != PRIVATE && text_is(method, "Page.javascriptDialogOpening"))
        chromium_ask(
            tab->session.text, "Page.handleJavaScriptDialog",
            json_pack("{sb}", "accept", text_is(json_word(params, "type"), "beforeunload")));
    if (text_is(method, "Page.frameNavigated") && !json_object_get(frame, "parentId")) {
        json_object_set(state, "seen", json_object_get(frame, "loaderId"));
        has_navigated = true;
        writes_from = clock_ns();
    }
    if (phase == PRIVATE && text_is(method, "Page.loadEventFired") && tab->url &&
        !text_is(tab->url, "about:blank"))
        restore_fields(tab, state);
    if (!chromium_answers(message, (int)json_integer_value(json_object_get(state, "awaited"))))
        return;

    json_t *value = json_object_get(json_object_get(result, "result"), "value");
    json_object_del(state, "awaited");
    json_object_set(state, "expected", json_object_get(result, "loaderId"));
    if (json_is_string(value) && json_string_length(value) < SAVED_MAX)
        json_object_set(state, "fields", value);
    if (phase == CLEARING && json_object_get(result, "result") &&
        !json_is_true(value)) { /* it could not be cleared */
        await(tab, navigate(tab, "about:blank"));
        has_navigated = true;
    }
}

void takeover_note_typing(void)
{
    has_typed = true;
    writes_from = clock_ns();
}

void takeover_set(bool wanted)
{
    is_wanted = wanted;
    writes_until = frontend_deadline(WRITES_MS);
    if (wanted && (phase == SHARED || phase == REATTACHING)) {
        reattach_detach_all();
        pages_set_private(true);
        save();
    } else if (wanted && (phase == CLEARING || phase == SETTLING))
        enter(PRIVATE, 0);
}

int64_t takeover_run_due(void)
{
    bool is_late = due && due <= clock_ns();

    if (phase == PRIVATE && is_late)
        due = 0;
    if (phase == SETTLING && is_late) {
        (was_writing || is_writing() || !is_settled() ? clear : save)();
        is_late = false;
    }
    if (phase == SAVING && (is_late || has_all_replies())) {
        empty();
        is_late = false;
    }
    if (phase == EMPTYING && are_all_empty(is_late))
        purge();
    if (phase == PURGING && has_all_replies())
        reload();
    if ((phase == PRIVATE && !is_wanted && (!due || !is_loading())) ||
        (phase == CLEARING && has_all_replies() && !is_settled()))
        clear();
    if (phase == CLEARING && has_all_replies() && has_typed) {
        was_writing = is_writing();
        enter(SETTLING, QUIET_MS);
    }
    if (phase == CLEARING && has_all_replies()) {
        pages_set_private(false);
        reattach_begin();
        enter(REATTACHING, REATTACH_MS);
        is_late = false;
    }
    if (phase == REATTACHING && (is_late || reattach_is_answered())) {
        reattach_finish();
        enter(SHARED, 0);
    }
    return due;
}
