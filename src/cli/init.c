/* motte init */
#include "cli/commands.h"
#include "cli/findings.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "policy/preset.h"

static void print_each(FILE *out, const char *before, const struct strv *items, const char *after)
{
    STRV_FOREACH (item, items)
        fprintf(out, "%s%s%s\n", before, item, after);
}

static void print_filesystem(FILE *out, const struct findings *found)
{
    fputs("  filesystem:\n"
          "    installed: # programs on your PATH and toolchain folders, read-only\n",
          out);
    print_each(out, "      - ", &found->installed, "");
    fputs("    hide: # untracked keys, and the secrets in files like .env, stay out anyway\n", out);
    print_each(out, "      - \"", &found->hide, "\"");
    if (found->scopes.count)
        fputs("    etc:\n      npm/npmrc: |\n", out);
    print_each(out, "        ", &found->scopes, "");
}

static void print_variables(FILE *out, const struct findings *found)
{
    fputs("  env:\n    set: # the box does not see your package managers' settings\n", out);
    STRV_FOREACH (variable, &found->variables) {
        const char *equals = strchr(variable, '=');

        fprintf(out, "      %.*s: \"%s\"\n", (int)(equals - variable), variable, equals + 1);
    }
}

static void print_network(FILE *out, const struct findings *found)
{
    const char *rest = "\", methods: [GET, HEAD], owner: motte init}";

    fputs("  network:\n"
          "    allow: # a host in your own network also needs `private: true`\n",
          out);
    print_each(out, "      - {host: \"", &found->hosts, rest);
    if (found->suggested.count)
        fputs("      # The project's own files name these. Allow one only if you trust it.\n", out);
    print_each(out, "      # - {host: \"", &found->suggested, rest);
    print_each(out, "      # ", &found->notes, "");
}

static char *policy_text(const char *workspace)
{
    SCOPED(findings_free) struct findings found = {0};
    char *text;
    size_t size;

    findings_gather(&found, workspace);

    FILE *out = allocated(open_memstream(&text, &size));
    AUTO_FREE char *extended = strv_join(&found.presets, ", ");
    fprintf(out,
            "# A starting policy. motte uses it only when -p names it.\n"
            "version: 1\n"
            "extends: [%s] # `motte presets` lists more, such as your agent's\n"
            "sandbox:\n",
            extended);
    print_filesystem(out, &found);
    print_variables(out, &found);
    print_network(out, &found);
    fputs("  # limits: {memory_mb: 4096, wall_clock_s: 3600}\n", out);
    fclose(out);
    return text;
}

static int create_policy(const char *file, const char *text)
{
    AUTO_FD int fd = open(file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    AUTO_FREE char *quoted = text_command((char *[]){(char *)file, NULL});

    if (fd < 0 && errno == EEXIST)
        return fail("%s exists; name another file, or compare it with `motte init -`", file);
    if (fd < 0 || write_all(fd, text, strlen(text)) < 0)
        return fail_errno("cannot write %s", file);
    say("wrote %s; read it, then try `motte run -p %s%s -- COMMAND`", file,
        is_preset_name(file) ? "./" : "", quoted);
    return 0;
}

static int init_main(const struct arguments *arguments)
{
    const char *file = arguments->word_count ? *arguments->words : "motte.yaml";
    AUTO_FREE char *workspace = current_workspace();

    if (!workspace || !user_home())
        return -1;

    AUTO_FREE char *text = policy_text(workspace);
    if (!text_is(file, "-"))
        return create_policy(file, text);
    fputs(text, stdout);
    return 0;
}

const struct command init_command = {
    .name = "init",
    .usage = "[FILE]",
    .summary = "Write a starter policy for this folder.",
    .details = "The policy allows the package registries and toolchains that you use, and hides\n"
               "files that probably contain secrets. FILE is motte.yaml by default; use - for\n"
               "stdout. An existing file is never overwritten.\n\n"
               "examples:\n"
               "  motte init\n"
               "  motte run -p claude -p motte.yaml -- claude\n",
    .max_words = 1,
    .main = init_main,
};
