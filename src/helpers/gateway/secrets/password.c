#include "helpers/gateway/secrets/password.h"

#include "helpers/gateway/secrets/form.h"
#include "lib/base/text.h"

#include <ctype.h>

#define PASSWORDS_FOREACH(item, target) \
    BROKERED_FOREACH (item)             \
        if ((item)->field && broker_is_for(item, target))

bool password_needs_body(struct outbound to)
{
    if (to.request->framing != BODY_SIZED || !to.request->length ||
        to.request->length > FORM_BYTES_MAX)
        return false;
    PASSWORDS_FOREACH (secret, to.target)
        return true;
    return false;
}

static enum reason check_field(const struct brokered_secret *secret, const char *type,
                               struct span body, secret_bits *used)
{
    AUTO_BUFFER struct buffer filled = {0};

    /* This tries a dummy value, or the box could learn about the real one from what is refused. */
    if (form_replace(type, body, secret->field, secret->placeholder, "x", &filled)) {
        *used |= broker_bit(secret);
        return REASON_NONE;
    }
    /* A few digits may be in any body by chance. */
    if (!isdigit((unsigned char)*secret->placeholder) &&
        memmem(body.data, body.length, secret->placeholder, strlen(secret->placeholder)))
        return REASON_MISPLACED;
    return form_has_other(type, body, secret->field, "") ? REASON_FOREIGN : REASON_NONE;
}

/* Two secrets may share a field, for two accounts. */
static bool is_field_used(struct outbound to, const char *field, secret_bits used)
{
    PASSWORDS_FOREACH (secret, to.target)
        if (used & broker_bit(secret) && text_is(secret->field, field))
            return true;
    return false;
}

void password_check(struct outbound to, struct span body, struct finding *finding)
{
    secret_bits used = 0, foreign = 0;

    if (finding->reason || !password_needs_body(to) || !to.request->complete)
        return;
    PASSWORDS_FOREACH (secret, to.target) {
        enum reason reason = check_field(secret, form_type(to.request), body, &used);

        if (reason == REASON_MISPLACED)
            *finding = (struct finding){reason, secret->name, "the body"};
        foreign |= reason == REASON_FOREIGN ? broker_bit(secret) : 0;
    }
    PASSWORDS_FOREACH (secret, to.target)
        if (!finding->reason && foreign & broker_bit(secret) &&
            !is_field_used(to, secret->field, used))
            *finding = (struct finding){REASON_FOREIGN, NULL, secret->field};
    finding->used |= used;
}

bool password_fill(struct outbound to, secret_bits used, struct buffer *body)
{
    PASSWORDS_FOREACH (secret, to.target)
        if (used & broker_bit(secret) && !form_fill(form_type(to.request), body, secret->field,
                                                    secret->placeholder, broker_value(secret)))
            return false;
    return true;
}
