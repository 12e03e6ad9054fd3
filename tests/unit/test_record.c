#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "record/redact.h"
#include "record/render.h"
#include "record/typing.h"
#include "record/verify.h"
#include "record/writer.h"
#include "unit.h"

#include <signal.h>
#include <sys/resource.h>

#define AUTO_RECORD SCOPED(record_close)

static void add(struct record *record, const char *type, const char *fields)
{
    assert_int_equal(record_add(record, SOURCE_SUPERVISOR, type, json_loads(fields, 0, NULL)), 0);
}

static char *stored(int dir)
{
    char *text;

    assert_int_equal(read_file(dir, RECORD_FILE, 1 << 20, &text, NULL), 0);
    return text;
}

static void store(int dir, const char *text, size_t length)
{
    assert_int_equal(replace_file(dir, RECORD_FILE, text, length), 0);
}

/* A run that ended, with a record of three events. */
static struct run ended_run(int dir)
{
    AUTO_RECORD struct record *record = NULL;

    assert_int_equal(record_create(dir, &record), 0);
    add(record, "run.start", "{\"id\": \"abc\"}");
    add(record, "exec", "{\"argv\": [\"true\"]}");
    add(record, "run.end", "{\"status\": 0}");
    return (struct run){"abc", dir,
                        .end = json_pack("{ss sI}", "head", record_head(record).hex, "events",
                                         (json_int_t)record_count(record))};
}

static bool is_intact(const struct run *run)
{
    AUTO_VERIFICATION struct verification verdict = {0};

    assert_int_equal(record_verify(run, NULL, &verdict), 0);
    return !verdict.fault;
}

TEST(any_changed_byte_and_any_cut_is_detected)
{
    AUTO_SCRATCH struct scratch scratch = scratch_make();
    struct run run = ended_run(scratch.fd);
    AUTO_FREE char *text = stored(scratch.fd);
    size_t length = strlen(text);

    for (size_t at = 0; at < length; at++) {
        text[at] ^= 1;
        store(scratch.fd, text, length);
        assert_false(is_intact(&run));
        text[at] ^= 1;
        store(scratch.fd, text, at);
        assert_false(is_intact(&run));
        store(scratch.fd, text + at + 1, length - at - 1);
        assert_false(is_intact(&run));
    }
    store(scratch.fd, text, length);
    assert_true(is_intact(&run));
    json_decref(run.end);
}

TEST(resumes_after_a_kill_at_any_byte)
{
    AUTO_SCRATCH struct scratch scratch = scratch_make();
    struct run run = ended_run(scratch.fd);
    AUTO_FREE char *text = stored(scratch.fd);
    static const char *const last[] = {"", "run.start", "exec", "run.end"};

    for (size_t at = 0, lines = 0; at <= strlen(text); lines += text[at++] == '\n') {
        AUTO_RECORD struct record *record = NULL;

        store(scratch.fd, text, at);
        assert_int_equal(record_resume(scratch.fd, &record), 0);
        assert_int_equal(record_count(record), lines);
        assert_string_equal(json_word(record_last(record), "type"), last[lines]);
        add(record, "run.end", "{\"interrupted\": true}");
        json_object_set_new(run.end, "head", json_string(record_head(record).hex));
        json_object_set_new(run.end, "events", json_integer((json_int_t)lines + 1));
        assert_true(is_intact(&run));
    }
    json_decref(run.end);
}

TEST(does_not_resume_a_broken_chain)
{
    AUTO_SCRATCH struct scratch scratch = scratch_make();
    json_decref(ended_run(scratch.fd).end);

    AUTO_FREE char *text = stored(scratch.fd);
    struct record *record = NULL;

    *strstr(text, "true") = 'T';
    store(scratch.fd, text, strlen(text));
    assert_int_equal(record_resume(scratch.fd, &record), -1);
    assert_error_has("line 2");
    assert_null(record);
    assert_made(stored(scratch.fd), text);
}

TEST(lines_are_printable_ascii_and_fields_cannot_forge_the_chain)
{
    AUTO_SCRATCH struct scratch scratch = scratch_make();
    AUTO_RECORD struct record *record = NULL;

    assert_int_equal(record_create(scratch.fd, &record), 0);
    add(record, "exec", "{\"seq\": 7, \"type\": \"x\", \"a\": \"\\n\\u007f\\u009b\\u202e\"}");
    assert_int_equal(record_add(record, SOURCE_GUEST, "exec", NULL), -1);

    AUTO_FREE char *text = stored(scratch.fd);
    assert_ptr_equal(strstr(text, "{\"seq\":0,"), text);
    assert_non_null(strstr(text, "\"type\":\"exec\""));
    assert_string_equal(strstr(text, "\"a\""), "\"a\":\"\\n\\u007f\\u009B\\u202E\"}\n");
    assert_string_equal(record_head(record).hex, hash_bytes(text, strlen(text) - 1).hex);
}

TEST(a_failed_write_leaves_the_chain_whole)
{
    AUTO_SCRATCH struct scratch scratch = scratch_make();
    AUTO_RECORD struct record *record = NULL;
    struct rlimit usual;

    assert_int_equal(record_create(scratch.fd, &record), 0);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){20, usual.rlim_max});
    int added = record_add(record, SOURCE_GUEST, "exec", json_object());
    setrlimit(RLIMIT_FSIZE, &usual);

    assert_int_equal(added, -1);
    add(record, "exec", "{}");
    assert_true(is_intact(&(struct run){.fd = scratch.fd}));
}

TEST(a_reader_picks_up_a_line_once_it_is_finished)
{
    AUTO_SCRATCH struct scratch scratch = scratch_make();
    AUTO_READER struct record_reader reader = {0};
    AUTO_RECORD struct record *record = NULL;

    store(scratch.fd, "{\"torn", 6);
    assert_int_equal(reader_open(scratch.fd, &reader), 0);
    assert_int_equal(reader_next(&reader), 0);
    assert_true(reader.torn);
    assert_int_equal(record_resume(scratch.fd, &record), 0);
    add(record, "run.end", "{}");
    assert_int_equal(reader_next(&reader), 1);
    assert_null(reader.fault);
}

TEST(redacts_values_and_queries_but_hides_no_command)
{
    static const char *const cases[][2] = {
        {"x made-up-key y", "x ${KEY} y"},
        {"made-up-key-and more", "${LONGER}"},
        {"1234 stays", "1234 stays"},
        {"PIN=1234", "PIN=${PIN}"},
        {"PIN=12345", "PIN=[redacted]"},
        {"PIN=", "PIN="},
        {"SPIN=1234", "SPIN=1234"},
        {"a; PIN='1234' b", "a; PIN='${PIN}' b"},
        {"PIN=9 rm -rf x", "PIN=[redacted] rm -rf x"},
        {"PAIR=a b", "PAIR=${PAIR}"},
        {"KEY=made-up-key-and more", "KEY=[redacted]"},
        {"LONGER=made-up-key-and more", "LONGER=${LONGER}"},
        {"https://h.example/p?a=1&b=2#c", "https://h.example/p?[redacted]"},
        {"--url=h.example/p?a=1", "--url=h.example/p?[redacted]"},
        {"http://h?k=made-up-key-and more&z=1", "http://h?[redacted]"},
        {"made-up-key?a=1", "${KEY}?[redacted]"},
        {"get 'http://h?a' b", "get 'http://h?[redacted]' b"},
        {"http://h?a;b http://h?c|d", "http://h?[redacted];b http://h?[redacted]|d"},
        {"http://h?a&&b", "http://h?[redacted]&&b"},
        {"http://h?a=$(b)", "http://h?[redacted]$(b)"},
        {"http://h?a\nb", "http://h?[redacted]\nb"},
        {"ls src/a?.c http://h? why?", "ls src/a?.c http://h? why?"},
    };
    SCOPED(redactor_free) struct redactor redactor = {0};

    redactor_add(&redactor, "KEY", "made-up-key");
    redactor_add(&redactor, "LONGER", "made-up-key-and more");
    redactor_add(&redactor, "PIN", "1234");
    redactor_add(&redactor, "PAIR", "a b");
    redactor_add(&redactor, "EMPTY", "");
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_made(redact(&redactor, cases[i][0]), cases[i][1]);
}

TEST(redacts_passwords_in_arguments_but_hides_no_command)
{
    static const char *const cases[][3] = {
        {"-d", "password=hunter2", "password=[redacted]"},
        {"-d", "user=ada&new_password=a&b&next=/", "user=ada&new_password=[redacted]&next=/"},
        {"-d", "{\"user\":\"ada\",\"password\": \"x\"}",
         "{\"user\":\"ada\",\"password\": \"[redacted]\"}"},
        {"-u", "ada:hunter2", "ada:[redacted]"},
        {"--user", "ada@example.com:a:b", "ada@example.com:[redacted]"},
        {"curl", "-uada:hunter2", "-uada:[redacted]"},
        {"curl", "--proxy-user=ada:hunter2", "--proxy-user=ada:[redacted]"},
        {"--password", "hunter2", "[redacted]"},
        {"wget", "--http-password=$ecret", "--http-password=[redacted]"},
        {"clone", "https://ada:hunter2@h.example/r", "https://ada:[redacted]@h.example/r"},
        {"clone", "https://ada:a@b@h.example/r@1", "https://ada:[redacted]@h.example/r@1"},
        {"-c", "curl -u 'ada:x' -d \"pass=y\" h; rm z",
         "curl -u 'ada:[redacted]' -d \"pass=[redacted]\" h; rm z"},
        {"-c", "PGPASSWORD=x psql --password y z",
         "PGPASSWORD=[redacted] psql --password [redacted] z"},
        {"-c", "a -d password=made-up-key", "a -d password=${KEY}"},
    };
    static const char *const plain[][2] = {
        {"-u", "1000:1000"},
        {"-u", "origin"},
        {"--password", "--verbose"},
        {"grep", "password"},
        {"-c", "password=$(b) c"},
        {"-c", "a -u ada:$PASSWORD"},
        {"-c", "passwd ada"},
        {"-c", "bypass=1 password_file=x password="},
        {"get", "http://h.example:80/a@b"},
        {"-d", "password=motte-placeholder-0"},
        {NULL, "password=x"},
    };
    SCOPED(redactor_free) struct redactor redactor = {0};

    redactor_add(&redactor, "KEY", "made-up-key");
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_made(redact_argument(&redactor, cases[i][0], cases[i][1]), cases[i][2]);
    for (size_t i = 0; i < COUNT(plain); i++)
        assert_made(redact_argument(&redactor, plain[i][0], plain[i][1]), plain[i][1]);
}

TEST(finds_secrets_in_any_spelling_and_only_whole)
{
    static const char *const cases[][2] = {
        {"x made/up\"key y", "x ${KEY} y"},
        {"MADE/UP\"KEY.example.com", "${KEY}.example.com"},
        {"made%2Fup%22key made\\/up\\\"key made/up&quot;key", "${KEY} ${KEY} ${KEY}"},
        {"6D6164652F7570226B6579", "${KEY}"},
        {"bWFkZS91cCJrZXk=", "${KEY}k="},
        {"made/up\"ke", "made/up\"ke"},
        {"made/up\"key123", "${KEY}${PIN}"},
        {"key123key123", "${PIN}${PIN}"},
        {"7777777777", "${SEVENS}"},
        {"short", "short"},
        {"", ""},
    };
    SCOPED(secret_set_free) struct secret_set secrets = {0};

    secret_set_add(&secrets, "KEY", "made/up\"key");
    secret_set_add(&secrets, "PIN", "key123");
    secret_set_add(&secrets, "SEVENS", "777777");
    secret_set_add(&secrets, "SHORT", "short");
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_made(secret_set_redact(&secrets, cases[i][0], strlen(cases[i][0]), 0).bytes,
                    cases[i][1]);

    json_auto_t *given = json_pack("{s[si] ss}", "key123", "a key123", 1, "other", "text");
    json_auto_t *redacted = secret_set_redact_json(&secrets, given);
    assert_made(json_dumps(redacted, JSON_COMPACT),
                "{\"other\":\"text\",\"${PIN}\":[\"a ${PIN}\",1]}");
    assert_non_null(json_object_get(given, "key123"));
    assert_null(secret_set_redact_json(&secrets, redacted));
}

/* The texts that are recorded, with | after each. A step is =TEXT, "click" or a key. */
static char *typed(const char *script)
{
    SCOPED(secret_set_free) struct secret_set secrets = {0};
    SCOPED(typing_free) struct typing typing = {0};
    AUTO_STRV struct strv steps = {0}, texts = {0};
    bool had_secret = false;

    secret_set_add(&secrets, "KEY", "Ab c+!1");
    strv_split(&steps, script, ",");
    for (size_t i = 0; i < steps.count; i++) {
        const char *step = steps.items[i];
        const char *member = *step == '=' ? "text" : text_is(step, "click") ? "point" : "key";
        json_auto_t *action =
            json_pack("{so ss}", "id", json_sprintf("%zu", i), member, step + (*step == '='));

        if (typing_ends_at(&typing, action, &secrets) || typing_add(&typing, action)) {
            json_auto_t *fields = typing_take(&typing, &secrets, &had_secret);

            if (fields)
                strv_take(&texts, xformat("%s|", json_word(fields, "text")));
        }
        assert_null(json_object_get(action, "text"));
    }
    return strv_join(&texts, "");
}

TEST(joins_typed_text_before_it_is_redacted)
{
    static const char *const cases[][2] = {
        {"=one,=two,Return,=three\n,=waits", "onetwo|three\n|"},
        {"=x Ab c,=+!1 y,click", "x ${KEY} y|"},
        {"shift+a,b,space,shift,c,plus,shift+1,1,Tab", "${KEY}|"},
        {"=Ab c\xc3\xa9,BackSpace,=+!1,ctrl+s", "${KEY}|"},
        {"=Ab c+!1,BackSpace,click", "${KEY}|"},
        {"=Ab ,click,=c+!1,click", "Ab |${KEY}|"},
        {"=a,click,BackSpace,=b,BackSpace,BackSpace,=c,click", "a|c|"},
    };

    for (size_t i = 0; i < COUNT(cases); i++)
        assert_made(typed(cases[i][0]), cases[i][1]);
}

static char *rendered(const json_t *events)
{
    char *text;
    size_t size;
    struct renderer renderer = {.out = open_memstream(&text, &size)};

    for (size_t i = 0; i < json_array_size(events); i++)
        render_event(&renderer, json_array_get(events, i));
    render_finish(&renderer);
    fclose(renderer.out);
    return text;
}

/* The events are written with ' for ". */
static void assert_renders(const char *events, const char *part)
{
    AUTO_FREE char *json = xformat("[%s]", events);

    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';

    json_auto_t *parsed = json_loads(json, 0, NULL);
    AUTO_FREE char *text = rendered(parsed);
    if (!strstr(text, part))
        fail_msg("'%s' lacks '%s'", text, part);
}

TEST(renders_each_kind_of_event)
{
    assert_renders("{'type': 'exec', 'pid': 2, 'path': '/bin/rm', 'argv': ['ls', 'a b']}",
                   "[2] /bin/rm 'a b'; under the name ls\n");
    assert_renders("{'type': 'exec', 'omitted': 9}", "9 more, counted");
    assert_renders("{'type': 'file', 'change': 'renamed', 'path': 'b', 'from': 'a'}",
                   "renamed b; was a\n");
    assert_renders("{'type': 'file', 'change': 'mode', 'path': 'b', 'mode': 493}", "b; 0755\n");
    assert_renders("{'type': 'file', 'ignored': true}, {'type': 'file', 'ignored': true}",
                   "2 changes to files that git ignores");
    assert_renders("{'type': 'file', 'git': true, 'path': '.git/config', 'sensitive': 'why'}",
                   ".git/config; SENSITIVE: why\n");
    assert_renders("{'type': 'limit', 'limit': 'memory', 'value': 64, 'by': 'cgroup2'}",
                   "memory reached its limit of 64 MiB; enforced by cgroup2\n");
    assert_renders("{'type': 'x', 'time': '2030-01-01T23:59:59.5Z'},"
                   "{'type': 'new', 'time': '2030-01-02T00:00:01.0Z', 'host': 'h', 'n': [1]}",
                   "+1.500s  new     host=h; n=[1]\n");
}

TEST(joins_replies_to_their_requests)
{
    const char *events =
        "{'type': 'http', 'host': 'a', 'exchange': 1, 'time': '2030-01-01T00:00:00Z'},"
        "{'type': 'http', 'host': 'b', 'exchange': 1, 'tool': 't', 'call': 1},"
        "{'type': 'http', 'host': 'old'},"
        "{'type': 'reply', 'exchange': 1, 'call': 1, 'status': 404, 'bytes': 0},"
        "{'type': 'reply', 'exchange': 1, 'status': 200, 'bytes': 2048, 'time': "
        "'2030-01-01T00:01:00Z'},"
        "{'type': 'reply', 'exchange': 2, 'bytes': 0, 'incomplete': true}";

    assert_renders(events, " a; allowed; status 200, 2.0 KiB, ended after 60 s\n");
    assert_renders(events, " t #1; b; allowed; status 404, 0 B\n");
    assert_renders(events, " old; allowed\n");
    assert_renders(events, " to an earlier request; no reply\n");
}

TEST(renders_any_value_in_any_field_without_a_control_character)
{
    static const char *const types[] = {"run.start", "inputs", "exec",  "file",   "limit",
                                        "run.end",   "http",   "reply", "\x1b[2J"};
    json_auto_t *values = json_loads(
        "[null, true, -1, 1e300, \"\\u001b\", [\"\\u001b\", 1], {\"\\u001b\": 1}]", 0, 0);
    AUTO_STRV struct strv fields = {0};

    strv_split(&fields,
               "time id from command workspace policy layers sockets mode files bytes hash pid "
               "path argv change target size sensitive limit value by status error resources \x1b "
               "exchange replies request count",
               " ");
    for (size_t i = 0; i < COUNT(types) * json_array_size(values); i++) {
        json_auto_t *events = json_pack("[{ss}]", "type", types[i % COUNT(types)]);

        STRV_FOREACH (field, &fields)
            json_object_set(json_array_get(events, 0), field,
                            json_array_get(values, i / COUNT(types)));

        AUTO_FREE char *text = rendered(events);
        assert_non_null(strchr(text, '\n'));
        assert_null(strchr(text, '\x1b'));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_changed_byte_and_any_cut_is_detected),
        cmocka_unit_test(resumes_after_a_kill_at_any_byte),
        cmocka_unit_test(does_not_resume_a_broken_chain),
        cmocka_unit_test(lines_are_printable_ascii_and_fields_cannot_forge_the_chain),
        cmocka_unit_test(a_failed_write_leaves_the_chain_whole),
        cmocka_unit_test(a_reader_picks_up_a_line_once_it_is_finished),
        cmocka_unit_test(redacts_values_and_queries_but_hides_no_command),
        cmocka_unit_test(redacts_passwords_in_arguments_but_hides_no_command),
        cmocka_unit_test(finds_secrets_in_any_spelling_and_only_whole),
        cmocka_unit_test(joins_typed_text_before_it_is_redacted),
        cmocka_unit_test(renders_each_kind_of_event),
        cmocka_unit_test(joins_replies_to_their_requests),
        cmocka_unit_test(renders_any_value_in_any_field_without_a_control_character),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
