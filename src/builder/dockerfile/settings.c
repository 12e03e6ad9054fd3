/* The instructions that change an image's configuration. */
#include "builder/dockerfile/stage.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

char *stage_path(const struct build_stage *stage, const char *path)
{
    AUTO_FREE char *directory = json_to_bytes(json_object_get(stage->config, "WorkingDir"));
    AUTO_FREE char *whole = path_absolute(directory ?: "/", path);
    const char *last = path_name(path);

    return xformat("%s%s", whole, whole[1] && (!*last || text_is(last, ".")) ? "/" : "");
}

/* Each value is expanded with the variables from before the instruction. */
static int expand_pairs(const struct build_stage *stage, const struct instruction *instruction,
                        struct strv *pairs)
{
    const char *first = instruction->text, *rest = first + strcspn(first, " \t");
    AUTO_STRV struct strv words = {0};

    if (memchr(first, '=', (size_t)(rest - first)))
        words_split(first, stage->scope.escape, &words);
    else if (*rest)
        strv_take(&words,
                  xformat("%.*s=%s", (int)(rest - first), first, rest + strspn(rest, " \t")));
    else
        return fail("%.64s has no value; write NAME=VALUE", first);
    STRV_FOREACH (word, &words) {
        AUTO_FREE char *pair = word_expand(&stage->scope, word);

        if (!pair)
            return -1;
        if (*pair == '=' || !strchr(word, '=') || !strchr(pair, '='))
            return fail("'%.64s' is not NAME=VALUE; put quotes around a value with spaces", word);
        strv_take(pairs, take(&pair));
    }
    return 0;
}

static int set_variables(struct build_stage *stage, const struct instruction *instruction)
{
    AUTO_STRV struct strv pairs = {0}, env = {0};

    if (expand_pairs(stage, instruction, &pairs) < 0)
        return -1;
    json_to_strv(json_object_get(stage->config, "Env"), &env);
    strv_set_all(&env, &pairs);
    strv_set_all(&stage->variables, &pairs);
    return json_object_set_new(stage->config, "Env", json_bytes_list(env.items));
}

static int set_directory(struct build_stage *stage, const struct instruction *instruction)
{
    AUTO_FREE char *word = word_expand(&stage->scope, instruction->text);

    if (!word)
        return -1;

    AUTO_FREE char *path = stage_path(stage, word), *clean = path_absolute("/", path);
    json_object_set_new(stage->config, "WorkingDir", json_bytes(clean));
    return step_make_folder(stage_builder(stage), clean, &stage->files);
}

static int set_user(struct build_stage *stage, const struct instruction *instruction)
{
    AUTO_FREE char *user = word_expand(&stage->scope, instruction->text);

    if (user && instruction->words.count != 1)
        return fail("write one USER or USER:GROUP");
    return user ? json_object_set_new(stage->config, "User", json_bytes(user)) : -1;
}

static int set_shell(struct build_stage *stage, const struct instruction *instruction)
{
    if (!instruction->is_list || !instruction->words.count)
        return fail("write the shell as a JSON list, such as [\"/bin/bash\", \"-c\"]");
    return json_object_set_new(stage->config, "Shell", json_bytes_list(instruction->words.items));
}

static int add_trigger(struct build_stage *stage, const struct instruction *instruction)
{
    AUTO_FREE char *text = instruction_text(instruction, instruction->text);

    if (!json_is_array(json_object_get(stage->config, "OnBuild")))
        json_object_set_new(stage->config, "OnBuild", json_array());
    return json_array_append_new(json_object_get(stage->config, "OnBuild"), json_bytes(text));
}

int stage_set(struct build_stage *stage, const struct instruction *instruction)
{
    static int (*const setters[KEYWORD_COUNT])(struct build_stage *, const struct instruction *) = {
        [KEYWORD_ENV] = set_variables, [KEYWORD_WORKDIR] = set_directory, [KEYWORD_USER] = set_user,
        [KEYWORD_SHELL] = set_shell,   [KEYWORD_ONBUILD] = add_trigger,
    };

    /* The others describe a service, and a box always names its own command and ports. */
    if (!setters[instruction->keyword]) {
        builder_note(stage_builder(stage), "has no effect on a box");
        return 0;
    }
    return flags_check(instruction, "") < 0 ? -1
                                            : setters[instruction->keyword](stage, instruction);
}
