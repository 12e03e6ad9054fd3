/* motte selftest */
#include "inspect/selftest/selftest.h"
#include "cli/commands.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

enum { EXIT_FAILED = 1 };

static int choose_boundaries(const struct arguments *arguments, bool wanted[BOUNDARY_COUNT])
{
    for (enum boundary_kind boundary = 0; boundary < BOUNDARY_COUNT; boundary++)
        wanted[boundary] = !flag_value(arguments, "boundary");
    for (size_t i = 0; i < arguments->flag_count; i++) {
        const struct given_flag *given = &arguments->flags[i];
        enum boundary_kind boundary = 0;

        if (!text_is(given->flag->name, "boundary"))
            continue;
        while (boundary < BOUNDARY_COUNT && !text_is(boundary_name(boundary), given->value))
            boundary++;
        if (boundary == BOUNDARY_COUNT)
            return fail("--boundary cannot be '%.64s'; choose one of:" BOUNDARY_LIST, given->value);
        wanted[boundary] = true;
    }
    return 0;
}

static int selftest_main(const struct arguments *arguments)
{
    bool wanted[BOUNDARY_COUNT];

    if (choose_boundaries(arguments, wanted) < 0)
        return -1;

    json_auto_t *result =
        selftest_run(wanted, (struct selftest_options){flag_value(arguments, "emulate"),
                                                       flag_value(arguments, "root"),
                                                       flag_value(arguments, "nested")});
    if (!result)
        return -1;
    if (flag_value(arguments, "json"))
        json_print(stdout, result);
    else
        selftest_print(stdout, result);

    /* To have tested nothing, or not what was asked for, is no pass. */
    bool falls_short = !selftest_count(result, "holds") ||
                       (flag_value(arguments, "boundary") && selftest_count(result, "unavailable"));
    return falls_short || selftest_count(result, "fails") ? EXIT_FAILED : 0;
}

const struct command selftest_command = {
    .name = "selftest",
    .usage = "[--boundary NAME]... [--emulate] [--root] [--nested] [--json]",
    .summary = "Test each of motte's security promises with each boundary on this machine.",
    .details =
        "The probes are harmless, and use only files and servers that the test creates. Each\n"
        "probe has a control case in which the same action must succeed. The exit status is 1\n"
        "if a probe fails, or if a boundary that you named is unavailable.\n\n"
        "examples:\n"
        "  motte selftest\n"
        "  motte selftest --boundary microvm --emulate --json\n",
    .flags =
        (const struct flag[]){
            {"boundary", 0, "NAME", "test only this boundary; may be repeated"},
            {"emulate", 0, NULL, "run a microvm without KVM, which gives no hardware isolation"},
            {"root", 0, NULL, "give each box root, and run the probes under sudo"},
            {"nested", 0, NULL, "give each box `nested: true`"},
            {"json", 0, NULL, "print the result of every probe as JSON"},
            {0}},
    .main = selftest_main,
};
