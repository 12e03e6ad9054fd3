/* motte verify */
#include "record/verify.h"
#include "cli/commands.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "record/signature.h"

#include <inttypes.h>

static bool is_hash(const char *text)
{
    const size_t length = sizeof(struct hash) - 1;

    return strlen(text) == length && strspn(text, "0123456789abcdefABCDEF") == length;
}

static void print_intact(const struct run *run, const struct verification *result, bool has_head)
{
    const char *phase = !run->end             ? "intact so far, and the run is still going"
                        : result->interrupted ? "intact, but the run was interrupted"
                                              : "intact";

    printf("run %s: the record is %s (%" PRIu64 " event%s%s)\n", run->id, phase, result->count,
           plural(result->count), has_head ? ", and the head that you gave" : "");
    if (result->interrupted && !has_head)
        puts("Either motte was killed, or someone truncated the record and removed end.json.\n"
             "To tell which, use --head with a head that you saved elsewhere.");
    printf("head %s\n", result->head.hex);
}

static int verify_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;
    AUTO_VERIFICATION struct verification result = {0};
    const char *head = flag_value(arguments, "head");

    if (head && !is_hash(head))
        return fail("--head needs the full hash of 64 hexadecimal digits, as written by --result");

    /* Recovery refuses a damaged record, but such a record must still be verified. */
    bool recovered = open_named_run(arguments->words[0], &state, &run) == 0;
    if (run.fd < 0 || record_verify(&run, head, &result) < 0)
        return -1;

    AUTO_FREE char *signer = NULL;
    const char *keys = flag_value(arguments, "signed-by");
    if (!result.fault && signature_verify(&run, result.head.hex, keys, result.should_be_signed,
                                          &result.fault, &signer) < 0)
        return -1;
    mention_earlier_run(arguments->words[0], &state, &run);
    if (result.fault) {
        printf("run %s: the record is NOT intact: %s\n", run.id, result.fault);
        return EXIT_NOT_INTACT;
    }
    if (!recovered)
        return -1;
    print_intact(&run, &result, head);
    if (signer)
        printf("signed by the %s%s\n", signer,
               keys ? "" : "; to check that this key is yours, use --signed-by");
    return 0;
}

const struct command verify_command = {
    .name = "verify",
    .usage = "RUN [--signed-by FILE] [--head HASH]",
    .summary = "Check that the record of a run has not been edited, reordered or truncated.",
    .details =
        "Anyone who can write to the state folder can rewrite a whole record. To detect that,\n"
        "have records signed with the policy key record.sign, and pass your public key with\n"
        "--signed-by. Or save the record's head (the hash of its last line) somewhere else, and\n"
        "pass it with --head. The exit status is 0 if the record is intact, 1 if it is not, and\n"
        "125 if motte could not check it.\n\n"
        "examples:\n"
        "  motte verify last\n"
        "  motte verify last --signed-by ~/.ssh/id_ed25519.pub\n"
        "  motte run --result result.json -- make\n"
        "  motte verify last --head \"$(jq -r .head result.json)\"\n",
    .flags =
        (const struct flag[]){
            {"signed-by", 0, "FILE",
             "require a signature by one of the public ssh keys in this file"},
            {"head", 0, "HASH",
             "the expected hash of the record's last line, as written by --result"},
            {0}},
    .min_words = 1,
    .max_words = 1,
    .main = verify_main,
};
