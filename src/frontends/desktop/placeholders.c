#include "frontends/desktop/placeholders.h"

#include "lib/base/alloc.h"

static char *describe_place(const struct secret *secret)
{
    return secret->field   ? xformat("the field '%s'", secret->field)
           : secret->query ? xformat("the query parameter '%s'", secret->query)
           : secret->path  ? xstrdup("the path")
                           : xformat("the header %s", secret->header ?: "Authorization");
}

void placeholders_describe(const struct secrets *secrets, const struct run *run,
                           struct strv *sentences)
{
    FOREACH (secret, secrets) {
        const char *placeholder =
            json_word(json_object_get(run->info, "placeholders"), secret->name);
        AUTO_STRV struct strv hosts = {0};

        if (!*placeholder || secret->cookie || secret->aws.count)
            continue;
        FOREACH (rule, &secret->hosts)
            strv_add_once(&hosts, rule->host);

        AUTO_FREE char *place = describe_place(secret), *list = strv_join(&hosts, " or ");
        strv_take(sentences, xformat("for the secret '%s', type %s; that works where the program "
                                     "sends it to %s in %s",
                                     secret->name, placeholder, list, place));
    }
}
