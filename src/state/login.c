#include "state/login.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"

#include <string.h>
#include <time.h>

#define LOGINS "logins"

/* Each of these bytes is a lock. */
enum { CONTENT_BYTE, REFRESH_BYTE };

static int lock(int fd, int command, short type, off_t byte)
{
    return fcntl(fd, command, &(struct flock){type, SEEK_SET, byte, 1});
}

int login_file_open(const struct state *state, const char *name)
{
    AUTO_FD int dir = make_beneath(state->fd, LOGINS, S_IRWXU);
    int fd = dir < 0 ? -1 : open_beneath(dir, name, O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);

    return fd < 0 ? fail_errno("cannot open %s/" LOGINS "/%s", state->path, name) : fd;
}

int login_file_list(const struct state *state, struct strv *names)
{
    if (list_dir(state->fd, LOGINS, names) < 0 && errno != ENOENT)
        return fail_errno("cannot list %s/" LOGINS, state->path);
    return 0;
}

int login_file_read(int fd, json_t **login)
{
    static char text[LOGIN_BYTES_MAX];
    ssize_t length =
        lock(fd, F_OFD_SETLKW, F_RDLCK, CONTENT_BYTE) < 0 ? -1 : pread(fd, text, sizeof text, 0);

    if (lock(fd, F_OFD_SETLK, F_UNLCK, CONTENT_BYTE) < 0 || length < 0)
        return fail_errno("it cannot be read");

    json_auto_t *read = json_loadb(text, (size_t)length, 0, NULL);
    json_int_t version = json_integer_value(json_object_get(read, "version"));
    explicit_bzero(text, (size_t)length);
    if (length && version != LOGIN_FORMAT)
        return fail(version > LOGIN_FORMAT ? "it was stored by a newer motte" : "it is damaged");
    *login = json_incref(read);
    return 0;
}

/* Spaces cover the end of a longer text, so that one write leaves it whole. */
int login_file_write(int fd, const json_t *login)
{
    AUTO_FREE char *text = allocated(json_dumps(login, JSON_COMPACT));

    if (lock(fd, F_OFD_SETLKW, F_WRLCK, CONTENT_BYTE) < 0)
        return fail_errno("it cannot be locked");

    AUTO_FREE char *padded = xformat("%-*s", (int)lseek(fd, 0, SEEK_END), text);
    size_t length = strlen(padded);
    errno = length > LOGIN_BYTES_MAX ? EFBIG : ENOSPC;
    int result = length <= LOGIN_BYTES_MAX && pwrite(fd, padded, length, 0) == (ssize_t)length
                     ? 0
                     : fail_errno("it cannot be stored");
    lock(fd, F_OFD_SETLK, F_UNLCK, CONTENT_BYTE);
    fdatasync(fd);
    return result;
}

int login_file_write_first(int fd, const json_t *login)
{
    json_auto_t *kept = NULL;

    if (lock(fd, F_OFD_SETLKW, F_WRLCK, CONTENT_BYTE) < 0)
        return fail_errno("it cannot be locked");
    if (lseek(fd, 0, SEEK_END) == 0)
        return login_file_write(fd, login) < 0 ? -1 : 1;
    if (login_file_read(fd, &kept) < 0)
        return -1;
    return json_equal(json_object_get(kept, "tokens"), json_object_get(login, "tokens"));
}

int login_file_clear(int fd)
{
    int result = lock(fd, F_OFD_SETLKW, F_WRLCK, CONTENT_BYTE) < 0 || ftruncate(fd, 0) < 0
                     ? fail_errno("it cannot be emptied")
                     : 0;

    lock(fd, F_OFD_SETLK, F_UNLCK, CONTENT_BYTE);
    return result;
}

bool login_file_try_lock_refresh(int fd)
{
    return lock(fd, F_OFD_SETLK, F_WRLCK, REFRESH_BYTE) == 0;
}

void login_file_unlock_refresh(int fd)
{
    lock(fd, F_OFD_SETLK, F_UNLCK, REFRESH_BYTE);
}

int64_t login_end_ms(const json_t *login)
{
    const json_t *life = json_object_get(json_object_get(login, "reply"), "expires_in");
    double seconds =
        json_is_string(life) ? strtod(json_string_value(life), NULL) : json_number_value(life);

    if (!(seconds > 0 && seconds < INT32_MAX))
        return 0;
    return json_integer_value(json_object_get(login, "issued_ms")) + (int64_t)(seconds * 1000);
}

int64_t login_now_ms(void)
{
    return clock_real_ns() / NS_PER_MS;
}

json_t *login_time(int64_t milliseconds)
{
    char text[sizeof "YYYY-MM-DDThh:mm:ssZ"];
    time_t seconds = milliseconds / 1000;
    struct tm parts;

    if (milliseconds <= 0 || !gmtime_r(&seconds, &parts) ||
        !strftime(text, sizeof text, "%FT%TZ", &parts))
        return NULL;
    return json_string(text);
}

int64_t login_parse_time(const char *text)
{
    struct tm parts = {0};

    return strptime(text, "%FT%T", &parts) ? (int64_t)timegm(&parts) * 1000 : 0;
}
