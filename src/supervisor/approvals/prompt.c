#include "supervisor/approvals/prompt.h"

#include "lib/base/alloc.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "record/request.h"
#include "supervisor/session.h"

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

enum { ROWS_LEAST = 8, COLUMNS_LEAST = 40 };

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

bool prompt_is_yes(const char *line, unsigned code, double *for_s)
{
    char *rest;
    bool has_code = strtoul(line, &rest, 10) == code;

    *for_s = !*rest ? FOR_ONCE : *rest == 't' ? FOR_A_TIME_S : FOR_THE_RUN;
    return has_code && (!*rest || text_is(rest, "t") || text_is(rest, "r"));
}

static void pose(struct session *session)
{
    struct prompt *prompt = &session->prompt;
    AUTO_FREE char *question = prompt_question(session->approvals.pending->question, &prompt->code);
    AUTO_FREE char *text = xformat(LOUD "%s" PLAIN " ", question);

    memset(prompt->line, 0, sizeof prompt->line);
    terminal_show(&session->terminal, text);
}

/* What matters most comes last, so that nothing can push it off the screen. */
static void show(struct session *session)
{
    json_auto_t *request = approvals_describe(session, session->approvals.pending);
    struct winsize size = terminal_size(&session->terminal);
    size_t width = MAX(size.ws_col, COLUMNS_LEAST),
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
    terminal_show(&session->terminal, text);
    pose(session);
}

/* A raw terminal does not go back to the margin after one of motte's lines. */
static void end_line(const struct session *session)
{
    if (session->terminal.exclusive && session->terminal.is_stream[STDERR_FILENO])
        terminal_show(&session->terminal, "\r");
}

static void announce(struct session *session)
{
    for (size_t i = 0; i < session->approvals.count; i++) {
        const struct pending *pending = &session->approvals.pending[i];
        AUTO_FREE char *action = request_action(pending->question);

        if (pending->number <= session->prompt.announced)
            continue;
        say("waiting for approval to %.200s; see `motte requests`, then `motte approve %s-%u`",
            action, session->run->id, pending->number);
        end_line(session);
    }
    session->prompt.announced = session->approvals.last_number;
}

void prompt_end(struct session *session)
{
    if (!session->prompt.number)
        return;
    terminal_show(&session->terminal, HAND_BACK);
    terminal_hand_back(&session->terminal);
    session->prompt = (struct prompt){.announced = session->approvals.last_number};
}

void prompt_follow(struct session *session)
{
    const struct approvals *approvals = &session->approvals;
    struct prompt *prompt = &session->prompt;

    if (prompt->number && !(approvals->count && approvals->pending->number == prompt->number)) {
        terminal_show(&session->terminal, "(no longer waiting: see `motte log`)");
        prompt_end(session);
    }
    if (prompt->number || !approvals->count)
        return;
    /* In less room, what is to be allowed could scroll out of sight. */
    struct winsize size = terminal_size(&session->terminal);
    if (size.ws_row < ROWS_LEAST || size.ws_col < COLUMNS_LEAST ||
        !terminal_borrow(&session->terminal)) {
        announce(session);
        return;
    }
    prompt->number = approvals->pending->number;
    show(session);
}

static int decide(struct session *session, enum reason answer, double for_s)
{
    unsigned number = session->prompt.number;

    prompt_end(session);

    int result = approvals_decide(session, number, (struct decision){answer, for_s, "terminal"});
    if (result > 0) {
        say_problem("%s", error_text());
        end_line(session);
    }
    return MIN(result, 0);
}

static int take_line(struct session *session)
{
    struct prompt *prompt = &session->prompt;
    double for_s;

    if (prompt_is_yes(prompt->line, prompt->code, &for_s))
        return decide(session, REASON_NONE, for_s);
    if (text_is(prompt->line, "n") || text_is(prompt->line, "no") || ++prompt->misses == MISSES_MAX)
        return decide(session, REASON_REFUSED, 0);
    terminal_show(&session->terminal, NEXT_LINE PLAIN "A yes is the number shown." NEXT_LINE);
    pose(session);
    return 0;
}

int prompt_hear(struct session *session)
{
    struct prompt *prompt = &session->prompt;
    char keys[256];
    ssize_t got = read(session->terminal.control, keys, sizeof keys);

    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        session->terminal.hung_up = true;
        prompt_end(session);
    }
    /* An escape starts a report of the terminal's, or a key that means nothing here. */
    for (ssize_t i = 0; i < got && keys[i] != '\033'; i++) {
        size_t length = strlen(prompt->line);

        if (keys[i] == '\r' || keys[i] == '\n')
            return take_line(session);
        if (keys[i] == CTRL('c'))
            return decide(session, REASON_REFUSED, 0);
        if ((keys[i] == '\177' || keys[i] == '\b') && length) {
            prompt->line[length - 1] = '\0';
            terminal_show(&session->terminal, "\b \b");
        } else if (isalnum((unsigned char)keys[i]) && length + 1 < sizeof prompt->line) {
            prompt->line[length] = (char)tolower((unsigned char)keys[i]);
            terminal_show(&session->terminal, prompt->line + length);
        }
    }
    return 0;
}
