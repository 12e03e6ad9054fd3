/* The expected signatures are those of AWS's SigV4 test suite and of the S3 API reference. */
#include "helpers/gateway/secrets/aws.h"
#include "helpers/gateway/secrets/aws_request.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/reader.h"
#include "supervisor/secrets/aws_formats.h"

#include "unit.h"

#define ZEROES "0000000000000000000000000000000000000000000000000000000000000000"
#define SIGNED_FOR(service)                                                                 \
    "Authorization: AWS4-HMAC-SHA256 Credential=" AWS_ID_PLACEHOLDER "/20300101/r/" service \
    "/aws4_request, SignedHeaders=host, Signature=0\r\n"

enum { SUITE_TIME = 1440938160, S3_TIME = 1369353600 };

static struct aws_signer s3_signer(void)
{
    return aws_signer_new("wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
                          &(struct aws_scope){"us-east-1", "s3"}, S3_TIME);
}

TEST(signatures_are_those_of_the_published_suite)
{
    static const struct {
        const char *signature, *method, *target;
        bool is_s3;
        struct field more[4];
    } cases[] = {
        // clang-format off
        {"5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31", "GET", "/"},
        {"5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31", "GET", "/example1/example2/../.."},
        {"5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31", "GET", "/./"},
        {"ef75d96142cf21edca26f06005da7988e4f8dc83a165a80865db7089db637ec5", "GET", "/./example"},
        {"9a624bd73a37c9a373b5312afbebe7a714a789de108f0bdfe846570885f57e84", "GET", "//example//"},
        {"87cca117541a147f6df867677d98a7d80dff226d2bfca9e4ffa899665623c7e5", "GET", "//example//", true},
        {"eca7ead57bb5aa5c8e28007acd4ff04e1ff9a0ff3b237ec1554a184887ff9282", "GET", "/example/..", true},
        {"652487583200325589f1fba4c7e578f72c47cb61beeca81406b39ddec1366741", "GET", "/example space/"},
        {"652487583200325589f1fba4c7e578f72c47cb61beeca81406b39ddec1366741", "GET", "/example%20space/", true},
        {"8318018e0b0f223aa2bbf98705b62bb787dc9c0e678f255a891fd03141be5d85", "GET", "/\u1234"},
        {"8318018e0b0f223aa2bbf98705b62bb787dc9c0e678f255a891fd03141be5d85", "GET", "/%e1%88%b4", true},
        {"371d3713e185cc334048618a97f809c9ffe339c62934c032af5a0e595648fcac", "GET", "/?Param-3=Value3&Param=Value2&%E1%88%B4=Value1"},
        {"b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500", "GET", "/?Param2=value2&Param1=value1"},
        {"2cdec8eed098649ff3a119c94853b13c643bcf08f8b0a1d91e12c9027818dd04", "GET", "/?\u1234=bar"},
        {"28038455d6de14eafc1f9222cf5aa6f1a96197d7deb8263271d420d138af7f11", "POST", "/?Param1=value1"},
        {"cdbc9802e29d2942e5e10b5bccfdd67c5f22c7c4e8ae67b53629efa58b974b7d", "POST", "/", false, {{"My-Header1", "VALUE1"}}},
        {"acc3ed3afb60bb290fc8d2dd0098b9911fcaa05412b367055dee359757a9c736", "GET", "/", false,
         {{"My-Header1", " value1"}, {"My-Header2", " \"a   b   c\""}}},
        {"08c7e5a9acfcfeb3ab6b2185e75ce8b1deb5e634ec47601a50643f830c755c01", "GET", "/", false,
         {{"My-Header1", "value4"}, {"my-header1", "value1"}, {"My-Header1", "value3"}, {"My-Header1", "value2"}}},
        // clang-format on
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct aws_signer signer =
            aws_signer_new("wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY",
                           &(struct aws_scope){"us-east-1", "service"}, SUITE_TIME);
        struct field fields[7] = {{"X-Amz-Date", signer.stamp}, {"Host", "example.amazonaws.com"}};
        struct hash empty = hash_bytes("", 0);

        memcpy(fields + 2, cases[i].more, sizeof cases[i].more);

        AUTO_FREE char *header =
            aws_signer_authorize(&signer, "AKIDEXAMPLE",
                                 (struct aws_signed_parts){cases[i].method, cases[i].target, fields,
                                                           empty.hex, cases[i].is_s3});
        assert_string_equal(strrchr(header, '=') + 1, cases[i].signature);
        assert_non_null(text_after(header, "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/"
                                           "us-east-1/service/aws4_request, SignedHeaders=host;"));
    }
}

static char *example_upload(const char *const signatures[], const char *line_end)
{
    static char data[65536];
    AUTO_FREE char *trailer =
        line_end ? xformat("x-amz-checksum-crc32c:sOO8/Q==%sx-amz-trailer-signature:%s\r\n",
                           line_end, signatures[3])
                 : xstrdup("");

    memset(data, 'a', sizeof data);
    return xformat("10000;chunk-signature=%s\r\n%.65536s\r\n400;chunk-signature=%s\r\n%.1024s\r\n"
                   "0;chunk-signature=%s\r\n%s\r\n",
                   signatures[0], data, signatures[1], data, signatures[2], trailer);
}

static void check_upload(const char *seed, const char *const signatures[], const char *line_end)
{
    AUTO_FREE char *given =
        example_upload((const char *const[]){ZEROES, ZEROES, ZEROES, ZEROES}, line_end);

    for (size_t step = 1; step < 1000000; step *= 7) {
        SCOPED(aws_chunks_free)
        struct aws_chunks chunks = {line_end ? AWS_CHUNKS_WITH_TRAILER : AWS_CHUNKS_PLAIN,
                                    s3_signer()};
        AUTO_BUFFER struct buffer out = {0};

        memcpy(chunks.signer.signature.hex, seed, strlen(seed));
        for (char *at = given; *at;) {
            struct span piece = {at, strnlen(at, step)};

            at += piece.length;
            assert_int_equal(aws_chunks_sign(&chunks, &piece, !*at), 0);
            assert_true(buffer_length(&chunks.held) < 65536 + 100);
            buffer_add(&out, piece.data, piece.length);
        }
        buffer_add(&out, "", 1);
        assert_made(example_upload(signatures, line_end), buffer_span(&out).data);
    }
}

TEST(chunks_are_signed_as_in_the_published_examples)
{
    static const char *const plain[] = {
        "ad80c730a21e5b8d04586a2213dd63b9a0e99e0e2307b0ade35a65485a288648",
        "0055627c9e194cb4542bae2aa5492e3c1575bbb81b612b7d234b86a503ef5497",
        "b6c6ea8a5354eaf15b3cb7646744f4275b71ea724fed81ceb9323e279d449df9", NULL};
    static const char *const trailed[] = {
        "b474d8862b1487a5145d686f57f013e54db672cee1c953b3010fb58501ef5aa2",
        "1c1344b170168f8e65b41376b44b20fe354e373826ccbbe2c1d40a8cae51e5c7",
        "2ca2aba2005185cf7159c6277faf83795951dd77a3a99e6e65d5c9f85863f992",
        "d81f82fc3505edab99d459891051a732e8730629a2e4a59689829ca17fe2e435"};
    const char *seed = "106e2a8a18243abcf37539882f36619c00e2dfc72633413f02d3b74544bfeb8e";

    check_upload("4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9", plain, NULL);
    check_upload(seed, trailed, "\r\n");
    check_upload(seed, trailed, "\n\r\n");
}

TEST(a_broken_upload_is_refused)
{
    static const char *const cases[][2] = {
        {"1\r\na\r\n", "a size and a signature"},
        {"1000001;chunk-signature=" ZEROES "\r\n", "more than 16"},
        {"1;chunk-signature=" ZEROES "\r\nabc", "longer than it says"},
        {"1;chunk-signature=" ZEROES "\r\na\r\n", "before its last chunk"},
        {"0;chunk-signature=" ZEROES "\r\nx:y\r\n", "trailer"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(aws_chunks_free) struct aws_chunks chunks = {AWS_CHUNKS_PLAIN, s3_signer()};
        struct span piece = {(char *)cases[i][0], strlen(cases[i][0])};

        assert_int_equal(aws_chunks_sign(&chunks, &piece, true), -1);
        assert_error_has(cases[i][1]);
    }
}

TEST(a_call_for_a_credential_is_found_however_it_is_written)
{
    static const struct {
        const char *line, *fields, *body;
        enum reason reason;
    } cases[] = {
        {"POST /", SIGNED_FOR("sts"), "Action=GetCallerIdentity"},
        {"POST /", SIGNED_FOR("iam"), "Action=UpdateAssumeRolePolicy&Text=CreateAccessKey"},
        {"POST /", SIGNED_FOR("iam"), "Action=GetCredentialReport"},
        {"PUT /b/k", SIGNED_FOR("s3"), "Action=AssumeRole"},
        {"POST /", SIGNED_FOR("sts"), "V=1&Action=AssumeRole", REASON_NEW_CREDENTIAL},
        {"POST /", SIGNED_FOR("s3"), "%41ction=+getsession%54oken", REASON_NEW_CREDENTIAL},
        {"POST /", "", "Action=AssumeRoleWithWebIdentity", REASON_NEW_CREDENTIAL},
        {"PUT /x", SIGNED_FOR("iam"), "Action=A;Action=CreateAccessKey", REASON_NEW_CREDENTIAL},
        {"GET /?Action=GetFederationToken", SIGNED_FOR("sts"), "", REASON_NEW_CREDENTIAL},
        {"GET /?session", SIGNED_FOR("s3express"), "", REASON_NEW_CREDENTIAL},
        {"POST /v1/authorization-token?domain=d", "", "", REASON_NEW_CREDENTIAL},
        {"POST /service/S/operation/GetAuthorizationToken", "", "", REASON_NEW_CREDENTIAL},
        {"POST /", "X-Amz-Target: A_V1.GetAuthorizationToken\r\n", "{}", REASON_NEW_CREDENTIAL},
        {"POST /", SIGNED_FOR("sts") "Content-Encoding: gzip\r\n", "x", REASON_UNSUPPORTED},
        {"POST /", SIGNED_FOR("sts") "X-Amz-Content-Sha256: " ZEROES "\r\n", "x", REASON_MALFORMED},
        {"POST /", SIGNED_FOR("sts") "X-Amz-Content-Sha256: " AWS_SIGNED_CHUNKS "\r\n", "x",
         REASON_UNSUPPORTED},
        {"GET /", SIGNED_FOR("s3") SIGNED_FOR("sts"), "", REASON_AMBIGUOUS},
        {"GET /", SIGNED_FOR("s3/x"), "", REASON_MALFORMED},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *text =
            xformat("%s HTTP/1.1\r\n%sContent-Length: %zu\r\n\r\n%s", cases[i].line,
                    cases[i].fields, strlen(cases[i].body), cases[i].body);
        SCOPED(http_free) struct http request = {0};
        AUTO_BUFFER struct buffer in = {0};
        struct span body = {text, 0};

        http_begin(&request, HTTP_REQUEST);
        buffer_add_text(&in, text);
        assert_int_equal(http_read_head(&request, &in), 1);
        assert_true(request.complete || http_read_body(&request, &in, &body) >= 0);

        AUTO_AWS_REQUEST struct aws_request read = aws_request_read(&request, body);
        if (read.reason != cases[i].reason)
            fail_msg("'%s' for %s", reason_word(read.reason), text);
    }
}

TEST(a_key_is_renewed_before_it_expires)
{
    static struct aws_key key;

    assert_int_equal(aws_key_from_json("{\"Version\": 1, \"AccessKeyId\": \"A\", "
                                       "\"SecretAccessKey\": \"secret\", "
                                       "\"Expiration\": \"2015-08-30T14:36:00.5+02:00\"}",
                                       &key),
                     0);

    AUTO_FREE char *line = aws_key_format(&key);
    assert_int_equal(aws_renewal_time(line, SUITE_TIME - 3600), SUITE_TIME - 300);
    assert_int_equal(aws_renewal_time(line, SUITE_TIME - 60), SUITE_TIME - 30);
    assert_true(aws_renewal_time(line, SUITE_TIME + 60) <= SUITE_TIME + 60);
    assert_int_equal(aws_renewal_time("0 A secret ", SUITE_TIME), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signatures_are_those_of_the_published_suite),
        cmocka_unit_test(chunks_are_signed_as_in_the_published_examples),
        cmocka_unit_test(a_broken_upload_is_refused),
        cmocka_unit_test(a_call_for_a_credential_is_found_however_it_is_written),
        cmocka_unit_test(a_key_is_renewed_before_it_expires),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
