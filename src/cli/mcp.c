/* motte mcp */
#include "boundary/boundary.h"
#include "boundary/vm/vm.h"
#include "cli/policy_flags.h"
#include "frontends/mcp/sandbox.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

// clang-format off
static const struct flag flags[] = {
    POLICY_FLAGS,
    {"from", 0, "RUN", "start from the pending changes of an earlier run"},
    CONTINUE_FLAGS,
    {"name", 0, "NAME", "name the box, for use with `motte exec`, `motte reset` and `motte stop`"},
    {"box", 0, "NAME", "use a long-lived box that is running, instead of starting one"},
    {0},
};
// clang-format on

/* Desktop clients start their servers in / or the home, where the advice to `cd` is of no use. */
static int check_directory(const struct arguments *arguments)
{
    AUTO_FREE char *workspace = NULL;
    AUTO_POLICY struct policy policy = {0};

    if (policy_from_flags(arguments, LIFETIME_PER_SESSION, &workspace, &policy) < 0)
        return -1;
    if (caps_of(&policy)->runs == RUNS_DISK)
        return vm_refuse_commands();

    AUTO_FREE char *home = realpath(user_home(), NULL);
    if (policy.inputs == INPUTS_NONE || flag_value(arguments, "workspace") || !home ||
        !path_within(home, workspace))
        return 0;
    return fail("the client started this server in %s, which contains your whole home folder; in "
                "the client's settings, add \"--workspace\", \"/path/to/project\" to the server's "
                "arguments, or \"--inputs\", \"none\" for a box with none of your files",
                workspace);
}

static int serve_running_box(const struct arguments *arguments, const char *name)
{
    for (size_t i = 0; i < arguments->flag_count; i++) {
        const char *flag = arguments->flags[i].flag->name;

        if (!text_is(flag, "box") && !text_is(flag, "quiet"))
            return fail("--%s is for a new box, and cannot be used with --box", flag);
    }
    return sandbox_serve_running(name);
}

static int mcp_main(const struct arguments *arguments)
{
    if (flag_value(arguments, "box"))
        return serve_running_box(arguments, flag_value(arguments, "box"));

    AUTO_STRV struct strv passed = {0};
    AUTO_OWNED_BOX struct owned_box owned = OWNED_BOX_CLOSED;

    for (size_t i = 0; i < arguments->flag_count; i++) {
        const struct given_flag *given = &arguments->flags[i];

        strv_take(&passed, xformat("--%s%s%s", given->flag->name, given->flag->value ? "=" : "",
                                   given->value));
    }
    if (check_directory(arguments) < 0 || owned_box_start(&passed, &owned) < 0)
        return -1;
    say("serving MCP on stdin and stdout, for box %s (run %s)", json_word(owned.info, "name"),
        json_word(owned.info, "run"));
    if (sandbox_serve(&owned) < 0)
        return -1;
    return owned_box_summarize(&owned);
}

const struct command mcp_command = {
    .name = "mcp",
    .usage = "[-p POLICY]... [flags]",
    .summary = "Run an MCP server that gives its client one box and tools that work in it.",
    .details =
        "The MCP client starts this command and communicates with it on stdin and stdout. The\n"
        "box stops when the client disconnects. You can then review its changes and accept\n"
        "them with `motte apply`.\n\n"
        "examples:\n"
        "  claude mcp add motte -- motte mcp\n"
        "  motte mcp --workspace ~/project --allow docs.example.com --timeout 2h\n",
    .flags = flags,
    .main = mcp_main,
};
