/*
 * Reading the record a line at a time, and checking its chain on the way. The reader goes on past
 * damage, so that what is left can still be shown, and remembers the first fault that it met.
 */
#pragma once

#include "lib/base/hash.h"
#include "lib/base/json.h"

#include <stdint.h>

#define RECORD_FILE "events.jsonl"

/* Above the longest command line that Linux starts, with every byte of it escaped. */
enum { RECORD_LINE_MAX = 64 * 1024 * 1024 };

struct record_reader {
    FILE *file;
    char *line; /* the current one, without its newline */
    size_t length, capacity;
    json_t *event;    /* the current line parsed, or NULL if it is not an event */
    uint64_t count;   /* of whole lines so far */
    off_t size;       /* their bytes */
    struct hash head; /* of the last of them */
    bool torn;        /* the file ends in part of a line */
    char *fault;      /* the first break in the chain, in words; or NULL */
};

#define AUTO_READER SCOPED(reader_close)

/* What the first line has for `prev`. */
struct hash record_origin(void);

/* errno is ENOENT if the run has no record. */
int reader_open(int run_dir, struct record_reader *reader);

/* 1 for a line; 0 at the end, which leaves the last one current. A growing file can be read on. */
int reader_next(struct record_reader *reader);
int reader_skip_to_end(struct record_reader *reader);

void reader_close(struct record_reader *reader);
