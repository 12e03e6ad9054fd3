/* motte snapshot, snapshots and fork */
#include "client/snapshot.h"
#include "cli/commands.h"
#include "cli/start.h"
#include "lib/base/alloc.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

static int snapshot_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_BOX_SNAPSHOT struct box_snapshot draft = BOX_SNAPSHOT_CLOSED;
    const char *given = flag_value(arguments, "name");
    AUTO_FREE char *name = given ? xstrdup(given) : xformat("snapshot-%08x", arc4random());

    if (state_open(&state) < 0 || box_snapshot_check_name(&state, name) < 0)
        return -1;
    if (snapshot_take_of_box(&state, *arguments->words, name, &draft) < 0 ||
        note_copy(flag_value(arguments, "note"), draft.fd) < 0 ||
        box_snapshot_publish(&state, &draft, name) < 0) {
        snapshot_drop_draft(&state, &draft);
        return -1;
    }
    puts(name);
    return 0;
}

static int fork_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;
    AUTO_BOX_SNAPSHOT struct box_snapshot draft = BOX_SNAPSHOT_CLOSED;
    const char *parent = *arguments->words, *name = flag_value(arguments, "name");
    json_auto_t *start = NULL;

    if ((name && long_lived_box_check_name(name, "box") < 0) || state_open(&state) < 0 ||
        (long_lived_box_open(&state, parent, &box) < 0 && box.state == BOX_IS_ABSENT) ||
        start_read(&box, &start) < 0)
        return -1;

    int status = snapshot_take_of_box(&state, parent, NULL, &draft) < 0
                     ? -1
                     : start_again(start, name, &draft);
    snapshot_drop_draft(&state, &draft);
    return status;
}

static json_t *describe(const struct box_snapshot *snapshot)
{
    const json_t *saved = snapshot->saved;

    return json_pack("{ss ss ss ss ss sO? sb sb}", "name", snapshot->name, "box",
                     json_word(saved, "box"), "run", json_word(saved, "run"), "boundary",
                     json_word(saved, "boundary"), "created", json_word(saved, "created"), "image",
                     json_object_get(saved, "image"), "memory", saved_has_memory(snapshot->fd),
                     "untrusted", json_is_true(json_object_get(saved, "untrusted")));
}

static int list(const struct state *state, bool as_json)
{
    json_auto_t *rows = json_array();
    AUTO_STRV struct strv names = {0};

    if (box_snapshot_list(state, &names) < 0)
        return -1;
    STRV_FOREACH (name, &names) {
        AUTO_BOX_SNAPSHOT struct box_snapshot snapshot = BOX_SNAPSHOT_CLOSED;

        if (box_snapshot_open(state, name, &snapshot) < 0) {
            if (errno != ENOENT)
                say_error();
        } else if (as_json)
            json_array_append_new(rows, describe(&snapshot));
        else
            printf("%-24s  %.19s  of %s\n", name, json_word(snapshot.saved, "created"),
                   json_word(snapshot.saved, "box"));
    }
    if (as_json)
        json_print(stdout, rows);
    else if (!names.count)
        say("there is no snapshot; `motte snapshot BOX` takes one");
    return 0;
}

static int snapshots_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    int status = 0;

    if (arguments->word_count && (arguments->word_count < 2 || !text_is(*arguments->words, "rm")))
        return fail("the usage is `motte snapshots %s`", snapshots_command.usage);
    if (state_open(&state) < 0)
        return -1;
    if (!arguments->word_count)
        return list(&state, flag_value(arguments, "json"));
    for (char **name = arguments->words + 1; *name; name++)
        if (box_snapshot_remove(&state, *name) < 0)
            status = say_error();
    return status;
}

const struct command snapshot_command = {
    .name = "snapshot",
    .usage = "BOX [--name NAME]",
    .summary = "Save the files of a long-lived box as a snapshot, and print its name.",
    .details = "The box is frozen meanwhile, and then goes on. `motte start --snapshot NAME`\n"
               "starts a new box with those files.\n\n"
               "examples:\n"
               "  motte snapshot dev --name installed\n"
               "  motte start --snapshot installed -p python\n",
    .flags =
        (const struct flag[]){
            {"name", 0, "NAME", "name the snapshot (default: a generated name)"},
            {"note", 0, "FILE", "keep the JSON object in this file with the snapshot"},
            {0}},
    .min_words = 1,
    .max_words = 1,
    .main = snapshot_main,
};

const struct command snapshots_command = {
    .name = "snapshots",
    .usage = "[--json] | rm NAME...",
    .summary = "List or remove the snapshots of long-lived boxes.",
    .details =
        "The boxes that were started from a snapshot keep their files when it is removed.\n\n"
        "examples:\n"
        "  motte snapshots\n"
        "  motte snapshots rm installed\n",
    .flags = (const struct flag[]){{"json", 0, NULL, "print a JSON array"}, {0}},
    .max_words = SIZE_MAX,
    .main = snapshots_main,
};

const struct command fork_command = {
    .name = "fork",
    .usage = "BOX [--name NAME]",
    .summary =
        "Start a new box with the files and the flags of a long-lived box, and print its name.",
    .details =
        "The new box has none of the other's grants, and only behind `microvm` can it have\n"
        "its processes. Its secrets and passed variables come from this command's environment.\n\n"
        "examples:\n"
        "  motte fork dev --name try\n",
    .flags =
        (const struct flag[]){{"name", 0, "NAME", "name the new box (default: a generated name)"},
                              {0}},
    .min_words = 1,
    .max_words = 1,
    .main = fork_main,
};
