/* Completions, for the few lines that each shell has in packaging/completions. */
#include "cli/manual.h"
#include "cli/running.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "policy/keys.h"
#include "policy/preset.h"
#include "state/long_lived_box.h"
#include "workspace/pending.h"

/* `list` gives the runs to offer besides the long-lived boxes, and may be NULL. */
static void add_runs(struct strv *choices, int (*list)(const struct state *state, struct strv *ids))
{
    AUTO_STATE struct state state = STATE_CLOSED;

    if (list)
        strv_add(choices, "last");
    if (state_exists() && state_open(&state) == 0 && long_lived_box_list(&state, choices) == 0 &&
        list)
        list(&state, choices);
}

/* Adds `prefix` with the name of each of a run's checkpoints that has one. */
static void add_checkpoints(struct strv *choices, const char *prefix, const char *name,
                            int (*open_run)(const char *name, struct state *state, struct run *run))
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;
    json_auto_t *list = NULL;
    const json_t *each;
    size_t i;

    if (!state_exists() || open_run(name, &state, &run) < 0 ||
        pending_list_checkpoints(&state, &run, &list) < 0)
        return;
    json_array_foreach (list, i, each)
        if (*json_word(each, "name"))
            strv_take(choices, xformat("%s%s", prefix, json_word(each, "name")));
}

/* Where RUN@NAME is accepted too. */
static void add_changes(struct strv *choices, const char *begun)
{
    AUTO_FREE char *name = xstrndup(begun, strcspn(begun, "@")), *prefix = xformat("%s@", name);

    if (strchr(begun, '@'))
        add_checkpoints(choices, prefix, name, open_named_run);
    else
        add_runs(choices, run_list);
}

static void add_presets(struct strv *choices)
{
    for (const struct preset *preset = presets; preset->name; preset++)
        strv_add(choices, preset->name);
}

static void add_values(struct strv *choices, const struct flag *flag, const char *begun)
{
    AUTO_FREE char *path = xformat("sandbox.%s", flag->key ?: "");

    if (text_is(flag->value, "RUN"))
        add_changes(choices, begun);
    if (text_is(flag->value, "POLICY"))
        add_presets(choices);
    for (const struct key *key = policy_keys; key->path; key++)
        for (size_t i = 0; text_is(key->path, path) && key->choices && key->choices[i]; i++)
            strv_add(choices, key->choices[i]);
}

/* The flag that `word` names, if that takes a value. */
static const struct flag *awaits_value(const struct command *command, const char *word)
{
    for (const struct flag *flag = command->flags; flag && flag->name && *word == '-'; flag++)
        if (flag->value && (text_is(text_after(word, "--") ?: "", flag->name) ||
                            (flag->letter && word[1] == flag->letter && !word[2])))
            return flag;
    return NULL;
}

static void add_flags(struct strv *choices, const struct flag *flag)
{
    for (; flag && flag->name; flag++)
        strv_take(choices, xformat("--%s", flag->name));
}

static void add_for_command(struct strv *choices, const struct command *command,
                            char *const words[])
{
    const char *first = command->usage + (*command->usage == '[');
    const struct flag *awaiting = NULL;
    const char *run = *words;
    size_t plain = 0;

    for (; words[1]; words++) {
        plain += !awaiting && **words != '-';
        if (text_is(*words, "--") || (command->runs_program && plain > command->names_box))
            return;
        awaiting = awaiting ? NULL : awaits_value(command, *words);
    }
    if (awaiting) {
        add_values(choices, awaiting, *words);
    } else if (**words == '-') {
        add_flags(choices, command->flags);
        add_flags(choices, common_flags);
    } else if (!plain && command->takes_checkpoint) {
        add_changes(choices, *words);
    } else if (plain == 1 && text_is(command->name, "rewind")) {
        add_checkpoints(choices, "", run, open_running_run);
    } else if (text_after(first, "BOX...") ||
               (!plain && (text_after(first, "BOX") || text_after(first, "RUN")))) {
        add_runs(choices, *first == 'B' ? NULL : command->needs_running ? list_running : run_list);
    } else if (!plain && text_is(command->name, "presets")) {
        add_presets(choices);
    }
}

void complete_print(FILE *out, char *const words[], bool with_groups)
{
    const struct command *command = *words && words[1] ? command_find(*words) : NULL;
    AUTO_STRV struct strv choices = {0};
    const char *begun = "";

    for (char *const *word = words; *word; word++)
        begun = *word;
    if (command)
        add_for_command(&choices, command, words + 1);
    else if (!*words || !words[1] || text_is(*words, "help"))
        for (const struct command_row *row = commands; row->command; row++)
            strv_take(&choices, with_groups ? xformat("%s\t%s", row->command->name, row->group)
                                            : xstrdup(row->command->name));
    STRV_FOREACH (choice, &choices)
        if (text_after(choice, begun))
            fprintf(out, "%s\n", choice);
}
