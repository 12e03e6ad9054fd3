/*
 * Putting placeholders in place of the secrets in a settings file, and the real values back. Pure.
 * A placeholder comes from where its value stood and never from the value, so it tells nothing.
 * Nothing is stored: the way back reads the real values from the user's file as it is by then.
 */
#pragma once

#include "lib/base/strv.h"
#include "workspace/secrets/spans.h"

/* A value that the run brokers. The strings belong to the caller. */
struct known_secret {
    const char *name, *value;
    const char *placeholder; /* NULL if none works in a box */
};

struct known_secrets {
    struct known_secret *items;
    size_t count;
};

/* A new string, or NULL if there is no secret in `text`. `path` is beneath the file's tree. */
char *mask_text(enum secret_file syntax, const char *path, const char *text,
                const struct known_secrets *brokered);

/* Whether `text` has placeholders where `yours` has secrets, and so must not replace it. */
bool mask_would_lose(enum secret_file syntax, const char *yours, const char *text);

/* One masked file that is being applied. The texts end in a NUL. */
struct unmasking {
    enum secret_file syntax;
    const char *given; /* to the box */
    const char *yours;
    bool was_masked;
    const struct strv *placeholders; /* those that lack PLACEHOLDER_PREFIX */
};

/*
 * `text` with your values wherever a placeholder still has the place that it was given in. If any
 * would not be recognised there again, none is put back.
 */
char *unmask_text(const struct unmasking *file, const char *text);

/* What it would do to your values if `result` replaced your file. Each list has names of keys. */
struct unmask_losses {
    struct strv misplaced; /* a placeholder would stand in for the value */
    struct strv replaced;  /* the box removed the value, or wrote one of its own */
    struct strv stray;     /* they get a placeholder, but no value is lost by that */
    size_t kept;           /* how many masked values stay */
};

#define AUTO_LOSSES SCOPED(unmask_losses_free)

void unmask_check(const struct unmasking *file, const char *result, struct unmask_losses *losses);
void unmask_losses_free(struct unmask_losses *losses);
