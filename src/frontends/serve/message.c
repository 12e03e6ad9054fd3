#include "frontends/serve/message.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "policy/types.h"

#include <string.h>
#include <sys/param.h>

#define LAST_SECOND 253402300799 /* of the year 9999 */

enum { TEXTS_MAX = 1000 };

int message_check_texts(json_t *message, const char *name, bool are_variables)
{
    json_t *all = json_object_get(message, name), *value;
    const char *key;

    if (all && !json_is_object(all) && !json_is_null(all))
        return fail("%s takes an object", name);
    if (json_object_size(all) > TEXTS_MAX)
        return fail("%s can have at most %d entries", name, TEXTS_MAX);
    json_object_foreach (all, key, value) {
        if (are_variables && check_variable(key) < 0)
            return fail_context("%s", name);
        if (!json_is_string(value))
            return fail("%s: the value of %.64s is not text", name, key);
    }
    return 0;
}

int message_number(const json_t *message, const char *name, int64_t most, int64_t *number)
{
    const json_t *value = json_object_get(message, name);

    if (!value || json_is_null(value))
        return 0;
    if (!json_is_integer(value) || json_integer_value(value) < 0 ||
        json_integer_value(value) > most)
        return fail("%s takes a whole number from 0 to %jd", name, (intmax_t)most);
    *number = json_integer_value(value);
    return 0;
}

int message_query_number(const json_t *query, const char *name, int64_t *number)
{
    const char *text = json_word(query, name);

    if (text[strspn(text, DIGITS)])
        return fail("%s takes a whole number", name);
    if (*text)
        *number = strtoll(text, NULL, 10);
    return 0;
}

/* A box chooses its files' times, and a client refuses a whole listing for one that is too far. */
json_t *message_time(struct timespec time)
{
    time_t seconds = MIN(MAX(time.tv_sec, 0), LAST_SECOND);
    char text[32];
    struct tm parts;

    strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &parts));
    return json_sprintf("%s.%03ldZ", text, time.tv_nsec / 1000000 % 1000);
}

void message_add_variables(struct strv *env, json_t *variables)
{
    const char *name;
    json_t *value;

    json_object_foreach (variables, name, value)
        strv_set(env, name, json_string_value(value));
}
