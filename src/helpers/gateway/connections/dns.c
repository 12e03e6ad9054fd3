#include "helpers/gateway/connections/dns.h"

#include "helpers/gateway/ask.h"
#include "helpers/gateway/config.h"
#include "helpers/gateway/connections/name_map.h"
#include "helpers/gateway/connections/records.h"
#include "helpers/gateway/host_rules.h"
#include "helpers/gateway/report.h"
#include "helpers/gateway/taint.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <fnmatch.h>

enum { LABEL_MAX = 63, CLASS_INTERNET = 1 };
enum { FLAGS_AT = 2, HEADER_BYTES = 12 };
enum {
    IS_ANSWER = 0x80,
    OPCODE = 0x78,
    TRUNCATED = 0x02,
    WANTS_RECURSION = 0x01,
    HAS_RECURSION = 0x80
};
enum rcode { NO_ERROR = 0, SERVER_FAILURE = 2, NO_SUCH_NAME = 3 };

/* A pointer to the question's name, type A, class IN, a TTL of an hour, and a length of four. */
static const char address_record[] = "\xc0\x0c\0\x01\0\x01\0\0\x0e\x10\0\x04";

static bool read_name(struct reader *query, char *name)
{
    size_t used = 0;

    for (struct reader label; (label = read_counted(query, 1)).left;) {
        if (label.left > LABEL_MAX || used + !!used + label.left > HOST_MAX)
            return false;
        if (used)
            name[used++] = '.';
        for (size_t i = 0; i < label.left; i++) {
            int byte = tolower(label.at[i]);

            name[used++] = (char)(isalnum(byte) || byte == '-' || byte == '_' ? byte : '?');
        }
    }
    name[used] = '\0';
    return true;
}

bool dns_read(struct span query, struct dns_question *question)
{
    struct reader reader = {(unsigned char *)query.data, query.length};
    struct reader header = read_part(&reader, HEADER_BYTES);

    read_part(&header, FLAGS_AT);
    if ((read_number(&header, 2) >> 8 & (IS_ANSWER | OPCODE)) || read_number(&header, 2) != 1 ||
        !read_name(&reader, question->name))
        return false;
    question->type = read_number(&reader, 2);

    bool is_internet = read_number(&reader, 2) == CLASS_INTERNET;
    question->end = query.length - reader.left;
    return is_internet;
}

/* A program that wants one address asks for two or three types, and that is one lookup. */
static bool is_same_lookup(const struct dns_question *question)
{
    static struct dns_question last;
    static unsigned asked;
    unsigned type = question->type == DNS_A ? 1 : question->type == DNS_AAAA ? 2 : 4;
    bool same = text_is(last.name, question->name) && !(asked & type);

    asked = type | (same ? asked : 0);
    last = *question;
    return same;
}

static const char *type_name(size_t type)
{
    return type == DNS_SRV ? "SRV" : type == DNS_TXT ? "TXT" : NULL;
}

static struct rule_decision decide(const char *name, bool has_room, struct dns_query *query)
{
    size_t type = query->question.type;

    if (type_name(type)) {
        struct rule_decision decision =
            rules_decide_records(&config.rules, name, type == DNS_SRV, time(NULL));

        if (!decision.reason && (!has_room || !records_can_find(name, (unsigned)type)))
            return (struct rule_decision){REASON_BUSY};
        query->rule = decision.reason ? NULL : decision.rule;
        return decision;
    }
    if (type != DNS_A && type != DNS_AAAA && type != DNS_HTTPS)
        return (struct rule_decision){REASON_RECORD_TYPE};
    if (!name_map_address(name, &query->address))
        return (struct rule_decision){REASON_BUSY};

    struct rule_decision decision =
        rules_decide(host_rules(name), (struct attempt){name}, time(NULL));
    /* Approval is asked at the connection. */
    return ask_is_offered(name, 0, decision) ? (struct rule_decision){0} : decision;
}

static enum rcode look_up(bool has_room, struct dns_query *query)
{
    const struct dns_question *question = &query->question;
    struct event event = {EVENT_DNS, question->name, .record = type_name(question->type)};
    bool for_address =
        question->type == DNS_A || question->type == DNS_AAAA || question->type == DNS_HTTPS;
    struct endpoint name;

    /* These ask about the box itself. */
    if (fnmatch("@(localhost|*.localhost)", question->name, FNM_EXTMATCH) == 0)
        return address_parse("127.0.0.1", &query->address) ? NO_ERROR : SERVER_FAILURE;
    if (fnmatch("*.@(127|1[89].198|17[23].29).in-addr.arpa", question->name, FNM_EXTMATCH) == 0)
        return NO_SUCH_NAME;

    bool is_name = host_parse(question->name, &name) == 0 && !host_is_address(question->name);
    event.decision =
        is_name ? decide(name.host, has_room, query) : (struct rule_decision){REASON_MALFORMED};
    event.untrusted = query->rule && taint_note_read((struct attempt){query->rule->host});
    if (!for_address || !is_same_lookup(question))
        report(&event);
    query->position = report_position();
    return !is_name                               ? NO_SUCH_NAME
           : event.decision.reason == REASON_BUSY ? SERVER_FAILURE
                                                  : NO_ERROR;
}

bool dns_begin(struct span bytes, bool has_room, struct dns_query *query)
{
    *query = (struct dns_query){0};
    if (!dns_read(bytes, &query->question)) {
        report(&(struct event){EVENT_DNS, "", .decision.reason = REASON_MALFORMED});
        return false;
    }
    memcpy(query->start, bytes.data, query->question.end);
    query->rcode = (int)look_up(has_room, query);
    return true;
}

static void put_start(const struct dns_query *query, int flags, int rcode, size_t answers,
                      struct buffer *out)
{
    unsigned char header[HEADER_BYTES] = {
        [FLAGS_AT] =
            (unsigned char)(IS_ANSWER | flags | (query->start[FLAGS_AT] & WANTS_RECURSION)),
        (unsigned char)(HAS_RECURSION | rcode),
        0,
        1,
        (unsigned char)(answers >> 8),
        (unsigned char)answers};

    memcpy(header, query->start, FLAGS_AT);
    buffer_add(out, header, sizeof header);
    buffer_add(out, query->start + HEADER_BYTES, query->question.end - HEADER_BYTES);
}

static bool put_records(const struct dns_query *query, size_t most, struct buffer *out)
{
    const struct dns_question *question = &query->question;

    if (!report_is_recorded(query->position))
        return false;

    const struct records *records = records_find(question->name, (unsigned)question->type);

    if (records && records->state == RECORDS_PENDING)
        return false;
    if (!records || records->state == RECORDS_FAILED) {
        report(&(struct event){EVENT_DNS, question->name, .decision.rule = query->rule,
                               .record = type_name(question->type),
                               .error = records ? records->error : "too many lookups"});
        put_start(query, 0, SERVER_FAILURE, 0, out);
        return true;
    }

    struct span answers = buffer_span(&records->answers);
    bool fits = question->end + answers.length <= most;
    put_start(query, fits ? 0 : TRUNCATED,
              records->state == RECORDS_NO_NAME ? NO_SUCH_NAME : NO_ERROR,
              fits ? records->count : 0, out);
    buffer_add(out, answers.data, fits ? answers.length : 0);
    return true;
}

bool dns_reply(const struct dns_query *query, size_t most, struct buffer *out)
{
    bool has_address = query->rcode == NO_ERROR && query->question.type == DNS_A;

    if (query->rule)
        return put_records(query, most, out);
    put_start(query, 0, query->rcode, has_address, out);
    if (has_address) {
        buffer_add(out, address_record, sizeof address_record - 1);
        buffer_add(out, &query->address.s6_addr32[3], sizeof *query->address.s6_addr32);
    }
    return true;
}
