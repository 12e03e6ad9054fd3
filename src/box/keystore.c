#include "box/keystore.h"

#include "lib/base/alloc.h"

#include <endian.h>
#include <nettle/base64.h>
#include <nettle/sha1.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"

bool pem_next(struct pem_walk *walk)
{
    for (const char *begin; (begin = strstr(walk->rest, BEGIN));) {
        const char *text = begin + strlen(BEGIN);
        size_t size = strcspn(text, "-");
        struct base64_decode_ctx decoder;

        walk->rest = text + size;
        walk->length = sizeof walk->der;
        base64_decode_init(&decoder);
        if (BASE64_DECODE_LENGTH(size) <= sizeof walk->der &&
            strncmp(walk->rest, END, strlen(END)) == 0 &&
            base64_decode_update(&decoder, &walk->length, walk->der, size, text) && walk->length)
            return true;
    }
    return false;
}

char *pem_encode(const uint8_t *der, size_t length)
{
    enum { IN_A_LINE = 48 };
    char *text = xalloc(sizeof BEGIN + 2 * length + IN_A_LINE + sizeof END),
         *end = stpcpy(text, BEGIN "\n");

    for (size_t at = 0; at < length; at += IN_A_LINE) {
        size_t part = MIN(length - at, IN_A_LINE);

        base64_encode_raw(end, part, der + at);
        end = stpcpy(end + BASE64_ENCODE_RAW_LENGTH(part), "\n");
    }
    stpcpy(end, END "\n");
    return text;
}

static void put_number(FILE *out, uint64_t number, size_t bytes)
{
    uint64_t big = htobe64(number);

    fwrite((char *)&big + sizeof big - bytes, 1, bytes, out);
}

static void put_counted(FILE *out, const void *data, size_t length, size_t length_bytes)
{
    put_number(out, length, length_bytes);
    fwrite(data, 1, length, out);
}

char *keystore_of(const char *pem, size_t *length)
{
    enum { VERSION = 2, COUNT_AT = 8, TRUSTED_CERTIFICATE = 2 };
    /* The password of every JDK, in UTF-16, and the fixed text that the format hashes with it. */
    static const char hash_prefix[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    char *store;
    FILE *out = allocated(open_memstream(&store, length));
    uint32_t count = 0;
    struct sha1_ctx hash;

    put_number(out, 0xfeedfeed, 4);
    put_number(out, VERSION, 4);
    put_number(out, 0, 4);
    for (struct pem_walk walk = {pem}; pem_next(&walk); count++) {
        AUTO_FREE char *alias = xformat("root-%u", count);

        put_number(out, TRUSTED_CERTIFICATE, 4);
        put_counted(out, alias, strlen(alias), 2);
        put_number(out, 0, 8); /* when it was added */
        put_counted(out, "X.509", strlen("X.509"), 2);
        put_counted(out, walk.der, walk.length, 4);
    }
    fwrite((char[SHA1_DIGEST_SIZE]){0}, 1, SHA1_DIGEST_SIZE, out);
    allocated(fclose(out) == 0 ? store : NULL);

    uint8_t *digest = (uint8_t *)store + *length - SHA1_DIGEST_SIZE;
    memcpy(store + COUNT_AT, &(uint32_t){htobe32(count)}, sizeof count);
    sha1_init(&hash);
    sha1_update(&hash, sizeof hash_prefix - 1, (const uint8_t *)hash_prefix);
    sha1_update(&hash, *length - SHA1_DIGEST_SIZE, (uint8_t *)store);
    sha1_digest(&hash, SHA1_DIGEST_SIZE, digest);
    return store;
}
