#include "cli/command.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "supervisor/conclude.h"
#include "workspace/pending.h"

#include <getopt.h>

enum { FLAGS_MAX = 48, FIRST_LONG_FLAG = 256, WANTS_HELP = 1 };

const struct flag common_flags[] = {
    {"quiet", 'q', NULL, "print only errors"},
    {"help", 'h', NULL, "show this help"},
    {0},
};

/* A command's own flags and the common ones, and the same in the two forms that getopt reads. */
struct flag_set {
    const struct flag *flags[FLAGS_MAX];
    size_t count;
    struct option options[FLAGS_MAX + 1];
    char letters[2 * FLAGS_MAX + 3];
};

static void add_flags(struct flag_set *set, const struct flag *flag)
{
    for (; flag && flag->name && set->count < FLAGS_MAX; flag++) {
        char *end = strchr(set->letters, '\0');

        if (flag->letter) {
            end[0] = flag->letter;
            end[1] = flag->value ? ':' : '\0';
        }
        set->options[set->count] = (struct option){
            .name = flag->name,
            .has_arg = flag->value ? required_argument : no_argument,
            .val = flag->letter ? flag->letter : FIRST_LONG_FLAG + (int)set->count,
        };
        set->flags[set->count++] = flag;
    }
}

static const struct flag *flag_for(const struct flag_set *set, int code)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->options[i].val == code)
            return set->flags[i];
    return NULL;
}

static void print_help(const struct command *command, const struct flag_set *set)
{
    printf("usage: motte %s %s\n\n%s\n\nflags:\n", command->name, command->usage, command->summary);
    for (size_t i = 0; i < set->count; i++) {
        const struct flag *flag = set->flags[i];
        char letter[] = {'-', flag->letter, ',', '\0'};
        AUTO_FREE char *name = xformat("--%s %s", flag->name, flag->value ? flag->value : "");

        printf("  %3s %-20s %s\n", flag->letter ? letter : "", name, flag->help);
    }
    if (command->details)
        printf("\n%s", command->details);
}

static int refuse_flag(const struct flag_set *set, const char *word)
{
    const struct flag *flag = flag_for(set, optopt);

    if (flag)
        return fail("--%s %s", flag->name, flag->value ? "needs a value" : "takes no value");
    return optopt ? fail("there is no flag -%c", optopt) : fail("there is no flag %s", word);
}

static int parse_flags(const struct flag_set *set, int argc, char **argv,
                       struct arguments *arguments)
{
    for (int code; (code = getopt_long(argc, argv, set->letters, set->options, NULL)) != -1;) {
        const struct flag *flag = flag_for(set, code);

        if (!flag)
            return refuse_flag(set, argv[optind - 1]);
        if (code == 'h')
            return WANTS_HELP;
        arguments->flags[arguments->flag_count++] =
            (struct given_flag){flag, flag->value ? optarg : ""};
    }
    return 0;
}

static int parse(const struct command *command, const struct flag_set *set, int argc, char **argv,
                 struct arguments *arguments)
{
    int parsed = parse_flags(set, argc, argv, arguments);

    if (parsed == 0 && command->names_box && optind < argc) {
        /* Afresh, with the box's name in the place of the program's. */
        char *box = argv[optind];

        argc -= optind;
        argv += optind;
        optind = 0;
        parsed = parse_flags(set, argc, argv, arguments);
        argv[--optind] = box;
    }
    if (parsed != 0)
        return parsed;
    arguments->words = argv + optind;
    arguments->word_count = (size_t)(argc - optind);
    if (arguments->word_count < command->min_words || arguments->word_count > command->max_words)
        return fail("the usage is `motte %s %s`", command->name, command->usage);
    return 0;
}

const char *flag_value(const struct arguments *arguments, const char *name)
{
    for (size_t i = arguments->flag_count; i-- > 0;)
        if (text_is(arguments->flags[i].flag->name, name))
            return arguments->flags[i].value;
    return NULL;
}

int command_main(const struct command *command, int argc, char **argv)
{
    struct flag_set set = {0};
    size_t most = 0;

    /* "+" stops at the first word, and ":" keeps getopt from printing errors of its own. */
    stpcpy(set.letters, command->runs_program ? "+:" : ":");
    add_flags(&set, command->flags);
    add_flags(&set, common_flags);
    for (int i = 1; i < argc; i++)
        most += *argv[i] == '-' ? strlen(argv[i]) : 0;

    AUTO_FREE struct given_flag *given = xalloc(most * sizeof *given);
    struct arguments arguments = {.flags = given};
    int parsed = parse(command, &set, argc, argv, &arguments);
    if (parsed == WANTS_HELP) {
        print_help(command, &set);
        return 0;
    }
    if (parsed < 0) {
        say_problem("%s; see `motte %s --help`", error_text(), command->name);
        return EXIT_ERROR;
    }
    say_set_quiet(flag_value(&arguments, "quiet") != NULL);

    int status = command->main(&arguments);
    if (status == 0 && (fflush(stdout) != 0 || ferror(stdout)))
        status = fail_errno("cannot write the output");
    return status < 0 ? say_error() : status;
}

char *current_workspace(void)
{
    char *path = getcwd(NULL, 0);

    if (!path)
        (void)fail_errno("cannot determine the working directory");
    return path;
}

int open_named_run(const char *name, struct state *state, struct run *run)
{
    AUTO_FREE char *here = current_workspace();

    if (!here || state_open(state) < 0)
        return -1;

    AUTO_FREE char *around = text_is(name, "last") ? run_workspace_around(state, here) : NULL;
    if (run_find(state, name, around ?: here, run) < 0)
        return -1;
    if (around && !text_is(around, here))
        say("the last run is %s, in %s", run->id, around);
    return run_recover(state, run);
}

int open_named_changes(const char *name, struct state *state, struct run *run)
{
    const char *at = strchrnul(name, '@');
    AUTO_FREE char *own = xstrndup(name, (size_t)(at - name));

    if (open_named_run(own, state, run) < 0)
        return -1;
    return *at ? pending_open_checkpoint(state, run, at + 1) : 0;
}

void mention_earlier_run(const char *name, const struct state *state, const struct run *run)
{
    AUTO_FREE char *earlier =
        text_is(name, json_word(run->info, "box")) ? run_other_of_box(state, run) : NULL;

    if (earlier)
        say("this is only the latest run of the box %s; its previous run is %s, and `motte runs` "
            "lists them all",
            name, earlier);
}

bool is_idle_last(const char *name, const struct run *run)
{
    size_t count;

    return text_is(name, "last") && run->end && review_pending(run, &count) == 0 && !count;
}
