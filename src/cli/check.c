/* motte check */
#include "boundary/boundary.h"
#include "box/keystore.h"
#include "cli/commands.h"
#include "inspect/suggest/stale_rules.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

enum { EXIT_NOTED = 1, ROOTS_BYTES_MAX = 16 << 20 };

/* Only a note: the policy may be meant for another folder or another machine. */
static size_t note_missing(const char *key, const struct strv *paths)
{
    size_t count = 0;

    STRV_FOREACH (path, paths)
        if (access(path, F_OK) < 0) {
            say("note: `%s` names %s, which cannot be found on this machine (%s)", key, path,
                strerror(errno));
            count++;
        }
    return count;
}

static size_t note_roots(const struct strv *files)
{
    size_t count = note_missing("ca", files);

    STRV_FOREACH (file, files) {
        AUTO_FREE char *text = NULL;

        if (access(file, F_OK) < 0 ||
            (read_file(AT_FDCWD, file, ROOTS_BYTES_MAX, &text, NULL) == 0 &&
             pem_next(&(struct pem_walk){text})))
            continue;
        say("note: `ca` names %s, which %s, so no run would start", file,
            text ? "has no certificate in PEM" : "is not a readable file");
        count++;
    }
    return count;
}

static size_t note_tools(const struct tools *tools)
{
    size_t count = 0;

    FOREACH (tool, tools)
        if (!tool->found) {
            say("note: the tool '%s' cannot be run on this machine (%s)", tool->name,
                tool->program ?: "not on your PATH, or found only in the workspace");
            count++;
        }
    return count;
}

static void find_unused(struct stale_rules *stale, const struct rules *rules)
{
    AUTO_STATE struct state state = STATE_CLOSED;

    if (!rules->count || !state_exists())
        return;
    if (state_open(&state) < 0)
        say("cannot tell which rules were used: %s", error_text());
    else
        stale_rules_find_unused(stale, rules, &state);
}

/* Returns how many there were, or -1. */
static ssize_t say_notes(const struct policy *policy, const struct arguments *arguments)
{
    AUTO_STALE_RULES struct stale_rules stale = {0};

    BOXES_FOREACH (box, policy)
        stale_rules_find(&stale, box, time(NULL));
    find_unused(&stale, &policy->rules.allow);
    if (flag_value(arguments, "resolve") && policy->rules.allow.count &&
        stale_rules_find_unresolved(&stale, &policy->rules.allow) < 0)
        return -1;

    size_t count = note_tools(&policy->tools);
    BOXES_FOREACH (box, policy) {
        count += note_missing("read", &box->read);
        count += note_missing("write", &box->write);
        count += note_roots(&box->roots);
        FOREACH (database, &box->data)
            count += note_missing("data", &(struct strv){(char *[]){database->from.sqlite, NULL}});
    }
    return (ssize_t)(count + stale_rules_say(&stale, flag_value(arguments, "all")));
}

static int check_files(const struct strv *files, const struct arguments *arguments)
{
    AUTO_FREE char *workspace = current_workspace();
    AUTO_POLICY struct policy policy = {0};
    struct policy_request request = {.workspace = workspace, .files = files};

    if (!workspace)
        return -1;
    request.home = user_home(); /* without one, only a policy with a ~ fails */
    if (policy_load(&request, &policy) < 0)
        return -1;

    ssize_t notes = say_notes(&policy, arguments);
    if (notes < 0)
        return -1;

    bool fails = notes && flag_value(arguments, "strict");
    json_auto_t *resolved = policy_describe(&policy);
    AUTO_FREE char *names = strv_join(files, ", ");
    if (flag_value(arguments, "json"))
        json_print(stdout, resolved);
    if (boundaries_check(&policy, NULL, false) < 0)
        return -1;
    if (!flag_value(arguments, "json"))
        say("%s %s valid%s", names, files->count == 1 ? "is" : "are",
            fails ? ", but --strict treats notes as failures" : "");
    return fails ? EXIT_NOTED : 0;
}

static int check_main(const struct arguments *arguments)
{
    const struct strv files = {arguments->words, arguments->word_count};
    bool wants_schema = flag_value(arguments, "schema");

    if (wants_schema == (files.count > 0))
        return fail("give either policy files or --schema; see `motte check --help`");
    if (!wants_schema)
        return check_files(&files, arguments);

    json_auto_t *schema = policy_schema();
    json_print(stdout, schema);
    return 0;
}

const struct command check_command = {
    .name = "check",
    .usage = "POLICY... [--json] [--resolve] [--strict] [--all] | --schema",
    .summary = "Validate a policy without running anything.",
    .details =
        "Several files are merged in order, as with repeated -p flags. Relative paths are\n"
        "resolved from the working directory. The exit status is 0 if the policy is valid,\n"
        "and 125 if it is not.\n\n"
        "It also prints notes about allow rules that have expired or will expire soon, cover\n"
        "hosts where anyone can publish, are undone by another rule, were never used in\n"
        "recorded runs, or have no owner.\n\n"
        "examples:\n"
        "  motte check policy.yaml\n"
        "  motte check base.yaml mine.yaml --json\n"
        "  motte check policy.yaml --resolve --strict\n"
        "  motte check --schema > policy.schema.json\n",
    .flags =
        (const struct flag[]){
            {"json", 0, NULL, "print the resolved policy as JSON", NULL},
            {"resolve", 0, NULL,
             "look up each allowed host name, and report those that do not resolve", NULL},
            {"strict", 0, NULL, "exit with status 1 if there are any notes", NULL},
            {"all", 0, NULL, "list every entry of each note, instead of shortening long lists",
             NULL},
            {"schema", 0, NULL, "print the JSON Schema of the policy format, for use in editors",
             NULL},
            {0}},
    .max_words = SIZE_MAX,
    .main = check_main,
};
