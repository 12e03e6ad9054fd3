#include "helpers/gateway/requests/aws_error.h"

#include "helpers/gateway/secrets/form.h"
#include "lib/base/alloc.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/net/url_path.h"

/* From a scope of the form DATE/REGION/SERVICE/aws4_request; or NULL. */
static char *find_service(const char *text)
{
    const char *end = strstr(text, "/aws4_request");
    const char *slash = end ? memrchr(text, '/', (size_t)(end - text)) : NULL;

    return slash ? xstrndup(slash + 1, (size_t)(end - slash - 1)) : NULL;
}

static char *as_xml(const char *before, const char *code, const char *text, const char *after)
{
    AUTO_BUFFER struct buffer xml = {0};

    buffer_add_text(&xml, before, "<Error><Code>", code, "</Code><Message>");
    for (; *text; text++)
        if (strchr("&<>", *text))
            buffer_add_text(&xml, *text == '&' ? "&amp;" : *text == '<' ? "&lt;" : "&gt;");
        else
            buffer_add(&xml, text, 1);
    buffer_add_text(&xml, "</Message></Error>", after);
    return xstrndup(xml.data, xml.end);
}

char *aws_error_body(const struct http *request, bool is_denied, const char *text)
{
    const char *authorization, *type, *code = is_denied ? "AccessDenied" : "BadGateway";

    if (!request->has_head)
        return NULL;
    http_find(request, "Authorization", &authorization);
    http_find(request, "Content-Type", &type);

    AUTO_FREE char *query = url_decode(strchrnul(http_start(request), '?'));
    AUTO_FREE char *service = find_service(authorization) ?: find_service(query);
    if (!service)
        return NULL;

    AUTO_FREE char *message = url_encode(text, "\n !\"#$%&'()*+,/:;<=>?@[\\]^`{|}");
    if (text_after(service, "s3"))
        return as_xml("", code, message, "");
    if (text_is(service, "ec2"))
        return as_xml("<Response><Errors>", code, message, "</Errors></Response>");
    if (field_has_type(type, FORM_ENCODED) || text_is(service, "route53") ||
        text_is(service, "cloudfront"))
        return as_xml("<ErrorResponse>", code, message, "</ErrorResponse>");

    json_auto_t *error = json_pack("{ss ss}", "__type", code, "message", message);
    return json_dumps(error, 0);
}
