/* motte presets */
#include "cli/commands.h"
#include "lib/base/alloc.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "policy/preset.h"

static void list_presets(bool as_json)
{
    json_auto_t *rows = allocated(json_array());

    for (const struct preset *preset = presets; preset->name; preset++) {
        const char *line = preset->text + strlen("# ");
        AUTO_FREE char *summary = xstrndup(line, strcspn(line, "\n"));

        json_array_append_new(rows, json_pack("{ss ss}", "id", preset->name, "summary", summary));
        if (!as_json)
            printf("%-10s %s\n", preset->name, summary);
    }
    if (as_json)
        json_print(stdout, rows);
}

static int presets_main(const struct arguments *arguments)
{
    if (!arguments->word_count) {
        list_presets(flag_value(arguments, "json"));
        return 0;
    }

    const struct preset *preset = preset_find(*arguments->words);
    if (!preset)
        return -1;
    fputs(preset->text, stdout);
    return 0;
}

const struct command presets_command = {
    .name = "presets",
    .usage = "[--json] | NAME",
    .summary = "List the presets (the policies that come with motte), or print one.",
    .details = "examples:\n"
               "  motte presets\n"
               "  motte presets claude > mine.yaml\n"
               "  motte run -p claude -p python -- claude\n",
    .flags = (const struct flag[]){{"json", 0, NULL, "list them as a JSON array"}, {0}},
    .max_words = 1,
    .main = presets_main,
};
