#include "cli/manual.h"

#include "cli/commands.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

#include <ctype.h>

#define COMMAND_ROW(name, group) {&name##_command, group},
const struct command_row commands[] = {COMMANDS(COMMAND_ROW){0}};

#define SUMMARY "motte runs untrusted code in a box, and keeps a record of what it did."

static const char examples[] =
    "examples:\n"
    "  motte run -- python3 analysis.py    run it on a copy of this folder, with no network\n"
    "  motte diff last                     see what it changed\n"
    "  motte apply last                    apply the changes to your files\n"
    "  motte log last                      see what it did\n";

const struct command *command_find(const char *name)
{
    for (const struct command_row *row = commands; row->command; row++)
        if (text_is(name, row->command->name))
            return row->command;
    return NULL;
}

static bool starts_group(const struct command_row *row)
{
    return row == commands || !text_is(row->group, row[-1].group);
}

void manual_print_help(FILE *out)
{
    fputs(SUMMARY "\n\nusage: motte COMMAND [flags] ...\n", out);
    for (const struct command_row *row = commands; row->command; row++) {
        if (starts_group(row))
            fprintf(out, "\n%s:\n", row->group);
        fprintf(out, "  %-8s  %s\n", row->command->name, row->command->summary);
    }
    fprintf(out,
            "\n"
            "%s\n"
            "Run `motte COMMAND --help` for details of a command.\n",
            examples);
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

static void print_text(FILE *out, const char *request, const char *text)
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

        print_text(out, ".TP\n.B ", name);
        print_text(out, "", flag->help);
    }
}

static void print_group(FILE *out, const char *group)
{
    AUTO_FREE char *heading = xstrdup(group);

    for (char *c = heading; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    print_text(out, ".SH ", heading);
}

static void print_command(FILE *out, const struct command *command)
{
    AUTO_FREE char *usage = xformat("motte %s %s", command->name, command->usage);

    fprintf(out, ".SS %s\n", command->name);
    print_text(out, "", usage);
    print_text(out, ".PP\n", command->summary);
    print_flags(out, command->flags);
    if (command->details)
        print_details(out, command->details);
}

void manual_print_page(FILE *out)
{
    fputs(".TH MOTTE 1 \"\" \"motte " MOTTE_VERSION "\"\n.ad l\n.nh\n"
          ".SH NAME\nmotte \\- a sandbox for AI agents and the code that they write\n"
          ".SH SYNOPSIS\n.B motte\n.I COMMAND\n[flags] ...\n"
          ".SH DESCRIPTION\n" SUMMARY "\n"
          "Nothing is granted unless a flag or a policy allows it.\n",
          out);
    print_details(out, examples);
    fputs(".PP\nEvery command takes these flags:\n", out);
    print_flags(out, common_flags);
    for (const struct command_row *row = commands; row->command; row++) {
        if (starts_group(row))
            print_group(out, row->group);
        print_command(out, row->command);
    }
    fputs(".SH FILES\n"
          ".TP\n"
          "$MOTTE_STATE_DIR, else $XDG_STATE_HOME/motte\n"
          "The state folder, which holds records, pending changes and everything else that motte "
          "stores. No box can see it.\n"
          ".SH SEE ALSO\n"
          "The full manual is installed in doc/motte, next to the man folder that contains this "
          "page.\n",
          out);
}
