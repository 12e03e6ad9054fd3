#include "image/unpacker.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/program.h"

enum { ANSWER_MAX = 1 << 20, DIGEST_DIGITS = 64 };

__attribute__((noreturn)) static void become_unpacker(const char *program,
                                                      const struct unpacking *job, int output)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int fds[] = {null, output, null, job->source, job->target, job->lock};
    bool is_ready = true;

    for (size_t i = 0; i < COUNT(fds); i++)
        fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, COUNT(fds));
    for (size_t i = 0; i < COUNT(fds); i++)
        is_ready &= dup2(fds[i], (int)i) >= 0;
    if (is_ready && setsid() >= 0 && close_range(COUNT(fds), ~0U, 0) == 0)
        execle(program, "motte-unpack", xformat("%u", job->uid), xformat("%u", job->gid), NULL,
               (char *[]){NULL});
    _exit(EXIT_CANNOT_RUN);
}

static bool is_digest(const char *text)
{
    const char *digits = text_after(text, "sha256:");

    return digits && strlen(digits) == DIGEST_DIGITS &&
           strspn(digits, "0123456789abcdef") == DIGEST_DIGITS;
}

/* It has read a stranger's bytes, so its answer is a stranger's too. */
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

int unpacker_run(const struct unpacking *job, json_t **facts)
{
    AUTO_FREE char *program = own_program("motte-unpack"), *text = NULL;
    int ends[2];

    if (!program)
        return -1;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("cannot start %s", program);

    struct helper helper = {fork(), ends[0]};
    if (helper.pid == 0)
        become_unpacker(program, job, ends[1]);
    close(ends[1]);
    if (helper.pid < 0) {
        close(ends[0]);
        return fail_errno("cannot start %s", program);
    }

    int status = helper_finish(&helper, ANSWER_MAX, &text, NULL);
    if (status <= 0)
        return status < 0 ? -1 : read_answer(text, facts);
    if (*text)
        return fail("%.1024s", text);
    return fail("%s ended with status %d; it needs libarchive, and at most 4 GiB of memory",
                program, status);
}
