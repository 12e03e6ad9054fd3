/* COPY and ADD */
#include "builder/dockerfile/stage.h"
#include "image/sources.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

static int set_switch(const struct build_stage *stage, const struct instruction *instruction,
                      const char *flag, const char *key, json_t *request)
{
    AUTO_FREE char *value = NULL;

    if (flag_expand(&stage->scope, instruction, flag, &value) < 0)
        return -1;
    if (value && !text_is(value, "true") && !text_is(value, "false"))
        return fail("--%s can be true or false", flag);
    return value ? json_object_set_new(request, key, json_boolean(text_is(value, "true"))) : 0;
}

/* --chown means nothing where one user owns every file, and --link only affects Docker's cache. */
static int read_options(const struct build_stage *stage, const struct instruction *instruction,
                        json_t *request)
{
    AUTO_STRV struct strv excluded = {0}, patterns = {0};
    AUTO_FREE char *mode = NULL;

    if (flags_expand(&stage->scope, instruction, "exclude", &excluded) < 0 ||
        flag_expand(&stage->scope, instruction, "chmod", &mode) < 0 ||
        set_switch(stage, instruction, "parents", "keeps_parents", request) < 0 ||
        set_switch(stage, instruction, "unpack", "unpacks", request) < 0)
        return -1;
    STRV_FOREACH (pattern, &excluded)
        if (ignore_parse(pattern, &patterns) < 0)
            return fail_context("--exclude");
    json_object_set_new(request, "excluded", json_bytes_list(patterns.items));
    return mode ? json_object_set_new(request, "mode", json_bytes(mode)) : 0;
}

static bool is_url(const char *word)
{
    return text_after(word, "https://") || text_after(word, "http://");
}

static bool is_repository(const char *word)
{
    const char *end = strchrnul(word, '#');

    return text_after(word, "git@") || text_after(word, "git://") || text_after(word, "ssh://") ||
           (is_url(word) && text_after(end - strlen(".git"), ".git"));
}

static int add_download(struct build_stage *stage, const struct instruction *instruction,
                        const char *url, json_t *options)
{
    AUTO_FREE char *checksum = NULL, *plain = xstrndup(url, strcspn(url, "?#"));
    const char *name =
        *path_name(plain) && *path_name(plain) != '.' ? path_name(plain) : "download";
    AUTO_FREE char *pattern = glob_escape(name);
    AUTO_COPY_STEP struct copy_step step = {.request = json_copy(options)};

    if (flag_expand(&stage->scope, instruction, "checksum", &checksum) < 0 ||
        step_download(stage_builder(stage), &(struct download){url, name, checksum}, &step.image) <
            0)
        return -1;
    json_object_set_new(step.request, "sources", json_pack("[o]", json_bytes(pattern)));
    return step_copy(stage_builder(stage), &step, &stage->files);
}

static int add_heredocs(const struct build_stage *stage, const struct instruction *instruction,
                        json_t *request)
{
    json_t *texts = json_object();

    json_object_set_new(request, "texts", texts);
    FOREACH (heredoc, &instruction->heredocs) {
        AUTO_FREE char *text = heredoc->is_quoted ? xstrdup(heredoc->text)
                                                  : document_expand(&stage->scope, heredoc->text);

        if (!text)
            return -1;
        if (json_object_set_new(texts, heredoc->name, json_bytes(text)) < 0)
            return fail("the name of a heredoc must be UTF-8");
    }
    return 0;
}

static int expand_words(const struct build_stage *stage, const struct instruction *instruction,
                        struct strv *words)
{
    bool is_name = false; /* of a heredoc, after a << of its own */

    STRV_FOREACH (word, &instruction->words) {
        bool opens = instruction->heredocs.count && text_after(word, "<<");

        if (!opens && !is_name) {
            char *expanded = word_expand(&stage->scope, word);

            if (!expanded)
                return -1;
            strv_take(words, expanded);
        }
        is_name = opens && !word[strspn(word, "<-")];
    }
    return !words->count || words->count + instruction->heredocs.count < 2
               ? fail("it needs a source and a destination")
               : 0;
}

int stage_copy(struct build_stage *stage, const struct instruction *instruction)
{
    bool is_add = instruction->keyword == KEYWORD_ADD;
    AUTO_STRV struct strv words = {0}, local = {0};
    AUTO_COPY_STEP struct copy_step step = {.request = json_object()};
    json_auto_t *options = json_object();
    AUTO_FREE char *from = NULL;

    if (flags_check(instruction, is_add ? "chown chmod link exclude checksum unpack"
                                        : "chown chmod link exclude from parents") < 0 ||
        flag_expand(&stage->scope, instruction, "from", &from) < 0 ||
        expand_words(stage, instruction, &words) < 0 ||
        read_options(stage, instruction, options) < 0)
        return -1;

    AUTO_FREE char *to = stage_path(stage, words.items[words.count - 1]);
    bool has_several = words.count + instruction->heredocs.count > 2;
    AUTO_FREE char *place = xformat("%s%s", to, has_several && *path_name(to) ? "/" : "");
    json_object_set_new(options, "to", json_bytes(place));
    for (char **word = words.items; word[1]; word++)
        if (is_add && is_repository(*word))
            return fail("motte does not add git repositories; use RUN git clone");
        else if (!is_add || !is_url(*word))
            strv_add(&local, *word);
        else if (add_download(stage, instruction, *word, options) < 0)
            return -1;
    if (!local.count && !instruction->heredocs.count)
        return 0;
    if (local.count && stage_source(stage, from, &step) < 0)
        return -1;
    json_object_update_new(
        step.request,
        json_pack("{so sb}", "sources", json_bytes_list(local.items), "unpacks", is_add));
    json_object_update(step.request, options);
    if (add_heredocs(stage, instruction, step.request) < 0)
        return -1;
    return step_copy(stage_builder(stage), &step, &stage->files);
}
