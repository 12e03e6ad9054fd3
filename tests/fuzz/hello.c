/* The start of a TLS stream. */
#include "fuzz.h"
#include "helpers/gateway/connections/client_hello.h"

FUZZ(input)
{
    struct client_hello hello, early;
    size_t part = choice(&input) * input.length / UINT8_MAX;
    int whole = client_hello_read(input, &hello),
        begun = client_hello_read(cut(&input, part), &early);

    assert(whole <= 0 || is_printable(hello.name.host, strlen(hello.name.host), ""));
    /* What comes later cannot change the name that was judged. */
    assert(begun <= 0 || (whole > 0 && text_is(early.name.host, hello.name.host)));
}
