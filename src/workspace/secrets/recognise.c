#include "workspace/secrets/recognise.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/sensitive.h"
#include "workspace/mirror/lower.h"

#include <ctype.h>

#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

enum {
    KEY_FILE_MIN = 32,
    KEY_FILE_MAX = 32 << 10,
    REFLOG_MAX = 1 << 20,
    ID_MIN = 40,
    TOKEN_RUN_MIN = 16, /* letters and digits in a row, somewhere in a token with a known prefix */
    RANDOM_MIN = 20,
    HEX_MIN = 32,
    NUMBER_MAX = 12,
    WORD_MAX = 16,
};

/* Whether the bytes are one of `words`, which are in lower case with a space after each. */
static bool is_among(const char *words, const char *word, size_t length)
{
    for (const char *end; (end = strchr(words, ' ')); words = end + 1)
        if ((size_t)(end - words) == length && tolower((uint8_t)*word) == *words &&
            strncasecmp(words, word, length) == 0)
            return true;
    return false;
}

static bool has_prefix(const char *bytes, size_t length, const char *prefix)
{
    return length >= strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

static bool has_suffix(const char *bytes, size_t length, const char *suffix)
{
    return length >= strlen(suffix) &&
           strncasecmp(bytes + length - strlen(suffix), suffix, strlen(suffix)) == 0;
}

static size_t count_leading(const char *bytes, size_t length, const char *set)
{
    size_t count = 0;

    while (count < length && bytes[count] && strchr(set, bytes[count]))
        count++;
    return count;
}

static enum secret_file dotfile_of(const char *name)
{
    const char *rest = text_after(name, ".env");
    size_t length = strlen(name);

    if ((rest && !isalpha((uint8_t)*rest)) || text_after(name, ".dev.vars") ||
        is_among(".envrc .envrc.local .envrc.private .flaskenv .renviron .secrets .yarnrc.yml ",
                 name, length))
        return SECRET_FILE_ENV;
    if (is_among(".npmrc .pypirc .my.cnf .s3cfg .boto ", name, length))
        return SECRET_FILE_INI;
    if (is_among(".git-credentials .pgpass .vault-token ", name, length))
        return SECRET_FILE_KEY;
    return text_is(name, ".netrc") ? SECRET_FILE_NETRC : SECRET_FILE_NONE;
}

static enum secret_file file_of(const char *path, const char *name, uint64_t size);

/* A backup is what the file was, and a key is often named after its host. */
static enum secret_file variant_of(const char *path, const char *name, const char *ending,
                                   uint64_t size)
{
    size_t length = strlen(name);
    bool is_saved = *name == '#' && length > 2 && name[length - 1] == '#';
    size_t cut =
        is_saved || name[length - 1] == '~' ? 1
        : strchr("bos", *ending) && is_among("bak backup old orig save ", ending, strlen(ending))
            ? strlen(ending) + 1
            : 0;
    AUTO_FREE char *original =
        cut && cut < length ? xstrndup(name + is_saved, length - cut - is_saved) : NULL;

    if (original)
        return file_of(path, original, size);
    if (text_is(name, "env.local"))
        return SECRET_FILE_ENV;
    return text_after(name, "id_") || text_is(name, "key.txt") || text_is(name, "keys.txt")
               ? file_of(path, "key", size)
               : SECRET_FILE_NONE;
}

/* Each file of a workspace comes through here, so most must be told by one look at the ending. */
static enum secret_file file_of(const char *path, const char *name, uint64_t size)
{
    const char *dot = strrchr(name, '.'), *ending = dot ? dot + 1 : "";
    enum secret_file kind = (*name == '.' ? dotfile_of(name) : SECRET_FILE_NONE)
                                ?: variant_of(path, name, ending, size);
    enum secret_file by_content =
        size >= KEY_FILE_MIN && size <= KEY_FILE_MAX ? SECRET_FILE_MAYBE_KEY : SECRET_FILE_NONE;

    if (kind)
        return kind;
    if (dot == name)
        return strstr(path, ".envs/") ? SECRET_FILE_ENV : SECRET_FILE_NONE;
    switch (*ending | ' ') {
    case ' ':
        return text_is(name, "_netrc") ? SECRET_FILE_NETRC : by_content;
    case 'e':
        return strcasecmp(ending, "env") == 0 ? SECRET_FILE_ENV : SECRET_FILE_NONE;
    case 't':
        return text_is(ending, "tfvars") ? SECRET_FILE_ENV : SECRET_FILE_NONE;
    case 'c':
        return text_is(name, "pip.conf") ? SECRET_FILE_INI : SECRET_FILE_NONE;
    case 'y':
        return strstr(name, "kubeconfig") ? by_content : SECRET_FILE_NONE;
    case 'a':
    case 'j':
    case 'k':
    case 'p':
        if (is_among("p12 pfx jks keystore ", ending, strlen(ending)) ||
            text_is(name, "master.key") || (text_is(ending, "key") && strstr(path, "credentials/")))
            return SECRET_FILE_KEY;
        return is_among("asc json key kubeconfig p8 pem ppk priv ", ending, strlen(ending))
                   ? by_content
                   : SECRET_FILE_NONE;
    default:
        return SECRET_FILE_NONE;
    }
}

enum secret_file secret_file_of(const char *path, uint64_t size, bool is_in_git_folder)
{
    const char *name = path_name(path);

    if (is_in_git_folder && (text_is(name, "config") || text_is(name, "config.worktree")))
        return SECRET_FILE_GIT;

    if ((text_after(path, ".git/") || strstr(path, "/.git/")) && size <= REFLOG_MAX &&
        (strstr(path, "/logs/HEAD") || strstr(path, "/logs/refs/heads/")))
        return SECRET_FILE_MAYBE_KEY;

    enum secret_file kind = *name ? file_of(path, name, size) : SECRET_FILE_NONE;
    if (kind == SECRET_FILE_MAYBE_KEY &&
        (text_after(path, ".git/") || strstr(path, "/.git/") || is_object_name(name)))
        return SECRET_FILE_NONE;
    /* What a package brings is published, and its tests may need it. */
    return kind && !is_in_packages(path) ? kind : SECRET_FILE_NONE;
}

/* Code that only names the first line of a key has no Base64 or header after it. */
static bool holds_pem_key(const char *bytes, size_t length)
{
    const char *end = bytes + length;

    for (const char *at = bytes; (at = memmem(at, (size_t)(end - at), "PRIVATE KEY", 11));) {
        at += strlen("PRIVATE KEY");
        at += has_prefix(at, (size_t)(end - at), " BLOCK") ? strlen(" BLOCK") : 0;
        if (!has_prefix(at, (size_t)(end - at), "-----"))
            continue;
        at += strlen("-----");
        if (has_prefix(at, (size_t)(end - at), "\\n") || has_prefix(at, (size_t)(end - at), "\\r"))
            at += strlen("\\n");
        else if (!count_leading(at, (size_t)(end - at), "\r\n"))
            continue;
        at += count_leading(at, (size_t)(end - at), "\r\n\t \\");
        if (count_leading(at, (size_t)(end - at), UPPER LOWER DIGITS "+/"))
            return true;
    }
    return false;
}

/* `git pull https://USER:TOKEN@HOST` writes that down. */
static bool is_reflog_with_login(const char *bytes, size_t length)
{
    const char *end = bytes + length;

    if (count_leading(bytes, length, DIGITS "abcdef") < ID_MIN)
        return false;
    for (const char *at = bytes; (at = memmem(at, (size_t)(end - at), "://", strlen("://")));) {
        at += strlen("://");

        size_t login = count_leading(at, (size_t)(end - at), UPPER LOWER DIGITS ":%-_.~+=");
        if (at + login < end && at[login] == '@' && (login >= RANDOM_MIN || memchr(at, ':', login)))
            return true;
    }
    return false;
}

bool holds_key(const char *bytes, size_t length)
{
    /* A file matches if it contains both texts of a row. */
    static const char *const markers[][2] = {
        {"PuTTY-User-Key-File-", "Private-Lines:"},
        {"AGE-SECRET-KEY-1", ""},
        {"\naws_secret_access_key", "["},
        {"\"SecretAccessKey\":", "\"AccessKeyId\":"},
        {"\"service_account\"", "\"private_key\":"},
        {"\"client_secret\":", "\"refresh_token\":"},
        {"\"client_secret\":", "\"token_uri\":"},
        {"\"clientSecret\":", "\"tenantId\":"},
        {"\"auths\":", "\"auth\":"},
        {"kind: Config", "client-key-data:"},
        {"kind: Config", " token:"},
    };

    for (size_t i = 0; i < COUNT(markers); i++)
        if (memmem(bytes, length, markers[i][0], strlen(markers[i][0])) &&
            memmem(bytes, length, markers[i][1], strlen(markers[i][1])))
            return true;
    return holds_pem_key(bytes, length) || is_reflog_with_login(bytes, length);
}

static enum key_kind kind_of_word(const char *word, size_t length)
{
    if (has_suffix(word, length, "password") || has_suffix(word, length, "passwd") ||
        is_among(
            "pass pwd pw passphrase passcode pin otp totp cvc cvv smtppass dbpass bindpw rootpw ",
            word, length))
        return KEY_PASSWORD;
    if (has_suffix(word, length, "secret") || has_suffix(word, length, "token") ||
        is_among("key apikey accesskey secretkey privatekey licensekey masterkey keys secrets "
                 "credential credentials creds salt pepper pat mnemonic authorization ",
                 word, length))
        return KEY_SECRET;
    if (is_among("id ids sha hash commit rev revision digest checksum fingerprint version address "
                 "signingkey ",
                 word, length))
        return KEY_PUBLIC;
    return KEY_NEUTRAL;
}

/* Words are parted by anything but letters, and where a capital follows a small letter. */
static size_t word_length(const char *key, size_t length)
{
    size_t count = 0;

    while (count < length && isalpha((uint8_t)key[count]) &&
           !(count && isupper((uint8_t)key[count]) && islower((uint8_t)key[count - 1])))
        count++;
    return count;
}

/* The last word that says anything decides: TOKEN_URL is a URL, and DB_PASSWORD_PROD a password. */
enum key_kind key_kind_of(const char *key, size_t length)
{
    enum key_kind kind = KEY_NEUTRAL;
    bool is_public = false, is_lookup = false, ends_in_auth = false;

    for (size_t at = 0, size; at < length; at += size ?: 1) {
        const char *word = key + at;

        if (!(size = word_length(word, length - at)))
            continue;
        is_public |= is_among("public publishable site pub ", word, size);
        ends_in_auth = is_among("auth cookie ", word, size);
        is_lookup |= is_among("sort partition foreign cache routing ", word, size);
        if (is_public && is_among("key ", word, size))
            kind = KEY_PUBLIC;
        else if ((is_lookup && is_among("key ", word, size)) ||
                 is_among("url uri host port path file dir name user username email region bucket "
                          "prefix header type method mode algorithm alg format provider endpoint "
                          "domain issuer audience ttl timeout expiry expires expire expiration "
                          "lifetime duration length size limit rounds enabled location backend "
                          "hasher policy strategy ",
                          word, size))
            kind = KEY_NEUTRAL;
        else
            kind = kind_of_word(word, size) ?: kind;
    }
    return ends_in_auth ? KEY_SECRET : kind;
}

/* $NAME, ${NAME} and $(command) only say where a secret is. */
static bool is_reference(const char *value, size_t length)
{
    static const char name[] = UPPER DIGITS "_";

    if (length < 2 || *value != '$')
        return false;
    if (value[1] == '{')
        return value[length - 1] == '}' &&
               count_leading(value + 2, length - 2, UPPER LOWER DIGITS "_") == length - 3;
    if (value[1] == '(')
        return value[length - 1] == ')';
    return !isdigit((uint8_t)value[1]) && count_leading(value + 1, length - 1, name) == length - 1;
}

static bool is_path(const char *value, size_t length)
{
    return (has_prefix(value, length, "/") || has_prefix(value, length, "./") ||
            has_prefix(value, length, "../") || has_prefix(value, length, "~/") ||
            has_suffix(value, length, ".json") || has_suffix(value, length, ".pem") ||
            has_suffix(value, length, ".key")) &&
           !looks_random(value, length);
}

bool is_secret_value(enum key_kind key, const char *value, size_t length)
{
    if (key < KEY_SECRET || !length || is_reference(value, length) ||
        is_among("true false null none nil yes no on off 0 1 [] {} [ { include ", value, length))
        return false;
    return key == KEY_PASSWORD ||
           !(is_path(value, length) ||
             (length <= NUMBER_MAX / 2 && count_leading(value, length, DIGITS) == length));
}

static size_t longest_run(const char *word, size_t length)
{
    size_t longest = 0;

    for (size_t i = 0, run = 0; i < length; i++) {
        run = isalnum((uint8_t)word[i]) ? run + 1 : 0;
        longest = run > longest ? run : longest;
    }
    return longest;
}

bool is_known_token(const char *word, size_t length)
{
    static const char *const prefixes[] = {
        "ghp_",  "gho_",  "ghu_",  "ghs_",     "ghr_",     "github_pat_", "glpat-",
        "sk-",   "xoxb-", "xoxp-", "sk_live_", "sk_test_", "rk_live_",    "whsec_",
        "xapp-", "AIza",  "npm_",  "pypi-",    "hf_",      "dop_v1_",     "GOCSPX-",
        "SG.",   "eyJ",   "hvs.",  "shpat_",
    };

    for (size_t i = 0; length > TOKEN_RUN_MIN && i < COUNT(prefixes); i++)
        if (has_prefix(word, length, prefixes[i]))
            return longest_run(word, length) >= TOKEN_RUN_MIN;
    return false;
}

static int class_of(uint8_t byte)
{
    return isdigit(byte) ? 1 : isupper(byte) ? 2 : islower(byte) ? 4 : 0;
}

/* In random text the kind of character changes at more than every second step; in names, seldom. */
bool looks_random(const char *word, size_t length)
{
    size_t changes = 0, digits = 0;
    int classes = 0;

    if (length < RANDOM_MIN || count_leading(word, length, UPPER LOWER DIGITS "+/=_-.") < length)
        return false;
    for (size_t i = 0; i < length; i++) {
        int class = class_of((uint8_t)word[i]), last = i ? class_of((uint8_t)word[i - 1]) : 0;

        classes |= class;
        digits += class == 1;
        changes += class && last && class != last;
    }
    if (longest_run(word, length) >= HEX_MIN && digits * 8 >= length && changes * 5 >= length)
        return true;
    return classes == 7 && changes * 5 >= length * 2;
}

bool is_ordinary_word(const char *value)
{
    size_t length = strlen(value);

    if (strspn(value, DIGITS) == length)
        return length <= NUMBER_MAX;
    return length <= WORD_MAX &&
           (strspn(value, UPPER) == length ||
            (isalpha((uint8_t)*value) && strspn(value + 1, LOWER) == length - 1));
}
