/* What the console reads: a request, in its server, and a call's fields, in its broker. */
#include "frontends/console/admission.h"
#include "frontends/console/calls.h"
#include "fuzz.h"
#include "lib/http/reader.h"

static void as_request(struct span input, size_t step)
{
    static const struct console_keys keys = {"127.1.2.3:4", "s3cr3t", "t1ck3t", "pr00f"};
    AUTO_BUFFER struct buffer in = {0}, out = {0};
    struct http http = {0};
    int head = 0;

    http_begin(&http, HTTP_REQUEST);
    AUTO_FREE char *text = xstrndup(input.data, input.length);
    while (input.length && !head) {
        struct span piece = cut(&input, step);

        buffer_add(&in, piece.data, piece.length);
        head = http_read_head(&http, &in);
    }

    enum console_admission admission =
        head > 0 ? console_admit(&http, &keys, &out) : CONSOLE_REFUSED;
    assert(admission == CONSOLE_REFUSED || strstr(text, keys.host));
    assert(admission != CONSOLE_FOR_CALL || strstr(text, keys.secret));
    assert(admission != CONSOLE_FOR_TICKET || strstr(text, keys.ticket));
    assert(!memmem(buffer_span(&out).data, buffer_length(&out), keys.proof, strlen(keys.proof)));
    http_free(&http);
}

/* The call's name, and then a field a line. */
static void as_call(struct span input)
{
    AUTO_FREE char *name = cut_line(&input);
    AUTO_STRV struct strv fields = {0};

    while (input.length)
        strv_take(&fields, cut_line(&input));
    if (console_call_check(name, &fields) == 0)
        assert(!strpbrk(strv_get(&fields, "run") ?: strv_get(&fields, "changes") ?: "", "-./"));
}

FUZZ(input)
{
    size_t step = choice(&input);

    if (step)
        as_request(input, step);
    else
        as_call(input);
}
