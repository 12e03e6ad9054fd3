/* motte check */
#include "base/error.h"
#include "base/say.h"
#include "base/text.h"
#include "cli/commands.h"
#include "policy/policy.h"

/* Only a note: the policy may be meant for another folder or another machine. */
static void note_missing(const char *key, const struct strv *paths)
{
    STRV_FOREACH (path, paths)
        if (access(path, F_OK) < 0)
            say("note: `%s` names %s, which is not to be found here (%s)", key, path,
                strerror(errno));
}

static int check_files(const struct strv *files, bool as_json)
{
    AUTO_FREE char *workspace = current_workspace();
    AUTO_POLICY struct policy policy = {0};
    struct policy_request request = {.workspace = workspace, .files = files};

    if (!workspace)
        return -1;
    request.home = user_home(); /* without one, only a policy with a ~ fails */
    if (policy_load(&request, &policy) < 0)
        return -1;
    note_missing("read", &policy.read);
    note_missing("write", &policy.write);

    json_auto_t *resolved = policy_describe(&policy);
    AUTO_FREE char *names = strv_join(files, ", ");
    if (as_json)
        json_print(stdout, resolved);
    else
        say("%s %s valid", names, files->count == 1 ? "is" : "are");
    return 0;
}

static int check_main(const struct arguments *arguments)
{
    const struct strv files = {arguments->words, arguments->word_count};
    bool wants_schema = flag_value(arguments, "schema");

    if (wants_schema == (files.count > 0))
        return fail("give either policy files or --schema; see `motte check --help`");
    if (!wants_schema)
        return check_files(&files, flag_value(arguments, "json"));

    json_auto_t *schema = policy_schema();
    json_print(stdout, schema);
    return 0;
}

const struct command check_command = {
    .name = "check",
    .usage = "POLICY... [--json] | --schema",
    .summary = "Check a policy without running anything.",
    .details = "Several files are merged in order, as with repeated -p. Relative paths resolve in\n"
               "the working directory. The exit status is 0 if the policy is valid, else 125.\n\n"
               "examples:\n"
               "  motte check policy.yaml\n"
               "  motte check base.yaml mine.yaml --json\n"
               "  motte check --schema > policy.schema.json\n",
    .flags = (const struct flag[]){{"json", 0, NULL, "print the resolved policy", NULL},
                                   {"schema", 0, NULL, "print the JSON Schema, for editors", NULL},
                                   {0}},
    .max_words = SIZE_MAX,
    .main = check_main,
};
