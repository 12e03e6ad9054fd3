#include "cli/init/draft.h"

#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "policy/document.h"
#include "policy/policy.h"

#include <stdarg.h>

// clang-format off
static const struct {
    const char *section; /* beneath `sandbox` */
    const char *header;
    int indent;
    bool is_always_there;
} slots[SLOT_COUNT] = {
    [SLOT_SANDBOX] = {NULL, NULL, 2},
    [SLOT_FILESYSTEM] = {"filesystem", NULL, 4},
    [SLOT_INSTALLED] = {"filesystem",
        "installed: # programs on your PATH and toolchain folders, read-only", 6, true},
    [SLOT_READ] = {"filesystem", "read:", 6},
    [SLOT_WRITE] = {"filesystem", "write: # the box changes these directly, without review", 6},
    [SLOT_HIDE] = {"filesystem",
        "hide: # untracked keys, and the secrets in files like .env, stay out anyway", 6, true},
    [SLOT_NPMRC] = {"filesystem", "etc:\n      npm/npmrc: |", 8},
    [SLOT_SETUP] = {"setup", NULL, 4},
    [SLOT_SETUP_ARGS] = {"setup",
        "args: # for the Dockerfile's ARG, and as variables for `run`", 6},
    [SLOT_SETUP_FILES] = {"setup", "files: # all that `run` sees of the workspace", 6},
    [SLOT_SETUP_RUN] = {"setup", "run: # once, as root, before any task", 6},
    [SLOT_SETUP_ALLOW] = {"setup",
        "allow: # only for setup; from your apt, pip and npm settings", 6},
    [SLOT_VARIABLES] = {"env",
        "set: # the box does not see your package managers' settings", 6, true},
    [SLOT_ALLOW] = {"network",
        "allow: # a host in your own network also needs `private: true`", 6, true},
    [SLOT_DENY] = {"network", "deny:", 6},
    [SLOT_PUBLISH] = {"network", "publish: # on your localhost", 6},
};
// clang-format on

/* The escapes of text_escape are YAML's too. It leaves two characters that no YAML file may have.
 */
static char *escape(const char *text, const char *also)
{
    AUTO_BUFFER struct buffer marked = {0};

    for (; *text; text++) {
        if (text_after(text, "\xef\xbf\xbe") || text_after(text, "\xef\xbf\xbf")) {
            text += 2;
            buffer_add_text(&marked, *text == '\xbe' ? "\\ufffe" : "\\uffff");
            continue;
        }
        buffer_add_text(&marked, strchr(also, *text) ? "\\" : "");
        buffer_add(&marked, text, 1);
    }
    buffer_add(&marked, "", 1);
    return text_escape(buffer_span(&marked).data);
}

void draft_add(struct draft *draft, enum slot slot, const char *before, const char *text,
               const char *after)
{
    AUTO_FREE char *escaped = escape(text, "\\\"");

    strv_take(&draft->lines[slot], xformat("%s\"%s\"%s", before, escaped, after));
}

void draft_add_variables(struct draft *draft, enum slot slot, const struct strv *variables)
{
    STRV_FOREACH (variable, variables) {
        AUTO_FREE char *name = xstrndup(variable, strcspn(variable, "="));
        AUTO_FREE char *word = xformat(" %s ", name);
        bool is_keyword = strcasestr(" null true false yes no on off y n ", word);
        AUTO_FREE char *key = xformat(is_keyword ? "\"%s\": " : "%s: ", name);

        draft_add(draft, slot, key, variable + strlen(name) + 1, "");
    }
}

void draft_note(struct draft *draft, enum slot slot, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = allocated(NULL);
    va_end(arguments);

    AUTO_FREE char *escaped = escape(text, "");
    strv_take(&draft->lines[slot], xformat("# %s", escaped));
}

bool policy_takes(const char *key, const char *value)
{
    AUTO_POLICY struct policy policy = {0};

    return policy_load(
               &(struct policy_request){"/workspace", "/home", .override_count = 1,
                                        .overrides = &(struct policy_override){key, key, value}},
               &policy) == 0;
}

static void print_lines(FILE *out, const struct draft *draft, enum slot slot)
{
    STRV_FOREACH (line, &draft->lines[slot])
        fprintf(out, "%*s%s\n", slots[slot].indent, "", line);
}

static void print_draft(FILE *out, const struct draft *draft)
{
    AUTO_FREE char *extended = strv_join(&draft->presets, ", ");
    const char *section = "";

    fputs("# A starting policy. motte uses it only when -p names it.\n", out);
    print_lines(out, draft, SLOT_HEAD);
    fprintf(out,
            "version: 1\n"
            "extends: [%s] # `motte presets` lists more, such as your agent's\n"
            "sandbox:\n",
            extended);
    for (enum slot slot = SLOT_SANDBOX; slot < SLOT_COUNT; slot++) {
        if (!draft->lines[slot].count && !slots[slot].is_always_there)
            continue;
        if (slots[slot].section && !text_is(section, slots[slot].section))
            fprintf(out, "  %s:\n", section = slots[slot].section);
        if (slots[slot].header)
            fprintf(out, "    %s\n", slots[slot].header);
        print_lines(out, draft, slot);
    }
    fputs("  # limits: {memory_mb: 4096, wall_clock_s: 3600}\n", out);
}

char *draft_text(const struct draft *draft)
{
    AUTO_FREE char *text = NULL;
    size_t size, longest = 0;
    FILE *out = allocated(open_memstream(&text, &size));

    print_draft(out, draft);
    fclose(out);
    for (enum slot slot = SLOT_SANDBOX; slot < SLOT_COUNT; slot++)
        longest = draft->lines[slot].count > longest ? draft->lines[slot].count : longest;
    if (size <= DOCUMENT_BYTES_MAX && longest <= LIST_MAX)
        return take(&text);
    (void)fail("the settings make a policy of more than %s, or a list of more than %d entries",
               text_size(DOCUMENT_BYTES_MAX).text, LIST_MAX);
    return NULL;
}

void draft_free(struct draft *draft)
{
    strv_free(&draft->presets);
    strv_free(&draft->warnings);
    for (enum slot slot = 0; slot < SLOT_COUNT; slot++)
        strv_free(&draft->lines[slot]);
}
