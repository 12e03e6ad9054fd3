/*
 * Copying the files of a frozen box, and merging saved layers (state/saved.h). A box has chosen
 * every name and mode, so a confined child does it, by descriptor and through no link. It keeps
 * modes, owners, times, holes, hard links, extended attributes and an overlay's whiteouts.
 */
#pragma once

struct layer_copy {
    int from, to; /* folders. What `to` has already is treated as a lower layer */
    enum { COPY_CONTENTS, COPY_BY_LINKS /* only of files that never change */ } how;
    /*
     * Folders, or -1. `index` gets a name for each larger file that is copied, made of the inode
     * and the change time of its source. A file that `earlier_index` has is linked, and not read
     * again.
     */
    int index, earlier_index;
};

int layer_copy(const struct layer_copy *copy);
