#include "record/typing.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "policy/key_combo.h"

#include <sys/param.h>

enum { WAITING_MAX = 64 << 10, CONTEXT_MAX = 16 << 10 /* the longest secret */ };

/* What a key does to a text, if it does not add a character. */
enum { KEY_ENDS = -1, KEY_NOTHING = -2, KEY_ERASES = -3 };

static bool is_same_key_combo(struct key_combo one, struct key_combo other)
{
    return key_combo_covers(one, other) && key_combo_covers(other, one);
}

static int effect_of(const char *key)
{
    struct key_combo pressed, other;

    if (key_combo_parse(key, &pressed) < 0)
        return KEY_ENDS;
    for (int character = ' '; character <= '~'; character++)
        if (key_combo_for_character((uint32_t)character, &other) &&
            is_same_key_combo(pressed, other))
            return character;
    for (unsigned i = 0; i < MODIFIERS; i++)
        if (pressed.keysym == key_combo_modifier_key(i))
            return KEY_NOTHING;
    return key_combo_parse("BackSpace", &other) == 0 && is_same_key_combo(pressed, other)
               ? KEY_ERASES
               : KEY_ENDS;
}

static bool is_denied(const json_t *action)
{
    return text_is(json_word(action, "decision"), "deny");
}

/* A page may change its URL, or send a request, at each key. Neither ends the typing. */
bool typing_ends_at(const struct typing *typing, const json_t *action,
                    const struct secret_set *secrets)
{
    const char *key = json_word(action, "key");
    int effect = *key ? effect_of(key) : KEY_NOTHING;

    if (text_is(json_word(action, "action"), "navigate"))
        return !json_object_get(action, "same_document");
    if (typing->last && (json_object_get(action, "text") || effect >= 0) &&
        (!text_is(json_word(action, "field"), json_word(typing->last, "field")) ||
         !json_object_get(action, "password") != !json_object_get(typing->last, "password")))
        return true;
    if (effect == KEY_ERASES && typing->last) /* or the rest of it would pass for other text */
        return secret_set_finds(secrets, typing->text + typing->start,
                                strlen(typing->text + typing->start));
    return !is_denied(action) && (json_object_get(action, "point") || effect == KEY_ENDS);
}

static void erase(struct typing *typing, size_t times)
{
    size_t length = strlen(typing->text);

    while (times && length > typing->start)
        times -= (typing->text[--length] & 0xc0) != 0x80;
    typing->text[length] = '\0';
    typing->last_start = MIN(typing->last_start, length);
}

/* A new string, or NULL if it is no typing. The browser tells of a key's character as text. */
static char *text_of(const json_t *action, int effect, size_t times)
{
    if (effect < 0)
        return json_to_bytes(json_object_get(action, "text"));
    return memset(xalloc(times + 1), effect,
                  text_is(json_word(action, "via"), "browser") ? 0 : times);
}

bool typing_add(struct typing *typing, json_t *action)
{
    const char *key = json_word(action, "key");
    int effect = *key ? effect_of(key) : KEY_NOTHING;
    size_t times = (size_t)MIN(MAX(json_integer_value(json_object_get(action, "times")), 1), 1000);
    AUTO_FREE char *text = text_of(action, effect, times);

    if (effect == KEY_ERASES && typing->last && !is_denied(action))
        erase(typing, times);
    if (!text)
        return false;

    /* An action that is reported again repeats all its text. A denied one types nothing. */
    if (!typing->last || !text_is(json_word(typing->last, "id"), json_word(action, "id")))
        typing->last_start = strlen(typing->text ?: "");

    AUTO_FREE char *before = typing->text;
    typing->text =
        xformat("%.*s%s", (int)typing->last_start, before ?: "", is_denied(action) ? "" : text);
    json_decref(typing->last);
    typing->last =
        json_pack("{ss ss ss sO* sO*}", "action", "type", "via", json_word(action, "via"), "id",
                  json_word(action, "id"), "field", json_object_get(action, "field"), "password",
                  json_object_get(action, "password"));
    json_object_del(action, effect < 0 ? "text" : "key");
    if (!is_denied(action))
        json_object_set_new(action, "text_follows", json_true());

    size_t length = strlen(typing->text);
    return length == typing->start || length - typing->start > WAITING_MAX ||
           strchr("\t\r\n", typing->text[length - 1]);
}

json_t *typing_take(struct typing *typing, const struct secret_set *secrets, bool *had_secret)
{
    json_auto_t *fields = take(&typing->last);

    if (!fields || !typing->text[typing->start])
        return NULL;

    size_t length = strlen(typing->text);
    struct redacted result = secret_set_redact(secrets, typing->text, length, typing->start);
    AUTO_FREE char *text = result.bytes;

    *had_secret |= result.count > 0;
    typing->start = MIN(length, CONTEXT_MAX);
    memmove(typing->text, typing->text + length - typing->start, typing->start + 1);
    json_object_update_new(fields, json_pack("{so sb}", "text", json_bytes(text), "joined", true));
    return json_incref(fields);
}

void typing_free(struct typing *typing)
{
    free(typing->text);
    json_decref(typing->last);
    *typing = (struct typing){0};
}
