#include "policy/login_template.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/net/token.h"
#include "state/login.h"

#define IF_CLIENT "{{if client_id}}"
#define UNLESS_CLIENT "{{unless client_id}}"

/* "{{SOURCE MEMBER...}}". Alone in a list, it stands for the words of that value. */
struct mark {
    struct strv words; /* none if the value is no mark */
    bool is_list;
};

#define AUTO_MARK SCOPED(mark_free)

static void mark_free(struct mark *mark)
{
    strv_free(&mark->words);
}

static struct mark mark_parse(const json_t *value)
{
    struct mark mark = {.is_list = json_array_size(value) == 1};
    const char *text = json_string_value(mark.is_list ? json_array_get(value, 0) : value);

    if (text && text_after(text, "{{"))
        strv_split(&mark.words, text, "{} ");
    return mark;
}

static bool mark_is(const struct mark *mark, const char *source)
{
    return mark->words.count && text_is(*mark->words.items, source);
}

static bool is_token(const struct login *login, const json_t *value)
{
    AUTO_MARK struct mark mark = mark_parse(value);

    return mark.words.count == 1 && strv_has(&login->fields, *mark.words.items);
}

static bool is_known(const struct login *login, const struct mark *mark)
{
    if (strv_has(&login->fields, *mark->words.items))
        return true;
    if (mark->words.count > 1)
        return mark_is(mark, "reply");
    return mark_is(mark, "expires_ms") || mark_is(mark, "expires_s") || mark_is(mark, "issued") ||
           mark_is(mark, "none");
}

static bool is_condition(const char *name)
{
    return text_is(name, IF_CLIENT) || text_is(name, UNLESS_CLIENT);
}

bool login_template_applies(const json_t *template, const json_t *kept)
{
    const json_t *client = json_object_get(kept, "client_id");
    const json_t *only = json_object_get(template, IF_CLIENT);

    return (!only || json_equal(only, client)) &&
           !json_equal(json_object_get(template, UNLESS_CLIENT), client);
}

int login_template_check(const struct login *login, json_t *template)
{
    const char *name;
    json_t *value;

    json_object_foreach (template, name, value) {
        AUTO_MARK struct mark mark = mark_parse(value);

        if (login_template_check(login, value) < 0)
            return -1;
        if (mark.words.count ? !is_known(login, &mark)
                             : text_after(name, "{{") && !is_condition(name))
            return fail("the mark at %.64s is unknown; write one of its fields, expires_ms, "
                        "expires_s, issued, none, or reply and a member",
                        name);
    }
    return 0;
}

bool login_template_has_token(const struct login *login, json_t *template)
{
    const char *name;
    json_t *value;

    json_object_foreach (template, name, value)
        if (login_template_has_token(login, value))
            return true;
    return is_token(login, template);
}

/* NULL if the login has no such value. */
static json_t *mark_value(const struct login *login, const struct mark *mark, const json_t *kept)
{
    const char *source = *mark->words.items;
    const char *token = json_word(json_object_get(kept, "tokens"), source);

    if (*token && mark->words.count == 1) {
        AUTO_FREE char *bare = login_placeholder(login, source);
        AUTO_FREE char *placeholder = token_placeholder(bare, token);

        return json_string(placeholder);
    }
    if (login_end_ms(kept) && (mark_is(mark, "expires_ms") || mark_is(mark, "expires_s")))
        return json_integer(login_end_ms(kept) / (mark_is(mark, "expires_s") ? 1000 : 1));
    if (mark_is(mark, "issued"))
        return login_time(json_integer_value(json_object_get(kept, "issued_ms")));

    json_auto_t *claims = token_claims(token);
    json_t *value = mark_is(mark, "reply") ? json_object_get(kept, "reply") : claims;
    for (size_t i = 1; i < mark->words.count; i++)
        value = json_object_get(value, mark->words.items[i]);
    if (!value || !mark->is_list)
        return json_incref(value);

    AUTO_STRV struct strv words = {0};
    strv_split(&words, json_string_value(value) ?: "", " ");
    return json_bytes_list(words.items);
}

/* A member that is an object, which is made if need be. */
static json_t *inner_object(json_t *object, const char *name)
{
    if (!json_is_object(json_object_get(object, name)))
        json_object_set_new(object, name, json_object());
    return json_object_get(object, name);
}

void login_template_fill(const struct login *login, json_t *template, const json_t *kept,
                         json_t *document)
{
    const char *name;
    json_t *value;

    json_object_foreach (template, name, value) {
        AUTO_MARK struct mark mark = mark_parse(value);
        json_t *marked = mark.words.count ? mark_value(login, &mark, kept) : NULL;

        if (json_is_object(value))
            login_template_fill(login, value, kept, inner_object(document, name));
        else if (marked)
            json_object_set_new(document, name, marked);
        else if (mark.words.count || is_condition(name))
            json_object_del(document, name);
        else if (!json_object_get(document, name) ||
                 (json_is_null(value) && *json_word(document, name) == '*')) /* overwritten */
            json_object_set(document, name, value);
    }
}

void login_template_clear(const struct login *login, json_t *template, json_t *document)
{
    const char *name;
    json_t *value;

    json_object_foreach (template, name, value) {
        json_t *inner = json_object_get(document, name);

        login_template_clear(login, value, inner);
        if (!json_is_object(value) || !json_object_size(inner) ||
            login_template_has_token(login, value))
            json_object_del(document, name);
    }
}

static json_t *join_words(const json_t *list)
{
    AUTO_STRV struct strv words = {0};

    json_to_strv(list, &words);

    AUTO_FREE char *text = strv_join(&words, " ");
    return json_bytes(text);
}

void login_template_read(const struct login *login, json_t *template, const json_t *document,
                         json_t *found)
{
    const char *name;
    json_t *value;

    json_object_foreach (template, name, value) {
        AUTO_MARK struct mark mark = mark_parse(value);
        json_t *held = json_object_get(document, name);

        if (text_is(name, IF_CLIENT))
            json_object_set(found, "client_id", value);
        if (!held)
            continue;
        if (json_is_object(value))
            login_template_read(login, value, held, found);
        else if (json_is_null(value))
            json_object_set(inner_object(found, "others"), name, held);
        else if (mark.words.count == 1 && strv_has(&login->fields, *mark.words.items))
            json_object_set(inner_object(found, "tokens"), *mark.words.items, held);
        else if (mark.words.count == 1)
            json_object_set(found, *mark.words.items, held);
        else if (mark.words.count == 2 && mark_is(&mark, "reply"))
            json_object_set_new(inner_object(found, "reply"), mark.words.items[1],
                                mark.is_list ? join_words(held) : json_incref(held));
    }
}
