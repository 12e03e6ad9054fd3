#include "cli/manual.h"

#include "cli/commands.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

#define COMMAND_ADDRESS(name) &name##_command,
const struct command *const commands[] = {COMMANDS(COMMAND_ADDRESS) NULL};

#define SUMMARY "motte runs untrusted code in a box, and keeps a record of what it did."

static const char examples[] =
    "examples:\n"
    "  motte run -- python3 analysis.py    run it on a copy of this folder, with no network\n"
    "  motte diff last                     see what it changed\n"
    "  motte apply last                    take the changes\n"
    "  motte log last                      see what it did\n";

const struct command *command_find(const char *name)
{
    for (const struct command *const *command = commands; *command; command++)
        if (text_is(name, (*command)->name))
            return *command;
    return NULL;
}

void manual_print_help(FILE *out)
{
    fputs(SUMMARY "\n\nusage: motte COMMAND [flags] ...\n\ncommands:\n", out);
    for (const struct command *const *command = commands; *command; command++)
        fprintf(out, "  %-8s %s\n", (*command)->name, (*command)->summary);
    fprintf(out, "\n%s\n`motte COMMAND --help` tells more.\n", examples);
}

/* One line of text, which no reader of roff will take for a request or set in other glyphs. */
static void print_roff(FILE *out, const char *text, size_t length)
{
    static const char special[] = "\\-'`~^";
    static const char *const escapes[] = {"\\e", "\\-", "\\(aq", "\\(ga", "\\(ti", "\\(ha"};

    fputs("\\&", out);
    for (const char *c = text; c < text + length; c++)
        if (strchr(special, *c))
            fputs(escapes[strchr(special, *c) - special], out);
        else
            fputc(*c, out);
    fputc('\n', out);
}

static void print_words(FILE *out, const char *request, const char *text)
{
    fputs(request, out);
    print_roff(out, text, strlen(text));
}

/* Indented lines keep their shape, and the rest are filled. */
static void print_details(FILE *out, const char *text)
{
    bool is_verbatim = false;

    fputs(".PP\n", out);
    for (size_t length; *text; text += length + !!text[length]) {
        length = strcspn(text, "\n");
        if ((*text == ' ') != is_verbatim)
            fputs((is_verbatim = !is_verbatim) ? ".EX\n" : ".EE\n", out);
        if (length)
            print_roff(out, text, length);
        else
            fputs(".PP\n", out);
    }
    fputs(is_verbatim ? ".EE\n" : "", out);
}

static void print_flags(FILE *out, const struct flag *flag)
{
    for (; flag && flag->name; flag++) {
        char letter[] = {'-', flag->letter, ',', ' ', '\0'};
        AUTO_FREE char *name = xformat("%s--%s%s%s", flag->letter ? letter : "", flag->name,
                                       flag->value ? " " : "", flag->value ?: "");

        print_words(out, ".TP\n.B ", name);
        print_words(out, "", flag->help);
    }
}

void manual_print_page(FILE *out)
{
    fputs(".TH MOTTE 1 \"\" \"motte " MOTTE_VERSION "\"\n.ad l\n.nh\n"
          ".SH NAME\nmotte \\- a sandbox for AI agents and the code that they write\n"
          ".SH SYNOPSIS\n.B motte\n.I COMMAND\n[flags] ...\n"
          ".SH DESCRIPTION\n" SUMMARY "\nNothing is granted until a flag or a policy says so.\n",
          out);
    print_details(out, examples);
    fputs(".PP\nEvery command takes these flags:\n", out);
    print_flags(out, common_flags);
    fputs(".SH COMMANDS\n", out);
    for (const struct command *const *command = commands; *command; command++) {
        AUTO_FREE char *usage = xformat("motte %s %s", (*command)->name, (*command)->usage);

        fprintf(out, ".SS %s\n", (*command)->name);
        print_words(out, "", usage);
        print_words(out, ".PP\n", (*command)->summary);
        print_flags(out, (*command)->flags);
        if ((*command)->details)
            print_details(out, (*command)->details);
    }
    fputs(".SH FILES\n.TP\n$MOTTE_STATE_DIR, else $XDG_STATE_HOME/motte\n"
          "Records, pending changes and all else that motte keeps. No box sees it.\n"
          ".SH SEE ALSO\nThe manual, in the folder doc/motte beside this page's folder man.\n",
          out);
}
