#include "policy/when.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/net/url.h"
#include "policy/types.h"

void condition_free(struct condition *condition)
{
    strv_free(&condition->any);
    strv_free(&condition->none);
    free(condition->refusal);
}

/* A variable that is "0" or "false" counts as unset. */
static bool is_set(const char *name)
{
    const char *value = getenv(name) ?: "";

    return *value && !text_is(value, "0") && strcasecmp(value, "false") != 0;
}

static bool any_is_set(const struct strv *names)
{
    STRV_FOREACH (name, names)
        if (is_set(name))
            return true;
    return false;
}

static bool assigns(const struct strv *settings, const char *name)
{
    STRV_FOREACH (setting, settings)
        if (*(text_after(setting, name) ?: "") == '=')
            return true;
    return false;
}

bool condition_holds(const struct condition *condition, const struct strv *refusals)
{
    STRV_FOREACH (name, &condition->any)
        if (!condition->refusal && assigns(refusals, name))
            return false;
    return (!condition->any.count || any_is_set(&condition->any)) && !any_is_set(&condition->none);
}

void condition_refuse(const struct condition *condition, const char *place, const char *why,
                      struct strv *refusals)
{
    STRV_FOREACH (name, &condition->any)
        if (is_set(name))
            strv_take(refusals, xformat("%s=%s: $%s is set, but %s. Otherwise unset it, or pass it "
                                        "with `--env %s` and grant what it needs yourself",
                                        name, place, name, why, name));
}

int refusals_check(const struct strv *refusals, const struct policy *policy)
{
    STRV_FOREACH (refusal, refusals) {
        AUTO_FREE char *name = xstrndup(refusal, strcspn(refusal, "="));

        if (!assigns(&policy->env_set, name) && !strv_has(&policy->env_pass, name))
            return fail("%s", refusal + strlen(name) + 1);
    }
    return 0;
}

/* The other path of a repository has .git where this one does not, and the reverse. */
static char *path_of(const char *rest, bool wants_other)
{
    size_t length = strlen(rest), ending = strlen(".git");

    length -= length && rest[length - 1] == '/';
    if (!wants_other || !length)
        return xstrndup(rest, length);
    if (length > ending && text_after(rest + length - ending, ".git"))
        return xstrndup(rest, length - ending);
    return xformat("%.*s.git", (int)length, rest);
}

/* A URL may hold a password, so no error quotes it. */
static char *expand_one(const char *name, const char *part)
{
    const char *value = getenv(name) ?: "";
    struct url url;

    if (!*value)
        (void)fail("it needs $%s too; set that", name);
    else if (!*part)
        return xstrdup(value);
    else if (!text_is(part, ".host") && !text_is(part, ".name") && !text_is(part, ".path") &&
             !text_is(part, ".other_path"))
        (void)fail("a URL has no part %.64s; write .host, .name, .path or .other_path", part);
    else if (url_parse(value, &url) < 0 || url.is_plain || strpbrk(url.rest, "?#*\"\\"))
        (void)fail("it needs an https URL with no password or query; set $%s to one that starts "
                   "with https://",
                   name);
    else if (text_is(part, ".host"))
        return xstrdup(endpoint_text(url.endpoint.host, url.endpoint.port).text);
    else if (text_is(part, ".name"))
        return xstrdup(endpoint_text(url.endpoint.host, 0).text);
    else
        return path_of(url.rest, text_is(part, ".other_path"));
    return NULL;
}

char *when_expand(const char *text)
{
    AUTO_STRV struct strv parts = {0};

    for (const char *start, *end; (start = strstr(text, "${")) && (end = strchr(start, '}'));) {
        const char *inner = start + strlen("${"), *dot = inner + strcspn(inner, ".}");
        AUTO_FREE char *name = xstrndup(inner, (size_t)(dot - inner));
        AUTO_FREE char *part = xstrndup(dot, (size_t)(end - dot));
        char *value = expand_one(name, part);

        if (!value)
            return NULL;
        strv_take(&parts, xstrndup(text, (size_t)(start - text)));
        strv_take(&parts, value);
        text = end + 1;
    }
    strv_add(&parts, text);
    return strv_join(&parts, "");
}

static int set_condition(const struct setting *setting)
{
    return check_variable(setting->text) < 0 ? -1 : add_item(setting, setting->text);
}

// clang-format off
/* The loader follows these two itself. */
const struct type when_type = {SHAPE_LIST, NULL, NULL,
    SCHEMA({"type": ["array", "null"],
            "items": {"type": "object", "additionalProperties": false, "properties": {}}})};
const struct type when_sandbox_type = {SHAPE_SECTION, NULL, NULL, SCHEMA({"type": ["object", "null"]})};
const struct type condition_type = {SHAPE_LIST, set_condition, NULL,
    SCHEMA({"type": ["array", "null"], "items": {"type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_]*$"}}),
    .release = release_list};
// clang-format on
