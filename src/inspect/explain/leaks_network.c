/* Ways by which data leaves through the gateway, or a box reaches what trusts this machine. */
#include "inspect/explain/leak.h"
#include "inspect/suggest/shared_hosts.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/net/address.h"

/* Where anyone can have an account that takes uploads. No such list is complete. */
static const char *const open_domains[] = {
    "github.com",   "gitlab.com",     "bitbucket.org",   "codeberg.org",     "huggingface.co",
    "pastebin.com", "dropboxapi.com", "dropbox.com",     "discord.com",      "telegram.org",
    "slack.com",    "webhook.site",   "docs.google.com", "drive.google.com", "www.googleapis.com",
};

/* A rule for a customer's own name beneath a shared domain does not let in the other customers. */
static bool is_open_to_anyone(const struct box_info *info, const char *host)
{
    AUTO_FREE char *beneath = xformat("*.%s", host);

    for (size_t i = 0; i < COUNT(open_domains); i++) {
        AUTO_FREE char *wildcard = xformat("*.%s", open_domains[i]);

        if (text_is(host, open_domains[i]) || host_covers(wildcard, host) ||
            host_covers(host, open_domains[i]))
            return true;
    }
    return strchr(host, '.') && !host_is_wildcard(host) &&
           text_is(shared_hosts_find(beneath, &info->machine->suffixes) ?: "", host);
}

static bool is_web(const struct rule *rule)
{
    return !rule->port || port_is_web((unsigned)rule->port);
}

static void remove_rule(const struct box_info *info, const struct rule *rule, struct leak *leak)
{
    leak_note_rule(leak, rule);
    leak_edit_rule(leak, info, rule, "remove", NULL, NULL);
}

static void find_uploads(const struct box_info *info, const struct rule *rule, struct leak *leak)
{
    AUTO_STRV struct strv methods = {0};

    box_info_unconfirmed_writes(info, rule, &methods);
    leak_note_writes(leak, rule, &methods);
}

/* A host that takes uploads is not listed again here. */
static void find_reads(const struct box_info *info, struct leak *leak)
{
    AUTO_LEAK struct leak uploads = {0};

    FOREACH (rule, &info->box->rules.allow)
        if (box_info_in_force(info, rule))
            find_uploads(info, rule, &uploads);
    FOREACH (rule, &info->box->rules.allow)
        if (box_info_in_force(info, rule) && !strv_has(&uploads.subjects, rule_text(rule).text))
            leak_note_rule(leak, rule);
}

static void find_open_hosts(const struct box_info *info, const struct rule *rule, struct leak *leak)
{
    AUTO_STRV struct strv methods = {0};

    if (!is_open_to_anyone(info, rule->host) || (!is_web(rule) && box_info_tunnels(info, rule)))
        return;
    box_info_unconfirmed_writes(info, rule, &methods);
    leak_note_rule(leak, rule);
    if (info->box->boundary == BOUNDARY_VM)
        remove_rule(info, rule, leak);
    else if (!rule->harmless)
        leak_confirm(leak, info, rule, &methods);
}

static void find_tunnels(const struct box_info *info, const struct rule *rule, struct leak *leak)
{
    if (!is_web(rule) || !box_info_tunnels(info, rule))
        return;
    leak_note_rule(leak, rule);
    if (rule->tunnel && box_trusts_run_ca(info->box))
        leak_edit_rule(leak, info, rule, "set", "tunnel", json_false());
}

static void find_raw_ports(const struct box_info *info, const struct rule *rule, struct leak *leak)
{
    if (!is_web(rule) && box_info_tunnels(info, rule))
        remove_rule(info, rule, leak);
}

static void find_wildcards(const struct box_info *info, const struct rule *rule, struct leak *leak)
{
    if (host_is_wildcard(rule->host) && !shared_hosts_find(rule->host, &info->machine->suffixes))
        leak_note_rule(leak, rule);
}

static void find_shared(const struct box_info *info, const struct rule *rule, struct leak *leak)
{
    if (shared_hosts_find(rule->host, &info->machine->suffixes))
        remove_rule(info, rule, leak);
}

static bool is_local(const struct rule *rule)
{
    return host_is_loopback(rule->host) || (rule->address && host_is_loopback(rule->address));
}

static void find_localhost(const struct box_info *info, const struct rule *rule, struct leak *leak)
{
    if (is_local(rule))
        remove_rule(info, rule, leak);
}

static void find_private(const struct box_info *info, const struct rule *rule, struct leak *leak)
{
    const char *host = rule->address ?: rule->host;
    struct address_range range;
    bool is_private = (range_parse(host, &range) && range_classify(range).reach != REACH_PUBLIC) ||
                      (rule->private && !host_is_address(host));

    if (is_private && !is_local(rule))
        remove_rule(info, rule, leak);
}

static void find_published(const struct box_info *info, struct leak *leak)
{
    STRV_FOREACH (port, &info->box->publish) {
        leak_note(leak, port);
        leak_edit(leak, "remove", "network.publish", policy_describe_port(port));
    }
}

static void find_asking(const struct box_info *info, struct leak *leak)
{
    if (info->box->egress != EGRESS_ASK)
        return;
    leak_note(leak, "any host");
    leak_edit(leak, "set", "network.egress", json_string("deny"));
}

static void find_public(const struct box_info *info, struct leak *leak)
{
    if (info->box->egress != EGRESS_PUBLIC)
        return;
    leak_note(leak, "any public host");
    leak_edit(leak, "set", "network.egress", json_string("deny"));
}

static void find_ranges(const struct box_info *info, const struct rule *rule, struct leak *leak)
{
    if (host_is_range(rule->host))
        remove_rule(info, rule, leak);
}

// clang-format off
const struct leak_kind network_leaks[] = {
    {"public", LEAK_DATA, HOSTILE | CONFUSED_DEPUTY | TENANTS,
     "Anything that the box can read can be sent to anyone, without approval, and anyone's text "
     "can reach the box. A deny rule does not stop traffic that another host relays.",
     find_public},
    {"upload", LEAK_DATA, 0,
     "Anything that the box can read can be sent there, without approval.",
     NULL, find_uploads},
    {"request", LEAK_DATA, 0,
     "Even a GET request can carry data out, in its path, its headers or a WebSocket.",
     find_reads},
    {"open-host", LEAK_DATA, HOSTILE | CONFUSED_DEPUTY,
     "Anyone can have an account there, and so collect what is sent.",
     NULL, find_open_hosts, box_info_limits_arguments},
    {"tunnel", LEAK_DATA, HOSTILE | CONFUSED_DEPUTY,
     "TLS is not inspected, so its requests are neither checked nor recorded, and a server that also "
     "hosts other sites may pass data on to them.",
     NULL, find_tunnels, box_info_limits_programs},
    {"raw-port", LEAK_DATA, HOSTILE | CONFUSED_DEPUTY,
     "Any protocol passes through uninspected. A proxy or an ssh server there gives access to "
     "other hosts.",
     NULL, find_raw_ports, box_info_limits_programs},
    {"wildcard", LEAK_DATA, 0,
     "The names that the box connects to are sent to that domain's name server, and can carry "
     "data.",
     NULL, find_wildcards},
    {"shared-wildcard", LEAK_DATA, HOSTILE | CONFUSED_DEPUTY,
     "Anyone can register a name there, so this allows servers that you do not control.",
     NULL, find_shared},
    {"range", LEAK_DATA, HOSTILE | CONFUSED_DEPUTY,
     "Every server at those addresses can be reached, whoever runs it.",
     NULL, find_ranges},
    {"localhost", LEAK_DATA, HOSTILE | CONFUSED_DEPUTY,
     "A service on this machine treats the box as if it were you.",
     NULL, find_localhost, box_info_limits_arguments},
    {"inside-address", LEAK_DATA, HOSTILE | CONFUSED_DEPUTY,
     "Its rule lets it lead to a private address, where this machine may be trusted.",
     NULL, find_private, box_info_limits_arguments},
    {"published-port", LEAK_DATA, HOSTILE,
     "Any local process can connect, and a page that it serves runs in your browser, with access "
     "to your network.",
     find_published},
    {"ask", LEAK_DATA, TENANTS,
     "The box chooses which hosts to ask for, and one approval allows every request to that host.",
     find_asking},
    {0},
};
// clang-format on
