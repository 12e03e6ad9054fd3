/* A query to the box's name server, or a reply from the host's. */
#include "helpers/gateway/connections/dns.h"
#include "fuzz.h"
#include "helpers/gateway/connections/records.h"

static void read_reply(struct span input, unsigned type)
{
    struct records records = {0};

    if (records_read(input, type, &records))
        assert(buffer_length(&records.answers) <= RECORDS_BYTES_MAX &&
               !records.count == !buffer_length(&records.answers));
    buffer_free(&records.answers);
}

FUZZ(input)
{
    struct dns_question question;
    struct endpoint endpoint;

    read_reply(input, DNS_SRV);
    read_reply(input, DNS_TXT);
    if (!dns_read(input, &question))
        return;
    assert(question.end <= input.length && question.end <= DNS_QUESTION_MAX);
    assert(is_printable(question.name, strlen(question.name), ""));
    if (endpoint_parse(question.name, &endpoint) == 0)
        assert(!endpoint.port);
}
