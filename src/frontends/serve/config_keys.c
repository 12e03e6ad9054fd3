/* The tenants' keys, of which the server holds only hashes. */
#include "frontends/serve/config.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <nettle/memops.h>
#include <sys/random.h>

enum { KEY_MIN = 16, KEY_MAX = 1024 };

static struct strv forgotten; /* VARIABLE=HASH */

struct token token_make(void)
{
    unsigned char seed[32];
    struct token token = {""};

    if (TEMP_FAILURE_RETRY(getrandom(seed, sizeof seed, 0)) != sizeof seed)
        abort();
    memcpy(token.text, hash_bytes(seed, sizeof seed).hex, sizeof token.text - 1);
    return token;
}

bool token_is(const struct token *token, const char *given)
{
    return *given && strlen(given) == strlen(token->text) &&
           memeql_sec(given, token->text, strlen(given));
}

static void set_keys_from(struct tenant *tenant, size_t first, struct hash key)
{
    for (size_t i = first; i < KEYS_MAX; i++)
        tenant->keys[i] = key;
}

/* One on each line. An editor may have added a byte order mark and white space. */
static int take_keys(struct tenant *tenant, const char *text, size_t most)
{
    const char *key = text_after(text, "\xef\xbb\xbf") ?: text;

    key += strspn(key, " \t\r\n");
    for (size_t count = 0; *key || !count; count++) {
        size_t length = strcspn(key, " \t\r\n");

        if (length < KEY_MIN || !strchr("\n", key[length + strspn(key + length, " \t\r")]))
            return fail("a key must be one word of at least %d characters; generate one with `echo "
                        "e2b_$(openssl rand -hex 20)`",
                        KEY_MIN);
        if (count == most)
            return fail("it has too many keys; a file can have %d, and a variable one", KEYS_MAX);
        set_keys_from(tenant, count, hash_bytes(key, length));
        key += length + strspn(key + length, " \t\r\n");
    }
    return 0;
}

static int take_hash(struct tenant *tenant)
{
    const char *hex = tenant->key_sha256;
    size_t length = strspn(hex, "0123456789abcdefABCDEF");
    struct hash key = {""};

    if (length != sizeof key.hex - 1 || hex[length])
        return fail("key_sha256 takes the 64 digits that `printf %%s KEY | sha256sum` prints");
    for (size_t i = 0; i < length; i++)
        key.hex[i] = (char)tolower(hex[i]);
    if (text_is(key.hex, hash_bytes("", 0).hex))
        return fail("key_sha256 is the hash of an empty key; hash the key itself");
    set_keys_from(tenant, 0, key);
    return 0;
}

static int take_file(struct server_config *config, struct tenant *tenant)
{
    AUTO_FREE char *text = NULL, *real = realpath(tenant->key_file, NULL);

    if (!real || read_file(AT_FDCWD, real, KEY_MAX, &text, NULL) < 0)
        return fail_errno("cannot read the key in %s", tenant->key_file);
    strv_add_once(&config->private_files, real);

    int result = take_keys(tenant, text, KEYS_MAX);
    explicit_bzero(text, strlen(text));
    return result < 0 ? fail_context("%s", real) : 0;
}

static int settle_key(struct server_config *config, struct tenant *tenant)
{
    const char *variable = tenant->key_env ?: KEY_VARIABLE, *given = getenv(variable);

    if (tenant->key_sha256)
        return take_hash(tenant);
    if (tenant->key_file)
        return take_file(config, tenant);
    if (given && *given)
        return take_keys(tenant, given, 1) < 0 ? fail_context("$%s", variable) : 0;
    if (strv_get(&forgotten, variable)) {
        memcpy(tenant->keys->hex, strv_get(&forgotten, variable), sizeof tenant->keys->hex);
        set_keys_from(tenant, 1, *tenant->keys);
        return 0;
    }
    if (tenant->key_env)
        return fail("$%s is not set; put the key there", variable);
    config->made_key = xformat("e2b_%s", token_make().text);
    return take_keys(tenant, config->made_key, 1);
}

/* unsetenv alone would leave the bytes in memory, and in /proc/PID/environ. */
static void forget_variable(const char *name)
{
    char *value = getenv(name);

    unsetenv(name);
    if (value)
        explicit_bzero(value, strlen(value));
}

int config_load_keys(struct server_config *config)
{
    TENANTS_FOREACH (tenant, config) {
        if (settle_key(config, tenant) < 0)
            return fail_context("tenant %s", tenant->name);
        for (const struct tenant *other = config->tenants; other < tenant; other++)
            for (size_t i = 0; i < KEYS_MAX; i++)
                if (tenant_has_key(other, &tenant->keys[i]))
                    return fail("tenants %s and %s have the same key; give each its own",
                                other->name, tenant->name);
    }
    TENANTS_FOREACH (tenant, config)
        if (!tenant->key_sha256 && !tenant->key_file) {
            strv_set(&forgotten, tenant->key_env ?: KEY_VARIABLE, tenant->keys->hex);
            forget_variable(tenant->key_env ?: KEY_VARIABLE);
        }
    return 0;
}

bool tenant_has_key(const struct tenant *tenant, const struct hash *key)
{
    int matches = 0;

    for (size_t i = 0; i < KEYS_MAX; i++)
        matches |= memeql_sec(key->hex, tenant->keys[i].hex, sizeof key->hex);
    return matches;
}

struct tenant *config_tenant_of(const struct server_config *config, const char *key)
{
    struct hash hash = hash_bytes(key, strlen(key));
    struct tenant *found = NULL;

    TENANTS_FOREACH (tenant, config)
        if (tenant_has_key(tenant, &hash))
            found = tenant;
    return found;
}
