#include "supervisor/approvals/prompt.h"

#include "box/identity.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "record/request.h"

#include <ctype.h>
#include <sys/param.h>

/* Ends a sequence that the box has left open, and undoes what could hide or scramble text. */
#define TAKE_OVER \
    "\030\033\\\033[?2026l\033[0m\033(B\017\0337\033[r\0338\033[4l\033[?7h\033[?25h\033[>0u"
#define HAND_BACK "\033[0m\033[<u\r\n"
/* Not from the palette, which the box can change. */
#define PLAIN "\033[0;38;2;255;255;255;48;2;40;40;40m"
#define LOUD "\033[0;1;38;2;0;0;0;48;2;255;200;0m"
#define NEXT_LINE "\033[0m\033[J\r\n"

enum { FOR_A_TIME_S = 600, MISSES_MAX = 5, ACTION_LINES = 4, OWN_LINES = 6 + ACTION_LINES };

enum { ROWS_MIN = 8, COLUMNS_MIN = 40 };

static void print_cut(FILE *out, const char *style, const char *raw, size_t most, bool *cut)
{
    AUTO_FREE char *text = text_escape(raw);
    size_t length = strlen(text);

    if (length > most) {
        for (length = most - strlen("..."); (text[length] & 0xc0) == 0x80;)
            length--;
        *cut = true;
    }
    fprintf(out, "%s%.*s%s" NEXT_LINE, style, (int)length, text, text[length] ? "..." : "");
}

char *prompt_question(const json_t *request, unsigned *code)
{
    *code = 100 + arc4random_uniform(900);

    AUTO_FREE char *once =
        text_is(json_word(request, "cause"), "asked") ? xstrdup("") : xformat("%u once, ", *code);
    return xformat("Allow? Type %s%ut for 10 minutes, %ur for this run, or n:", once, *code, *code);
}

bool prompt_is_approval(const char *line, unsigned code, double *for_s)
{
    char *rest;
    bool has_code = strtoul(line, &rest, 10) == code;

    *for_s = !*rest ? FOR_ONCE : *rest == 't' ? FOR_A_TIME_S : FOR_THE_RUN;
    return has_code && (!*rest || text_is(rest, "t") || text_is(rest, "r"));
}

const char *prompt_denial(const char *line)
{
    size_t length = strcspn(line, " ");

    return length && length <= strlen("no") && strncasecmp(line, "no", length) == 0
               ? line + length + strspn(line + length, " ")
               : NULL;
}

static void ask_for_code(struct prompt *prompt)
{
    AUTO_FREE char *question =
        prompt_question(prompt->approvals->pending->question.fields, &prompt->code);
    AUTO_FREE char *text = xformat(LOUD "%s" PLAIN " ", question);

    memset(prompt->line, 0, sizeof prompt->line);
    terminal_show(prompt->terminal, text);
}

/* What matters most comes last, so that nothing can push it off the screen. */
static void show(struct prompt *prompt)
{
    json_auto_t *request = approvals_describe(prompt->approvals, prompt->approvals->pending);
    struct winsize size = terminal_size(prompt->terminal);
    size_t width = MAX(size.ws_col, COLUMNS_MIN),
           room = MAX(size.ws_row, OWN_LINES + 2) - OWN_LINES, length;
    AUTO_STRV struct strv details = {0};
    AUTO_FREE char *action = request_action(request), *text = NULL;
    FILE *out = allocated(open_memstream(&text, &length));
    bool cut = false;

    request_details(request, &details);
    fprintf(out, TAKE_OVER "\r\n" LOUD "motte: request %s: %s" NEXT_LINE, json_word(request, "id"),
            request_cause(request));
    for (size_t i = 0; i < MIN(details.count, room); i++)
        print_cut(out, PLAIN, details.items[i], width, &cut);
    print_cut(out, LOUD, action, ACTION_LINES * width, &cut);
    if (cut || details.count > room)
        fputs(PLAIN "NOT ALL OF IT FITS HERE; `motte requests` shows the rest" NEXT_LINE, out);
    fclose(out);
    terminal_show(prompt->terminal, text);
    ask_for_code(prompt);
}

/* A raw terminal does not go back to the margin after one of motte's lines. */
static void end_line(const struct prompt *prompt)
{
    if (prompt->terminal->exclusive && prompt->terminal->is_stream[STDERR_FILENO])
        terminal_show(prompt->terminal, "\r");
}

static void announce(struct prompt *prompt)
{
    for (size_t i = 0; i < prompt->approvals->count; i++) {
        const struct pending *pending = &prompt->approvals->pending[i];
        AUTO_FREE char *action = request_action(pending->question.fields);

        if (pending->number <= prompt->announced)
            continue;
        say("waiting for approval to %.200s; see `motte requests`, then `motte approve %s-%u`",
            action, prompt->approvals->run->id, pending->number);
        end_line(prompt);
    }
    prompt->announced = prompt->approvals->last_number;
}

void prompt_end(struct prompt *prompt)
{
    if (!prompt->number)
        return;
    terminal_show(prompt->terminal, HAND_BACK);
    terminal_hand_back(prompt->terminal);
    *prompt = (struct prompt){prompt->approvals, prompt->terminal,
                              .announced = prompt->approvals->last_number};
}

void prompt_show(struct prompt *prompt)
{
    const struct approvals *approvals = prompt->approvals;

    if (prompt->number && prompt->number != approvals_oldest(approvals)) {
        terminal_show(prompt->terminal, "(no longer waiting: see `motte log`)");
        prompt_end(prompt);
    }
    if (prompt->number || !approvals->count)
        return;
    /* In less room, what is to be allowed could scroll out of sight. */
    struct winsize size = terminal_size(prompt->terminal);
    if (size.ws_row < ROWS_MIN || size.ws_col < COLUMNS_MIN || !terminal_borrow(prompt->terminal)) {
        announce(prompt);
        return;
    }
    prompt->number = approvals->pending->number;
    show(prompt);
}

static int decide(struct prompt *prompt, enum reason answer, double for_s)
{
    unsigned number = prompt->number;
    AUTO_FREE char *why = xstrdup(prompt_denial(prompt->line) ?: "");

    prompt_end(prompt);

    int result = approvals_decide(
        prompt->approvals, number,
        (struct decision){answer, for_s, "terminal", .who = identity_of_caller(), .why = why});
    if (result > 0) {
        say_problem("%s", error_text());
        end_line(prompt);
    }
    return MIN(result, 0);
}

static int take_line(struct prompt *prompt)
{
    double for_s;

    if (prompt_is_approval(prompt->line, prompt->code, &for_s))
        return decide(prompt, REASON_NONE, for_s);
    if (prompt_denial(prompt->line) || ++prompt->misses == MISSES_MAX)
        return decide(prompt, REASON_REFUSED, 0);
    terminal_show(prompt->terminal, NEXT_LINE PLAIN "To approve, type the number shown." NEXT_LINE);
    ask_for_code(prompt);
    return 0;
}

static int on_keys(void *context, const struct pollfd *wait __attribute__((unused)))
{
    struct prompt *prompt = context;
    char keys[256];

    /* Earlier in this turn, the request may have gone or the terminal been handed back. */
    if (!prompt->number || prompt->number != approvals_oldest(prompt->approvals))
        return 0;

    ssize_t got = read(prompt->terminal->control, keys, sizeof keys);
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        prompt->terminal->hung_up = true;
        prompt_end(prompt);
    }
    /* An escape starts a report of the terminal's, or a key that means nothing here. */
    for (ssize_t i = 0; i < got && keys[i] != '\033'; i++) {
        size_t length = strlen(prompt->line);
        unsigned char key = (unsigned char)keys[i];
        bool is_reason = prompt_denial(prompt->line);

        if (keys[i] == '\r' || keys[i] == '\n')
            return take_line(prompt);
        if (keys[i] == CTRL('c'))
            return decide(prompt, REASON_REFUSED, 0);
        if ((keys[i] == '\177' || keys[i] == '\b') && length) {
            while (--length && (prompt->line[length] & 0xc0) == 0x80)
                prompt->line[length] = '\0';
            prompt->line[length] = '\0';
            terminal_show(prompt->terminal, "\b \b");
        } else if ((is_reason ? !iscntrl(key) : isalnum(key)) && length + 1 < sizeof prompt->line) {
            prompt->line[length] = (char)(is_reason ? key : tolower(key));
            terminal_show(prompt->terminal, prompt->line + length);
        }
    }
    return 0;
}

void prompt_watch(struct prompt *prompt, struct poller *poller)
{
    if (prompt->number)
        poller_add(poller, prompt->terminal->control, POLLIN, on_keys, prompt);
}
