/*
 * The file has a salted hash of the values, so that new ones start a new search. If any is short
 * enough to be guessed, the hash is a slow one, and is made only where a search would be slower.
 */
#include "workspace/checked.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"

#include <nettle/pbkdf2.h>
#include <sys/random.h>

enum {
    STRONG_LENGTH = 20,
    STRONG_VARIETY = 10, /* different characters */
    SLOW_ROUNDS = 100000,
    SLOW_FILES_MIN = 5000,
    ROOM_MIN = 256,
    FILE_MAX = 1 << 28,
    IS_WANTED = 1, /* the lowest bit of an item: this start met that file */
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

/* Where the item is, or the empty place where it belongs. */
static uint64_t *find(const struct checked *checked, uint64_t item)
{
    size_t at = (size_t)(item >> 2);

    while (checked->table[at &= checked->room - 1] &&
           (checked->table[at] | IS_WANTED) != (item | IS_WANTED))
        at++;
    return &checked->table[at];
}

static void make_room(struct checked *checked, size_t count)
{
    size_t old_room = checked->room;

    if (count * 3 < old_room * 2)
        return;

    AUTO_FREE uint64_t *old = checked->table;
    for (checked->room = ROOM_MIN; count * 3 >= checked->room * 2;)
        checked->room *= 2;
    checked->table = xalloc(checked->room * sizeof *old);
    for (size_t i = 0; i < old_room; i++)
        if (old[i])
            *find(checked, old[i]) = old[i];
}

static void load(struct checked *checked)
{
    AUTO_FREE char *path = path_join(CHECKED_DIR, file_name(checked).hex), *bytes = NULL;
    struct checked_header stored;
    size_t length;

    make_room(checked, 0);
    if (read_file(checked->shelf, path, FILE_MAX, &bytes, &length) < 0 || length < sizeof stored)
        return;
    memcpy(&stored, bytes, sizeof stored);
    checked->header = stored;
    make_tag(checked);
    if (memcmp(stored.tag, checked->header.tag, sizeof stored.tag) != 0)
        return;
    checked->count = (length - sizeof stored) / sizeof *checked->table;
    make_room(checked, checked->count);
    for (size_t i = 0; i < checked->count; i++) {
        uint64_t item;

        memcpy(&item, bytes + sizeof stored + i * sizeof item, sizeof item);
        *find(checked, item) = item & ~(uint64_t)IS_WANTED;
    }
}

/* Nobody can choose a file's change time to the nanosecond, so a quick mix will do. Never 0. */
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
    return item | 2 | IS_WANTED;
}

bool checked_has(struct checked *checked, const struct stat *status, unsigned check)
{
    if (!checked->table)
        load(checked);

    uint64_t *place = find(checked, item_of(status, check));
    *place |= *place ? IS_WANTED : 0;
    return *place;
}

void checked_add(struct checked *checked, const struct stat *status, unsigned check)
{
    struct signature signature = signature_of(status);
    uint64_t item = item_of(status, check);

    if (signature_is_racy(&signature))
        return;
    make_room(checked, ++checked->count);
    *find(checked, item) = item;
    checked->added++;
}

void checked_save(struct checked *checked)
{
    struct checked_header *header = &checked->header;

    if (!checked->added || (checked->count < SLOW_FILES_MIN && can_be_guessed(checked->secrets)))
        return;
    if (!checked->has_tag && getrandom(header->salt, sizeof header->salt, 0) == sizeof header->salt)
        make_tag(checked);

    AUTO_FREE char *bytes = xalloc(sizeof *header + checked->count * sizeof *checked->table);
    AUTO_FD int dir = make_beneath(checked->shelf, CHECKED_DIR, S_IRWXU);
    char *end = mempcpy(bytes, header, sizeof *header);

    for (size_t i = 0; i < checked->room; i++)
        if (checked->table[i] & IS_WANTED)
            end = mempcpy(end, &checked->table[i], sizeof *checked->table);
    if (dir >= 0 && checked->has_tag)
        replace_file(dir, file_name(checked).hex, bytes, (size_t)(end - bytes));
}

void checked_free(struct checked *checked)
{
    free(take(&checked->table));
}
