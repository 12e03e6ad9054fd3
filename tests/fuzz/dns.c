/* A query to the box's name server. */
#include "helpers/gateway/connections/dns.h"
#include "fuzz.h"

FUZZ(input)
{
    struct dns_question question;
    struct endpoint endpoint;

    if (!dns_read(input, &question))
        return;
    assert(question.end <= input.length);
    assert(is_printable(question.name, strlen(question.name), ""));
    if (endpoint_parse(question.name, &endpoint) == 0)
        assert(!endpoint.port);
}
