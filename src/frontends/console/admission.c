#include "frontends/console/admission.h"

#include "frontends/console/console.h"
#include "lib/base/text.h"
#include "lib/http/writer.h"

#include <nettle/memops.h>

/* Trusted Types with no policy make the browser refuse to turn any string into markup or code. */
static const struct field protections[] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
     "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'; trusted-types 'none'"},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "same-origin"},
    {"X-Content-Type-Options", "nosniff"},
    {"Cache-Control", "no-store"},
};

void console_put_head(struct buffer *out, unsigned status, const char *type, const char *proof)
{
    http_put_status(out, status, NULL);
    http_put_field(out, "Content-Type", type);
    for (size_t i = 0; i < COUNT(protections); i++)
        http_put_field(out, protections[i].name, protections[i].value);
    if (proof)
        http_put_field(out, "Console-Proof", proof);
    http_end_head(out, true);
}

enum console_admission console_refuse(struct buffer *out, unsigned status, const char *why)
{
    console_put_head(out, status, "text/plain; charset=utf-8", NULL);
    buffer_add_text(out, why, "\n");
    return CONSOLE_REFUSED;
}

/* Whether the request has this field once, as `start` and then `rest`, which may be a secret. */
static bool has_field(const struct http *request, const char *name, const char *start,
                      const char *rest)
{
    const char *value,
        *given = http_find(request, name, &value) == 1 ? text_after(value, start) : NULL;

    return given && rest && strlen(given) == strlen(rest) && memeql_sec(given, rest, strlen(rest));
}

/* A browser names the origin of every POST. A program that is no browser names none. */
static bool is_from_another_page(const struct http *request, const struct console_keys *keys)
{
    const char *value;

    return http_find(request, "Origin", &value) &&
           !has_field(request, "Origin", "http://", keys->host);
}

enum console_admission console_admit(const struct http *request, const struct console_keys *keys,
                                     struct buffer *out)
{
    const char *call = text_after(http_start(request), CONSOLE_CALL_PREFIX);

    if (!has_field(request, "Host", "", keys->host))
        return console_refuse(out, 403, "the console answers only at the address in its link");
    if (is_from_another_page(request, keys))
        return console_refuse(out, 403, "the console does not answer other pages");
    if (!text_is(http_method(request), call ? "POST" : "GET"))
        return console_refuse(out, 400, "a call is a POST, and all else is a GET");
    if (!call)
        return CONSOLE_FOR_FILE;

    bool is_trade = text_is(call, "ticket");
    if (!has_field(request, "Authorization", "Bearer ", is_trade ? keys->ticket : keys->secret))
        return console_refuse(out, 401, "open the whole link that `motte console` printed");
    if (request->framing == BODY_CHUNKED || request->length > CONSOLE_FORM_MAX)
        return console_refuse(out, 413, "a call's form needs a length, of at most 32 KiB");
    return is_trade ? CONSOLE_FOR_TICKET : CONSOLE_FOR_CALL;
}
