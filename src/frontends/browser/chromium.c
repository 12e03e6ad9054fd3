#include "frontends/browser/chromium.h"

#include "client/call.h"
#include "frontends/browser/frontend.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "state/long_lived_box.h"

#include <sys/wait.h>

enum { MESSAGE_MAX = 256 << 20, LAST_WORDS_MAX = 1024, NEWS_A_TURN = 64 };

static struct client call;
static struct buffer in, out, last_words;
static bool has_more; /* in `call`, where poll cannot see it */

int chromium_start(char *const argv[])
{
    int line = long_lived_box_connect(&front.run);

    if (line < 0)
        return -1;
    client_open(&call, line, &(struct client_order){argv});
    return 0;
}

void chromium_send(json_t *message)
{
    AUTO_FREE char *text = allocated(json_dumps(message, JSON_COMPACT));

    buffer_add(&out, text, strlen(text) + 1);
    json_decref(message);
}

json_t *chromium_command(const char *session, const char *method, json_t *params)
{
    static int last_id;

    last_id = last_id % (INT32_MAX - 1) + 1;
    return json_pack("{si ss so* ss*}", "id", last_id, "method", method, "params", params,
                     "sessionId", session);
}

int chromium_ask(const char *session, const char *method, json_t *params)
{
    json_t *command = chromium_command(session, method, params);
    int id = (int)json_integer_value(json_object_get(command, "id"));

    chromium_send(command);
    return id;
}

bool chromium_answers(const json_t *message, int id)
{
    return id && json_number_value(json_object_get(message, "id")) == id;
}

size_t chromium_backlog(void)
{
    return buffer_length(&out);
}

struct pollfd chromium_wait(void)
{
    if (call.started)
        buffer_take(&out, client_write(&call, buffer_span(&out).data, buffer_length(&out)));
    buffer_rest(&out);

    bool is_held = client_flush(&call);
    return (struct pollfd){call.transport.from, is_held || has_more ? POLLIN | POLLOUT : POLLIN};
}

static int take_output(const struct news *news, void (*hear)(struct span text))
{
    const char *at = news->bytes, *end = at + news->length;

    for (const char *nul; (nul = memchr(at, '\0', (size_t)(end - at))); at = nul + 1) {
        buffer_add(&in, at, (size_t)(nul - at));
        hear(buffer_span(&in));
        buffer_free(&in);
    }
    buffer_add(&in, at, (size_t)(end - at));
    return buffer_length(&in) > MESSAGE_MAX
               ? fail("the browser sent a message of more than %s", text_size(MESSAGE_MAX).text)
               : 0;
}

static void keep_words(const struct news *news)
{
    buffer_add(&last_words, news->bytes, news->length);
    if (buffer_length(&last_words) > LAST_WORDS_MAX)
        buffer_take(&last_words, buffer_length(&last_words) - LAST_WORDS_MAX);
}

static int explain_end(int status)
{
    AUTO_FREE char *words = xstrndup(buffer_span(&last_words).data, buffer_length(&last_words));
    AUTO_STRV struct strv lines = {0};

    strv_split(&lines, words, "\n");

    const char *last = lines.count ? lines.items[lines.count - 1] : "nothing";
    if (WIFSIGNALED(status))
        return fail("Chromium was killed by signal %d; it last said: %s", WTERMSIG(status), last);
    if (WEXITSTATUS(status) == EXIT_NOT_FOUND)
        return fail("the box cannot run Chromium (%s); install the package `chromium`, or name "
                    "one with --chromium",
                    last);
    return fail("Chromium ended with status %d; it last said: %s", WEXITSTATUS(status), last);
}

int chromium_read(void (*hear)(struct span text))
{
    struct news news;

    for (int i = 0; i < NEWS_A_TURN && (has_more = client_next(&call, &news)); i++)
        if (news.kind == NEWS_EXITED)
            return news.value ? explain_end(news.value) : 1;
        else if (news.kind == NEWS_NO_PROGRAM)
            return fail("the box has no /bin/sh to start Chromium with");
        else if (news.kind == NEWS_OUTPUT && news.value == STDERR_FILENO)
            keep_words(&news);
        else if (news.kind == NEWS_FAILED)
            return call.transport.ended ? 1 : -1;
        else if (news.kind == NEWS_OUTPUT && take_output(&news, hear) < 0)
            return -1;
    return 0;
}
