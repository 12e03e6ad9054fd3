/* One of the user's settings files, on its way into a box; and the box's own, after a NUL. */
#include "dotfiles/settings.h"
#include "dotfiles/syntax.h"
#include "fuzz.h"

FUZZ(input)
{
    enum dotfile_syntax syntax = choice(&input) % 2 ? DOTFILE_TOML : DOTFILE_JSON;
    struct known_secrets brokered = {&(struct known_secret){"one", "made-up-9", NULL}, 1};
    AUTO_FREE char *text = xstrndup(input.data, input.length);
    AUTO_FREE char *clean = redaction_apply(text, SUSPECT_ANYTHING, &brokered);
    json_auto_t *document = syntax_read(syntax, text);

    assert(!strstr(clean, "made-up-9"));
    if (!document)
        return;

    AUTO_FREE char *written = syntax_write(syntax, document);
    json_auto_t *again = syntax_read(syntax, written);
    assert(again ? json_equal(again, document) : syntax == DOTFILE_TOML); /* if it is too deep */

    AUTO_STRV struct strv keys = {0};
    struct settings_filter filter = {"w", &brokered, &keys};
    strv_split(&keys, "a b.*.c {{workspace}}.d", " ");
    settings_withhold_credentials(document, &filter);
    cut(&input, strlen(text) + 1);

    json_auto_t *own = json_loadb(input.data, input.length, 0, NULL);
    json_auto_t *picked = settings_pick(document, &keys, "w");
    if (json_is_object(own)) {
        settings_merge(own, picked, &keys, "w");
        settings_add_defaults(own, document);
    }
    settings_omit(document, &keys, &filter);
    strv_free(&filter.omitted);
    strv_free(&filter.withheld);
}
