#include "image/unpacker.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"

enum { ANSWER_MAX = 1 << 20, DIGEST_DIGITS = 64 };

static bool is_digest(const char *text)
{
    const char *digits = text_after(text, "sha256:");

    return digits && strlen(digits) == DIGEST_DIGITS &&
           strspn(digits, "0123456789abcdef") == DIGEST_DIGITS;
}

/* The unpacker has parsed an untrusted image, so its answer is untrusted too. */
static int read_answer(const char *text, json_t **facts)
{
    json_auto_t *answer = json_loads(text, 0, NULL);
    const char *kind = json_word(answer, "kind"), *manifest = json_word(answer, "manifest");
    AUTO_STRV struct strv given = {0}, env = {0};

    if (!is_digest(json_word(answer, "digest")) || (*manifest && !is_digest(manifest)) ||
        !(text_is(kind, "folder") || text_is(kind, "tar") || text_is(kind, "layout")))
        return fail("the unpacker's answer makes no sense");
    json_to_strv(json_object_get(answer, "env"), &given);
    STRV_FOREACH (setting, &given)
        if (*setting != '=' && strchr(setting, '='))
            strv_add(&env, setting);
    *facts = json_pack("{ss ss ss* so}", "kind", kind, "digest", json_word(answer, "digest"),
                       "manifest", *manifest ? manifest : NULL, "env", json_bytes_list(env.items));
    return 0;
}

int unpacker_run(const struct unpacker_job *job, json_t **facts)
{
    AUTO_FREE char *program = own_program("motte-unpack"), *text = NULL;
    AUTO_FREE char *uid = xformat("%u", job->uid), *gid = xformat("%u", job->gid);
    struct spawn child = {
        (char *[]){(char[]){"motte-unpack"}, uid, gid, NULL}, (char *[]){NULL}, program,
        .fds = FDS(SPAWN_NULL, SPAWN_CAPTURED, SPAWN_NULL, job->source, job->target, job->lock),
        .group = GROUP_NEW_SESSION};
    int status = program ? spawn_capture(&child, ANSWER_MAX, &text, NULL) : -1;

    if (status <= 0)
        return status < 0 ? -1 : read_answer(text, facts);
    if (*text)
        return fail("%.1024s", text);
    return fail("%s ended with status %d; it needs libarchive, and at most 4 GiB of memory",
                program, status);
}
