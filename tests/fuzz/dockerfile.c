/* A Dockerfile, with each of its words expanded; and the same text as a .dockerignore. */
#include "builder/dockerfile/parse.h"
#include "builder/dockerfile/words.h"
#include "fuzz.h"
#include "image/sources.h"
#include "lib/base/mode.h"

static void check_instruction(const struct scope *scope, const struct instruction *instruction)
{
    AUTO_FREE char *text = instruction_text(instruction, instruction->text);

    assert(*instruction->text && (instruction->is_list || instruction->words.count));
    STRV_FOREACH (word, &instruction->words) {
        AUTO_FREE char *expanded = word_expand(scope, word);

        assert(strpbrk(word, "$'\"\\`") || text_is(expanded, word));
    }
    FOREACH (heredoc, &instruction->heredocs)
        free(document_expand(scope, heredoc->text));
}

FUZZ(input)
{
    AUTO_FREE char *text = xstrndup(input.data, input.length), *path = cut_line(&input);
    AUTO_DOCKERFILE struct dockerfile file = {0};
    AUTO_STRV struct strv variables = {0}, patterns = {0};

    strv_split(&variables, "A=a.b.c B= C=*", " ");
    if (dockerfile_parse("Dockerfile", text, strlen(text), &file) == 0)
        FOREACH (instruction, &file)
            check_instruction(&(struct scope){&variables, file.escape}, instruction);
    mode_t mode = S_IFREG | 0644;
    assert(!mode_change(path, &mode) || S_ISREG(mode));
    if (ignore_parse(text, &patterns) < 0)
        return;
    (void)ignore_matches(&patterns, path);
    strv_add(&patterns, "!**");
    assert(!ignore_matches(&patterns, path));
}
