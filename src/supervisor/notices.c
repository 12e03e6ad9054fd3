#include "supervisor/notices.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#include <stdarg.h>
#include <sys/param.h>

enum { BURST = 16, REPEAT_S = 600, LENGTH_MAX = 400, REPEATED_MAX = 10 };

static const int64_t shown_ns = (int64_t)STATUS_LINE_SHOWN_MS * NS_PER_MS;

/* A process supervises one run. */
static struct {
    pid_t owner; /* or 0 */
    struct record *record;
    struct terminal *terminal;
    bool is_long_lived;
    int64_t started_ns;
    int64_t busy_ns; /* until when the notices so far would fill the status line */
    json_t *last_ns; /* by text */
    struct strv warnings, to_repeat;
    uint64_t omitted;
} notices;

void notices_begin(struct record *record, struct terminal *terminal, bool is_long_lived)
{
    notices = (typeof(notices)){getpid(),      record,     terminal,
                                is_long_lived, clock_ns(), .last_ns = allocated(json_object())};
    notices.warnings = say_take_history();
}

static bool admit(const char *text, int burst)
{
    const json_t *last = json_object_get(notices.last_ns, text);
    int64_t now = clock_ns();

    if (last && now - json_integer_value(last) < (int64_t)REPEAT_S * NS_PER_S)
        return false;
    if (notices.busy_ns - now > (burst - 1) * shown_ns) {
        notices.omitted++;
        return false;
    }
    notices.busy_ns = MAX(notices.busy_ns, now) + shown_ns;
    json_object_set_new_nocheck(notices.last_ns, text, json_integer(now));
    return true;
}

/* A raw terminal does not go back to the margin by itself. */
static void print(const char *text)
{
    say("%s", text);
    if (notices.terminal->exclusive && notices.terminal->is_stream[STDERR_FILENO])
        terminal_show(notices.terminal, "\r");
}

static void give(const char *raw, bool is_early)
{
    AUTO_FREE char *text = record_hide_secrets(notices.record, raw);
    struct terminal *terminal = notices.terminal;

    text[strnlen(text, LENGTH_MAX)] = '\0';
    if (!admit(text, is_early ? BURST / 2 : BURST))
        return;
    /* If the record cannot be written, the next event ends the run. */
    (void)record_add(notices.record, SOURCE_SUPERVISOR, "notice",
                     json_pack("{so}", "text", json_bytes(text)));
    if (say_is_quiet())
        return;
    if (terminal->has_status_line)
        status_line_add(&terminal->status_line, text);
    else if (!is_early || terminal->is_stream[STDERR_FILENO])
        print(text);
    if (!is_early && (terminal_is_used(terminal) || notices.is_long_lived))
        strv_add_once(&notices.to_repeat, text);
}

PRINTF(2, 0) static void format_and_give(bool is_early, const char *format, va_list arguments)
{
    char *text;

    if (vasprintf(&text, format, arguments) < 0)
        return;
    if (notices.owner == getpid())
        give(text, is_early);
    else if (!is_early)
        say("%s", text);
    free(text);
}

void notice(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    format_and_give(false, format, arguments);
    va_end(arguments);
}

void notice_early(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    format_and_give(true, format, arguments);
    va_end(arguments);
}

void notices_follow_screen(void)
{
    if (!notices.warnings.count || !notices.terminal->status_line.screen.was_wiped)
        return;
    if (clock_ns() - notices.started_ns < shown_ns)
        STRV_FOREACH (warning, &notices.warnings)
            notice("%s", warning);
    strv_free(&notices.warnings);
}

static void repeat(const struct strv *texts)
{
    size_t first = texts->count > REPEATED_MAX ? texts->count - REPEATED_MAX : 0;

    if (texts->count)
        say("notices from during the run:");
    if (first)
        say_detail("%zu earlier, which `motte log --notices` shows", first);
    for (size_t i = first; i < texts->count; i++)
        say_detail("%s", texts->items[i]);
    if (texts->count && notices.omitted)
        say_detail("and %ju more that came too fast", (uintmax_t)notices.omitted);
}

int notices_end(void)
{
    if (!notices.owner)
        return 0;
    notices_follow_screen();
    repeat(&notices.to_repeat);
    notices.owner = 0;
    json_decref(take(&notices.last_ns));
    strv_free(&notices.warnings);
    strv_free(&notices.to_repeat);
    return notices.omitted ? record_add(notices.record, SOURCE_SUPERVISOR, "notice",
                                        json_pack("{sI}", "omitted", (json_int_t)notices.omitted))
                           : 0;
}
