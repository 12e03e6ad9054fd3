/* motte route */
#include "cli/commands.h"
#include "lib/base/error.h"
#include "lib/os/program.h"

static int route_main(const struct arguments *arguments)
{
    AUTO_STRV struct strv argv = {0};
    AUTO_FREE char *router = own_program("motte-route");

    if (!router)
        return -1;
    strv_add(&argv, router);
    for (size_t i = 0; i < arguments->flag_count; i++) {
        strv_add(&argv, arguments->flags[i].flag->name);
        strv_add(&argv, arguments->flags[i].value);
    }
    execv(router, argv.items);
    return fail_errno("cannot start %s", router);
}

const struct command route_command = {
    .name = "route",
    .usage = "--server HOST:PORT... [flags]",
    .summary = "Give several servers of the E2B API one address.",
    .details =
        "It places each new box by load, sends each request to the `motte serve` that holds its\n"
        "box, and merges listings. It has no key and stores nothing, so several can run at once.\n"
        "Give each server a --name of its own, and all the same keys and templates.\n\n"
        "SIGTERM lets the requests that are under way finish. A second one does not.\n\n"
        "examples:\n"
        "  motte route --server 10.0.0.5:7380 --server 10.0.0.6:7380\n"
        "  motte route --listen 0.0.0.0:7380 --server servers.example.com:7380\n",
    .flags =
        (const struct flag[]){
            {"server", 0, "HOST:PORT",
             "a server, or a name with one address for each server; may be repeated"},
            {"listen", 0, "PLACE",
             "listen on PORT, ADDRESS:PORT or unix:PATH (default: 127.0.0.1:7380)"},
            {"tls-certificate", 0, "FILE",
             "speak only HTTPS to clients, with the certificate chain in this file"},
            {"tls-key", 0, "FILE", "read the certificate's private key from this file"},
            {"lost-after", 0, "SECONDS",
             "give up on a server that has been silent for this long (default: 10)"},
            {"warm-up", 0, "SECONDS",
             "how long DNS may cache the servers' addresses (default: 5, if there is a name)"},
            {"stop-timeout", 0, "SECONDS",
             "at a stop, wait this long for requests to finish (default: 25)"},
            {"quiet", 'q', NULL, "print only the environment variables and errors"},
            {0},
        },
    .main = route_main,
};
