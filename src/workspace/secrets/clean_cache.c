/*
 * The file starts with a salted hash of the secrets' values, so that new values start a new search.
 * If any value is short enough to guess, the hash is a slow one, and the cache is written only
 * where searching would be slower. The files follow in the order of the last scan, since a hash
 * lookup for each would miss the processor's cache.
 */
#include "workspace/secrets/clean_cache.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <nettle/pbkdf2.h>
#include <sys/random.h>

enum {
    STRONG_LENGTH = 20,
    STRONG_VARIETY = 10, /* different characters */
    SLOW_ROUNDS = 100000,
    SLOW_FILES_MIN = 5000,
    CAPACITY_MIN = 256,
    FILE_MAX = 1 << 28,
    WAS_SEEN = 1, /* the lowest bit of a known item */
};

static bool can_be_guessed(const struct known_secrets *secrets)
{
    FOREACH (each, secrets) {
        size_t variety = 0;

        for (const char *at = each->value; *at && variety < STRONG_VARIETY; at++)
            variety += strchr(each->value, *at) == at;
        if (!is_ordinary_word(each->value) &&
            (strlen(each->value) < STRONG_LENGTH || variety < STRONG_VARIETY))
            return true;
    }
    return false;
}

static void make_tag(struct clean_cache *cache)
{
    struct clean_cache_header *header = &cache->header;
    AUTO_STRV struct strv values = {0};

    strv_add(&values, MOTTE_VERSION); /* another may recognise more */
    FOREACH (each, cache->secrets)
        if (!is_ordinary_word(each->value))
            strv_add(&values, each->value);

    AUTO_FREE char *all = strv_join(&values, "\n");
    pbkdf2_hmac_sha256(strlen(all), (const uint8_t *)all,
                       can_be_guessed(cache->secrets) ? SLOW_ROUNDS : 1, sizeof header->salt,
                       header->salt, sizeof header->tag, header->tag);
    cache->has_tag = true;
}

/* By the secrets' names, so that runs with different policies do not undo each other's work. */
static struct hash file_name(const struct clean_cache *cache)
{
    struct sha256_ctx digest;

    sha256_init(&digest);
    FOREACH (each, cache->secrets)
        sha256_update(&digest, strlen(each->name) + 1, (const uint8_t *)each->name);
    return hash_finish(&digest);
}

static void append(struct clean_cache_items *list, uint64_t item)
{
    list->items = xgrow(list->items, list->count, sizeof item);
    list->items[list->count++] = item;
}

/* Where the item's number is, or the empty place where it belongs. */
static uint32_t *find(const struct clean_cache *cache, uint64_t item)
{
    size_t at = (size_t)(item >> 1);

    while (cache->table[at &= cache->capacity - 1] &&
           (cache->known.items[cache->table[at] - 1] | WAS_SEEN) != (item | WAS_SEEN))
        at++;
    return &cache->table[at];
}

static void make_table(struct clean_cache *cache)
{
    size_t count = cache->known.count;

    if (count * 3 < cache->capacity * 2)
        return;
    for (cache->capacity = CAPACITY_MIN; count * 3 >= cache->capacity * 2;)
        cache->capacity *= 2;
    free(cache->table);
    cache->table = xalloc(cache->capacity * sizeof *cache->table);
    for (size_t i = 0; i < count; i++)
        *find(cache, cache->known.items[i]) = (uint32_t)i + 1;
}

static void load(struct clean_cache *cache)
{
    AUTO_FREE char *path = path_join(CLEAN_CACHE_DIR, file_name(cache).hex), *bytes = NULL;
    struct clean_cache_header stored;
    size_t length;

    cache->is_loaded = true;
    if (read_file(cache->store, path, FILE_MAX, &bytes, &length) < 0 || length < sizeof stored)
        return;
    memcpy(&stored, bytes, sizeof stored);
    cache->header = stored;
    make_tag(cache);
    if (memcmp(stored.tag, cache->header.tag, sizeof stored.tag) != 0)
        return;
    for (size_t at = sizeof stored; at + sizeof(uint64_t) <= length; at += sizeof(uint64_t)) {
        uint64_t item;

        memcpy(&item, bytes + at, sizeof item);
        append(&cache->known, item);
    }
}

/* Nobody can choose a file's change time to the nanosecond, so a quick mix will do. */
static uint64_t item_of(const struct stat *status, unsigned check)
{
    struct signature signature = signature_of(status);
    const uint64_t words[] = {signature.device,      signature.inode,      signature.size,
                              signature.modified_ns, signature.changed_ns, check};
    uint64_t item = 0;

    for (size_t i = 0; i < COUNT(words); i++) {
        item = (item ^ words[i]) * 0x9e3779b97f4a7c15;
        item ^= item >> 32;
    }
    return item & ~(uint64_t)WAS_SEEN;
}

bool clean_cache_has(struct clean_cache *cache, const struct stat *status, unsigned check)
{
    uint64_t item = item_of(status, check);

    if (!cache->is_loaded)
        load(cache);

    size_t number = cache->next + 1;
    if (number > cache->known.count || (cache->known.items[number - 1] ^ item) > WAS_SEEN) {
        make_table(cache);
        if (!(number = *find(cache, item)))
            return false;
    }
    if (!(cache->known.items[number - 1] & WAS_SEEN))
        append(&cache->seen, item);
    cache->known.items[number - 1] |= WAS_SEEN;
    cache->next = number;
    return true;
}

void clean_cache_add(struct clean_cache *cache, const struct stat *status, unsigned check)
{
    uint64_t item = item_of(status, check);

    append(&cache->known, item | WAS_SEEN);
    append(&cache->seen, item);
    make_table(cache);
    *find(cache, item) = (uint32_t)cache->known.count;
    cache->has_grown = true;
}

void clean_cache_save(struct clean_cache *cache)
{
    struct clean_cache_header *header = &cache->header;
    size_t size = cache->seen.count * sizeof *cache->seen.items;

    if (!cache->has_grown || (cache->seen.count < SLOW_FILES_MIN && can_be_guessed(cache->secrets)))
        return;
    if (!cache->has_tag && getrandom(header->salt, sizeof header->salt, 0) == sizeof header->salt)
        make_tag(cache);

    AUTO_FREE char *bytes = xalloc(sizeof *header + size);
    AUTO_FD int dir = make_beneath(cache->store, CLEAN_CACHE_DIR, S_IRWXU);

    memcpy(mempcpy(bytes, header, sizeof *header), cache->seen.items, size);
    if (dir >= 0 && cache->has_tag)
        replace_file(dir, file_name(cache).hex, bytes, sizeof *header + size);
}

void clean_cache_free(struct clean_cache *cache)
{
    free(cache->known.items);
    free(cache->seen.items);
    free(cache->table);
}
