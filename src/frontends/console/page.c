#include "frontends/console/page.h"

#include "frontends/console/admission.h"
#include "lib/base/text.h"

// clang-format off
#define SCRIPTS(X) \
    X(main) X(api) X(dom) X(store) X(overview) X(requests) X(run) X(record) X(changes) X(patch) \
    X(screen)
// clang-format on

#define DECLARE_SCRIPT(name) extern const char name##_js[];
#define SCRIPT_ROW(name) {"/" #name ".js", "text/javascript; charset=utf-8", name##_js},

SCRIPTS(DECLARE_SCRIPT)
extern const char index_html[], style_css[], icon_svg[];

static const struct {
    const char *target, *type, *text;
} files[] = {{"/", "text/html; charset=utf-8", index_html},
             {"/style.css", "text/css; charset=utf-8", style_css},
             {"/icon.svg", "image/svg+xml", icon_svg},
             SCRIPTS(SCRIPT_ROW)};

void console_put_file(struct buffer *out, const char *target)
{
    for (size_t i = 0; i < COUNT(files); i++)
        if (text_is(target, files[i].target)) {
            console_put_head(out, 200, files[i].type, NULL);
            buffer_add_text(out, files[i].text);
            return;
        }
    console_refuse(out, 404, "the console has no such file");
}
