#include "helpers/gateway/meaning/reading.h"

#include "helpers/gateway/meaning/graphql.h"
#include "helpers/gateway/requests/response.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/decision.h"
#include "lib/net/url_path.h"

enum { PUSH_FIRST_BYTES = 4096 };

static void describe(struct reading *reading)
{
    free(reading->text);
    reading->text = other_paths_text(&reading->others, &reading->meaning);
}

static bool is_compressed(const struct http *request)
{
    const char *coding;
    size_t count = http_find(request, "Content-Encoding", &coding);

    return count > 1 || (count && *coding && strcasecmp(coding, "identity") != 0);
}

/* A body of unknown length may wait for the response, unless it is a form. */
static void begin_scan(struct reading *reading, const struct http *request)
{
    unsigned kinds = override_body_kinds(request);
    const char *type;

    if (!kinds)
        return;
    reading->scan = override_scan_new(request, &reading->meaning);
    if (request->framing == BODY_SIZED ||
        (!(kinds & BODY_AS_JSON) && http_find(request, "Content-Type", &type)))
        reading->wanted = READING_HELD;
}

void reading_begin(struct reading *reading, const char *host, const struct http *request,
                   unsigned needs)
{
    *reading = (struct reading){true, .host = host, .needs = needs};
    if (needs & NEEDS_PUSH) {
        AUTO_FREE char *path = http_path(request);

        reading->needs &= ~(unsigned)(NEEDS_PUSH | NEEDS_GRAPHQL);
        if (push_is_discovery(request) && url_path_surely_matches(REFS_PATHS, path))
            meaning_add(&reading->meaning, OPERATION_PREPARE, xstrdup(""));
        else
            reading->needs |=
                url_path_may_match(PUSH_PATHS, path) ? NEEDS_PUSH : needs & NEEDS_GRAPHQL;
    }
    override_read_query(request, &reading->meaning); /* a GET with one may be a write */
    if (needs & NEEDS_METHODS)
        begin_scan(reading, request);
}

static void read_operations(struct reading *reading, const struct http *request, struct span held)
{
    bool is_push = reading->needs & NEEDS_PUSH;

    meaning_fail(&reading->meaning, NULL);
    if (is_push ? push_read(request, held, &reading->meaning, &reading->git)
                : graphql_read(request, held, &reading->meaning))
        reading->needs &= ~(unsigned)(NEEDS_PUSH | NEEDS_GRAPHQL);
    else
        reading->required = is_push ? 2 * held.length + PUSH_FIRST_BYTES : GRAPHQL_BYTES_MAX + 1;
}

/* Some servers undo the compression and others ignore it, so both forms are searched. */
static void scan_decoded(struct reading *reading, const struct http *request, struct span held)
{
    AUTO_BUFFER struct buffer body = {0};
    bool fits = request->complete && held.length <= READING_COMPRESSED_MAX;

    buffer_add(&body, held.data, fits ? held.length : 0);
    if (!fits || response_decode(request, &body, READING_DECODED_MAX) < 0) {
        reading->meaning.method_error =
            "its compressed body cannot be searched for _method: it is damaged, in an unknown "
            "coding, over 16 MiB, or over 32 MiB when unpacked";
        return;
    }

    struct override_scan *scan = override_scan_new(request, &reading->meaning);
    override_scan_add(scan, buffer_span(&body));
    override_scan_end(scan);
    override_scan_free(scan);
}

static void scan_piece(struct reading *reading, const struct http *request, struct span piece)
{
    override_scan_add(reading->scan, piece);
    reading->scanned += piece.length;
    if (!request->complete)
        return;
    override_scan_end(reading->scan);
    override_scan_free(take(&reading->scan));
}

static void scan_held(struct reading *reading, const struct http *request, struct span held)
{
    if (is_compressed(request) && !reading->meaning.method_error) {
        if (!request->complete && held.length <= READING_COMPRESSED_MAX &&
            request->length <= READING_COMPRESSED_MAX) {
            reading->required = reading->required ?: READING_COMPRESSED_MAX + 1;
            return;
        }
        scan_decoded(reading, request, held);
    }
    scan_piece(reading, request,
               (struct span){held.data + reading->scanned, held.length - reading->scanned});
}

void reading_update(struct reading *reading, const struct http *request, struct span held)
{
    reading->required = 0;
    if (reading->needs & (NEEDS_PUSH | NEEDS_GRAPHQL))
        read_operations(reading, request, held);
    if (reading->scan)
        scan_held(reading, request, held);
    if (!other_paths_read(reading->host, request, &reading->meaning, held, &reading->others))
        reading->required = reading->required ?: DELETE_BYTES_MAX + 1;
    describe(reading);
}

bool reading_pass(struct reading *reading, const struct http *request, struct span piece)
{
    const struct meaning *meaning = &reading->meaning;
    size_t before = meaning->methods.count + !!meaning->method_error;

    if (reading->scan)
        scan_piece(reading, request, piece);
    if (meaning->methods.count + !!meaning->method_error == before)
        return false;
    if (http_find(request, "Destination", &(const char *){0}) &&
        (strv_has(&meaning->methods, "MOVE") || strv_has(&meaning->methods, "COPY")))
        reading->others.error = "its _method comes too late in its body to judge its Destination";
    describe(reading);
    return true;
}

void reading_free(struct reading *reading)
{
    override_scan_free(reading->scan);
    meaning_free(&reading->meaning);
    other_paths_free(&reading->others);
    free(reading->text);
    *reading = (struct reading){0};
}
