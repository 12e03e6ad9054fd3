#include "image/store.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/path.h"

#include <string.h>
#include <sys/file.h>

/* Root's box is another user, who passes through these from a descriptor of the store. */
enum { FOLDER_MODE = 0711 };

#define CLAIMS "claims"

/* The file of claims comes last, and shows that the rest is there. */
static int make_folders(int store)
{
    static const char *const names[] = {"",      "layers",  "images", "names",
                                        "cache", "sources", "drafts"};

    for (size_t i = 0; i < COUNT(names); i++) {
        AUTO_FD int folder = make_beneath(store, names[i], FOLDER_MODE);

        if (folder < 0 || fchmod(folder, FOLDER_MODE) < 0)
            return -1;
    }
    return mknodat(store, CLAIMS, 0600, 0) < 0 && errno != EEXIST ? -1 : 0;
}

int image_store_open(const struct state *state, uid_t uid, gid_t gid, struct image_store *store)
{
    AUTO_FREE char *name = xformat(IMAGE_STORES "/%u-%u", uid, gid);
    AUTO_FD int fd = make_beneath(state->fd, name, 0700);

    if (fd < 0 || (faccessat(fd, CLAIMS, F_OK, 0) < 0 && make_folders(fd) < 0))
        return fail_errno("cannot make %s in the state folder", name);
    *store = (struct image_store){path_join(state->path, name), take_fd(&fd), uid, gid};
    return 0;
}

void image_store_close(struct image_store *store)
{
    free(take(&store->path));
    fd_close(&store->fd);
}

/* Each key is one byte of one file, so a claim leaves nothing behind. */
int image_store_claim(const struct image_store *store, const char *key)
{
    enum { OFFSET_DIGITS = 15 };
    AUTO_FD int fd = open_beneath(store->fd, CLAIMS, O_RDWR, 0);
    struct hash hash = hash_bytes(key, strlen(key));

    hash.hex[OFFSET_DIGITS] = '\0';

    struct flock range = {.l_type = F_WRLCK, .l_start = strtoll(hash.hex, NULL, 16), .l_len = 1};
    if (fd < 0 || TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &range)) < 0)
        return fail_errno("cannot lock the image store");
    return take_fd(&fd);
}

int store_lock(int store, int how)
{
    AUTO_FD int fd = open_beneath(store, "", O_RDONLY | O_DIRECTORY, 0);

    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, how)) < 0)
        return fail_errno("cannot lock the image store");
    return take_fd(&fd);
}

static bool is_missing(int store, const char *path)
{
    struct stat status;

    if (fstatat(store, path, &status, 0) < 0)
        return errno == ENOENT;
    errno = ENOENT;
    return S_ISREG(status.st_mode) && !status.st_size;
}

int store_read(int store, const char *path, json_t **document)
{
    if (is_missing(store, path))
        return fail("the image store has no %s", path);
    if (json_read_at(store, path, IMAGE_STORE_FORMAT, document) == 0)
        return 0;
    errno = EBADMSG;
    return -1;
}

int store_hold(int store, const char *path)
{
    AUTO_FD int fd = is_missing(store, path) ? -1 : open_beneath(store, path, O_RDONLY, 0);

    if (fd < 0 || flock(fd, LOCK_SH) < 0)
        return fail_errno("cannot use %s in the image store", path);
    return take_fd(&fd);
}

int store_write(int store, const char *path, json_t *document)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FD int folder = open_beneath(store, parent, O_PATH | O_DIRECTORY, 0);

    json_object_set_new(document, "version", json_integer(IMAGE_STORE_FORMAT));
    return json_write_at(folder, path_name(path), document);
}

char *store_draft_name(void)
{
    return xformat("drafts/%d-%jx", getpid(), (uintmax_t)clock_ns());
}
