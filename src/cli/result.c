#include "cli/result.h"

#include "box/paths.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/review/review.h"

enum { RESULT_FORMAT = 1 };

int result_open(const char *path, struct result_file *file)
{
    AUTO_FREE char *folder = path_parent(path);
    struct stat status;

    if (text_is(path, "-"))
        return fail("--result: stdout belongs to the command; name a file, or /dev/stdout");
    if (is_reserved(path) || (stat(path, &status) == 0 && !S_ISREG(status.st_mode))) {
        file->fd = open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
    } else {
        file->fd = open(*folder ? folder : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
        file->name = xstrdup(path_name(path));
    }
    if (file->fd < 0 || (file->name && faccessat(file->fd, ".", W_OK, AT_EACCESS) < 0))
        return fail_errno("cannot write the result to %s", path);
    return 0;
}

int result_write(const struct result_file *file, const struct run *run,
                 const struct outcome *outcome, const char *error)
{
    size_t pending = 0, size;
    AUTO_FREE char *text = NULL;

    if (run->end && review_pending(run, &pending) < 0)
        return -1;

    json_auto_t *result = json_pack(
        "{si ss? si ss? so so sI sO? so?}", "version", RESULT_FORMAT, "id",
        outcome->started ? run->id : NULL, "status", outcome->status, "limit", outcome->limit,
        "denials", json_incref(outcome->denials) ?: json_array(), "changes",
        json_incref(outcome->changes) ?: json_array(), "pending", (json_int_t)pending, "head",
        json_object_get(run->end, "head"), "error", error ? json_bytes(error) : NULL);
    FILE *out = allocated(open_memstream(&text, &size));
    json_print(out, result);
    fclose(out);
    if ((file->name ? replace_file(file->fd, file->name, text, size)
                    : write_all(file->fd, text, size)) < 0)
        return fail_errno("cannot write the result");
    return 0;
}

void result_close(struct result_file *file)
{
    fd_close(&file->fd);
    free(file->name);
}
