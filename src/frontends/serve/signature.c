#include "frontends/serve/signature.h"

#include "frontends/serve/admission.h"
#include "frontends/serve/server.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/query.h"

#include <nettle/base64.h>
#include <nettle/memops.h>
#include <nettle/sha2.h>
#include <time.h>

#define VERSION_MARK "v1_"

enum { SIGNATURE_LENGTH = BASE64_ENCODE_RAW_LENGTH(SHA256_DIGEST_SIZE) - 1 }; /* without its = */

json_t *signature_read_query(const struct peer *peer)
{
    json_auto_t *query =
        text_is(http_start(&peer->http), "/files") ? query_object(peer->request.query) : NULL;

    return json_object_get(query, "signature") ? json_incref(query) : NULL;
}

static void add_text(struct sha256_ctx *hash, const char *text, const char *after)
{
    sha256_update(hash, strlen(text), (const uint8_t *)text);
    sha256_update(hash, strlen(after), (const uint8_t *)after);
}

/* `hash` has all that comes before the token. */
static bool is_signed_by(struct sha256_ctx hash, const struct token *token, const char *expiry,
                         const char *signature)
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    char expected[SIGNATURE_LENGTH + 1];

    add_text(&hash, token->text, *expiry ? ":" : "");
    add_text(&hash, expiry, "");
    sha256_digest(&hash, sizeof digest, digest);
    base64_encode_raw(expected, sizeof digest, digest);
    return strlen(signature) == SIGNATURE_LENGTH &&
           memeql_sec(expected, signature, SIGNATURE_LENGTH);
}

/* With E2B_SANDBOX_URL, a client's URLs name no sandbox. */
static struct sandbox *find_signer(struct peer *peer, const json_t *query, const char *expiry)
{
    const char *signature = text_after(json_word(query, "signature"), VERSION_MARK) ?: "";
    const char *id = peer->request.target.id;
    AUTO_FREE char *path = json_to_bytes(json_object_get(query, "path"));
    struct sandbox *sandbox;
    struct sha256_ctx hash;

    sha256_init(&hash);
    add_text(&hash, path ?: "", text_is(http_method(&peer->http), "POST") ? ":write:" : ":read:");
    add_text(&hash, json_word(query, "username"), ":");
    TAILQ_FOREACH (sandbox, &sandboxes, in_all)
        for (size_t i = 0; i < KEYS_MAX; i++)
            if (sandbox_is_listed(sandbox) && (!*id || text_is(id, sandbox->id)) &&
                is_signed_by(hash, &sandbox->tokens[i].access, expiry, signature)) {
                peer->request.key = sandbox->tenant->keys[i];
                return sandbox;
            }
    return NULL;
}

/* An expiry has only digits, or anyone could extend the hashed text of a signature that has none.
 */
struct sandbox *signature_check(struct peer *peer)
{
    const json_t *query = peer->request.signed_query;
    const char *expiry = json_word(query, "signature_expiration");
    struct sandbox *sandbox =
        expiry[strspn(expiry, "-0123456789")] ? NULL : find_signer(peer, query, expiry);

    if (sandbox && (!*expiry || strtoll(expiry, NULL, 10) >= time(NULL)))
        return sandbox;
    if (!sandbox)
        admission_note_refusal(peer, "absent");
    (void)refuse(peer, UNAUTHORIZED, "%s%s",
                 sandbox ? "signature is already expired" /* as clients know it */
                         : "the signature is not valid, or its sandbox has ended",
                 sandbox || !server.config.is_sharing ? "" : " or was moved; connect to it first");
    return NULL;
}
