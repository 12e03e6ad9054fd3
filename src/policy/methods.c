#include "policy/methods.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "policy/spelling.h"
#include "policy/types.h"

#include <ctype.h>
#include <fnmatch.h>

/* The usual ones first, then the rest of IANA's, then those of well-known servers. */
static const char known_methods[] =
    " GET POST PUT PATCH DELETE HEAD OPTIONS QUERY CONNECT TRACE ACL BASELINE-CONTROL BIND CHECKIN "
    "CHECKOUT COPY LABEL LINK LOCK MERGE MKACTIVITY MKCALENDAR MKCOL MKREDIRECTREF MKWORKSPACE "
    "MOVE ORDERPATCH PROPFIND PROPPATCH REBIND REPORT SEARCH UNBIND UNCHECKOUT UNLINK UNLOCK "
    "UPDATE UPDATEREDIRECTREF VERSION-CONTROL BAN BCOPY BDELETE BMOVE BPROPFIND BPROPPATCH DEBUG "
    "LIST M-POST M-SEARCH NOTIFY POLL PURGE SCAN SET SOURCE SUBSCRIBE TRACK UNSUBSCRIBE WATCH ";

static const struct {
    const char *words, *advice;
} mistakes[] = {
    {"@(MUTATION?(S)|MUTATE|SUBSCRIPTION?(S)|QUERIES|GRAPHQL)",
     "list kinds of operation in `graphql`. With `graphql: [query, mutation]` and `confirm: "
     "[POST]`, mutations wait for approval"},
    {"@(?(GIT[-_]|FORCE[-_])PUSH?(ES)|?(GIT-)RECEIVE-PACK)",
     "a git push is a POST. List its branches in `push`, and add `confirm: [POST]` if it should "
     "wait for approval"},
    {"@(WRIT?(E|ES|ING)|CREATE|EDIT|MODIFY|REMOVE|UPLOAD?(S)|UNSAFE)",
     "requests that write are [POST, PUT, PATCH, DELETE]"},
    {"@(READ?(S|ING|?([-_])ONLY)|DOWNLOAD?(S)|SAFE)",
     "requests that read are [GET, HEAD, OPTIONS]"},
    {"@(ALL|ANY|ALWAYS|EVERYTHING|YES|TRUE|NO|NONE|NEVER|FALSE)",
     "list each one, like [GET, POST, PUT, PATCH, DELETE]"},
    {"@(WEBSOCKET?(S)|WS?(S))", "a WebSocket starts with a GET"},
    {"GRPC", "a gRPC call is a POST"},
    {"@(HTTP?(S)|TCP|UDP|TLS|SSH)", "to choose a protocol, give the rule its `port`"},
};

static bool has_same_letters(const char *one, const char *other)
{
    return strlen(one) == strlen(other) && !one[strspn(one, other)] && !other[strspn(other, one)];
}

/* Two edits turn one short word into another, as from POST to TEST. */
static const char *find_resembling(const struct strv *known, const char *method)
{
    enum { SHORT_WORD = 5 };

    for (size_t most = 1; most <= 2; most++)
        STRV_FOREACH (each, known)
            if (has_same_letters(method, each) || (spelling_distance(method, each) <= most &&
                                                   (most == 1 || strlen(each) > SHORT_WORD)))
                return each;
    return NULL;
}

static int check_meant(const char *word, const char *method)
{
    AUTO_STRV struct strv known = {0};
    AUTO_FREE char *spaced = xformat(" %s ", method);

    if (fnmatch("@(merge|update|checkout|label)", word, FNM_EXTMATCH) == 0)
        return fail("'%s' would match only a WebDAV method; write %s if you mean that, or else "
                    "methods like [POST, PUT, PATCH]",
                    word, method);
    if (strstr(known_methods, spaced))
        return 0;
    strv_split(&known, known_methods, " ");
    for (size_t i = 0; i < COUNT(mistakes); i++)
        if (fnmatch(mistakes[i].words, method, FNM_EXTMATCH) == 0)
            return fail("'%.64s' is not an HTTP method; %s", word, mistakes[i].advice);

    const char *near = find_resembling(&known, method);
    if (near)
        return fail("'%.64s' is not an HTTP method; did you mean %s? If the server does have this "
                    "method, write \"=%.64s\"",
                    word, near, method);
    if (!text_is(word, method) || !isalpha((unsigned char)*word))
        return fail("'%.64s' is not a known HTTP method; write them like [GET, POST]. If the "
                    "server does have this method, write \"=%.64s\"",
                    word, method);
    return 0;
}

char *method_from_policy(const char *word)
{
    const char *literal = text_after(word, "=");
    AUTO_FREE char *method = xstrdup(literal ?: word);

    if (!*method || method[strspn(method, LETTERS DIGITS "-_.")]) {
        (void)fail("'%.64s' is not a method; list each one, like [GET, POST]", word);
        return NULL;
    }
    for (char *letter = method; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    return literal || check_meant(word, method) == 0 ? take(&method) : NULL;
}

bool method_needs_mark(const char *method)
{
    return check_meant(method, method) < 0;
}
