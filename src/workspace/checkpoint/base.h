/*
 * Moving the bases of a history, once changes have crossed between the box and the user's folder.
 * A file crosses alone. The refs, index and objects of a repository cross together or not at all.
 */
#pragma once

#include "workspace/checkpoint/history.h"

enum direction { TO_HOST, TO_BOX };

/* The changeset that was made from the snapshots `from` and `to`, with its states as they are now.
 */
struct crossing {
    enum direction direction;
    const struct changes *from, *to;
    const struct changes *changes;
    enum change_state state; /* that of the changes which have crossed */
};

/* These need the history loaded. A path that has moved on from `from` is left as it is. */
int base_advance(struct history *history, const struct crossing *crossing);

/*
 * For a rewind to `then`: takes back from the bases what has been synced since. Those are the
 * user's changes, so they must not seem to have been reverted by the box. The next sync brings them
 * again.
 */
int base_rewind(struct history *history, const struct snapshots *then);

/*
 * For a git folder that the user has removed. The box stores the same refs and objects in other
 * files, so both bases take those, and the sync then removes them too. Without `force` it does
 * nothing if the box has moved a ref there.
 */
int base_adopt_git_folder(struct history *history, const struct changes *box, size_t tree,
                          const char *folder, bool force);
