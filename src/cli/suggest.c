/* motte suggest */
#include "cli/commands.h"
#include "inspect/suggest/suggestion.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "record/verify.h"

#define WARNING "The box chose these names and paths, and may be hostile: keep only what you know."

/* A scalar or a list of them. No string of a suggestion needs an escape, so JSON is YAML here. */
static void print_value(const json_t *value)
{
    json_dumpf(value, stdout, JSON_ENCODE_ANY);
    putchar('\n');
}

static void print_member(const char *lead, const char *key, const json_t *value)
{
    bool is_long = json_array_size(value) > 1 && text_is(key, "paths");

    printf("      %s%s:%c", lead, key, is_long ? '\n' : ' ');
    if (!is_long)
        print_value(value);
    for (size_t i = 0; is_long && i < json_array_size(value); i++) {
        fputs("          - ", stdout);
        print_value(json_array_get(value, i));
    }
}

static void print_rule(json_t *rule)
{
    const char *lead = "- ", *key;
    json_t *value;

    if (json_is_string(rule)) {
        fputs("      - ", stdout);
        print_value(rule);
    }
    json_object_foreach (rule, key, value) {
        print_member(lead, key, value);
        lead = "  ";
    }
}

static void print_yaml(const struct suggestion *suggestion, const char *id)
{
    json_t *group, *item;
    size_t i, j;

    printf("# The narrowest rules that would have allowed what run %s was denied.\n"
           "# " WARNING "\nversion: 1\nsandbox:\n  network:\n    allow:%s\n",
           id, json_array_size(suggestion->groups) ? "" : " []");
    json_array_foreach (suggestion->groups, i, group) {
        fputs(i ? "\n" : "", stdout);
        json_array_foreach (json_object_get(group, "comments"), j, item)
            printf("      # %s\n", json_string_value(item));
        json_array_foreach (json_object_get(group, "rules"), j, item)
            print_rule(item);
    }
    if (suggestion->remarks.count)
        puts("\n# No rule is suggested for these:");
    STRV_FOREACH (line, &suggestion->remarks)
        printf("#   %s\n", line);
}

static void print_json(const struct suggestion *suggestion)
{
    json_t *rules = json_array(), *group;
    json_auto_t *policy =
        json_pack("{si s{s{so}}}", "version", 1, "sandbox", "network", "allow", rules);
    size_t i;

    json_array_foreach (suggestion->groups, i, group)
        json_array_extend(rules, json_object_get(group, "rules"));
    json_print(stdout, policy);
}

/* JSON has no comments, and another member would make it no policy. */
static void say_comments(const struct suggestion *suggestion)
{
    json_t *group, *item;
    size_t i, j;

    say(WARNING);
    json_array_foreach (suggestion->groups, i, group)
        json_array_foreach (json_object_get(group, "comments"), j, item)
            say_detail("%s: %s", json_word(group, "target"), json_string_value(item));
    if (suggestion->remarks.count)
        say("no rule is suggested for these:");
    STRV_FOREACH (line, &suggestion->remarks)
        say_detail("%s", line);
}

static void present(const struct denied_summary *summary, const char *id, bool as_json)
{
    AUTO_SUGGESTION struct suggestion suggestion = suggestion_make(summary);

    if (as_json)
        print_json(&suggestion);
    else
        print_yaml(&suggestion, id);
    fflush(stdout);
    if (!summary->denied)
        say("the record of run %s has no denial, so there is nothing to suggest", id);
    else if (as_json)
        say_comments(&suggestion);
}

static int suggest_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;
    AUTO_READER struct record_reader reader = {0};
    AUTO_DENIED struct denied_summary summary = {0};
    int more;

    /* A run that cannot be recovered still has a record worth reading. */
    (void)open_named_run(arguments->words[0], &state, &run);
    if (run.fd < 0 || reader_open(run.fd, &reader) < 0)
        return -1;
    while ((more = reader_next(&reader)) > 0)
        denied_add(&summary, reader.event);
    if (more < 0)
        return -1;
    present(&summary, run.id, flag_value(arguments, "json"));

    AUTO_FREE char *fault = record_find_damage(&reader, &run);
    if (fault)
        say_problem("the record is damaged, so these suggestions are less reliable: %s", fault);
    else if (!run.end)
        say("run %s is still running, so there may be more denials later", run.id);
    return fault ? EXIT_NOT_INTACT : 0;
}

const struct command suggest_command = {
    .name = "suggest",
    .usage = "RUN [--json]",
    .summary = "Suggest the narrowest rules that would allow what a run was denied.",
    .details =
        "The output is a policy. Read it, then pass it to motte with an additional -p. This\n"
        "command changes nothing. Denials that no rule should allow appear as comments. If\n"
        "the record is damaged, motte uses what it can read and exits with status 1.\n\n"
        "examples:\n"
        "  motte suggest last\n"
        "  motte suggest last > ../more.yaml\n"
        "  motte run -p policy.yaml -p ../more.yaml -- make\n",
    .flags =
        (const struct flag[]){
            {"json", 0, NULL, "print the policy as JSON, and its comments on stderr", NULL}, {0}},
    .min_words = 1,
    .max_words = 1,
    .main = suggest_main,
};
