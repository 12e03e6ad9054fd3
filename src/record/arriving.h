/*
 * Files on their way from a client (client/action.h) to the supervisor, as arriving/ID.NAME in the
 * run's folder. The client knows no secret, so what it writes is not redacted yet. Where that must
 * not be stored, it is encrypted to a key that only the supervisor's memory holds: whatever a
 * killed run leaves there is noise. X25519 and ChaCha20, with a new key for each file.
 */
#pragma once

#include "lib/base/strv.h"

#include <nettle/chacha.h>
#include <nettle/curve25519.h>
#include <stdint.h>

#define ARRIVING_FOLDER "arriving"

enum { ARRIVING_BYTES_MAX = 8 << 20, ARRIVING_FILE_MAX = ARRIVING_BYTES_MAX + CURVE25519_SIZE };

/* The supervisor's side */

/* All zeroes is none. */
struct arriving_key {
    bool exists;
    uint8_t bytes[CURVE25519_SIZE];
};

/* Makes the folder. Unless `key` is NULL it makes that too, and clients will encrypt to it. */
int arriving_begin(int run_dir, struct arriving_key *key);

/* Reads a file into a new NUL-ended buffer, and removes it. errno is ENOKEY if that is lost. */
int arriving_take(int run_dir, const struct arriving_key *key, const char *name, char **bytes,
                  size_t *length);

void arriving_end(int run_dir);

/* A client's side. These give -1 and errno. */

struct arriving_file {
    int fd;
    uint64_t size;
    bool is_encrypted;
    uint8_t key[CHACHA_KEY_SIZE];
};

struct arriving_public {
    char hex[2 * CURVE25519_SIZE + 1]; /* "" if files are not encrypted */
};

/* Creates the file and reads the run's public key. A broker does this for a confined client. */
int arriving_open(int run_dir, const char *name, struct arriving_public *key);

/* Takes that descriptor. */
int arriving_start(int fd, const struct arriving_public *key, struct arriving_file *file);
int arriving_write(struct arriving_file *file, const void *bytes, size_t length);
