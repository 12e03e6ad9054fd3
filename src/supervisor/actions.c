#include "supervisor/actions.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/http/query.h"
#include "record/redact.h"
#include "supervisor/network/body_redaction.h"

#include <nettle/base16.h>
#include <nettle/hmac.h>

int actions_begin(struct actions *actions, const struct run *run, struct record *record,
                  bool only_hashes)
{
    if (actions->store.record) /* an earlier try has failed, perhaps for want of space */
        arriving_end(run->fd);
    actions->store = (struct kept_store){run->fd, record, only_hashes};
    actions->is_redacting = only_hashes || secret_set_has_any(record_secrets(record));
    if (only_hashes)
        arc4random_buf(actions->text_key, sizeof actions->text_key);
    return arriving_begin(run->fd, actions->is_redacting ? &actions->store.key : NULL);
}

/* Why no screenshot can be kept now, or NULL. */
static const char *why_no_screenshot(const struct actions *actions)
{
    return actions->store.only_hashes ? "policy"
           : actions->has_seen_secret ? "secret"
           : actions->typing.last     ? "typing"
                                      : NULL;
}

/* Typed text */

/* It is keyed, since people type what is short enough to be found from a plain hash. */
static void hash_text(const struct actions *actions, json_t *fields)
{
    AUTO_FREE char *text = json_to_bytes(json_object_get(fields, "text"));
    struct hmac_sha256_ctx context;
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct hash hash = {0};

    hmac_sha256_set_key(&context, sizeof actions->text_key, actions->text_key);
    hmac_sha256_update(&context, strlen(text), (const uint8_t *)text);
    hmac_sha256_digest(&context, sizeof digest, digest);
    base16_encode_update(hash.hex, sizeof digest, digest);
    json_object_del(fields, "text");
    json_object_update_new(
        fields, json_pack("{ss sI}", "text_hmac", hash.hex, "text_size", (json_int_t)strlen(text)));
}

/* The form that has the field will send the same text. */
static void drop_password(const struct actions *actions, json_t *fields)
{
    if (!json_object_get(fields, "password"))
        return;

    const char *field = json_word(fields, "field");
    AUTO_FREE char *name = xstrndup(field, strcspn(field, "#")); /* without its number */
    if (!body_is_placeholder(json_word(fields, "text")))
        json_object_del(fields, "text");
    json_object_del(fields, "key");
    record_note_password_field(actions->store.record, name);
}

/* The latest screenshot goes with the text, if only the typing had kept it out. */
static int end_typing(struct actions *actions)
{
    const struct screenshot *latest = actions->screenshot;
    json_auto_t *fields = typing_take(&actions->typing, record_secrets(actions->store.record),
                                      &actions->has_seen_secret);

    if (!fields)
        return 0;
    drop_password(actions, fields);
    if (actions->store.only_hashes && json_object_get(fields, "text"))
        hash_text(actions, fields);
    if (latest->png && !why_no_screenshot(actions))
        (void)kept_add(&actions->store, "screenshot", latest->png, (size_t)latest->size, 0, fields);
    return record_add(actions->store.record, SOURCE_SUPERVISOR, "action", json_incref(fields));
}

/* Files */

static int take_file(struct actions *actions, const char *name, uint64_t omitted,
                     const char *why_not, json_t *fields)
{
    AUTO_FREE char *file = xformat("%s.%s", json_word(fields, "id"), name), *bytes = NULL;
    bool is_screenshot = text_is(name, "screenshot");
    size_t length;

    if (arriving_take(actions->store.run_dir, &actions->store.key, file, &bytes, &length) < 0)
        return -1;
    if (is_screenshot && why_not) {
        json_object_set_new(fields, "no_screenshot", json_string(why_not));
        screenshot_set_unkept(actions->screenshot, take(&bytes), length);
        return 0;
    }

    int redacted = kept_add(&actions->store, name, bytes, length, omitted, fields);
    actions->has_seen_secret |= redacted > 0;
    if (is_screenshot && redacted >= 0)
        screenshot_set_kept(actions->screenshot, fields);
    return redacted;
}

/* Fields */

/* A form may send its password with GET. */
static void redact_query(const struct actions *actions, json_t *fields)
{
    const char *url = json_word(fields, "url"), *query = strchrnul(url, '?');
    AUTO_QUERY_PAIRS struct query_pairs pairs = query_decode(query + !!*query);
    AUTO_FREE char *kept = xformat("%.*s?" REDACTED, (int)(query - url), url);
    bool has_password = false;

    FOREACH (pair, &pairs)
        has_password |= record_is_password_field(actions->store.record, pair->name);
    if (has_password)
        json_object_set_new(fields, "url", json_bytes(kept));
}

static void redact_fields(struct actions *actions, json_t *fields)
{
    static const char *const members[] = {"path", "directory", "url"};
    AUTO_STRV struct strv argv = {0};

    json_to_strv(json_object_get(fields, "argv"), &argv);
    if (argv.count)
        json_object_set_new(fields, "argv", record_argv_cut(actions->store.record, argv.items));
    redact_query(actions, fields);
    for (size_t i = 0; i < COUNT(members); i++)
        record_redact_member(actions->store.record, fields, members[i]);
    if (actions->store.only_hashes) { /* those of a dialog and a button are parts of the screen */
        json_object_del(fields, "message");
        json_object_del(fields, "label");
    }
}

/* The command of its box is only the exec server, which ends well whatever the client did. */
static void note_failure(struct actions *actions, const json_t *fields)
{
    json_int_t status = json_integer_value(json_object_get(fields, "status"));

    if (text_is(json_word(fields, "action"), "fail"))
        actions->failure_status = status > 0 && status <= UINT8_MAX ? (int)status : EXIT_ERROR;
}

int actions_record(struct actions *actions, const json_t *request)
{
    json_auto_t *fields = json_deep_copy(json_object_get(request, "fields"));
    const char *name;
    json_t *omitted;

    if (!actions->store.record)
        return fail_softly("the run is not open to clients");
    if (!json_is_object(fields))
        return fail_softly("an action needs its fields");
    json_object_del(fields, "kept"); /* only this process says which files are kept */
    note_failure(actions, fields);
    if (typing_ends_at(&actions->typing, fields, record_secrets(actions->store.record)) &&
        end_typing(actions) < 0)
        return -1;
    actions->has_seen_secret |= record_finds_secret(actions->store.record, fields);

    /* A screenshot that comes with a text was taken before that was typed. */
    const char *why_not = why_no_screenshot(actions);
    bool has_typed_all = actions->is_redacting && typing_add(&actions->typing, fields);
    drop_password(actions, fields);
    redact_fields(actions, fields);
    json_object_foreach (json_object_get(request, "files"), name, omitted)
        if (take_file(actions, name, (uint64_t)json_integer_value(omitted), why_not, fields) < 0)
            return fail_softly_errno("cannot keep the %s with the record", name);
    if (record_add(actions->store.record, SOURCE_SUPERVISOR, "action", json_incref(fields)) < 0)
        return -1;
    return has_typed_all ? end_typing(actions) : 0;
}

int actions_finish(struct actions *actions)
{
    if (!actions->store.record)
        return 0;

    int result = end_typing(actions);
    typing_free(&actions->typing);
    return result < 0 ? -1 : kept_take_rest(&actions->store, !actions->is_redacting);
}
