#include "record/arriving.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>
#include <sys/param.h>

/* A symbolic link whose target is the public key, so that one system call writes or reads it. */
#define KEY_LINK "arriving.key"

enum { KEY_DIGITS = BASE16_ENCODE_LENGTH(CURVE25519_SIZE) };

static void agree(const uint8_t *own, const uint8_t *other, uint8_t key[CHACHA_KEY_SIZE])
{
    uint8_t shared[CURVE25519_SIZE];
    struct sha256_ctx hash;

    curve25519_mul(shared, own, other);
    sha256_init(&hash);
    sha256_update(&hash, sizeof shared, shared);
    sha256_digest(&hash, CHACHA_KEY_SIZE, key);
}

/* Either way, in place. `offset` is where in the stream the bytes start, and that of a block. */
static void apply_cipher(const uint8_t *key, uint64_t offset, uint8_t *bytes, size_t length)
{
    uint64_t block = htole64(offset / CHACHA_BLOCK_SIZE);
    struct chacha_ctx cipher;

    chacha_set_key(&cipher, key);
    chacha_set_nonce(&cipher, (uint8_t[CHACHA_NONCE_SIZE]){0});
    chacha_set_counter(&cipher, (const uint8_t *)&block);
    chacha_crypt(&cipher, length, bytes, bytes);
}

static int read_public_key(int run_dir, struct arriving_public *key)
{
    *key = (struct arriving_public){""};
    return readlinkat(run_dir, KEY_LINK, key->hex, KEY_DIGITS) < 0 && errno != ENOENT ? -1 : 0;
}

static int decode_key(const char *hex, uint8_t key[CURVE25519_SIZE])
{
    struct base16_decode_ctx decoder;
    size_t length = 0;

    base16_decode_init(&decoder);
    errno = EBADMSG;
    return base16_decode_update(&decoder, &length, key, strnlen(hex, KEY_DIGITS), hex) &&
                   length == CURVE25519_SIZE
               ? 0
               : -1;
}

/* The link is there for as long as the folder is, so no client can miss it. */
int arriving_begin(int run_dir, struct arriving_key *key)
{
    uint8_t public[CURVE25519_SIZE];
    char digits[KEY_DIGITS + 1] = "";

    if (key) {
        key->exists = true;
        arc4random_buf(key->bytes, sizeof key->bytes);
        curve25519_mul_g(public, key->bytes);
        base16_encode_update(digits, sizeof public, public);
        if (symlinkat(digits, run_dir, KEY_LINK) < 0)
            return -1;
    }
    return mkdirat(run_dir, ARRIVING_FOLDER, 0700);
}

void arriving_end(int run_dir)
{
    if (remove_tree(run_dir, ARRIVING_FOLDER) == 0)
        unlinkat(run_dir, KEY_LINK, 0);
}

int arriving_take(int run_dir, const struct arriving_key *key, const char *name, char **bytes,
                  size_t *length)
{
    AUTO_FD int folder = open_beneath(run_dir, ARRIVING_FOLDER, O_PATH | O_DIRECTORY, 0);
    uint8_t public[CURVE25519_SIZE], stream_key[CHACHA_KEY_SIZE];
    struct arriving_public stored;

    if (!key->exists && (read_public_key(run_dir, &stored) < 0 || *stored.hex)) {
        errno = ENOKEY;
        return -1;
    }
    if (read_file(folder, path_name(name), key->exists ? ARRIVING_FILE_MAX : ARRIVING_BYTES_MAX,
                  bytes, length) < 0)
        return -1;
    unlinkat(folder, path_name(name), 0);
    if (!key->exists)
        return 0;

    size_t head = MIN(*length, sizeof public);
    memcpy(public, *bytes, head);
    *length -= head;
    memmove(*bytes, *bytes + head, *length + 1);
    if (*length) {
        agree(key->bytes, public, stream_key);
        apply_cipher(stream_key, 0, (uint8_t *)*bytes, *length);
    }
    return 0;
}

int arriving_open(int run_dir, const char *name, struct arriving_public *key)
{
    AUTO_FREE char *path = path_join(ARRIVING_FOLDER, name);

    return read_public_key(run_dir, key) < 0
               ? -1
               : open_beneath(run_dir, path, O_WRONLY | O_CREAT | O_EXCL, 0600);
}

int arriving_start(int fd, const struct arriving_public *key, struct arriving_file *file)
{
    uint8_t theirs[CURVE25519_SIZE], private[CURVE25519_SIZE], public[CURVE25519_SIZE];
    AUTO_FD int taken = fd;

    *file = (struct arriving_file){-1, .is_encrypted = *key->hex};
    if (file->is_encrypted) {
        if (decode_key(key->hex, theirs) < 0)
            return -1;
        arc4random_buf(private, sizeof private);
        curve25519_mul_g(public, private);
        agree(private, theirs, file->key);
        if (write_all(taken, public, sizeof public) < 0)
            return -1;
    }
    file->fd = take_fd(&taken);
    return 0;
}

int arriving_write(struct arriving_file *file, const void *bytes, size_t length)
{
    size_t lead = file->size % CHACHA_BLOCK_SIZE;
    AUTO_FREE uint8_t *blocks = file->is_encrypted && length ? xalloc(lead + length) : NULL;

    if (blocks) {
        memcpy(blocks + lead, bytes, length);
        apply_cipher(file->key, file->size - lead, blocks, lead + length);
    }
    file->size += length; /* also if this fails: no part of the key stream is used twice */
    return write_all(file->fd, blocks ? blocks + lead : bytes, length);
}
