/* motte serve */
#include "cli/commands.h"
#include "lib/base/error.h"
#include "lib/os/program.h"

static int check_flags(const struct arguments *arguments)
{
    static const char *const of_a_tenant[] = {"policy", "workspace", "emulate", "key-file"};

    for (size_t i = 0; flag_value(arguments, "config") && i < COUNT(of_a_tenant); i++)
        if (flag_value(arguments, of_a_tenant[i]))
            return fail("--%s cannot be used with --config; set it in the configuration file",
                        of_a_tenant[i]);
    return 0;
}

static int serve_main(const struct arguments *arguments)
{
    AUTO_STRV struct strv argv = {0};
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL), *server = own_program("motte-serve");

    if (!server || !self || check_flags(arguments) < 0)
        return -1;
    strv_add(&argv, server);
    strv_add(&argv, self);
    for (size_t i = 0; i < arguments->flag_count; i++) {
        strv_add(&argv, arguments->flags[i].flag->name);
        strv_add(&argv, arguments->flags[i].value);
    }
    execv(server, argv.items);
    return fail_errno("cannot start %s", server);
}

const struct command serve_command = {
    .name = "serve",
    .usage = "[-p POLICY]... [flags] | --config FILE",
    .summary = "Run a server that creates boxes for other programs through the E2B API.",
    .details =
        "It prints the environment variables that a client needs to connect. The API key is\n"
        "taken from $E2B_API_KEY; if that is not set, motte generates one. Without a policy,\n"
        "boxes are granted nothing.\n\n"
        "SIGHUP reloads the configuration. SIGTERM leaves the boxes for the server's next start,\n"
        "or drains a server that has a `drain` time. Ctrl-C ends those that are running.\n\n"
        "examples:\n"
        "  motte serve\n"
        "  motte serve -p python --workspace ./data\n"
        "  motte serve --config /etc/motte/serve.yaml\n",
    .flags =
        (const struct flag[]){
            {"policy", 'p', "POLICY",
             "the policy file or preset for the template `base`; may be repeated"},
            {"workspace", 0, "PATH",
             "give each box this folder as its workspace, in the policy's `inputs` mode"},
            {"emulate", 0, NULL, "run a microvm without KVM, which gives no hardware isolation"},
            {"key-file", 0, "FILE", "read the API key from this file"},
            {"config", 0, "FILE", "read tenants, templates and quotas from this file"},
            {"name", 0, "NAME", "run as one of several servers behind a router, under this name"},
            {"listen", 0, "PLACE",
             "listen on PORT, ADDRESS:PORT or unix:PATH (default: 127.0.0.1:7380)"},
            {"domain", 0, "NAME[:PORT]",
             "the domain under which clients reach the ports of boxes (default: motte.localhost)"},
            {"tls-certificate", 0, "FILE",
             "speak only HTTPS, with the certificate chain in this file"},
            {"tls-key", 0, "FILE", "read the certificate's private key from this file"},
            {"public-ports", 0, NULL,
             "let anyone who can reach the server reach the ports of boxes without a token"},
            {"check", 0, NULL,
             "only check the configuration, its keys, and that each template fits"},
            {"quiet", 'q', NULL, "print only the environment variables and errors"},
            {0},
        },
    .main = serve_main,
};
