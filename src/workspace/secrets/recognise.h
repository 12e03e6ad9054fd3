/*
 * Which files, keys and values look like secrets. All of it is pure, and all of it is a guess from
 * names and shapes; docs/security/known-gaps.md says what it misses.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum secret_file {
    SECRET_FILE_NONE,
    SECRET_FILE_MAYBE_KEY, /* its content decides: see holds_key */
    SECRET_FILE_KEY,       /* a store of keys or credentials, whatever it holds */
    /* The rest are settings files, each with its own syntax. */
    SECRET_FILE_ENV,
    SECRET_FILE_INI,
    SECRET_FILE_NETRC,
    SECRET_FILE_GIT,
};

/* For the regular file at `path` beneath a tree, which may lie directly in a git folder. */
enum secret_file secret_file_of(const char *path, uint64_t size, bool is_in_git_folder);

static inline bool is_settings_file(enum secret_file kind)
{
    return kind >= SECRET_FILE_ENV;
}

/* Whether a file holds a private key, is a cloud's credential file, or a reflog with a token. */
bool holds_key(const char *bytes, size_t length);

enum key_kind {
    KEY_NEUTRAL,
    KEY_PUBLIC,   /* an id, a hash or a public key, whose value may well look random */
    KEY_SECRET,   /* a token or a key, unless its value is plainly something else */
    KEY_PASSWORD, /* the same, and its value may be a number or look like a path */
};

enum key_kind key_kind_of(const char *key, size_t length);

/* Whether this is a secret as the whole value of such a key. */
bool is_secret_value(enum key_kind key, const char *value, size_t length);

bool is_known_token(const char *word, size_t length); /* by the prefix that its issuer gives it */
bool looks_random(const char *word, size_t length);

/* Whether files that have nothing to do with a secret are likely to hold its value. */
bool is_ordinary_word(const char *value);
