/* A devcontainer.json, which also stands for the settings of another sandbox. */
#include "cli/init/dev_container.h"
#include "cli/init/sandboxes.h"
#include "dotfiles/syntax.h"
#include "fuzz.h"
#include "lib/base/path.h"
#include "policy/policy.h"

/* One that is there wherever the tests run, and has files and links to find. */
#define WORKSPACE "/usr/share/doc/base-files"

static void load(const char *text, struct policy *policy)
{
    AUTO_FD int fd = memory_file(text, strlen(text));
    AUTO_STRV struct strv files = {0};

    strv_add(&files, fd_path(fd).text);
    assert(is_printable(text, strlen(text), "\n"));
    assert(policy_load(&(struct policy_request){WORKSPACE, "/nowhere", &files}, policy) == 0);
}

FUZZ(input)
{
    AUTO_FREE char *text = xstrndup(input.data, input.length);
    json_auto_t *document = syntax_read(DOTFILE_JSON, text);
    SCOPED(dev_container_free)
    struct dev_container container = {WORKSPACE, "/nowhere", xstrdup("a.json")};
    AUTO_DRAFT struct draft draft = {0};
    AUTO_POLICY struct policy policy = {0}, accepted = {0};

    if (!document)
        return;
    dev_container_convert(&container, document, &draft);
    draft_add_variables(&draft, SLOT_VARIABLES, &container.variables);
    draft_add_variables(&draft, SLOT_SETUP_ARGS, &container.arguments);
    sandbox_offer(&(struct sandbox_source){"a.json", WORKSPACE, WORKSPACE}, document, &draft);

    AUTO_FREE char *written = draft_text(&draft);
    if (!written)
        return;
    load(written, &policy);
    assert(!policy.read.count && !policy.write.count && !policy.env_pass.count);
    assert(!policy.rules.allow.count && !policy.setup.allow.count && !policy.hide.count);
    assert(!policy.image || *policy.image != '/');
    assert(!policy.setup.context || path_within(policy.setup.context, WORKSPACE));
    assert(policy.env_set.count == container.variables.count);
    STRV_FOREACH (variable, &container.variables)
        assert(strv_has(&policy.env_set, variable));

    for (char *offer = written; (offer = strstr(offer, "\n      # - ")); offer++)
        memset(strchr(offer, '#'), ' ', 1);
    load(written, &accepted);
}
