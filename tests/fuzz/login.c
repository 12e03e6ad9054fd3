/* A content type and a body that a password may go into; or a site's cookies, one a line. */
#include "fuzz.h"
#include "gateway/form.h"
#include "gateway/jar.h"

static void fill_form(struct span input)
{
    AUTO_FREE char *type = cut_line(&input);
    AUTO_BUFFER struct buffer out = {0};

    if (form_replace(type, input, "a.b", "HOLD", "value", &out)) {
        assert(buffer_length(&out) == input.length + strlen("value") - strlen("HOLD"));
        assert(!form_has_other(type, input, "a.b", "HOLD"));
    }
}

static void keep_cookies(struct span input)
{
    SCOPED(jar_free) struct jar jar = {0};
    AUTO_STRV struct strv own = {0}, others = {0};

    while (input.length) {
        AUTO_FREE char *header = cut_line(&input);
        const struct cookie *fresh =
            jar_store(&jar, header, (struct cookie_place){"a.example.com", "/x/y", 1, 1000});

        if (fresh)
            cookie_is_a_session(fresh);
    }
    jar_list(&jar, (struct cookie_place){"a.example.com", "/x/z", 1, 1001}, &own);
    STRV_FOREACH (pair, &own)
        assert(!strchr(pair, ';'));
    jar_list(&jar, (struct cookie_place){"a.example.com", "/x/z", 2, 1001}, &others);
    jar_list(&jar, (struct cookie_place){"a.example.org", "/x/z", 1, 1001}, &others);
    assert(!others.count);
}

FUZZ(input)
{
    if (choice(&input) % 2)
        keep_cookies(input);
    else
        fill_form(input);
}
