#include "lib/proto/image_name.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz" DIGITS
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ" LOWER

enum { DIGEST_DIGITS = 64, REPOSITORY_MAX = 255, TAG_MAX = 128, PORT_DIGITS = 5 };

static bool is_made_of(const char *text, const char *characters, size_t longest)
{
    return *text && !text[strspn(text, characters)] && strlen(text) <= longest;
}

bool is_image_digest(const char *text)
{
    const char *digits = text_after(text, "sha256:");

    return digits && strlen(digits) == DIGEST_DIGITS &&
           is_made_of(digits, DIGITS "abcdef", DIGEST_DIGITS);
}

/* Runs of lower-case letters and digits, between which is one of `single`, __ or any dashes. */
static const char *skip_words(const char *text, const char *single)
{
    for (size_t length; (length = strspn(text, LOWER));) {
        text += length;

        size_t gap = strchr(single, '_') && text_after(text, "__") ? 2
                     : *text && strchr(single, *text)              ? 1
                                                                   : strspn(text, "-");
        if (!gap)
            return text;
        text += gap;
    }
    return NULL;
}

static bool is_registry(const char *text)
{
    const char *rest = skip_words(text, ".");

    return rest && (!*rest || (*rest == ':' && is_made_of(rest + 1, DIGITS, PORT_DIGITS)));
}

static char *find_registry(const char *repository)
{
    size_t length = strcspn(repository, "/");
    AUTO_FREE char *first = xstrndup(repository, length);

    return repository[length] && (strpbrk(first, ".:") || text_is(first, "localhost"))
               ? take(&first)
               : NULL;
}

int image_name_parse(const char *text, struct image_name *name)
{
    const char *at = strchrnul(text, '@');
    AUTO_FREE char *repository = xstrndup(text, (size_t)(at - text));
    char *colon = strchr(strrchr(repository, '/') ?: repository, ':');
    const char *tag = colon ? colon + 1 : "latest";

    if (colon)
        *colon = '\0';

    AUTO_FREE char *registry = find_registry(repository);
    const char *rest = skip_words(repository + (registry ? strlen(registry) + 1 : 0), "._/");
    if (*at ? !is_image_digest(at + 1) : text_is(repository, "sha256"))
        return fail("'%.100s' has no valid digest, which is sha256: and 64 hex digits", text);
    if (!rest || *rest || strlen(repository) > REPOSITORY_MAX ||
        (registry && !is_registry(registry)) || !is_made_of(tag, LETTERS "_.-", TAG_MAX) ||
        strchr(".-", *tag))
        return fail("'%.100s' is not an image name; write one like python:3.12 or "
                    "registry.example.com/team/app:v1, in lower case before the tag",
                    text);
    name->whole = *at ? xformat("%s%s", repository, at) : xformat("%s:%s", repository, tag);
    name->repository = take(&repository);
    name->registry = take(&registry);
    name->digest = *at ? xstrdup(at + 1) : NULL;
    return 0;
}

void image_name_free(struct image_name *name)
{
    free(name->whole);
    free(name->repository);
    free(name->registry);
    free(name->digest);
    *name = (struct image_name){0};
}
