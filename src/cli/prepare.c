/* motte prepare */
#include "cli/prepare.h"

#include "boundary/boundary.h"
#include "boundary/microvm/prepare.h"
#include "cli/commands.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#include <termios.h>

enum { MEMORY_MOST = 256 << 10, CORES_MOST = 64 };

static int read_size(const struct arguments *arguments, const char *flag, unsigned least,
                     unsigned most, unsigned *size)
{
    const char *text = flag_value(arguments, flag);
    char *end;

    if (!text)
        return 0;

    unsigned long number = strtoul(text, &end, 10);
    if (*end || number < least || number > most)
        return fail("--%s takes a number from %u to %u, not '%s'", flag, least, most, text);
    *size = (unsigned)number;
    return 0;
}

static int prepare_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    struct microvm_preparation wanted = {
        .machine.emulated = flag_value(arguments, "emulate"),
        .source = {flag_value(arguments, "kernel"), flag_value(arguments, "modules")},
        .updates = flag_value(arguments, "update")};

    if (!text_is(arguments->words[0], "microvm"))
        return fail("only the microvm boundary needs to be prepared, not '%s'",
                    arguments->words[0]);
    if (wanted.source.modules && !wanted.source.kernel)
        return fail("--modules needs --kernel, to name the kernel that they belong to");
    say_set_quiet(flag_value(arguments, "quiet"));
    if (read_size(arguments, "memory", GUEST_MEMORY_LEAST_MB, MEMORY_MOST,
                  &wanted.machine.memory_mb) < 0 ||
        read_size(arguments, "cores", 1, CORES_MOST, &wanted.machine.cores) < 0 ||
        state_open(&state) < 0)
        return -1;
    return microvm_prepare(&state, &wanted);
}

static bool is_interactive(void)
{
    return !say_is_quiet() && isatty(STDIN_FILENO) && isatty(STDERR_FILENO) &&
           tcgetpgrp(STDIN_FILENO) == getpgrp();
}

static bool ask_to_prepare(void)
{
    char line[64];

    tcflush(STDIN_FILENO, TCIFLUSH); /* what was typed ahead was meant for the command */
    fputs("motte: prepare it now? The first time, this may download a kernel. [Y/n] ", stderr);
    return read(STDIN_FILENO, line, sizeof line) > 0 && *line && strchr("yY\n", *line);
}

int offer_preparation(const struct policy *policy, const struct state *state, bool emulate)
{
    bool needed = false;

    BOXES_FOREACH (box, policy)
        needed |= caps_of(box)->boots_guest;
    if (!needed || !is_interactive() || qemu_host_check(emulate) < 0)
        return 0;

    json_auto_t *label = snapshot_check(state, &(struct machine){emulate});
    if (label)
        return 0;
    say_progress("the microvm is not ready: %s", error_text());
    return ask_to_prepare()
               ? microvm_prepare(state, &(struct microvm_preparation){.machine.emulated = emulate})
               : 0;
}

const struct command prepare_command = {
    .name = "prepare",
    .usage = "microvm [--emulate] [flags]",
    .summary =
        "Download the microvm's kernel, and create the snapshot that microvm runs start from.",
    .details =
        "It does not need root, and installs nothing on the system. If the kernel and the\n"
        "snapshot are up to date, it does nothing.\n\n"
        "examples:\n"
        "  motte prepare microvm\n"
        "  motte prepare microvm --memory 8192 --cores 8\n"
        "  motte prepare microvm --emulate --kernel linux-image.deb\n"
        "  motte prepare microvm --kernel /boot/vmlinuz-6.12.0 --modules /lib/modules/6.12.0\n",
    .flags =
        (const struct flag[]){
            {"emulate", 0, NULL, "prepare for runs with --emulate, which do not need KVM"},
            {"kernel", 0, "FILE", "use this kernel, or the one in this Debian package"},
            {"modules", 0, "PATH", "take that kernel's modules from this folder or package"},
            {"update", 0, NULL, "download the distribution's kernel again"},
            {"memory", 0, "MB",
             "the guest's memory in MiB (initially 4096, or half of the host's)"},
            {"cores", 0, "N", "the guest's number of cores (initially the host's, up to 4)"},
            {"quiet", 'q', NULL, "print only errors"},
            {0},
        },
    .min_words = 1,
    .max_words = 1,
    .main = prepare_main,
};
