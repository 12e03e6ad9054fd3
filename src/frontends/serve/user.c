#include "frontends/serve/user.h"

#include "frontends/serve/template.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/init.h"
#include "policy/types.h"

#include <nettle/base64.h>

static bool started_with(const struct sandbox *sandbox, const char *key)
{
    return json_is_true(json_object_get(sandbox->options, key));
}

int user_choose(struct peer *peer, const char *name)
{
    struct request *request = &peer->request;

    if (!*name)
        return 0;
    if (!text_is(name, CLIENT_USER) && !started_with(request->sandbox, "has_root"))
        return refuse(peer, FORBIDDEN,
                      "this sandbox has one user, because its template has no `root: true`; leave "
                      "`user` out");
    if (check_label("a user", name) < 0)
        return refuse_as(peer, UNAUTHORIZED);
    snprintf(request->user, sizeof request->user, "%s", name);
    return 0;
}

int user_choose_by_field(struct peer *peer)
{
    const char *field = peer_field(peer, "Authorization"), *coded = text_after(field, "Basic ");
    char name[256] = "";
    size_t length = sizeof name - 1;
    struct base64_decode_ctx decoder;

    base64_decode_init(&decoder);
    if (*field && (!coded || strlen(coded) > length ||
                   !base64_decode_update(&decoder, &length, (uint8_t *)name, strlen(coded), coded)))
        return refuse(peer, FORBIDDEN, "Authorization can only name a user, in the Basic scheme");
    *strchrnul(name, ':') = '\0';
    return user_choose(peer, name);
}

const char *user_of(const struct peer *peer)
{
    const struct sandbox *sandbox = peer->request.sandbox;
    const char *own = json_word(sandbox_built(sandbox), "user");

    return *peer->request.user                         ? peer->request.user
           : *own && started_with(sandbox, "has_root") ? own
                                                       : CLIENT_USER;
}

char *user_begin_command(const struct peer *peer, const char *directory, struct strv *argv)
{
    const struct sandbox *sandbox = peer->request.sandbox;
    bool starts_at_home = !*directory && !*json_word(sandbox_built(sandbox), "directory") &&
                          !started_with(sandbox, "has_workspace");

    if (text_is(user_of(peer), CLIENT_USER))
        return user_path(peer, directory);
    strv_split(argv, GUEST_BIN "/sudo --no-caller -E -H -u", " ");
    strv_add(argv, user_of(peer));
    strv_split(argv, starts_at_home ? "-D ~ --" : "--", " "); /* only the box knows where that is */
    return user_path(peer, starts_at_home ? "/" : directory);
}

char *user_begin_own_command(struct sandbox *sandbox, struct strv *argv)
{
    return user_begin_command(&(struct peer){.request.sandbox = sandbox}, "", argv);
}

char *user_path(const struct peer *peer, const char *path)
{
    const struct sandbox *sandbox = peer->request.sandbox;
    const char *user = user_of(peer), *directory = json_word(sandbox_built(sandbox), "directory");
    AUTO_FREE char *home = text_is(user, "root") ? xstrdup("/root") : path_join("/home", user);

    path = path && *path ? path : *directory ? directory : ".";
    if (!started_with(sandbox, "has_client_home") || *path == '/')
        return xstrdup(path);
    if (text_is(path, "~") || text_after(path, "~/"))
        return xformat("%s%s", home, path + 1);
    if (started_with(sandbox, "has_workspace"))
        return xstrdup(path);
    return path_join(home, text_is(path, ".") ? "" : path);
}
