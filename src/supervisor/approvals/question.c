#include "supervisor/approvals/question.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/rules.h"
#include "record/recorded.h"
#include "record/request.h"

/*
 * A decision covers a method, a path and an operation, whatever the query and the rest of the body;
 * or an unlisted destination; or one exact call.
 */
static struct question question_of(json_t *fields)
{
    json_auto_t *bare = json_copy(fields);

    json_object_del(bare, "query");
    if (text_is(json_word(bare, "cause"), "unlisted")) {
        json_object_del(bare, "method");
        json_object_del(bare, "path");
        json_object_del(bare, "operation");
        json_object_del(bare, "websocket");
    }

    AUTO_FREE char *action = request_action(bare);
    return (struct question){fields, xformat("%s %s %s %s", json_word(fields, "cause"),
                                             json_word(fields, "tool"), json_word(fields, "caller"),
                                             action)};
}

struct question question_of_request(json_t *fields)
{
    /* A person would be shown these in place of the destination or the command. */
    static const char *const foreign[] = {"allow", "read", "write", "what"};

    for (size_t i = 0; i < COUNT(foreign); i++)
        json_object_del(fields, foreign[i]);

    /* Grants are for the agent's box, and say nothing of a tool's. */
    struct question question = question_of(fields);
    if (text_is(json_word(fields, "cause"), "unlisted") && !json_object_get(fields, "tool"))
        question.grant = (struct access){
            ACCESS_ALLOW,
            xstrdup(endpoint_text(json_word(fields, "host"), recorded_port(fields)).text)};
    return question;
}

struct question question_of_action(const json_t *given)
{
    return question_of(json_pack("{ss ss ss so*}", "cause", "confirm", "action",
                                 json_word(given, "action"), "what", json_word(given, "what"),
                                 "details", json_deep_copy(json_object_get(given, "details"))));
}

struct question question_of_access(struct access wanted, const char *reason, bool lifts)
{
    struct question question = question_of(
        json_pack("{so ss so so*}", access_name(wanted.kind), json_bytes(wanted.target), "cause",
                  "asked", "reason", json_bytes(reason), "lifts", lifts ? json_true() : NULL));

    question.grant = (struct access){wanted.kind, xstrdup(wanted.target)};
    question.is_from_box = true;
    return question;
}

bool question_is_answered_by(const struct question *question, struct access granted)
{
    struct endpoint allowed, asked;

    return granted.kind == ACCESS_ALLOW && question->grant.kind && !question->is_from_box &&
           endpoint_parse_pattern(granted.target, &allowed) == 0 &&
           endpoint_parse_pattern(question->grant.target, &asked) == 0 &&
           rule_covers(&(struct rule){allowed.host, allowed.port}, asked.host, asked.port);
}

struct question question_copy(const struct question *question)
{
    struct access grant = question->grant;

    return (struct question){json_incref(question->fields),
                             xstrdup(question->scope),
                             {grant.kind, grant.kind ? xstrdup(grant.target) : NULL},
                             question->is_from_box};
}

void question_free(struct question *question)
{
    json_decref(take(&question->fields));
    free(take(&question->scope));
    access_free(&question->grant);
}
