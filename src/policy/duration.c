#include "policy/duration.h"

#include "lib/base/error.h"
#include "lib/base/text.h"

int duration_parse(const char *text, double *seconds)
{
    enum { DIGITS_MAX = 20 };
    static const struct {
        const char *suffix;
        double seconds;
    } units[] = {{"", 1}, {"s", 1}, {"m", 60}, {"h", 60 * 60}, {"d", 24 * 60 * 60}};
    /* strtod alone would also take a sign, "inf" and hexadecimal. */
    size_t digits = strspn(text, "0123456789.");
    char *end;
    double amount = strtod(text, &end);

    if (digits > 0 && digits <= DIGITS_MAX && end == text + digits)
        for (size_t i = 0; i < COUNT(units); i++)
            if (text_is(end, units[i].suffix)) {
                *seconds = amount * units[i].seconds;
                return 0;
            }
    return fail("'%.64s' is not a length of time; write it like 90, 90s, 10m, 2h or 7d", text);
}
