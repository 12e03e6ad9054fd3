/* The start of a TLS stream. */
#include "fuzz.h"
#include "helpers/gateway/connections/client_hello.h"

FUZZ(input)
{
    struct endpoint name, early;
    size_t part = choice(&input) * input.length / UINT8_MAX;
    int whole = client_hello_read(input, &name),
        begun = client_hello_read(cut(&input, part), &early);

    assert(whole <= 0 || is_printable(name.host, strlen(name.host), ""));
    /* What comes later cannot change the name that was judged. */
    assert(begun <= 0 || (whole > 0 && text_is(early.host, name.host)));
}
