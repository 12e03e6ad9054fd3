/* A policy file. */
#include "policy/policy.h"
#include "fuzz.h"
#include "inspect/suggest/conflicts.h"
#include "lib/base/error.h"
#include "policy/login_template.h"

static int load(int taken, struct policy *policy)
{
    AUTO_FD int fd = taken;
    AUTO_STRV struct strv files = {0};

    strv_add(&files, fd_path(fd).text);
    return policy_load(&(struct policy_request){"/nowhere/work", "/nowhere", &files}, policy);
}

/* Each template also stands for a file that a box has written. */
static void try_templates(const struct login *login)
{
    json_auto_t *kept = json_pack("{s{ss} s{ss si}}", "tokens", "access_token", "made-up-token",
                                  "reply", "scope", "a b", "expires_in", 60);
    json_t *template, *written;
    const char *path, *other;

    json_object_foreach (login->files, path, template)
        json_object_foreach (login->files, other, written) {
            json_auto_t *document = json_deep_copy(written), *found = json_object();

            login_template_read(login, template, document, found);
            login_template_fill(login, template, kept, document);
            login_template_clear(login, template, document);
            json_object_clear(found);
            login_template_read(login, template, document, found);
            assert(!json_object_get(found, "tokens"));
        }
}

static void assert_same(const struct strv *one, const struct strv *other)
{
    assert(one->count == other->count);
    for (size_t i = 0; i < one->count; i++)
        assert(text_is(one->items[i], other->items[i]));
}

FUZZ(input)
{
    AUTO_POLICY struct policy policy = {0};

    if (load(memory_file(input.data, input.length), &policy) < 0) {
        assert(*error_text());
        return;
    }

    FOREACH (login, &policy.logins)
        try_templates(login);
    STRV_FOREACH (port, &policy.publish)
        assert(policy_port(port).box && text_is(port_map_text(policy_port(port)).text, port));

    /* The gateway is given its rules in this form, and must find all of them there. */
    json_auto_t *described = policy_describe(&policy);
    const json_t *network = json_object_get(json_object_get(described, "sandbox"), "network");
    SCOPED(rules_free) struct rules allow = {0}, deny = {0};
    assert(rules_read(json_object_get(network, "allow"), &allow) == 0);
    assert(rules_read(json_object_get(network, "deny"), &deny) == 0);
    assert(allow.count == policy.rules.allow.count && deny.count == policy.rules.deny.count);
    for (size_t i = 0; i < allow.count; i++) {
        const struct rule *read = &allow.items[i], *written = &policy.rules.allow.items[i];

        assert(text_is(read->host, written->host) && read->port == written->port);
        assert_same(&read->methods, &written->methods);
        assert_same(&read->confirm, &written->confirm);
        assert_same(&read->push, &written->push);
        free(conflict_with_wider(&policy.rules, written, 0));
        free(conflict_with_deny(&policy.rules, written));
        assert(read->paths.count == written->paths.count);
    }
}
