#include "record/signature.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"

#define NAMESPACE "motte-record"

enum { OUTPUT_MAX = 64 << 10, KEYS_MAX = 1 << 20, SIGNING_S = 120 };

/* It gets the signed text on stdin, and the two files as /dev/fd/3 and /dev/fd/4. */
static int run_keygen(const struct run *run, const char *head, const char *const argv[],
                      const int files[2], char **output)
{
    AUTO_FREE char *program = system_program(*argv);
    AUTO_FREE char *text = xformat("run %s\nhead %s\n", run->id, head);
    AUTO_FD int input = memory_file(text, strlen(text));

    if (!program)
        return fail("ssh-keygen is not installed; it comes with OpenSSH's client");
    return spawn_capture(
        &(struct spawn){(char *const *)argv, .program = program,
                        .fds = FDS(input, SPAWN_CAPTURED, files ? SPAWN_NULL : STDERR_FILENO,
                                   files ? files[0] : SPAWN_NULL, files ? files[1] : SPAWN_NULL),
                        .dir = "/", .signals = SIGNALS_UNBLOCKED, .seconds = SIGNING_S},
        OUTPUT_MAX, output, NULL);
}

int signature_check_key(const char *key)
{
    AUTO_FREE char *program = system_program("ssh-keygen");

    if (!program)
        return fail("record.sign needs ssh-keygen, which comes with OpenSSH's client");
    return access(key, R_OK) < 0 ? fail_errno("record.sign: cannot read %s", key) : 0;
}

int signature_make(const struct run *run, const char *key)
{
    const char *argv[] = {"ssh-keygen", "-q", "-Y", "sign", "-n", NAMESPACE, "-f", key, NULL};
    AUTO_FREE char *signature = NULL;
    int status = run_keygen(run, json_word(run->end, "head"), argv, NULL, &signature);

    if (status > 0)
        (void)fail("ssh-keygen ended with status %d", status);
    if (status == 0 && replace_file(run->fd, SIGNATURE_FILE, signature, strlen(signature)) < 0)
        status = fail_errno("cannot store the signature");
    return status ? fail_context("the record of run %s is complete, but is not signed", run->id)
                  : 0;
}

/* Public keys, one on each line, as a file of allowed signers. */
static int open_signers(const char *keys)
{
    AUTO_FREE char *text = NULL;
    AUTO_STRV struct strv lines = {0}, signers = {0};

    if (read_file(AT_FDCWD, keys, KEYS_MAX, &text, NULL) < 0)
        return fail_errno("cannot read %s", keys);
    if (strstr(text, "PRIVATE KEY"))
        return fail("%s is a private key; give the public one, whose name ends in .pub", keys);
    strv_split(&lines, text_after(text, "\xef\xbb\xbf") ?: text, "\r\n");
    STRV_FOREACH (line, &lines)
        if (text_after(line, "ssh-") || text_after(line, "ecdsa-") || text_after(line, "sk-"))
            strv_take(&signers, xformat("signer %s\n", line));
    if (!signers.count)
        return fail("no line of %s starts with a public ssh key", keys);

    AUTO_FREE char *all = strv_join(&signers, "");
    return memory_file(all, strlen(all));
}

int signature_verify(const struct run *run, const char *head, const char *keys, bool is_due,
                     char **fault, char **signer)
{
    const char *argv[] = {"ssh-keygen",
                          "-Y",
                          keys ? "verify" : "check-novalidate",
                          "-n",
                          NAMESPACE,
                          "-s",
                          "/dev/fd/3",
                          keys ? "-f" : NULL,
                          "/dev/fd/4",
                          "-I",
                          "signer",
                          NULL};
    AUTO_FD int signers = keys ? open_signers(keys) : memory_file("", 0);
    AUTO_FREE char *printed = NULL;

    if (signers < 0)
        return -1;

    AUTO_FD int signature = open_beneath(run->fd, SIGNATURE_FILE, O_RDONLY, 0);
    if (signature < 0 && errno != ENOENT)
        return fail_errno("cannot open the signature");
    if (signature < 0) {
        if (keys && !run->end)
            return fail("run %s is still going, so its record is not signed yet", run->id);
        *fault = keys || is_due ? xstrdup("it has no signature") : NULL;
        return 0;
    }

    int status = run_keygen(run, head, argv, (int[]){signature, signers}, &printed);
    if (status < 0)
        return -1;

    const char *key = strstr(printed, " with ");
    if (status || !key)
        *fault =
            xformat("its signature is not for this record%s", keys ? ", or is by another key" : "");
    else
        *signer = xstrndup(key + strlen(" with "), strcspn(key + strlen(" with "), "\n"));
    return 0;
}
