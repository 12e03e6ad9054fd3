#include "dotfiles/template.h"

#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/text.h"

static const char *describe_workspace(enum inputs inputs)
{
    switch (inputs) {
    case INPUTS_COPY_IN:
        return "You work on a copy of the user's project. Your edits and commits reach the user "
               "only after they review and apply them.";
    case INPUTS_LIVE:
        return "You work on a copy of the user's project, which is synced with their folder in "
               "both directions. Sensitive changes, such as to git hooks, wait for their review.";
    case INPUTS_DIRECT:
        return "You work in the user's own project folder. Your changes there take effect at once, "
               "with no review.";
    case INPUTS_READ_ONLY:
        return "You can read the user's project, but you cannot change it.";
    case INPUTS_NONE:
        break;
    }
    return "You have none of the user's project files.";
}

static void add_briefing(struct buffer *out, const struct template_values *values)
{
    buffer_add_text(out, "You are running in a motte sandbox (a box). ",
                    describe_workspace(values->inputs));
    buffer_add_text(out, " Other files and network hosts are out of reach unless the user has "
                         "granted them, and credentials here are placeholders. If the task needs "
                         "more, do not work around the sandbox. Ask with `motte-ask --allow HOST "
                         "\"REASON\"`");
    if (values->may_ask_for_paths)
        buffer_add_text(out,
                        ", or with `--read PATH` or `--write PATH` in place of `--allow HOST`");
    buffer_add_text(out, ". It waits for the user's answer, and exits with 0 if they agree.");
}

static void add_escaped(struct buffer *out, const char *path)
{
    json_auto_t *string = json_bytes(path);
    AUTO_FREE char *quoted = allocated(json_dumps(string, JSON_ENCODE_ANY));

    buffer_add(out, quoted + 1, strlen(quoted) - 2);
}

char *template_fill(const char *text, const struct template_values *values)
{
    AUTO_BUFFER struct buffer out = {0};

    for (const char *rest; *text; text = rest)
        if ((rest = text_after(text, "{{briefing}}")))
            add_briefing(&out, values);
        else if ((rest = text_after(text, TEMPLATE_WORKSPACE)))
            add_escaped(&out, values->workspace);
        else if ((rest = text_after(text, "{{directory}}")))
            add_escaped(&out, values->directory);
        else {
            buffer_add(&out, text, 1);
            rest = text + 1;
        }
    return xstrndup(buffer_span(&out).data, buffer_length(&out));
}
