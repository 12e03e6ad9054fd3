#include "supervisor/secrets/logins.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/proto/gateway.h"
#include "state/login.h"

/* Two policies may have chosen the same name, and tokens must not go to the other's hosts. */
static int check_kept(const struct state *state, const struct login *login)
{
    AUTO_FD int fd = login_file_open(state, login->name);
    json_auto_t *kept = NULL;

    if (fd < 0 || login_file_read(fd, &kept) < 0)
        return -1;
    if (kept && !strv_has(&login->token_urls, json_word(kept, "token_url")))
        return fail("it was issued by %s; give this login another name",
                    json_word(kept, "token_url"));
    return 0;
}

int logins_check(const struct state *state, const struct logins *logins)
{
    FOREACH (login, logins)
        if (login->keep && check_kept(state, login) < 0)
            return fail("the kept login '%s': %s, or run `motte logins forget %s`", login->name,
                        error_text(), login->name);
    return 0;
}

json_t *logins_describe(const struct logins *logins, int64_t started_ns, const json_t *described)
{
    int64_t started_ms = login_now_ms() - (clock_ns() - started_ns) / NS_PER_MS;
    json_t *list = json_array();

    FOREACH (login, logins) {
        json_t *placeholders = json_object();
        json_t *item = json_pack("{ss so so sI}", "name", login->name, "token_urls",
                                 json_bytes_list(login->token_urls.items), "placeholders",
                                 placeholders, "started_ms", (json_int_t)started_ms);

        STRV_FOREACH (field, &login->fields) {
            AUTO_FREE char *placeholder = login_placeholder(login, field);

            json_object_set_new(placeholders, field, json_string(placeholder));
        }
        json_object_update_missing(item, json_object_get(described, login->name));
        json_array_append_new(list, item);
    }
    return list;
}

int logins_send(const struct state *state, const struct logins *logins, int channel)
{
    FOREACH (login, logins) {
        AUTO_FD int fd = login->keep ? login_file_open(state, login->name) : -1;
        struct message message = {GATEWAY_LOGIN, (int)(login - logins->items)};

        if (login->keep && (fd < 0 || channel_send(channel, &message, &fd, 1) < 0))
            return -1;
    }
    return 0;
}
