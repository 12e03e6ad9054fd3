#include "workspace/apply/rewritten.h"

#include "lib/base/error.h"
#include "workspace/git/objects.h"
#include "workspace/git/refs.h"

enum { REWRITTEN_FORMAT = 1 };

static const char *const keys[] = {[BY_SIGNING] = "signed", [BY_REBASING] = "rebased"};

int rewritten_read(int store, json_t **rewritten)
{
    if (json_read_at(store, REWRITTEN_FILE, REWRITTEN_FORMAT, rewritten) == 0)
        return 0;
    if (errno != ENOENT)
        return -1;
    *rewritten =
        json_pack("{si s{} s{} s{}}", "version", REWRITTEN_FORMAT, "signed", "unsigned", "rebased");
    return 0;
}

int rewritten_write(int store, const json_t *rewritten)
{
    for (size_t i = 0; i < COUNT(keys); i++)
        if (json_object_size(json_object_get(rewritten, keys[i])))
            return json_write_at(store, REWRITTEN_FILE, rewritten);
    return 0;
}

void rewritten_add(json_t *rewritten, enum rewriting how, const char *from, const char *to)
{
    json_object_set_new(json_object_get(rewritten, keys[how]), from, json_string(to));
    if (how == BY_SIGNING)
        json_object_set_new(json_object_get(rewritten, "unsigned"), to, json_string(from));
}

const char *rewritten_as(const json_t *rewritten, enum rewriting how, const char *id)
{
    return id ? git_ref(json_object_get(rewritten, keys[how]), id) : NULL;
}

const char *rewritten_unsigned(const json_t *rewritten, const char *id)
{
    return id ? git_ref(json_object_get(rewritten, "unsigned"), id) ?: id : NULL;
}

bool rewritten_is_in(const json_t *rewritten, const struct git *git, const char *commit,
                     const char *tip)
{
    const char *rebased = rewritten_as(rewritten, BY_REBASING, commit);
    const char *forms[] = {commit, rewritten_as(rewritten, BY_SIGNING, commit), rebased,
                           rewritten_as(rewritten, BY_SIGNING, rebased)};

    for (size_t i = 0; i < COUNT(forms); i++)
        if (git_reaches(git, tip, forms[i]))
            return true;
    return false;
}
