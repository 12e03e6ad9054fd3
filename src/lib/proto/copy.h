/*
 * motte-copy carries out a COPY or ADD in a box of its own. It reads one JSON object:
 *
 *   sources, ignored, excluded   the files to take, as in image/sources.h
 *   texts                        more files, as a map from name to content
 *   to                           their place in the image; with a final slash, a folder
 *   mode                         as chmod takes it, for all that is copied
 *   keeps_parents                each source keeps its path
 *   unpacks                      a source that is a tar is unpacked
 *   replaces                     whatever is at `to` is removed first
 *
 * Its argument is the folder that has the sources, if there are any.
 */
#pragma once

#define COPY_PROGRAM_PATH "/.motte/motte-copy"
#define COPY_REQUEST_PATH "/.motte/copy.json"
#define COPY_SOURCE_PATH "/.motte/from" /* when the sources are in an image */
#define COPY_TARGET_PATH "/.motte/to"
