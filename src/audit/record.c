#include "audit/record.h"

#include "audit/reader.h"
#include "audit/redact.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/fs.h"
#include "base/text.h"

struct record {
    int fd;
    off_t size;
    uint64_t count;
    struct hash head;
    json_t *last; /* the event that a resumed record ended in */
    struct redactor redactor;
    record_sink *sink;
    void *context;
};

static int open_record(int run_dir, int flags, struct record **record)
{
    int fd = open_beneath(run_dir, RECORD_FILE, O_WRONLY | O_APPEND | O_CREAT | flags, 0600);

    if (fd < 0)
        return fail_errno("cannot open the record");
    *record = xalloc(sizeof **record);
    **record = (struct record){.fd = fd, .head = record_origin()};
    return 0;
}

int record_create(int run_dir, struct record **record)
{
    return open_record(run_dir, O_EXCL, record);
}

int record_resume(int run_dir, struct record **record)
{
    SCOPED(record_close) struct record *resumed = NULL;
    AUTO_READER struct record_reader reader = {0};

    /* This makes the file if motte was killed before it had. */
    if (open_record(run_dir, 0, &resumed) < 0 || reader_open(run_dir, &reader) < 0 ||
        reader_skip_to_end(&reader) < 0)
        return -1;
    if (reader.fault) {
        errno = EBADMSG;
        return fail("the record is damaged: %s", reader.fault);
    }
    if (reader.torn && ftruncate(resumed->fd, reader.size) < 0)
        return fail_errno("cannot drop the record's unfinished last line");
    resumed->size = reader.size;
    resumed->count = reader.count;
    resumed->head = reader.head;
    resumed->last = json_incref(reader.event);
    *record = take(&resumed);
    return 0;
}

void record_redact(struct record *record, const char *name, const char *value)
{
    redactor_add(&record->redactor, name, value);
}

json_t *record_argv(const struct record *record, char *const argv[])
{
    json_t *words = allocated(json_array());

    for (; argv && *argv; argv++) {
        AUTO_FREE char *word = redact(&record->redactor, *argv);

        json_array_append_new(words, json_bytes(word));
    }
    return words;
}

json_t *record_argv_cut(const struct record *record, char *const argv[])
{
    enum { WORDS_KEPT = 4096, BYTES_KEPT = 64 << 10 };
    json_t *words = allocated(json_array());
    size_t room = BYTES_KEPT;

    for (; *argv && room && json_array_size(words) < WORDS_KEPT; argv++) {
        AUTO_FREE char *whole = redact(&record->redactor, *argv), *word = xstrndup(whole, room);

        json_array_append_new(words, json_bytes(word));
        room -= strlen(word);
    }
    if (*argv || !room)
        json_array_append_new(words, json_string("..."));
    return words;
}

void record_redact_member(const struct record *record, json_t *fields, const char *key)
{
    AUTO_FREE char *given =
        record->redactor.count ? json_to_bytes(json_object_get(fields, key)) : NULL;
    AUTO_FREE char *kept = given ? redact(&record->redactor, given) : NULL;

    if (kept)
        json_object_set_new(fields, key, json_bytes(kept));
}

/* An event and its newline, in printable ASCII: the file is safe to show as it is. */
static char *encode(const json_t *event)
{
    static const char escaped_del[] = "\\u007f"; /* the one control that jansson lets through */
    AUTO_FREE char *text =
        allocated(json_dumps(event, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15)));
    size_t size = sizeof "\n";

    for (const char *c = text; *c; c++)
        size += *c == '\x7f' ? strlen(escaped_del) : 1;

    char *line = xalloc(size), *end = line;
    for (const char *c = text; *c; c++)
        end = *c == '\x7f' ? stpcpy(end, escaped_del) : mempcpy(end, c, 1);
    *end = '\n';
    return line;
}

static int append(struct record *record, const char *line)
{
    size_t length = strlen(line);

    if (length > RECORD_LINE_MAX)
        return fail("cannot write the record: an event of %s is too long", text_size(length).text);
    if (write_all(record->fd, line, length) < 0) {
        (void)fail_errno("cannot write the record");
        /* Half a line, as a full disk leaves, would break the chain for every later one. */
        if (ftruncate(record->fd, record->size) < 0)
            fd_close(&record->fd);
        return -1;
    }
    record->head = hash_bytes(line, length - 1);
    record->size += (off_t)length;
    record->count++;
    return 0;
}

int record_add(struct record *record, enum event_source source, const char *type, json_t *fields)
{
    static const char *const sources[] = {
        [SOURCE_SUPERVISOR] = "supervisor",
        [SOURCE_GATEWAY] = "gateway",
        [SOURCE_GUEST] = "guest",
    };
    if (record->sink)
        return record->sink(record->context, source, type, fields);

    json_auto_t *taken = fields;
    json_auto_t *event =
        json_pack("{sI ss ss ss ss}", "seq", (json_int_t)record->count, "time", clock_stamp().text,
                  "type", type, "source", sources[source], "prev", record->head.hex);

    /* Only missing members, so that no field can pose as one of these five. */
    if (json_object_update_missing(event, taken) < 0)
        return fail("cannot write the record: the %s event is malformed", type);

    AUTO_FREE char *line = encode(event);
    return append(record, line);
}

void record_divert(struct record *record, record_sink *sink, void *context)
{
    record->fd = -1;
    record->sink = sink;
    record->context = context;
}

struct hash record_head(const struct record *record)
{
    return record->head;
}

uint64_t record_count(const struct record *record)
{
    return record->count;
}

const json_t *record_last(const struct record *record)
{
    return record->last;
}

void record_close(struct record **record)
{
    if (!*record)
        return;
    fd_close(&(*record)->fd);
    json_decref((*record)->last);
    redactor_free(&(*record)->redactor);
    free(take(record));
}
