/* motte logins */
#include "cli/commands.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "state/login.h"

/* NULL if nobody is logged in there. */
static json_t *describe(const struct state *state, const char *name)
{
    AUTO_FD int fd = login_file_open(state, name);
    json_auto_t *login = NULL;

    if (fd < 0 || login_file_read(fd, &login) < 0)
        return json_pack("{so so}", "name", json_bytes(name), "error", json_bytes(error_text()));
    if (!login)
        return NULL;
    return json_pack("{so ss so? so?}", "name", json_bytes(name), "token_url",
                     json_word(login, "token_url"), "issued",
                     login_time(json_integer_value(json_object_get(login, "issued_ms"))), "expires",
                     login_time(login_end_ms(login)));
}

static void print_rows(const json_t *rows)
{
    const json_t *row;
    size_t i;

    printf("%-16s %-20s  %s\n", "NAME", "LAST ISSUED", "TOKEN URL");
    json_array_foreach (rows, i, row) {
        AUTO_FREE char *name = text_escape(json_word(row, "name"));
        AUTO_FREE char *url =
            text_escape(json_word(row, json_object_get(row, "error") ? "error" : "token_url"));

        printf("%-16s %-20s  %s\n", name, json_word(row, "issued"), url);
    }
}

static int forget(const struct state *state, const struct strv *names, const char *name)
{
    json_auto_t *row = strv_has(names, name) ? describe(state, name) : NULL;

    if (!row)
        return fail("there is no kept login '%s'; `motte logins` lists them", name);

    AUTO_FD int fd = login_file_open(state, name);
    if (fd < 0 || login_file_clear(fd) < 0)
        return fail_context("the kept login '%s'", name);
    say("forgot the login '%s', also in running boxes; its tokens were not revoked at the host "
        "that issued them",
        name);
    return 0;
}

static int logins_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_STRV struct strv names = {0};
    json_auto_t *rows = json_array();
    bool forgets = arguments->word_count > 0;

    if (forgets && (arguments->word_count != 2 || !text_is(arguments->words[0], "forget")))
        return fail("the usage is `motte logins %s`", logins_command.usage);
    if (state_open(&state) < 0 || login_file_list(&state, &names) < 0)
        return -1;
    if (forgets)
        return forget(&state, &names, arguments->words[1]);
    STRV_FOREACH (name, &names)
        json_array_append_new(rows, describe(&state, name));
    if (flag_value(arguments, "json"))
        json_print(stdout, rows);
    else if (json_array_size(rows))
        print_rows(rows);
    else
        say("there are no kept logins; to keep one, set `keep: true` on it in the policy's "
            "`credentials.logins`");
    return 0;
}

const struct command logins_command = {
    .name = "logins",
    .usage = "[--json] | forget NAME",
    .summary = "List the logins that are kept between runs, or delete one.",
    .details = "examples:\n"
               "  motte logins\n"
               "  motte logins forget claude\n",
    .flags = (const struct flag[]){{"json", 0, NULL, "print a JSON array"}, {0}},
    .max_words = 2,
    .main = logins_main,
};
