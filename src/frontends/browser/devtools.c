#include "frontends/browser/devtools.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <sys/param.h>

#define SESSION_LEAD ",\"sessionId\":\""

enum { ESCAPE_BYTES = 6, METHOD_MAX = 100, EXCERPT_MAX = 2048, STEM_MAX = 200, ENDING_MAX = 16 };
enum { TYPED_MAX = 64 << 10 };
enum { ALT = 1, CONTROL = 2, META = 4, SHIFT = 8 };

static bool is_surrogate(struct span text, size_t at, const char *digits)
{
    return at + ESCAPE_BYTES <= text.length && strncasecmp(text.data + at, "\\ud", 3) == 0 &&
           text.data[at + 3] && strchr(digits, text.data[at + 3]);
}

/* JavaScript's strings may hold half of a pair, which jansson refuses. */
static void replace_lone_surrogates(struct span text)
{
    static const char high[] = "89abAB", low[] = "cdefCDEF";

    for (size_t at = 0; at < text.length; at += text.data[at] == '\\' ? 2 : 1)
        if (text.data[at] != '\\')
            continue;
        else if (is_surrogate(text, at, high) && is_surrogate(text, at + ESCAPE_BYTES, low))
            at += ESCAPE_BYTES;
        else if (is_surrogate(text, at, high) || is_surrogate(text, at, low))
            memcpy(text.data + at + 2, (char[]){'f', 'f', 'f', 'd'}, 4);
}

json_t *devtools_parse(struct span text)
{
    json_error_t error;

    replace_lone_surrogates(text);

    json_t *message =
        json_loadb(text.data, text.length, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
    if (json_is_object(message))
        return message;
    (void)fail("a message must be a JSON object%s%s", message ? "" : ": ",
               message ? "" : error.text);
    json_decref(message);
    return NULL;
}

static struct devtools_id id_from(const char *text, size_t length)
{
    struct devtools_id id = {""};

    if (length < sizeof id.text && strspn(text, "0123456789ABCDEFabcdef-") == length)
        memcpy(id.text, text, length);
    return id;
}

struct devtools_id devtools_id_of(const json_t *object, const char *key)
{
    return id_from(json_word(object, key), json_string_length(json_object_get(object, key)));
}

bool devtools_is_event(struct span text, const char *start_of_method)
{
    AUTO_FREE char *start = xformat("{\"method\":\"%s", start_of_method);

    return text.length > strlen(start) && memcmp(text.data, start, strlen(start)) == 0;
}

struct devtools_id devtools_session(struct span text)
{
    size_t tail = MIN(text.length, sizeof SESSION_LEAD + sizeof(struct devtools_id));
    const char *end = text.data + text.length;
    const char *id = memmem(end - tail, tail, SESSION_LEAD, strlen(SESSION_LEAD));

    if (!id || end - (id += strlen(SESSION_LEAD)) < 2 || memcmp(end - 2, "\"}", 2) != 0)
        return (struct devtools_id){""};
    return id_from(id, (size_t)(end - 2 - id));
}

struct span devtools_drop_session(struct span text)
{
    size_t length = strlen(devtools_session(text).text);

    if (length) {
        text.length -= strlen(SESSION_LEAD) + length + 1;
        text.data[text.length - 1] = '}';
    }
    return text;
}

bool devtools_is_reply(struct span text, int *id)
{
    char start[32] = "";

    memcpy(start, text.data, MIN(text.length, sizeof start - 1));

    const char *number = text_after(start, "{\"id\":");
    *id = number ? (int)strtol(number, NULL, 10) : 0;
    return number;
}

int devtools_check_form(const json_t *command)
{
    const json_t *id = json_object_get(command, "id"), *params = json_object_get(command, "params");
    const json_t *session = json_object_get(command, "sessionId");
    const char *method = json_word(command, "method");
    double number = json_number_value(id);

    if (!json_is_number(id) || number < INT32_MIN || number > INT32_MAX || number != (int)number)
        return fail("a command needs an `id` that is a whole number");
    if (!strchr(method, '.') || strlen(method) > METHOD_MAX ||
        strlen(method) != json_string_length(json_object_get(command, "method")))
        return fail("a command needs a `method`, such as Page.navigate");
    if (params && !json_is_object(params) && !json_is_null(params))
        return fail("`params` must be an object");
    return session && !json_is_string(session) ? fail("`sessionId` must be a string") : 0;
}

/* Whether `words`, which begins and ends with a space, has the first `length` bytes of `word`. */
static bool is_among(const char *word, size_t length, const char *words)
{
    AUTO_FREE char *spaced = xformat(" %.*s ", (int)length, word);

    return !memchr(word, ' ', length) && strstr(words, spaced);
}

static bool is_one_of(const char *word, const char *words)
{
    return is_among(word, strlen(word), words);
}

/* Of about:, only these two are not another name for one of Chromium's own pages. */
static bool is_of_the_web(const char *url)
{
    static const char *const starts[] = {"http://", "https://", "data:", "blob:http"};

    for (size_t i = 0; i < COUNT(starts); i++)
        if (strncasecmp(url, starts[i], strlen(starts[i])) == 0)
            return true;
    return is_among(url, strcspn(url, "?#"), " about:blank about:srcdoc ");
}

static const char domains[] =
    " Accessibility Animation Audits Browser CacheStorage Console CSS Debugger DeviceOrientation "
    "DOM DOMDebugger DOMSnapshot DOMStorage Emulation EventBreakpoints Fetch HeapProfiler "
    "IndexedDB Input Inspector IO LayerTree Log Media Network Overlay Page Performance "
    "PerformanceTimeline Preload Profiler Runtime Schema Security ServiceWorker Storage Target "
    "Tracing WebAudio WebAuthn WebMCP ";

static const struct {
    const char *methods, *reason;
} refusals[] = {
    {" Target.sendMessageToTarget ", "its commands would bypass inspection; attach with `flatten`"},
    {" Target.exposeDevToolsProtocol Target.openDevTools Target.setRemoteLocations ",
     "it opens another channel to the browser"},
    {" Browser.executeBrowserCommand Browser.addPrivacySandboxEnrollmentOverride ",
     "it operates the browser's own controls"},
    {" DOM.setFileInputFiles DOM.getFileInfo ", "it reads the files of the box"},
};

static bool has_odd_url(const char *method, const json_t *params)
{
    const json_t *url = json_object_get(params, "url");

    return json_string_length(url) && !is_of_the_web(json_string_value(url)) &&
           is_one_of(method, " Page.navigate Target.createTarget Network.loadNetworkResource "
                             "Fetch.continueRequest Network.continueInterceptedRequest ");
}

int devtools_check_reach(const json_t *command)
{
    const char *method = json_word(command, "method");
    const json_t *params = json_object_get(command, "params");

    if (!is_among(method, strcspn(method, "."), domains))
        return fail("%s is refused: only protocol domains for web pages are allowed", method);
    for (size_t i = 0; i < COUNT(refusals); i++)
        if (is_one_of(method, refusals[i].methods))
            return fail("%s is refused: %s", method, refusals[i].reason);
    if (text_after(method, "Input.") &&
        json_array_size(json_object_get(json_object_get(params, "data"), "files")))
        return fail("%s is refused: it reads the files of the box", method);
    if (has_odd_url(method, params))
        return fail("%s is refused: the browser opens only http, https, data and blob URLs",
                    method);
    return 0;
}

json_t *devtools_excerpt(const char *text)
{
    AUTO_FREE char *start = xstrndup(text, EXCERPT_MAX);

    return json_bytes(start);
}

static json_t *at_point(const char *verb, const json_t *place)
{
    return json_pack("{ss s[ff]}", "action", verb, "point",
                     json_number_value(json_object_get(place, "x")),
                     json_number_value(json_object_get(place, "y")));
}

/* More than an excerpt, since a secret is recognised only if all of it is there. */
static json_t *typing(const char *text)
{
    AUTO_FREE char *start = xstrndup(text, TYPED_MAX);

    return json_pack("{ss so}", "action", "type", "text", json_bytes(start));
}

static json_t *mouse_action(const json_t *params)
{
    static const char *const verbs[][2] = {
        {"mousePressed", "click"}, {"mouseReleased", "drag"}, {"mouseWheel", "scroll"}};

    for (size_t i = 0; i < COUNT(verbs); i++)
        if (text_is(json_word(params, "type"), verbs[i][0]))
            return at_point(verbs[i][1], params);
    return NULL;
}

static json_t *key_action(const json_t *params)
{
    const char *text = json_word(params, "text");
    const char *key = *json_word(params, "key") ? json_word(params, "key") : text;
    int held = (int)MIN(MAX(json_number_value(json_object_get(params, "modifiers")), 0), UINT8_MAX);

    if (text_is(json_word(params, "type"), "keyUp") ||
        (!*text && is_one_of(key, " Alt Control Meta Shift ")))
        return NULL;
    if ((unsigned char)*text >= ' ' && !(held & ~SHIFT))
        return typing(text);

    AUTO_FREE char *name =
        xformat("%s%s%s%s%s", held & CONTROL ? "Control+" : "", held & ALT ? "Alt+" : "",
                held & META ? "Meta+" : "", held & SHIFT ? "Shift+" : "", key);
    return json_pack("{ss so}", "action", "key", "key", devtools_excerpt(name));
}

json_t *devtools_action(const json_t *command)
{
    const char *method = json_word(command, "method"), *input = text_after(method, "Input.");
    const json_t *params = json_object_get(command, "params");
    const char *type = json_word(params, "type");

    if (text_is(method, "Page.handleJavaScriptDialog"))
        return json_pack("{ss}", "action",
                         json_is_true(json_object_get(params, "accept")) ? "accept" : "dismiss");
    if (!input || is_one_of(input, " setInterceptDrags setIgnoreInputEvents cancelDragging "))
        return NULL;
    if (is_one_of(input, " dispatchMouseEvent emulateTouchFromMouseEvent "))
        return mouse_action(params);
    if (text_is(input, "dispatchKeyEvent"))
        return key_action(params);
    if (is_one_of(input, " insertText imeSetComposition "))
        return typing(json_word(params, "text"));
    if (text_is(input, "dispatchTouchEvent"))
        return text_is(type, "touchStart")
                   ? at_point("tap", json_array_get(json_object_get(params, "touchPoints"), 0))
                   : NULL;
    if (text_is(input, "dispatchDragEvent"))
        return text_is(type, "drop") ? at_point("drag", params) : NULL;
    return at_point("gesture", params);
}

bool devtools_leaves_page(const json_t *command)
{
    return is_one_of(json_word(command, "method"),
                     " Page.navigate Page.reload Page.navigateToHistoryEntry Page.close "
                     "Target.closeTarget Target.disposeBrowserContext Browser.close ");
}

enum devtools_kind devtools_kind(const json_t *command)
{
    const char *method = json_word(command, "method");
    const json_t *params = json_object_get(command, "params");
    const char *type = json_word(params, "type");

    if (text_is(method, "Runtime.evaluate") && json_object_get(params, "contextId") &&
        !json_is_true(json_object_get(params, "returnByValue")))
        return DEVTOOLS_HELPER;
    if (is_one_of(method, " Runtime.evaluate Runtime.callFunctionOn "))
        return DEVTOOLS_SCRIPT;
    if (text_after(method, "Input."))
        return is_one_of(type, " mouseReleased touchEnd ") ||
                       (text_is(type, "keyDown") && text_is(json_word(params, "key"), "Enter"))
                   ? DEVTOOLS_ACTIVATION
                   : DEVTOOLS_INPUT;
    if (text_after(method, "DOM.") || text_after(method, "Accessibility.") ||
        is_one_of(method, " Page.captureScreenshot Page.getLayoutMetrics Page.printToPDF "))
        return DEVTOOLS_READING;
    return devtools_leaves_page(command) ? DEVTOOLS_NAVIGATION : DEVTOOLS_OTHER;
}

bool devtools_only_releases(const json_t *command)
{
    return is_one_of(json_word(command, "method"),
                     " Input.dispatchMouseEvent Input.dispatchKeyEvent ") &&
           is_one_of(json_word(json_object_get(command, "params"), "type"),
                     " mouseReleased keyUp ");
}

bool devtools_configures(const char *method)
{
    return is_one_of(strchrnul(method, '.'), " .enable .disable ") ||
           text_after(method, "Emulation.") ||
           is_one_of(method,
                     " Browser.grantPermissions Browser.resetPermissions "
                     "Browser.setDownloadBehavior Network.emulateNetworkConditions "
                     "Network.setBlockedURLs Network.setBypassServiceWorker "
                     "Network.setCacheDisabled Network.setExtraHTTPHeaders "
                     "Network.setUserAgentOverride Page.addScriptToEvaluateOnNewDocument "
                     "Page.removeScriptToEvaluateOnNewDocument Page.setBypassCSP "
                     "Page.setFontFamilies Page.setInterceptFileChooserDialog "
                     "Page.setLifecycleEventsEnabled Runtime.addBinding Runtime.removeBinding "
                     "Security.setIgnoreCertificateErrors Target.setAutoAttach "
                     "Target.setDiscoverTargets ");
}

bool devtools_looks_for_element(const json_t *command)
{
    AUTO_FREE char *text = allocated(json_dumps(command, JSON_COMPACT));

    return strstr(text, ".querySelectorAll(") && strstr(text, "injected");
}

bool devtools_is_of_locator(const json_t *command)
{
    const char *script = json_word(json_object_get(command, "params"), "functionDeclaration");
    const char *source = strstr(script, "//# sourceURL=pptr:");

    return source && strstr(source, "locators.js");
}

json_t *devtools_error(int id, int code, const char *words)
{
    return json_pack("{si s{si so}}", "id", id, "error", "code", code, "message",
                     json_bytes(words));
}

json_t *devtools_exception(const char *words)
{
    AUTO_FREE char *description = xformat("Error: %s", words);
    json_auto_t *error = json_pack("{ss ss ss so}", "type", "object", "subtype", "error",
                                   "className", "Error", "description", json_bytes(description));

    return json_pack("{sO s{si ss si si sO}}", "result", error, "exceptionDetails", "exceptionId",
                     0, "text", "Uncaught", "lineNumber", 0, "columnNumber", 0, "exception", error);
}

char *download_name(const char *suggested, unsigned number)
{
    AUTO_FREE char *name = xstrdup(*suggested ? suggested : "download");
    size_t length = strlen(name);
    uint32_t code;

    for (size_t at = 0, size; at < length; at += size ?: 1) {
        size = text_decode(name + at, length - at, &code);
        if (!size || code < ' ' || code == '/' || code == '\\' || code == 0x7f)
            name[at] = '_';
    }
    if (*name == '.' || *name == '-') /* neither hidden nor an option */
        *name = '_';

    const char *dot = strrchr(name, '.'), *ending = dot && strlen(dot) <= ENDING_MAX ? dot : "";
    size_t stem = MIN(length - strlen(ending), STEM_MAX);
    while ((name[stem] & 0xc0) == 0x80) /* not in the middle of a character */
        stem--;
    return number ? xformat("%.*s (%u)%s", (int)stem, name, number, ending)
                  : xformat("%.*s%s", (int)stem, name, ending);
}
