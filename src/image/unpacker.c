#include "image/unpacker.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "lib/proto/image_name.h"

enum { ANSWER_MAX = 16 << 20 };

/* It has parsed an untrusted image, so its answer is untrusted too. */
static int read_answer(const char *text, json_t **answer)
{
    json_auto_t *parsed = json_loads(text, 0, NULL);
    const char *manifest = json_word(parsed, "manifest");

    if (!is_image_digest(json_word(parsed, "digest")) ||
        (*manifest && !is_image_digest(manifest)) ||
        !json_is_integer(json_object_get(parsed, "bytes")) ||
        !json_is_integer(json_object_get(parsed, "files")))
        return fail("the unpacker sent an invalid reply");
    *answer = json_incref(parsed);
    return 0;
}

int unpacker_run(const char *task, const struct layer *target, int source, const char *tag,
                 json_t **answer)
{
    AUTO_FREE char *program = own_program("motte-unpack"), *text = NULL;
    AUTO_STRV struct strv argv = {0};

    strv_add(&argv, "motte-unpack");
    strv_add(&argv, task);
    strv_take(&argv, xformat("%u", target->store->uid));
    strv_take(&argv, xformat("%u", target->store->gid));
    if (tag)
        strv_add(&argv, tag);

    struct spawn child = {argv.items, (char *[]){NULL}, program,
                          .fds = FDS(SPAWN_NULL, SPAWN_CAPTURED, SPAWN_NULL, source, target->hold),
                          .group = GROUP_NEW_SESSION};
    int status = program ? spawn_capture(&child, ANSWER_MAX, &text, NULL) : -1;
    if (status <= 0)
        return status < 0 ? -1 : read_answer(text, answer);
    if (*text)
        return fail("%.1024s", text);
    return fail("%s ended with status %d; it needs libarchive, and at most 4 GiB of memory",
                program, status);
}
