/* Completions, for the few lines that each shell has in packaging/completions. */
#include "cli/manual.h"
#include "cli/running.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "policy/keys.h"
#include "policy/preset.h"
#include "state/long_lived_box.h"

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

static void add_presets(struct strv *choices)
{
    for (const struct preset *preset = presets; preset->name; preset++)
        strv_add(choices, preset->name);
}

static void add_values(struct strv *choices, const struct flag *flag)
{
    AUTO_FREE char *path = xformat("sandbox.%s", flag->key ?: "");

    if (text_is(flag->value, "RUN"))
        add_runs(choices, run_list);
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
    size_t plain = 0;

    for (; words[1]; words++) {
        plain += !awaiting && **words != '-';
        if (text_is(*words, "--") || (command->runs_program && plain > command->names_box))
            return;
        awaiting = awaiting ? NULL : awaits_value(command, *words);
    }
    if (awaiting) {
        add_values(choices, awaiting);
    } else if (**words == '-') {
        add_flags(choices, command->flags);
        add_flags(choices, common_flags);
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
