#include "frontends/browser/page_write.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/net/meaning.h"
#include "record/recorded.h"

#include <sys/param.h>

enum { WRITES_MAX = 256, URL_MAX = 8192 };

/* A new one takes the place of the oldest. */
static struct write_entry {
    struct page_write write;
    char *url; /* from its host to the end of its path */
} entries[WRITES_MAX];
static size_t next_entry;

static void add(const struct tab *tab, enum page_write_kind kind, const char *id, const char *url)
{
    struct write_entry *entry = &entries[next_entry++ % WRITES_MAX];
    const char *host = text_after(strchrnul(url, ':'), "://") ?: "";

    free(entry->url);
    *entry = (struct write_entry){{kind, tab->target, .began = clock_ns()},
                                  xstrndup(host, MIN(strcspn(host, "?#"), URL_MAX))};
    snprintf(entry->write.id, sizeof entry->write.id, "%s", id);
}

static void remove_id(const struct tab *tab, const char *id)
{
    for (struct write_entry *entry = entries; entry < entries + WRITES_MAX; entry++)
        if (entry->write.kind && text_is(entry->write.id, id) &&
            text_is(entry->write.target.text, tab->target.text))
            entry->write.kind = WRITE_NONE;
}

static void on_request(const struct tab *tab, const json_t *params, bool is_top)
{
    const json_t *request = json_object_get(params, "request");
    const char *type = json_word(params, "type"), *id = json_word(params, "requestId");
    bool is_page = is_top && text_is(type, "Document");

    remove_id(tab, id); /* if this is a redirect */
    if (is_page)
        remove_id(tab, "");
    if (!method_reads(json_word(request, "method")))
        add(tab,
            is_page                 ? WRITE_PAGE
            : text_is(type, "Ping") ? WRITE_BEACON
                                    : WRITE_SCRIPT,
            id, json_word(request, "url"));
}

void page_writes_on_event(const struct tab *tab, const json_t *message)
{
    static const char *const endings[] = {"Network.responseReceived", "Network.loadingFailed",
                                          "Network.webSocketHandshakeResponseReceived",
                                          "Network.webSocketClosed"};
    const char *method = json_word(message, "method");
    const json_t *params = json_object_get(message, "params");
    bool is_top = text_is(json_word(params, "frameId"), tab->target.text);

    if (text_is(method, "Network.requestWillBeSent"))
        on_request(tab, params, is_top);
    else if (text_is(method, "Network.webSocketCreated"))
        add(tab, WRITE_SCRIPT, json_word(params, "requestId"), json_word(params, "url"));
    else if (text_is(method, "Page.frameRequestedNavigation") && is_top &&
             text_is(json_word(params, "reason"), "formSubmissionPost") &&
             text_is(json_word(params, "disposition"), "currentTab"))
        add(tab, WRITE_PAGE, "", ""); /* until the browser has made its request */
    for (size_t i = 0; i < COUNT(endings); i++)
        if (text_is(method, endings[i]))
            remove_id(tab, json_word(params, "requestId"));
}

enum page_write_kind page_writes_since(struct devtools_id target, int64_t since)
{
    enum page_write_kind kind = WRITE_NONE;

    for (const struct write_entry *entry = entries; entry < entries + WRITES_MAX; entry++)
        if (entry->write.began >= since && text_is(entry->write.target.text, target.text))
            kind = MAX(kind, entry->write.kind);
    return kind;
}

struct page_write page_writes_match(const char *host, const char *path)
{
    struct page_write match = {WRITE_NONE};
    bool is_exact = false;

    for (size_t i = 0; i < WRITES_MAX; i++) {
        const struct write_entry *entry = &entries[(next_entry + i) % WRITES_MAX];
        const char *rest = entry->write.kind ? text_after(entry->url, host) : NULL;

        if (!rest || (*rest != ':' && *rest != '/') || !pages_find(entry->write.target))
            continue;

        bool has_path = text_is(strchrnul(rest, '/'), path);
        if (has_path || (!is_exact && recorded_is_redacted(path)))
            match = entry->write;
        is_exact |= has_path;
    }
    return match;
}
