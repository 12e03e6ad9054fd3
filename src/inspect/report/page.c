#include "inspect/report/report.h"
#include "lib/base/hash.h"

#include <nettle/base64.h>
#include <string.h>

extern const char report_css[], report_js[];

/* As a Content-Security-Policy names what may run. */
static void print_source(FILE *out, const char *directive, const char *text)
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    char encoded[BASE64_ENCODE_RAW_LENGTH(sizeof digest) + 1] = "";
    struct sha256_ctx context;

    sha256_init(&context);
    sha256_update(&context, strlen(text), (const uint8_t *)text);
    sha256_digest(&context, sizeof digest, digest);
    base64_encode_raw(encoded, sizeof digest, digest);
    fprintf(out, "; %s 'sha256-%s'", directive, encoded);
}

/* Only a < can end the element, and in JSON one can only be inside a string. */
static int print_inert(const char *bytes, size_t length, void *out)
{
    for (const char *bracket; (bracket = memchr(bytes, '<', length));) {
        fwrite(bytes, 1, (size_t)(bracket - bytes), out);
        fputs("\\u003c", out);
        length -= (size_t)(bracket + 1 - bytes);
        bytes = bracket + 1;
    }
    fwrite(bytes, 1, length, out);
    return 0;
}

void report_print(FILE *out, const json_t *document)
{
    fputs(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; "
        "base-uri 'none'; form-action 'none'",
        out);
    print_source(out, "style-src", report_css);
    print_source(out, "script-src", report_js);
    fprintf(out,
            "\">\n<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<title>motte report</title>\n<style>%s</style>\n"
            "<body><noscript>This report needs JavaScript. <code>motte log</code> shows the same "
            "record.</noscript>\n<script type=\"application/json\" id=\"data\">",
            report_css);
    json_dump_callback(document, print_inert, out,
                       JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(14));
    fprintf(out, "</script>\n<script>%s</script>\n</body>\n</html>\n", report_js);
}
