#include "frontends/route/choice.h"
#include "frontends/route/heads.h"
#include "frontends/route/listing.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/reader.h"

#include "unit.h"

#define ID "0123abcds0123456789a"
#define OTHER "99999999s0123456789a"
#define AUTO_HTTP SCOPED(http_free)

static struct span span_of(const char *text)
{
    return (struct span){(char *)text, strlen(text)};
}

static void parse(struct http *http, enum llhttp_type type, const char *start, const char *fields)
{
    AUTO_BUFFER struct buffer in = {0};

    buffer_add_text(&in, start, type == HTTP_REQUEST ? " HTTP/1.1\r\n" : "\r\n", fields,
                    *fields ? "\r\n\r\n" : "\r\n");
    http_begin(http, type);
    assert_int_equal(http_read_head(http, &in), 1);
}

static struct route_destination destination(const char *start, const char *fields)
{
    AUTO_HTTP struct http request = {0};

    parse(&request, HTTP_REQUEST, start, fields);
    return destination_of(&request);
}

TEST(each_request_has_its_destination)
{
    static const struct {
        const char *start, *fields;
        enum destination_kind kind;
        const char *id;
    } cases[] = {
        {"GET /health", "", TO_ROUTER},
        {"GET /health", "E2b-Sandbox-Id: " ID, TO_SANDBOX, ID},
        {"GET /load", "E2b-Sandbox-Id: " ID, TO_ROUTER},
        {"GET /load", "E2b-Sandbox-Port: 49983", TO_ROUTER},
        {"POST /%63laim/" ID, "", TO_ROUTER},
        {"GET /metrics", "Host: 80-" ID ".example.com", TO_SANDBOX, ID},
        {"GET /sandboxes", "E2b-Sandbox-Port: 80\r\nE2b-Sandbox-Id: " ID, TO_SANDBOX, ID},
        {"GET /", "Host: 80-" ID ".a\r\nE2b-Sandbox-Id: " OTHER, TO_SANDBOX, ID},
        {"GET /load", "Host: 80-unknown.motte.localhost", TO_ROUTER},
        {"POST /sandboxes", "", TO_LEAST_LOADED},
        {"POST /v2/sandboxes?a", "", TO_LEAST_LOADED},
        {"GET /v2/sandboxes?limit=1", "", TO_ALL},
        {"GET /snapshots", "", TO_ALL},
        {"GET /v2/templates", "", TO_ALL},
        {"POST /v2/sandboxes/" ID "/connect", "E2b-Sandbox-Id: " OTHER, TO_SANDBOX, ID},
        {"GET /sandboxes/%30123abcds0123456789a", "", TO_SANDBOX, ID},
        {"GET /sandboxes/" ID "0", "", TO_ANY},
        {"POST /process.Process/Start", "E2b-Sandbox-Id: " ID, TO_SANDBOX, ID},
        {"POST /process.Process/Start", "E2b-Sandbox-Id: 0123abcds/../../load", TO_ANY},
        {"GET /files?signature=a", "", TO_HOLDER},
        {"POST /v3/templates", "", TO_HOLDER},
        {"GET /templates/a/builds/0123abcd-1/status", "", TO_HOLDER, "0123abcd-1"},
        {"PUT /uploads/" ID "more/hash", "", TO_HOLDER, ID},
        {"POST /mcp", "", TO_LEAST_LOADED},
        {"POST /mcp/", "Mcp-Session-Id: " ID, TO_SANDBOX, ID},
        {"POST /mcp/" ID, "Mcp-Session-Id: " OTHER, TO_SANDBOX, ID},
        {"POST /mcp/job", "", TO_HOLDER},
        {"GET /volumes", "", TO_ANY},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct route_destination to = destination(cases[i].start, cases[i].fields);

        if (to.kind != cases[i].kind || !text_is(to.id, cases[i].id ?: ""))
            fail_msg("%s with '%s' gives %d '%s'", cases[i].start, cases[i].fields, to.kind, to.id);
    }
    assert_true(destination("POST /mcp/job", "").may_create);
    assert_false(destination("DELETE /mcp/job", "").may_create);
    assert_true(destination("GET /files", "Host: 49983-" ID).is_read_only);
    assert_false(destination("GET /files", "Host: 80-" ID).is_read_only);
    assert_false(destination("DELETE /sandboxes/" ID, "").is_read_only);
    assert_int_equal(destination("POST /v3/templates", "X-API-Key: k").hash,
                     destination("GET /templates/a/files/b", "X-API-Key: k").hash);
}

static struct backend_list list;
static const struct backend_set nobody;

static void make_servers(size_t count)
{
    list.count = count;
    for (size_t i = 0; i < count; i++) {
        list.items[i] = (struct backend){BACKEND_UP, {.is_accepting = true}};
        snprintf(list.items[i].report.id_prefix, sizeof list.items->report.id_prefix, "%08zx", i);
    }
}

static uint64_t chance(void)
{
    return (uint64_t)below(1U << 31) << 32 | below(1U << 31);
}

TEST(a_burst_between_two_polls_spreads)
{
    seed_randomness();
    make_servers(100);
    for (int i = 0; i < 2000; i++)
        choose_by_load(&list, &nobody, chance())->placed++;
    FOREACH (backend, &list)
        assert_in_range(backend->placed, 10, 24);

    make_servers(2);
    list.items[0].report.boxes = 4;
    list.items[0].report.load = 0.4;
    for (int i = 0; i < 10; i++)
        choose_by_load(&list, &nobody, chance())->placed++;
    assert_int_equal(list.items[0].placed, 3);
}

TEST(routers_with_the_same_loads_prefer_the_idle_but_do_not_all_take_it)
{
    size_t picks[10] = {0};

    seed_randomness();
    make_servers(COUNT(picks));
    for (size_t i = 0; i < list.count; i++)
        list.items[i].report.load = (double)i / 10;
    for (int i = 0; i < 1000; i++)
        picks[choose_by_load(&list, &nobody, chance()) - list.items]++;
    assert_in_range(picks[0], 140, 260);
    assert_in_range(picks[8], 1, 60);
    assert_int_equal(picks[9], 0);
}

TEST(unlikely_servers_come_last_and_few_are_asked)
{
    struct backend_set asked = {0};

    make_servers(6);
    list.items[0].state = BACKEND_LOST;
    list.items[1].state = BACKEND_SILENT;
    list.items[2].report = (struct load_report){.is_draining = true};
    list.items[3].report.is_accepting = false;
    list.items[4].is_warming = true;
    list.items[5].report.load = 0.9;
    for (struct backend *backend = list.items + 5; backend > list.items; backend--) {
        assert_ptr_equal(choose_by_load(&list, &asked, chance()), backend);
        backend_set_add(&asked, &list, backend);
    }
    assert_null(choose_by_load(&list, &asked, 0));
    assert_null(choose_by_hash(&list, &asked, 0));

    make_servers(BACKENDS_MAX);
    asked = (struct backend_set){0};
    FOREACH (backend, &list)
        backend->report.is_accepting = backend < list.items + 3;
    for (struct backend *next; (next = choose_by_load(&list, &asked, chance()));)
        backend_set_add(&asked, &list, next);
    assert_int_equal(asked.count, 8);
}

TEST(a_server_that_goes_changes_only_its_own_keys)
{
    size_t moved = 0;

    for (uint64_t hash = 0; hash < 1000; hash++) {
        make_servers(10);

        struct backend *before = choose_by_hash(&list, &nobody, hash);
        list.items[3].report.is_draining = true;
        list.items[5].report.is_accepting = false;
        moved += before == &list.items[3];
        assert_int_equal(choose_by_hash(&list, &nobody, hash) != before, before == &list.items[3]);
    }
    assert_in_range(moved, 60, 140);
}

TEST(a_prefix_leads_to_the_address_that_answers)
{
    make_servers(3);
    list.items[2].report = list.items[1].report;
    list.items[1].state = BACKEND_LOST;
    assert_ptr_equal(choose_by_prefix(&list, "00000001s1"), &list.items[2]);
    list.items[2].state = BACKEND_UNUSED;
    assert_ptr_equal(choose_by_prefix(&list, "00000001s1"), &list.items[1]);
    list.items[0].report = (struct load_report){0};
    assert_null(choose_by_prefix(&list, "00000007s1"));
    assert_null(choose_by_prefix(&list, ""));
}

TEST(a_load_report_is_checked)
{
#define REPORT(name, prefix, boxes, load)                                                     \
    "{\"name\": " name ", \"id_prefix\": \"" prefix "\", \"accepting\": true, \"draining\": " \
    "true, \"boxes\": " boxes ", \"load\": " load "}"
    static const char *const wrong[] = {
        "",
        "[]",
        "{}",
        REPORT("\"a\"", "", "1", "0"),
        REPORT("\"a\"", "a/b", "1", "0"),
        REPORT("\"a\"", "ab", "-1", "0"),
        REPORT("\"a\"", "ab", "1", "-0.1"),
        REPORT("null", "ab", "1", "0"),
    };
    struct load_report report;

    for (size_t i = 0; i < COUNT(wrong); i++)
        assert_int_equal(load_report_parse(span_of(wrong[i]), &report), -1);
    assert_error_has("--name");
    assert_int_equal(load_report_parse(span_of(REPORT("\"a\"", "ab", "3", "2")), &report), 0);
    assert_true(report.boxes == 3 && report.load > 0.99 && report.load < 1.01);
    assert_true(report.is_draining && !report.is_accepting);
}

enum { SERVERS = 4, ITEMS = 40 };

/* Item number n has the serial n / tie + 1, and is on the servers in the mask `places[n]`. */
struct spread {
    size_t places[ITEMS], tie, limit;
    bool ascends;
};

/* As a server would answer. */
static void add_page(struct merged_page *page, const struct spread *spread, size_t server,
                     json_int_t from)
{
    json_auto_t *items = json_array();
    char token[24] = "";

    for (size_t i = 0; i < ITEMS && !*token; i++) {
        size_t n = spread->ascends ? i : ITEMS - 1 - i;
        json_int_t serial = (json_int_t)(n / spread->tie) + 1;

        if (!(spread->places[n] >> server & 1) ||
            (from && (spread->ascends ? serial < from : serial > from)))
            continue;
        if (json_array_size(items) == spread->limit)
            snprintf(token, sizeof token, "%lld", serial);
        else
            json_array_append_new(
                items, json_pack("{so sI}", "sandboxID", json_sprintf("%zu", n), "serial", serial));
    }

    AUTO_FREE char *text = json_dumps(items, 0);
    assert_int_equal(merged_page_add(page, span_of(text), token), 0);
}

static void check_pages(const struct spread *spread)
{
    AUTO_FREE char *start = xformat("GET /v2/sandboxes?limit=%zu&order=%s", spread->limit,
                                    spread->ascends ? "asc" : "desc");
    struct route_destination to = destination(start, "");
    bool is_seen[ITEMS] = {0};
    size_t count = 0;
    json_int_t from = 0;

    do {
        SCOPED(merged_page_free) struct merged_page page;

        merged_page_begin(&page, &to, start);
        for (size_t server = 0; server < SERVERS; server++)
            add_page(&page, spread, server, from);
        from = page.next;

        size_t size = json_array_size(page.items);
        assert_in_range(size, spread->tie == 1 && from ? spread->limit : 1,
                        spread->limit > spread->tie ? spread->limit : spread->tie);
        for (size_t i = 0; i < size; i++, count++) {
            size_t n = strtoul(json_word(json_array_get(page.items, i), "sandboxID"), NULL, 10);

            assert_false(is_seen[n]);
            is_seen[n] = true;
            assert_int_equal(n / spread->tie,
                             (spread->ascends ? count : ITEMS - 1 - count) / spread->tie);
        }
    } while (from);
    assert_int_equal(count, ITEMS);
}

TEST(merged_pages_have_each_item_once_and_in_order)
{
    seed_randomness();
    for (int round = 0; round < 60; round++) {
        struct spread spread = {.tie = 1 + below(2), .limit = 1 + below(12), .ascends = below(2)};

        /* One server's serials all differ. */
        for (size_t n = 0; n < ITEMS; n++)
            spread.places[n] = spread.tie == 2 ? 1U << (n % 2 * 2 + below(2))
                               : below(5)      ? 1U << below(SERVERS)
                                               : (1U << SERVERS) - 1;
        check_pages(&spread);
    }
}

TEST(a_page_that_cannot_be_merged_is_an_error)
{
    struct route_destination to = destination("GET /snapshots", "");
    SCOPED(merged_page_free) struct merged_page page;

    merged_page_begin(&page, &to, "/snapshots");
    assert_int_equal(merged_page_add(&page, span_of("{}"), ""), -1);
    assert_int_equal(merged_page_add(&page, span_of("[{\"serial\": 1}]"), ""), -1);
    assert_int_equal(merged_page_add(&page, span_of("[{\"snapshotID\": \"a\"}]"), ""), -1);
}

TEST(a_client_cannot_speak_for_the_router)
{
    AUTO_HTTP struct http request = {0};
    AUTO_BUFFER struct buffer out = {0};

    parse(&request, HTTP_REQUEST, "PUT /a",
          "Host: h\r\nConnection: close, Host\r\nX_Forwarded_For:\r\nx-forwarded-for: 10.0.0.1\r\n"
          "Motte-Only-Existing: 1\r\nX-Forwarded-Proto: http\r\nUpgrade: h2c\r\nContent-Length: 2");
    head_put_request(&out, &request, (struct head_options){"10.0.0.2", .is_secure = true});
    buffer_add(&out, "", 1);
    assert_string_equal(out.data, "PUT /a HTTP/1.1\r\nX-Forwarded-For: 10.0.0.1, 10.0.0.2\r\n"
                                  "Host: h\r\nX-Forwarded-Proto: https\r\n"
                                  "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n");
}

TEST(only_an_error_is_a_refusal)
{
    AUTO_HTTP struct http response = {0};

    parse(&response, HTTP_RESPONSE, "HTTP/1.1 503 No", "Motte-Refused: full");
    assert_int_equal(head_refusal(&response), REFUSED_FULL);
    parse(&response, HTTP_RESPONSE, "HTTP/1.1 200 OK",
          "Motte-Refused: absent\r\nContent-Type: " STREAM_TYPE);
    assert_int_equal(head_refusal(&response), REFUSED_ABSENT);
    parse(&response, HTTP_RESPONSE, "HTTP/1.1 201 Made", "Motte-Refused: full");
    assert_int_equal(head_refusal(&response), NOT_REFUSED);
    parse(&response, HTTP_RESPONSE, "HTTP/1.1 503 No", "Motte-Refused: other");
    assert_int_equal(head_refusal(&response), NOT_REFUSED);
}

TEST(the_ends_of_a_streams_messages_are_found)
{
    char stream[] = "\0\0\0\0\2{}"
                    "\0\0\0\0\0"
                    "\2\0\0\0\1x";

    for (size_t cut = 0; cut < sizeof stream; cut++) {
        struct envelope_position position = {0};

        envelope_advance(&position, (struct span){stream, cut});
        assert_int_equal(!position.lead_bytes, cut == 0 || cut == 7 || cut == 12 || cut == 18);
        assert_int_equal(position.has_ended, cut > 12);
        envelope_advance(&position, (struct span){stream + cut, sizeof stream - 1 - cut});
        assert_true(position.has_ended && !position.lead_bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_request_has_its_destination),
        cmocka_unit_test(a_burst_between_two_polls_spreads),
        cmocka_unit_test(routers_with_the_same_loads_prefer_the_idle_but_do_not_all_take_it),
        cmocka_unit_test(unlikely_servers_come_last_and_few_are_asked),
        cmocka_unit_test(a_server_that_goes_changes_only_its_own_keys),
        cmocka_unit_test(a_prefix_leads_to_the_address_that_answers),
        cmocka_unit_test(a_load_report_is_checked),
        cmocka_unit_test(merged_pages_have_each_item_once_and_in_order),
        cmocka_unit_test(a_page_that_cannot_be_merged_is_an_error),
        cmocka_unit_test(a_client_cannot_speak_for_the_router),
        cmocka_unit_test(only_an_error_is_a_refusal),
        cmocka_unit_test(the_ends_of_a_streams_messages_are_found),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
