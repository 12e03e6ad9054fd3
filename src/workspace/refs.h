/*
 * Git's refs, taken by value. Whether a ref is a loose file or a line of packed-refs says nothing,
 * and `git gc` changes that on either side at any time.
 */
#pragma once

#include "workspace/change.h"
#include "workspace/content.h"

enum { REF_TEXT_MAX = 1024, PACKED_REFS_MAX = 1 << 28 };

/* Whether `text` is what a loose ref holds: an object's id, or "ref: NAME", and a newline. */
bool ref_text_is_valid(const char *text);
bool ref_name_is_valid(const char *name);

/* The text of packed-refs as a new object: from each valid name to what its loose ref would hold.
 */
json_t *refs_parse_packed(const char *text);

/* The same text without the ref `name`. */
char *refs_remove_packed(const char *text, const char *name);

/* The object that a ref names. Empty if it is absent, or names another ref. */
struct ref_id {
    char hex[65];
};
struct ref_id ref_id_in(const struct content *content, const struct node *node);

/* Reads refs beneath `root`, and remembers the packed ones of the last git folder. */
struct ref_reader {
    int root;
    char *folder;
    json_t *packed;
};

#define AUTO_REF_READER SCOPED(ref_reader_free)

/* The ref at the path of `change`, as the loose file that would hold its value. -1 and errno. */
int ref_read(struct ref_reader *reader, const struct change *change, struct node *node);
struct ref_id ref_read_id(struct ref_reader *reader, const struct change *change);
void ref_reader_free(struct ref_reader *reader);

/*
 * Replaces the changes to the loose and packed refs of the git folder `folder` with one for each
 * ref whose value differs from that beneath `lower`. What it cannot understand, it leaves.
 */
int refs_restate(struct changes *changes, size_t tree, const char *folder, int lower,
                 const struct content *content);
