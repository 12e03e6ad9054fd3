/* X.509 as RFC 5280 has it, with all the extensions that a strict verifier asks for. */
#include "lib/net/certificate.h"

#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "lib/net/address.h"
#include "lib/net/host.h"

#include <nettle/bignum.h>
#include <nettle/ecc-curve.h>
#include <nettle/ecc.h>
#include <nettle/ecdsa.h>
#include <nettle/sha2.h>
#include <sys/random.h>
#include <time.h>

enum { DAY_S = 24 * 60 * 60, VALID_DAYS = 365, SERIAL_BYTES = 16, KEY_ID_BYTES = 20 };

enum der_tag {
    INTEGER = 0x02,
    BIT_STRING = 0x03,
    OCTET_STRING = 0x04,
    UTF8_STRING = 0x0c,
    UTC_TIME = 0x17,
    SEQUENCE = 0x30,
    SET = 0x31,
    KEY_IDENTIFIER = 0x80,
    DNS_NAME = 0x82,
    IP_ADDRESS = 0x87,
    EXTENSIONS = 0xa3,
};

/* The parts that never change, ready encoded. */
#define VERSION_3 "\xa0\x03\x02\x01\x02"
#define ECDSA_WITH_SHA256 "\x30\x0a\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x02"
#define EC_KEY_ON_P256 \
    "\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07"
#define COMMON_NAME "\x06\x03\x55\x04\x03"
#define CRITICAL "\x01\x01\xff"
#define SUBJECT_KEY_ID "\x06\x03\x55\x1d\x0e"
#define KEY_USAGE "\x06\x03\x55\x1d\x0f" CRITICAL
#define ALTERNATIVE_NAMES "\x06\x03\x55\x1d\x11"
#define BASIC_CONSTRAINTS "\x06\x03\x55\x1d\x13" CRITICAL
#define AUTHORITY_KEY_ID "\x06\x03\x55\x1d\x23"
#define EXTENDED_KEY_USAGE "\x06\x03\x55\x1d\x25"
#define AUTHORITY_OF_LEAVES "\x30\x06\x01\x01\xff\x02\x01\x00"
#define NO_AUTHORITY "\x30\x00"
#define SIGNS_CERTIFICATES "\x03\x02\x01\x06"
#define SIGNS_HANDSHAKES "\x03\x02\x07\x80"
#define SERVERS_ONLY "\x30\x0a\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x01"

static void fill_random(void *unused __attribute__((unused)), size_t length, uint8_t *bytes)
{
    if (getentropy(bytes, length) < 0)
        abort();
}

/* DER */

#define put_encoded(out, literal) put(out, literal, sizeof(literal) - 1)

/* What the block after it writes becomes the content of one value. */
#define NESTED(out, tag)                                                                    \
    for (size_t NESTED_START(__LINE__) = (out)->length; NESTED_START(__LINE__) != SIZE_MAX; \
         wrap(out, tag, NESTED_START(__LINE__)), NESTED_START(__LINE__) = SIZE_MAX)
#define NESTED_START(line) NESTED_JOIN(start_, line)
#define NESTED_JOIN(name, line) name##line

static void put(struct certificate *out, const void *bytes, size_t length)
{
    if (length > sizeof out->der - out->length)
        abort(); /* the longest host fits with room to spare */
    memcpy(out->der + out->length, bytes, length);
    out->length += length;
}

static void wrap(struct certificate *out, enum der_tag tag, size_t start)
{
    size_t length = out->length - start, extra = length < 0x80 ? 0 : length < 0x100 ? 1 : 2;
    uint8_t header[] = {(uint8_t)tag, (uint8_t)(0x80 | extra), (uint8_t)(length >> 8), 0};

    header[1 + extra] = (uint8_t)length;
    put(out, header, 2 + extra);
    memmove(out->der + start + 2 + extra, out->der + start, length);
    memcpy(out->der + start, header, 2 + extra);
}

static void put_value(struct certificate *out, enum der_tag tag, const void *bytes, size_t length)
{
    NESTED (out, tag)
        put(out, bytes, length);
}

static void put_integer(struct certificate *out, const mpz_t number)
{
    uint8_t bytes[KEY_BYTES + 1];
    size_t length = nettle_mpz_sizeinbase_256_s(number);

    nettle_mpz_get_str_256(length, bytes, number);
    put_value(out, INTEGER, bytes, length);
}

/* The parts of a certificate */

static void put_name(struct certificate *out, const char *name)
{
    NESTED (out, SEQUENCE)
        NESTED (out, SET)
            NESTED (out, SEQUENCE) {
                put_encoded(out, COMMON_NAME);
                put_value(out, UTF8_STRING, name, strlen(name));
            }
}

static void put_time(struct certificate *out, time_t days_ahead)
{
    time_t when = time(NULL) + days_ahead * DAY_S;
    char text[sizeof "YYYYMMDDHHMMSSZ"];
    size_t length = strftime(text, sizeof text, "%Y%m%d%H%M%SZ", gmtime_r(&when, &(struct tm){0}));

    put_value(out, UTC_TIME, text + 2, length - 2);
}

static void put_key_id(struct certificate *out, enum der_tag tag, const struct key_pair *key)
{
    uint8_t id[KEY_ID_BYTES];
    struct sha256_ctx hash;

    sha256_init(&hash);
    sha256_update(&hash, sizeof key->public, key->public);
    sha256_digest(&hash, sizeof id, id);
    put_value(out, tag, id, sizeof id);
}

static void put_host(struct certificate *out, const char *host)
{
    struct in6_addr address;

    if (!address_parse(host, &address))
        put_value(out, DNS_NAME, host, strlen(host));
    else if (address_is_v4(address))
        put_value(out, IP_ADDRESS, &address.s6_addr32[3], sizeof *address.s6_addr32);
    else
        put_value(out, IP_ADDRESS, &address, sizeof address);
    if (text_is(host, LOCALHOST)) {
        put_host(out, "127.0.0.1");
        put_host(out, "::1");
    }
}

/* `value` is a statement that writes what the extension holds. */
#define put_extension(out, kind, value) \
    NESTED (out, SEQUENCE) {            \
        put_encoded(out, kind);         \
        size_t start = (out)->length;   \
        value;                          \
        wrap(out, OCTET_STRING, start); \
    }

static void put_authority_extensions(struct certificate *out)
{
    put_extension(out, BASIC_CONSTRAINTS, put_encoded(out, AUTHORITY_OF_LEAVES));
    put_extension(out, KEY_USAGE, put_encoded(out, SIGNS_CERTIFICATES));
}

static void put_host_extensions(struct certificate *out, const char *host,
                                const struct key_pair *issuer)
{
    struct certificate names = {0}, issuer_id = {0};

    put_host(&names, host);
    put_key_id(&issuer_id, KEY_IDENTIFIER, issuer);
    put_extension(out, BASIC_CONSTRAINTS, put_encoded(out, NO_AUTHORITY));
    put_extension(out, KEY_USAGE, put_encoded(out, SIGNS_HANDSHAKES));
    put_extension(out, EXTENDED_KEY_USAGE, put_encoded(out, SERVERS_ONLY));
    put_extension(out, ALTERNATIVE_NAMES, put_value(out, SEQUENCE, names.der, names.length));
    put_extension(out, AUTHORITY_KEY_ID, put_value(out, SEQUENCE, issuer_id.der, issuer_id.length));
}

/* Writes the TBSCertificate. With no host, it is the CA's own. */
static void put_signed_part(struct certificate *out, const struct authority *authority,
                            const char *host, const struct key_pair *key)
{
    uint8_t serial[SERIAL_BYTES] = {1};

    fill_random(NULL, sizeof serial - 1, serial + 1);
    put_encoded(out, VERSION_3);
    put_value(out, INTEGER, serial, sizeof serial);
    put_encoded(out, ECDSA_WITH_SHA256);
    put_name(out, authority->name);
    NESTED (out, SEQUENCE) {
        put_time(out, -1);
        put_time(out, VALID_DAYS);
    }
    put_name(out, host ? "motte gateway" : authority->name);
    NESTED (out, SEQUENCE) {
        put_encoded(out, EC_KEY_ON_P256);
        NESTED (out, BIT_STRING) {
            put(out, "", 1);
            put(out, key->public, sizeof key->public);
        }
    }
    NESTED (out, EXTENSIONS)
        NESTED (out, SEQUENCE) {
            put_extension(out, SUBJECT_KEY_ID, put_key_id(out, OCTET_STRING, key));
            if (host)
                put_host_extensions(out, host, &authority->key);
            else
                put_authority_extensions(out);
        }
}

static void sign(const struct key_pair *key, const struct certificate *signed_part,
                 struct dsa_signature *signature)
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct sha256_ctx hash;
    struct ecc_scalar scalar;
    mpz_t number;

    sha256_init(&hash);
    sha256_update(&hash, signed_part->length, signed_part->der);
    sha256_digest(&hash, sizeof digest, digest);
    nettle_mpz_init_set_str_256_u(number, KEY_BYTES, key->private);
    ecc_scalar_init(&scalar, nettle_get_secp_256r1());
    ecc_scalar_set(&scalar, number);
    ecdsa_sign(&scalar, NULL, fill_random, sizeof digest, digest, signature);
    ecc_scalar_clear(&scalar);
    mpz_clear(number);
}

struct certificate certificate_of_host(const struct authority *authority, const char *host,
                                       const struct key_pair *key)
{
    struct certificate result = {0}, *out = &result;
    struct dsa_signature signature;

    dsa_signature_init(&signature);
    NESTED (out, SEQUENCE) {
        NESTED (out, SEQUENCE)
            put_signed_part(out, authority, host, key);
        sign(&authority->key, out, &signature);
        put_encoded(out, ECDSA_WITH_SHA256);
        NESTED (out, BIT_STRING) {
            put(out, "", 1);
            NESTED (out, SEQUENCE) {
                put_integer(out, signature.r);
                put_integer(out, signature.s);
            }
        }
    }
    dsa_signature_clear(&signature);
    return result;
}

struct certificate certificate_of_authority(const struct authority *authority)
{
    return certificate_of_host(authority, NULL, &authority->key);
}

void key_pair_make(struct key_pair *key)
{
    struct ecc_point point;
    struct ecc_scalar scalar;
    mpz_t x, y;

    mpz_inits(x, y, NULL);
    ecc_point_init(&point, nettle_get_secp_256r1());
    ecc_scalar_init(&scalar, nettle_get_secp_256r1());
    ecdsa_generate_keypair(&point, &scalar, NULL, fill_random);
    ecc_point_get(&point, x, y);
    key->public[0] = 4;
    nettle_mpz_get_str_256(KEY_BYTES, key->public + 1, x);
    nettle_mpz_get_str_256(KEY_BYTES, key->public + 1 + KEY_BYTES, y);
    ecc_scalar_get(&scalar, x);
    nettle_mpz_get_str_256(KEY_BYTES, key->private, x);
    ecc_scalar_clear(&scalar);
    ecc_point_clear(&point);
    mpz_clears(x, y, NULL);
}

void authority_make(struct authority *authority, const char *run_id)
{
    snprintf(authority->name, sizeof authority->name, "motte run %s", run_id);
    key_pair_make(&authority->key);
}
