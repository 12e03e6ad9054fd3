#include "policy/login_template.h"

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/net/token.h"
#include "state/login.h"

#define IF_CLIENT "{{if client_id}}"
#define UNLESS_CLIENT "{{unless client_id}}"

/* "{{SOURCE MEMBER...}}". Alone in a list, it stands for the words of that value. */
struct template_variable {
    struct strv words; /* none if the value is not a variable */
    bool is_list;
};

#define AUTO_VARIABLE SCOPED(variable_free)

static void variable_free(struct template_variable *variable)
{
    strv_free(&variable->words);
}

static struct template_variable variable_parse(const json_t *value)
{
    struct template_variable variable = {.is_list = json_array_size(value) == 1};
    const char *text = json_string_value(variable.is_list ? json_array_get(value, 0) : value);

    if (text && text_after(text, "{{"))
        strv_split(&variable.words, text, "{} ");
    return variable;
}

static bool variable_is(const struct template_variable *variable, const char *source)
{
    return variable->words.count && text_is(*variable->words.items, source);
}

static bool is_token(const struct login *login, const json_t *value)
{
    AUTO_VARIABLE struct template_variable variable = variable_parse(value);

    return variable.words.count == 1 && strv_has(&login->fields, *variable.words.items);
}

static bool is_known(const struct login *login, const struct template_variable *variable)
{
    if (strv_has(&login->fields, *variable->words.items))
        return true;
    if (variable->words.count > 1)
        return variable_is(variable, "reply");
    return variable_is(variable, "expires_ms") || variable_is(variable, "expires_s") ||
           variable_is(variable, "issued") || variable_is(variable, "none");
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
        AUTO_VARIABLE struct template_variable variable = variable_parse(value);

        if (login_template_check(login, value) < 0)
            return -1;
        if (variable.words.count ? !is_known(login, &variable)
                                 : text_after(name, "{{") && !is_condition(name))
            return fail(
                "the template has an unknown substitution at %.64s; use one of the login's fields, "
                "expires_ms, expires_s, issued, none, or reply with the name of a member",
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
static json_t *variable_value(const struct login *login, const struct template_variable *variable,
                              const json_t *kept)
{
    const char *source = *variable->words.items;
    const char *token = json_word(json_object_get(kept, "tokens"), source);

    if (*token && variable->words.count == 1) {
        AUTO_FREE char *bare = login_placeholder(login, source);
        AUTO_FREE char *placeholder = token_placeholder(bare, token);

        return json_string(placeholder);
    }
    if (login_end_ms(kept) &&
        (variable_is(variable, "expires_ms") || variable_is(variable, "expires_s")))
        return json_integer(login_end_ms(kept) / (variable_is(variable, "expires_s") ? 1000 : 1));
    if (variable_is(variable, "issued"))
        return login_time(json_integer_value(json_object_get(kept, "issued_ms")));

    json_auto_t *claims = token_claims(token);
    json_t *value = variable_is(variable, "reply") ? json_object_get(kept, "reply") : claims;
    for (size_t i = 1; i < variable->words.count; i++)
        value = json_object_get(value, variable->words.items[i]);
    if (!value || !variable->is_list)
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
        AUTO_VARIABLE struct template_variable variable = variable_parse(value);
        json_t *filled = variable.words.count ? variable_value(login, &variable, kept) : NULL;

        if (json_is_object(value))
            login_template_fill(login, value, kept, inner_object(document, name));
        else if (filled)
            json_object_set_new(document, name, filled);
        else if (variable.words.count || is_condition(name))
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
        AUTO_VARIABLE struct template_variable variable = variable_parse(value);
        json_t *held = json_object_get(document, name);

        if (text_is(name, IF_CLIENT))
            json_object_set(found, "client_id", value);
        if (!held)
            continue;
        if (json_is_object(value))
            login_template_read(login, value, held, found);
        else if (json_is_null(value))
            json_object_set(inner_object(found, "others"), name, held);
        else if (variable.words.count == 1 && strv_has(&login->fields, *variable.words.items))
            json_object_set(inner_object(found, "tokens"), *variable.words.items, held);
        else if (variable.words.count == 1)
            json_object_set(found, *variable.words.items, held);
        else if (variable.words.count == 2 && variable_is(&variable, "reply"))
            json_object_set_new(inner_object(found, "reply"), variable.words.items[1],
                                variable.is_list ? join_words(held) : json_incref(held));
    }
}
