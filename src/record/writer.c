#include "record/writer.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"
#include "record/reader.h"
#include "record/redact.h"

#include <poll.h>

enum { SENT_SECRET_MAX = 1 << 20 };

struct chain {
    uint64_t count;
    struct hash head;
};

struct record {
    int fd;
    off_t size;
    struct chain chain, written; /* with the unwritten lines, and without */
    struct buffer unwritten;
    struct stamp time; /* of those lines */
    json_t *last;      /* the event that a resumed record ended in */
    struct redactor redactor;
    struct strv password_fields;
    struct secret_set *secrets;
    unsigned withholdings;   /* a bit for each */
    int inbox, outbox;       /* the ends of the channel for secrets from other processes, or -1 */
    struct record_sink sink; /* only in a forked process */
};

static int open_record(int run_dir, int flags, struct record **record)
{
    int fd = open_beneath(run_dir, RECORD_FILE, O_WRONLY | O_APPEND | O_CREAT | flags, 0600);

    if (fd < 0)
        return fail_errno("cannot open the record");
    *record = xalloc(sizeof **record);
    **record = (struct record){.fd = fd,
                               .chain.head = record_origin(),
                               .written.head = record_origin(),
                               .secrets = xalloc(sizeof(struct secret_set)),
                               .inbox = -1,
                               .outbox = -1};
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
    resumed->chain = resumed->written = (struct chain){reader.count, reader.head};
    resumed->last = json_incref(reader.event);
    *record = take(&resumed);
    return 0;
}

char *record_hide_secrets(const struct record *record, const char *text)
{
    const struct secret_set *secrets = record_secrets(record);

    if (record->sink.add && secret_set_has_any(secrets))
        return record->sink.hide_secrets(record->sink.context, text) ?: xstrdup("");
    return secret_set_redact(secrets, text, strlen(text), 0).bytes;
}

/*
 * A value may contain a secret, such as a short database password. The redactor then sees it with
 * that part replaced, so it must know both forms.
 */
void record_redact(struct record *record, const char *name, const char *value)
{
    AUTO_FREE char *hidden = record_hide_secrets(record, value);

    if (!text_is(hidden, value))
        redactor_add(&record->redactor, name, hidden);
    redactor_add(&record->redactor, name, value);
}

/* Forks inherit the redactor, so it gets only the text that replaces the secret. */
void record_add_secret(struct record *record, const char *name, const char *value)
{
    AUTO_FREE char *replaced = xformat("${%s}", name);

    redactor_add(&record->redactor, name, replaced);
    secret_set_add(record->secrets, name, value);
}

int record_expect_secrets(struct record *record)
{
    if (record->outbox < 0 && channel_pair(&record->inbox, &record->outbox) < 0)
        return fail_errno("cannot create a channel for refreshed secret values");
    return 0;
}

int record_secrets_channel(const struct record *record)
{
    return record->outbox;
}

int record_send_secret(const struct record *record, const char *name, const char *value)
{
    struct message message = {0};
    AUTO_FD int file = memory_file(value, strlen(value));

    snprintf(message.text, sizeof message.text, "%s", name);
    if (file < 0 || channel_send(record->outbox, &message, &file, 1) < 0)
        return fail_errno("cannot keep its value out of the record");
    return 0;
}

const struct secret_set *record_secrets(const struct record *record)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    while (record->inbox >= 0 && poll(&(struct pollfd){record->inbox, POLLIN}, 1, 0) > 0 &&
           channel_receive(record->inbox, &message, fds) > 0) {
        AUTO_FD int file = fds[0];
        AUTO_FREE char *value = NULL;

        if (read_all(file, SENT_SECRET_MAX, &value, NULL) == 0)
            secret_set_add(record->secrets, message.text, value);
    }
    return record->secrets;
}

/*
 * Secrets go first: the redactor, or a cut after `room` bytes, could leave a part of one that would
 * no longer be found. A forked process leaves a word that stays whole to its parent's record_add.
 */
static char *redact_word(const struct record *record, const char *before, const char *word,
                         size_t room)
{
    AUTO_FREE char *text = redact_argument(&record->redactor, before, word);
    const struct secret_set *secrets = record_secrets(record);
    bool is_whole = text_is(text, word) && strlen(text) <= room;
    bool may_hold_secret = record->sink.add ? secret_set_has_any(secrets) && !is_whole
                                            : secret_set_finds(secrets, word, strlen(word));
    AUTO_FREE char *hidden = may_hold_secret ? record_hide_secrets(record, word) : NULL;

    return hidden ? redact_argument(&record->redactor, before, hidden) : take(&text);
}

void record_hide_secrets_in(const struct record *record, json_t *fields, const char *key)
{
    json_t *hidden = secret_set_redact_json(record_secrets(record), json_object_get(fields, key));

    if (hidden)
        json_object_set_new(fields, key, hidden);
}

/* A copy, or NULL if no member holds a secret. Ids and hashes could do so only by chance. */
static json_t *redact_event(const struct record *record, const json_t *fields)
{
    const struct secret_set *secrets = record_secrets(record);
    json_t *copy = NULL, *value;
    const char *key;

    json_object_foreach (secret_set_has_any(secrets) ? (json_t *)fields : NULL, key, value) {
        bool is_random = text_is(key, "id") || text_is(key, "hash") || text_is(key, "kept");
        json_t *redacted = is_random ? NULL : secret_set_redact_json(secrets, value);

        if (!redacted)
            continue;
        copy = copy ?: allocated(json_copy((json_t *)fields));
        json_object_set_new(copy, key, redacted);
    }
    return copy;
}

bool record_finds_secret(const struct record *record, const json_t *fields)
{
    json_auto_t *redacted = redact_event(record, fields);

    return redacted;
}

void record_withhold_values(struct record *record, enum withholding cause, bool holds)
{
    record->withholdings = (record->withholdings & ~(1U << cause)) | (unsigned)holds << cause;
}

void record_note_password_field(struct record *record, const char *name)
{
    enum { FIELDS_MAX = 256 };

    if (*name && record->password_fields.count < FIELDS_MAX)
        strv_add_once(&record->password_fields, name);
}

bool record_is_password_field(const struct record *record, const char *name)
{
    return strv_has(&record->password_fields, name);
}

bool record_awaits_typed_values(const struct record *record)
{
    return record->withholdings & ~(1U << WITHHELD_BY_POLICY);
}

bool record_keeps_values(const struct record *record)
{
    return !record->withholdings;
}

json_t *record_argv(const struct record *record, char *const argv[])
{
    json_t *words = allocated(json_array());

    for (const char *before = NULL; argv && *argv; before = *argv++) {
        AUTO_FREE char *word = redact_word(record, before, *argv, SIZE_MAX);

        json_array_append_new(words, json_bytes(word));
    }
    return words;
}

json_t *record_argv_cut(const struct record *record, char *const argv[])
{
    enum { WORDS_KEPT = 4096, BYTES_KEPT = 64 << 10 };
    json_t *words = allocated(json_array());
    size_t room = BYTES_KEPT;

    for (const char *before = NULL; *argv && room && json_array_size(words) < WORDS_KEPT;
         before = *argv++) {
        AUTO_FREE char *whole = redact_word(record, before, *argv, room),
                       *word = xstrndup(whole, room);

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
    AUTO_FREE char *kept = given ? redact_word(record, NULL, given, SIZE_MAX) : NULL;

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

/* For the line of `length` bytes, with its newline, that the unwritten ones end in. */
static void extend_chain(struct record *record, size_t length)
{
    record->chain.head =
        hash_bytes(record->unwritten.data + record->unwritten.end - length, length - 1);
    record->chain.count++;
}

int record_flush(struct record *record)
{
    struct span lines = buffer_take(&record->unwritten, SIZE_MAX);

    if (lines.length && write_all(record->fd, lines.data, lines.length) < 0) {
        (void)fail_errno("cannot write the record");
        /* Half a line, as a full disk leaves, would break the chain for every later one. */
        if (ftruncate(record->fd, record->size) < 0)
            fd_close(&record->fd);
        record->chain = record->written;
        return -1;
    }
    record->size += (off_t)lines.length;
    record->written = record->chain;
    return 0;
}

int record_add(struct record *record, enum event_source source, const char *type, json_t *fields)
{
    static const char *const sources[] = {
        [SOURCE_SUPERVISOR] = "supervisor",
        [SOURCE_GATEWAY] = "gateway",
        [SOURCE_GUEST] = "guest",
    };
    if (record->sink.add)
        return record->sink.add(record->sink.context, source, type, fields);

    json_auto_t *taken = fields, *redacted = redact_event(record, fields);
    json_auto_t *event = json_pack("{sI ss ss ss ss}", "seq", (json_int_t)record->chain.count,
                                   "time", clock_stamp().text, "type", type, "source",
                                   sources[source], "prev", record->chain.head.hex);

    /* Only missing members, so that no field can pose as one of these five. */
    if (json_object_update_missing(event, redacted ?: taken) < 0)
        return fail("cannot write the record: the %s event is malformed", type);

    AUTO_FREE char *line = encode(event);
    size_t length = strlen(line);
    if (length > RECORD_LINE_MAX)
        return fail("cannot write the record: an event of %s is too long", text_size(length).text);
    buffer_add(&record->unwritten, line, length);
    extend_chain(record, length);

    int result = record_flush(record);
    buffer_free(&record->unwritten);
    return result;
}

/* The length of a text that a line can hold as it is, or else SIZE_MAX. */
static size_t plain_length(const struct record *record, const char *text)
{
    size_t length = 0;

    for (unsigned char c; (c = (unsigned char)text[length]); length++)
        if (c < ' ' || c > '~' || c == '"' || c == '\\')
            return SIZE_MAX;
    return redactor_may_change(&record->redactor, text) ||
                   secret_set_finds(record->secrets, text, length)
               ? SIZE_MAX
               : length;
}

static char *put_number(char *out, uint64_t number)
{
    char digits[sizeof "18446744073709551615"], *end = digits + sizeof digits, *first = end;

    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    return mempcpy(out, first, (size_t)(end - first));
}

static char *put_member(char *out, const struct member_value *value)
{
    out = stpcpy(stpcpy(stpcpy(out, ",\""), value->name), "\":");
    if (value->text)
        return stpcpy(stpcpy(stpcpy(out, "\""), value->text), "\"");
    return value->kind == KIND_NUMBER ? put_number(out, value->number) : stpcpy(out, "true");
}

bool record_add_plain(struct record *record, const struct network_event *event)
{
    enum { START_MAX = 256, MEMBER_MAX = 64 }; /* in bytes, apart from the texts */
    size_t most = START_MAX;

    if (record->sink.add)
        return false;
    if (!buffer_length(&record->unwritten)) {
        record_secrets(record);
        record->time = clock_stamp();
    }
    for (size_t i = 0; i < event->count; i++) {
        size_t length = event->values[i].text ? plain_length(record, event->values[i].text) : 0;

        if (length == SIZE_MAX)
            return false;
        most += MEMBER_MAX + length;
    }

    char *line = buffer_reserve(&record->unwritten, most);
    char *end = put_number(stpcpy(line, "{\"seq\":"), record->chain.count);
    end = stpcpy(stpcpy(end, ",\"time\":\""), record->time.text);
    end = stpcpy(stpcpy(end, "\",\"type\":\""), event->type);
    end = stpcpy(stpcpy(end, "\",\"source\":\"gateway\",\"prev\":\""), record->chain.head.hex);
    end = stpcpy(end, "\"");
    for (size_t i = 0; i < event->count; i++)
        end = put_member(end, &event->values[i]);
    end = stpcpy(end, "}\n");
    record->unwritten.end += (size_t)(end - line);
    extend_chain(record, (size_t)(end - line));
    return true;
}

void record_divert(struct record *record, struct record_sink sink)
{
    record->fd = record->inbox = record->outbox = -1;
    record->sink = sink;
}

struct hash record_head(const struct record *record)
{
    return record->written.head;
}

uint64_t record_count(const struct record *record)
{
    return record->written.count;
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
    buffer_free(&(*record)->unwritten);
    json_decref((*record)->last);
    redactor_free(&(*record)->redactor);
    strv_free(&(*record)->password_fields);
    secret_set_free((*record)->secrets);
    free((*record)->secrets);
    fd_close(&(*record)->inbox);
    fd_close(&(*record)->outbox);
    free(take(record));
}
