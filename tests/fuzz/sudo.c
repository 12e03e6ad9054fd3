/* The command lines of sudo and su, and the account files of an image. */
#include "box/accounts.h"
#include "fuzz.h"
#include "guest/sudo/environment.h"

static void as_command_line(const char *name, struct span input)
{
    AUTO_STRV struct strv argv = {0}, env = {0};
    AUTO_SUDO_OPTIONS struct sudo_options options = {0};
    char text[] = "x";
    const struct unix_account account = {1, 1, text, text, text};

    strv_add(&argv, name);
    while (input.length)
        strv_take(&argv, cut_line(&input));
    if (sudo_options_parse(name, (int)argv.count, argv.items, &options) < 0)
        return;
    assert(options.action != SUDO_RUN || options.uses_shell || options.words.count);
    sudo_environment(&options, &account, &account, &env);
    STRV_FOREACH (setting, &env)
        assert(strchr(setting, '='));
}

static void as_accounts(struct span input)
{
    AUTO_FREE char *others = xstrndup(input.data, input.length);
    AUTO_FREE char *merged = accounts_merge("me:x:7:7::/:/bin/sh", others, true);

    assert(text_after(merged, "me:x:7:7::/:/bin/sh\n") && !strstr(merged, "\nme:") &&
           !strstr(merged, "\nother:x:7:") && merged[strlen(merged) - 1] == '\n');
}

FUZZ(input)
{
    size_t kind = choice(&input) % 3;

    if (kind == 2)
        as_accounts(input);
    else
        as_command_line(kind ? "su" : "sudo", input);
}
