/* motte caches */
#include "cli/commands.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/cache.h"

static void print_rows(const json_t *rows)
{
    printf("%10s  %s\n", "SIZE", "PATH");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        AUTO_FREE char *path = json_to_bytes(json_object_get(row, "path"));
        AUTO_FREE char *shown = text_escape(path);

        printf("%10s  %s%s%s\n",
               text_size((uint64_t)json_integer_value(json_object_get(row, "bytes"))).text, shown,
               json_is_true(json_object_get(row, "in_use")) ? "  in use" : "",
               json_is_true(json_object_get(row, "untrusted")) ? "  untrusted" : "");
    }
}

static int list_paths(const struct state *state, const char *workspace, struct strv *paths)
{
    json_auto_t *rows = NULL;

    if (cache_list(state, workspace, &rows) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(rows); i++)
        strv_take(paths, json_to_bytes(json_object_get(json_array_get(rows, i), "path")));
    return 0;
}

/* With no `named` path, it resets all. */
static int reset(const struct state *state, const char *workspace, const char *named)
{
    AUTO_STRV struct strv paths = {0};
    int status = 0;

    if (named)
        strv_take(&paths, path_absolute(workspace, named));
    else if (list_paths(state, workspace, &paths) < 0)
        return -1;
    if (!paths.count)
        say("this folder has no kept cache");
    STRV_FOREACH (path, &paths)
        if (cache_reset(state, workspace, path) < 0)
            status = say_error();
        else
            say("removed the cache for %s", path);
    return status;
}

static int caches_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_FREE char *workspace = current_workspace();
    json_auto_t *rows = NULL;

    if (arguments->word_count && !text_is(arguments->words[0], "reset"))
        return fail("the usage is `motte caches %s`", caches_command.usage);
    if (!workspace || state_open(&state) < 0)
        return -1;
    if (arguments->word_count)
        return reset(&state, workspace, arguments->word_count > 1 ? arguments->words[1] : NULL);
    if (cache_list(&state, workspace, &rows) < 0)
        return -1;
    if (flag_value(arguments, "json"))
        json_print(stdout, rows);
    else if (json_array_size(rows))
        print_rows(rows);
    else
        say("this folder has no kept cache; `-p caches` keeps those of the usual package managers");
    return 0;
}

const struct command caches_command = {
    .name = "caches",
    .usage = "[--json] | reset [PATH]",
    .summary = "List the caches that are kept between runs in this workspace, or reset them.",
    .details = "examples:\n"
               "  motte caches\n"
               "  motte caches reset ~/.npm\n"
               "  motte caches reset\n",
    .flags = (const struct flag[]){{"json", 0, NULL, "print a JSON array"}, {0}},
    .max_words = 2,
    .main = caches_main,
};
