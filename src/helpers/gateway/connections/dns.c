#include "helpers/gateway/connections/dns.h"

#include "helpers/gateway/ask.h"
#include "helpers/gateway/config.h"
#include "helpers/gateway/connections/name_map.h"
#include "helpers/gateway/report.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <fnmatch.h>

enum { QUERY_MAX = 1500, LABEL_MAX = 63, CLASS_INTERNET = 1 };
enum { FLAGS_AT = 2, COUNTS_AT = 4, ANSWER_COUNT_AT = 7, HEADER_BYTES = 12 };
enum { IS_ANSWER = 0x80, OPCODE = 0x78, WANTS_RECURSION = 0x01, HAS_RECURSION = 0x80 };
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

static enum rcode look_up(const struct dns_question *question, struct in6_addr *address)
{
    struct event event = {EVENT_DNS, question->name};
    bool for_address =
        question->type == DNS_A || question->type == DNS_AAAA || question->type == DNS_HTTPS;
    struct endpoint name;

    /* These ask about the box itself. */
    if (fnmatch("@(localhost|*.localhost)", question->name, FNM_EXTMATCH) == 0)
        return address_parse("127.0.0.1", address) ? NO_ERROR : SERVER_FAILURE;
    if (fnmatch("*.@(127|1[89].198).in-addr.arpa", question->name, FNM_EXTMATCH) == 0)
        return NO_SUCH_NAME;

    bool is_name = host_parse(question->name, &name) == 0 && !host_is_address(question->name);
    if (!is_name)
        event.decision.reason = REASON_MALFORMED;
    else if (!for_address)
        event.decision.reason = REASON_RECORD_TYPE;
    else if (!name_map_address(name.host, address))
        event.decision.reason = REASON_BUSY;
    else
        event.decision = rules_decide(&config.rules, (struct attempt){name.host}, time(NULL));
    if (ask_is_offered(question->name, 0, event.decision)) /* approval is asked at the connection */
        event.decision = (struct rule_decision){0};
    if (!for_address || !is_same_lookup(question))
        report(&event);
    return !is_name                               ? NO_SUCH_NAME
           : event.decision.reason == REASON_BUSY ? SERVER_FAILURE
                                                  : NO_ERROR;
}

bool dns_serve(int fd)
{
    char packet[QUERY_MAX];
    union socket_address asker;
    socklen_t size = sizeof asker;
    ssize_t got = recvfrom(fd, packet, sizeof packet, 0, &asker.any, &size);
    struct dns_question question;
    struct in6_addr address = {0};

    if (got < 0)
        return false;
    if (!dns_read((struct span){packet, (size_t)got}, &question)) {
        report(&(struct event){EVENT_DNS, "", .decision.reason = REASON_MALFORMED});
        return true;
    }

    enum rcode rcode = look_up(&question, &address);
    char *end = packet + question.end; /* at most 271 bytes in */
    packet[FLAGS_AT] = (char)(IS_ANSWER | (packet[FLAGS_AT] & WANTS_RECURSION));
    packet[FLAGS_AT + 1] = (char)(HAS_RECURSION | rcode);
    memset(packet + COUNTS_AT + 2, 0, HEADER_BYTES - COUNTS_AT - 2);
    if (rcode == NO_ERROR && question.type == DNS_A) {
        packet[ANSWER_COUNT_AT] = 1;
        end = mempcpy(end, address_record, sizeof address_record - 1);
        end = mempcpy(end, &address.s6_addr32[3], sizeof *address.s6_addr32);
    }
    sendto(fd, packet, (size_t)(end - packet), 0, &asker.any, size);
    return true;
}
