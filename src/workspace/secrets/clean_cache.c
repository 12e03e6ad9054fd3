/*
 * The file has a salted hash of the values, so that new ones start a new search. If any is short
 * enough to be guessed, the hash is a slow one, and is made only where a search would be slower.
 * Then come the files in the order of the last scan, since a lookup by hash for each of them would
 * miss the processor's cache.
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
    ROOM_MIN = 256,
    FILE_MAX = 1 << 28,
    IS_MET = 1, /* the lowest bit of a known item */
};

static bool can_be_guessed(const struct known_secrets *secrets)
{
    KNOWN_FOREACH (each, secrets) {
        size_t variety = 0;

        for (const char *at = each->value; *at && variety < STRONG_VARIETY; at++)
            variety += strchr(each->value, *at) == at;
        if (!is_ordinary_word(each->value) &&
            (strlen(each->value) < STRONG_LENGTH || variety < STRONG_VARIETY))
            return true;
    }
    return false;
}

static void make_tag(struct checked *checked)
{
    struct checked_header *header = &checked->header;
    AUTO_STRV struct strv values = {0};

    strv_add(&values, MOTTE_VERSION); /* another may recognise more */
    KNOWN_FOREACH (each, checked->secrets)
        if (!is_ordinary_word(each->value))
            strv_add(&values, each->value);

    AUTO_FREE char *all = strv_join(&values, "\n");
    pbkdf2_hmac_sha256(strlen(all), (const uint8_t *)all,
                       can_be_guessed(checked->secrets) ? SLOW_ROUNDS : 1, sizeof header->salt,
                       header->salt, sizeof header->tag, header->tag);
    checked->has_tag = true;
}

/* By the secrets' names, so that runs with different policies do not undo each other's work. */
static struct hash file_name(const struct checked *checked)
{
    struct sha256_ctx digest;

    sha256_init(&digest);
    KNOWN_FOREACH (each, checked->secrets)
        sha256_update(&digest, strlen(each->name) + 1, (const uint8_t *)each->name);
    return hash_finish(&digest);
}

static void append(struct checked_items *list, uint64_t item)
{
    list->items = xgrow(list->items, list->count, sizeof item);
    list->items[list->count++] = item;
}

/* Where the item's number is, or the empty place where it belongs. */
static uint32_t *find(const struct checked *checked, uint64_t item)
{
    size_t at = (size_t)(item >> 1);

    while (checked->table[at &= checked->room - 1] &&
           (checked->known.items[checked->table[at] - 1] | IS_MET) != (item | IS_MET))
        at++;
    return &checked->table[at];
}

static void make_table(struct checked *checked)
{
    size_t count = checked->known.count;

    if (count * 3 < checked->room * 2)
        return;
    for (checked->room = ROOM_MIN; count * 3 >= checked->room * 2;)
        checked->room *= 2;
    free(checked->table);
    checked->table = xalloc(checked->room * sizeof *checked->table);
    for (size_t i = 0; i < count; i++)
        *find(checked, checked->known.items[i]) = (uint32_t)i + 1;
}

static void load(struct checked *checked)
{
    AUTO_FREE char *path = path_join(CHECKED_DIR, file_name(checked).hex), *bytes = NULL;
    struct checked_header stored;
    size_t length;

    checked->is_loaded = true;
    if (read_file(checked->store, path, FILE_MAX, &bytes, &length) < 0 || length < sizeof stored)
        return;
    memcpy(&stored, bytes, sizeof stored);
    checked->header = stored;
    make_tag(checked);
    if (memcmp(stored.tag, checked->header.tag, sizeof stored.tag) != 0)
        return;
    for (size_t at = sizeof stored; at + sizeof(uint64_t) <= length; at += sizeof(uint64_t)) {
        uint64_t item;

        memcpy(&item, bytes + at, sizeof item);
        append(&checked->known, item);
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
    return item & ~(uint64_t)IS_MET;
}

bool checked_has(struct checked *checked, const struct stat *status, unsigned check)
{
    uint64_t item = item_of(status, check);

    if (!checked->is_loaded)
        load(checked);

    size_t number = checked->next + 1;
    if (number > checked->known.count || (checked->known.items[number - 1] ^ item) > IS_MET) {
        make_table(checked);
        if (!(number = *find(checked, item)))
            return false;
    }
    if (!(checked->known.items[number - 1] & IS_MET))
        append(&checked->met, item);
    checked->known.items[number - 1] |= IS_MET;
    checked->next = number;
    return true;
}

void checked_add(struct checked *checked, const struct stat *status, unsigned check)
{
    struct signature signature = signature_of(status);
    uint64_t item = item_of(status, check);

    if (signature_is_racy(&signature))
        return;
    append(&checked->known, item | IS_MET);
    append(&checked->met, item);
    make_table(checked);
    *find(checked, item) = (uint32_t)checked->known.count;
    checked->has_grown = true;
}

void checked_save(struct checked *checked)
{
    struct checked_header *header = &checked->header;
    size_t size = checked->met.count * sizeof *checked->met.items;

    if (!checked->has_grown ||
        (checked->met.count < SLOW_FILES_MIN && can_be_guessed(checked->secrets)))
        return;
    if (!checked->has_tag && getrandom(header->salt, sizeof header->salt, 0) == sizeof header->salt)
        make_tag(checked);

    AUTO_FREE char *bytes = xalloc(sizeof *header + size);
    AUTO_FD int dir = make_beneath(checked->store, CHECKED_DIR, S_IRWXU);

    memcpy(mempcpy(bytes, header, sizeof *header), checked->met.items, size);
    if (dir >= 0 && checked->has_tag)
        replace_file(dir, file_name(checked).hex, bytes, sizeof *header + size);
}

void checked_free(struct checked *checked)
{
    free(checked->known.items);
    free(checked->met.items);
    free(checked->table);
}
