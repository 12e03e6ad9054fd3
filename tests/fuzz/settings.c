/* A settings file and, after a NUL, what a box made of it; or git's index. */
#include "fuzz.h"
#include "workspace/git/tracked.h"
#include "workspace/secrets/mask.h"

static void visit(void *context, const char *path)
{
    *(size_t *)context += secret_file_of(path, strlen(path), false);
}

static void check_slots(enum secret_file syntax, const char *text)
{
    AUTO_SPANS struct value_spans slots = {0};
    size_t last = 0;

    spans_read(syntax, text, &slots);
    FOREACH (slot, &slots) {
        assert(slot->start >= last && slot->start + slot->length <= strlen(text));
        assert(!slot->quote || (text[slot->start - 1] == slot->quote &&
                                text[slot->start + slot->length] == slot->quote));
        last = slot->start;
    }
}

static void mask_and_merge(enum secret_file syntax, struct span input)
{
    struct known_secret secret = {"one", "made-up-9", PLACEHOLDER_PREFIX "1"};
    AUTO_FREE char *text = xstrndup(input.data, input.length);
    AUTO_FREE char *masked = mask_text(syntax, "a", text, &(struct known_secrets){&secret, 1});
    struct unmasking file = {syntax, masked ?: text, text, true, &(struct strv){0}};
    AUTO_LOSSES struct unmask_losses losses = {0};

    check_slots(syntax, text);
    cut(&input, strlen(text) + 1);

    AUTO_FREE char *edited = xstrndup(input.data, input.length);
    AUTO_FREE char *result = unmask_text(&file, edited), *back = unmask_text(&file, file.given);
    unmask_check(&file, result, &losses);
    unmask_losses_free(&losses);

    /* What does not come back as it was must be noticed. */
    unmask_check(&file, back, &losses);
    assert(text_is(back, text) || strstr(text, PLACEHOLDER_PREFIX) || losses.misplaced.count ||
           syntax == SECRET_FILE_GIT);
}

FUZZ(input)
{
    size_t kind = choice(&input) % 5, sum = 0;

    holds_key(input.data, input.length);
    if (kind < 4)
        mask_and_merge(SECRET_FILE_ENV + (unsigned)kind, input);
    else
        tracked_parse((const uint8_t *)input.data, input.length, 20, visit, &sum);
}
