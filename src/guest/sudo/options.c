#include "guest/sudo/options.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <getopt.h>

enum { PRESERVE_ENV = 256, NO_CALLER };

// clang-format off
static const struct option sudo_flags[] = {
    {"askpass", no_argument, NULL, 'A'},          {"chdir", required_argument, NULL, 'D'},
    {"group", required_argument, NULL, 'g'},      {"help", no_argument, NULL, 'h'},
    {"list", no_argument, NULL, 'l'},             {"login", no_argument, NULL, 'i'},
    {"non-interactive", no_argument, NULL, 'n'},  {"preserve-env", optional_argument, NULL, PRESERVE_ENV},
    {"preserve-groups", no_argument, NULL, 'P'},  {"prompt", required_argument, NULL, 'p'},
    {"remove-timestamp", no_argument, NULL, 'K'}, {"reset-timestamp", no_argument, NULL, 'k'},
    {"set-home", no_argument, NULL, 'H'},         {"shell", no_argument, NULL, 's'},
    {"stdin", no_argument, NULL, 'S'},            {"user", required_argument, NULL, 'u'},
    {"validate", no_argument, NULL, 'v'},         {"version", no_argument, NULL, 'V'},
    {"no-caller", no_argument, NULL, NO_CALLER}, /* motte's own, for the steps of a build */
    {0},
};

static const struct option su_flags[] = {
    {"command", required_argument, NULL, 'c'},    {"session-command", required_argument, NULL, 'c'},
    {"group", required_argument, NULL, 'g'},      {"supp-group", required_argument, NULL, 'G'},
    {"help", no_argument, NULL, 'h'},             {"login", no_argument, NULL, 'l'},
    {"pty", no_argument, NULL, 'P'},              {"preserve-environment", no_argument, NULL, 'p'},
    {"shell", required_argument, NULL, 's'},      {"user", required_argument, NULL, 'u'},
    {"version", no_argument, NULL, 'V'},          {"whitelist-environment", required_argument, NULL, 'w'},
    {0},
};
// clang-format on

bool sudo_is_name(const char *name)
{
    return text_is(name, "sudo") || text_is(name, "su") || text_is(name, "runuser");
}

/* Takes the options that mean the same to all three programs. */
static int take_common(int letter, char **argv, struct sudo_options *options)
{
    if (letter == ':')
        return fail("%.64s needs a value", argv[optind - 1]);
    if (letter == '?' && optopt > 0 && optopt < PRESERVE_ENV)
        return fail("motte's version of this program has no option -%c; see --help", optopt);
    if (letter == '?')
        return fail("motte's version of this program has no option %.64s; see --help",
                    argv[optind - 1]);
    if (letter == 'u')
        options->user = optarg;
    if (letter == 'g')
        options->group = optarg;
    if (letter == 'h' || letter == 'V')
        options->action = letter == 'h' ? SUDO_HELP : SUDO_VERSION;
    return 0;
}

/* As sudo does, this leaves `$` for the shell to expand. */
static char *quote_for_shell(const char *word)
{
    char *quoted = xalloc(3 * strlen(word) + sizeof "''"), *end = quoted;

    for (const char *at = word; *at; at++) {
        bool is_plain = isalnum((unsigned char)*at) || strchr("_-$", *at);

        end = stpcpy(end, *at == '\n' ? "'\n'" : (char[]){'\\', *at, '\0'} + is_plain);
    }
    if (!*word)
        stpcpy(end, "''");
    return quoted;
}

static void add_words(char **words, struct sudo_options *options)
{
    AUTO_STRV struct strv quoted = {0};

    for (; *words; words++)
        if (options->uses_shell)
            strv_take(&quoted, quote_for_shell(*words));
        else
            strv_add(&options->words, *words);
    if (quoted.count) {
        strv_add(&options->words, "-c");
        strv_take(&options->words, strv_join(&quoted, " "));
    }
}

static bool is_setting(const char *word)
{
    size_t length = strcspn(word, "=/");

    return length && word[length] == '=';
}

static int parse_sudo(int argc, char **argv, struct sudo_options *options)
{
    bool resets = false;

    for (;;) {
        int letter = getopt_long(argc, argv, "+:AD:Eg:HhiKklnPp:Ssu:Vv", sudo_flags, NULL);

        /* Options may follow a setting, unless `--` has ended them. */
        if (letter == -1 && argv[optind] && is_setting(argv[optind]) &&
            !text_is(argv[optind - 1], "--"))
            strv_add(&options->settings, argv[optind++]);
        else if (letter == -1)
            break;
        else if (take_common(letter, argv, options) < 0)
            return -1;
        if (letter == PRESERVE_ENV && optarg)
            strv_split(&options->kept, optarg, ",");
        if (letter == 'D')
            options->directory = optarg;
        if (letter == 'l' || letter == 'v')
            options->action = letter == 'l' ? SUDO_LIST : SUDO_VALIDATE;
        options->keeps_environment |= letter == 'E' || (letter == PRESERVE_ENV && !optarg);
        options->omits_caller |= letter == NO_CALLER;
        options->sets_home |= letter == 'H';
        options->is_login |= letter == 'i';
        options->uses_shell |= letter == 'i' || letter == 's';
        resets |= letter == 'k' || letter == 'K';
    }
    add_words(argv + optind, options);
    if (options->action != SUDO_RUN || options->uses_shell || options->words.count)
        return 0;
    options->action = SUDO_VALIDATE;
    return resets ? 0 : fail("it needs a command, or -i or -s for a shell; see --help");
}

static int parse_su(int argc, char **argv, struct sudo_options *options)
{
    const char *script = NULL;

    options->is_su = true;
    for (int letter;
         (letter = getopt_long(argc, argv, ":c:G:g:hlmPps:u:Vw:", su_flags, NULL)) != -1;) {
        if (take_common(letter, argv, options) < 0)
            return -1;
        if (letter == 'c')
            script = optarg;
        if (letter == 's')
            options->shell = optarg;
        if (letter == 'w')
            strv_split(&options->kept, optarg, ",");
        options->is_login |= letter == 'l';
        options->keeps_environment |= letter == 'm' || letter == 'p';
    }

    char **words = argv + optind;
    options->uses_shell = !options->user;
    if (options->uses_shell && *words && text_is(*words, "-")) {
        options->is_login = true;
        words++;
    }
    if (options->uses_shell && *words)
        options->user = *words++;
    if (!options->uses_shell && (script || !*words))
        return fail("-u needs a command and its arguments, and takes no -c");
    if (script) {
        strv_add(&options->words, "-c");
        strv_add(&options->words, script);
    }
    for (; *words; words++)
        strv_add(&options->words, *words);
    return 0;
}

int sudo_options_parse(const char *name, int argc, char **argv, struct sudo_options *options)
{
    optind = opterr = 0;
    return (text_is(name, "sudo") ? parse_sudo : parse_su)(argc, argv, options);
}

void sudo_options_free(struct sudo_options *options)
{
    strv_free(&options->kept);
    strv_free(&options->settings);
    strv_free(&options->words);
}
