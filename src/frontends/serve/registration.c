#include "frontends/serve/registration.h"

#include "frontends/serve/server.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#include <sys/file.h>

#define FOLDER "servers"

enum { WAIT_MS = 60 * 1000, RETRY_MS = 5, STILL_TAKEN = -2 };

/* Whoever tries a server's lock holds this one, or a starting server could think its own taken. */
static int lock_registrations(void)
{
    AUTO_FD int made = make_beneath(server.state.fd, FOLDER, S_IRWXU);

    return made < 0 ? -1 : lock_folder(made, "", LOCK_EX);
}

static int try_lock(int folder, const char *prefix)
{
    AUTO_FD int fd = open_beneath(folder, prefix, O_RDONLY, 0);

    return fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ? -1 : take_fd(&fd);
}

static bool is_held(int fd)
{
    struct flock lock = {F_WRLCK};

    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* An earlier server closes its port at once, and has its prefix until its requests have ended. */
static int take_prefix(const struct hash *identity, bool may_wait)
{
    AUTO_FD int folder = lock_registrations();
    AUTO_STRV struct strv prefixes = {0};

    if (folder < 0 || list_dir(folder, "", &prefixes) < 0)
        return -1;
    STRV_FOREACH (prefix, &prefixes) {
        AUTO_FREE char *stored = NULL;

        if (strlen(prefix) != BOX_PREFIX_LENGTH ||
            read_file(folder, prefix, sizeof identity->hex, &stored, NULL) < 0 ||
            !text_is(stored, identity->hex))
            continue;

        int fd = try_lock(folder, prefix);
        if (fd >= 0)
            memcpy(server.box_prefix, prefix, sizeof server.box_prefix);
        if (fd >= 0 || may_wait)
            return fd >= 0 ? fd : STILL_TAKEN;
        say_problem("a server with the same address, keys and state folder is still running, so "
                    "this one does not take its sandboxes");
    }
    do
        snprintf(server.box_prefix, sizeof server.box_prefix, "s%08x", arc4random());
    while (strv_has(&prefixes, server.box_prefix));
    return replace_file(folder, server.box_prefix, identity->hex, strlen(identity->hex)) < 0
               ? -1
               : try_lock(folder, server.box_prefix);
}

static int take_named_prefix(const struct hash *identity, bool may_wait)
{
    AUTO_FD int folder = lock_registrations();

    snprintf(server.id_prefix, sizeof server.id_prefix, "%.*s", ID_PREFIX_DIGITS, identity->hex);
    snprintf(server.box_prefix, sizeof server.box_prefix, "%ss", server.id_prefix);
    if (folder < 0 ||
        (faccessat(folder, server.box_prefix, F_OK, 0) < 0 &&
         replace_file(folder, server.box_prefix, identity->hex, strlen(identity->hex)) < 0))
        return -1;

    int fd = try_lock(folder, server.box_prefix);
    return fd < 0 && errno == EWOULDBLOCK && may_wait ? STILL_TAKEN : fd;
}

int registration_open(const char *name, const char *identity)
{
    struct hash hash = hash_bytes(name ?: identity, strlen(name ?: identity));
    int lock;

    for (int waited = 0;
         (lock = (name ? take_named_prefix : take_prefix)(&hash, waited < WAIT_MS)) == STILL_TAKEN;
         waited += RETRY_MS)
        usleep(RETRY_MS * 1000);
    if (lock < 0 && errno == EWOULDBLOCK && name)
        return fail("a server called %s is still running in %s; give each server its own name",
                    name, server.state.path);
    if (lock < 0)
        return fail_errno("cannot register the server in %s", server.state.path);
    for (int waited = 0; waited < WAIT_MS && is_held(lock); waited += RETRY_MS)
        usleep(RETRY_MS * 1000);
    return 0;
}

int registration_hold(void)
{
    AUTO_FREE char *path = xformat(FOLDER "/%s", server.box_prefix);
    int fd = open_beneath(server.state.fd, path, O_RDONLY, 0);

    fcntl(fd, F_OFD_SETLK, &(struct flock){F_RDLCK});
    return fd;
}

struct token registration_make_id(void)
{
    struct token id = token_make();

    memcpy(id.text, server.id_prefix, strlen(server.id_prefix));
    return id;
}

struct local_name registration_local_name(const char *id)
{
    struct local_name name;

    snprintf(name.text, sizeof name.text, "%s%s",
             text_after(id, server.box_prefix) ? "" : server.box_prefix, id);
    return name;
}

const char *registration_id_of(const char *local_name)
{
    return local_name + (strlen(local_name) > SANDBOX_ID_LENGTH ? BOX_PREFIX_LENGTH : 0);
}

bool registration_is_vacant(const char *name)
{
    AUTO_FREE char *prefix = xstrndup(name, strnlen(name, BOX_PREFIX_LENGTH));
    AUTO_FD int folder = lock_registrations();
    AUTO_FD int fd = try_lock(folder, prefix);

    return fd >= 0 && !is_held(fd);
}

void registration_remove_unused(const struct strv *names)
{
    AUTO_FD int folder = lock_registrations();
    AUTO_STRV struct strv prefixes = {0};

    list_dir(folder, "", &prefixes);
    STRV_FOREACH (prefix, &prefixes) {
        AUTO_FD int fd = try_lock(folder, prefix);
        bool is_used = fd < 0 || is_held(fd);

        STRV_FOREACH (name, names)
            is_used |= text_after(name, prefix) != NULL;
        if (!is_used)
            unlinkat(folder, prefix, 0);
    }
}
