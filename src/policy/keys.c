#include "policy/keys.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "policy/spelling.h"
#include "policy/types.h"
#include "policy/when.h"

#define FIELD(name) offsetof(struct policy, name)
#define RULE(name) offsetof(struct rule, name)
#define SECRET(name) offsetof(struct secret, name)
#define LOGIN(name) offsetof(struct login, name)
#define DATABASE(name) offsetof(struct database, name)
#define REGION(name) offsetof(struct region, name)
#define TOOL(name) offsetof(struct tool, name)
#define WHEN(name) offsetof(struct condition, name)
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

enum {
    MB_MAX = 1 << 30,
    PROCESSES_MAX = 1 << 22,
    REQUESTS_MAX = 1 << 30,
    SIDE_MAX = 4096,
    RESULT_MB_MAX = 1024,
    DAY_S = 24 * 60 * 60,
    YEAR_S = 365 * DAY_S
};

/* A new key is one row here and one field. keys.h explains the columns. */
// clang-format off
#define REGION_KEYS(list) \
    {list ".name", &text_type, REGION(name), "What it is, for a person."}, \
    {list ".x", &whole_type, REGION(x), "Its left edge.", .most = SIDE_MAX}, \
    {list ".y", &whole_type, REGION(y), "Its top edge.", .most = SIDE_MAX}, \
    {list ".width", &whole_type, REGION(width), "In pixels.", .least = 1, .most = SIDE_MAX}, \
    {list ".height", &whole_type, REGION(height), "In pixels.", .least = 1, .most = SIDE_MAX}

const struct key policy_keys[] = {
    {"$schema", &hint_type, 0,
     "Where an editor finds this schema. It grants nothing."},
    {"version", &version_type, 0,
     "The version of the policy format.", .least = 1, .most = POLICY_VERSION},
    {"extends", &extends_type, 0,
     "Presets and policy files that apply before this one. A relative path starts beside this file."},
    {"when", &when_type, 0,
     "Parts that depend on your environment. Each that holds applies after this file's sandbox."},
    {"when.if", &condition_type, WHEN(any),
     "Variables, one of which must be set."},
    {"when.unless", &condition_type, WHEN(none),
     "Variables, none of which may be set."},
    {"when.refuse", &text_type, WHEN(refusal),
     "Why the run does not start then, unless the policy passes or sets that variable."},
    {"when.sandbox", &when_sandbox_type, 0,
     "The keys of a sandbox, in whose values ${NAME}, ${NAME.host} and ${NAME.path} are filled in."},
    {"sandbox", &section_type, 0,
     "What the box is and what it is granted. By default, nothing is granted."},
    {"sandbox.boundary", &choice_type, FIELD(boundary),
     "The kind of wall around the box.",
     CHOICES("container", "process", "gvisor", "microvm", "wasm", "vm")},
    {"sandbox.lifetime", &choice_type, FIELD(lifetime),
     "Whether the box may last for many commands. per_task forbids that.",
     CHOICES("per_task", "per_session")},

    {"sandbox.filesystem", &section_type, 0,
     "Which files the box sees, and where its writes go."},
    {"sandbox.filesystem.rootfs", &choice_type, FIELD(rootfs),
     "Whether the system folders are read-only, or take writes that are thrown away.",
     CHOICES("read_only", "scratch")},
    {"sandbox.filesystem.image", &file_type, FIELD(image),
     "A folder, a tar or an OCI layout to be the root; or a vm's disk. A relative path starts beside this file."},
    {"sandbox.filesystem.writable", &paths_type, FIELD(writable),
     "More scratch folders, gone with the box. /tmp, /var/tmp, /dev/shm and the home always are."},
    {"sandbox.filesystem.inputs", &choice_type, FIELD(inputs),
     "How the box gets the workspace: as its own copy, read-only, writable in place, or not at all.",
     CHOICES("copy_in", "read_only", "live", "none")},
    {"sandbox.filesystem.read", &paths_type, FIELD(read),
     "Host paths that the box may read, each at its own place."},
    {"sandbox.filesystem.write", &paths_type, FIELD(write),
     "Host paths that the box may read and change in place."},
    {"sandbox.filesystem.installed", &installed_type, FIELD(installed),
     "Programs on your PATH, by name, and folders, which the box may read if you have them."},
    {"sandbox.filesystem.execute", &execute_type, FIELD(execute),
     "The only programs that the box can start, each by its name on your PATH or by its path."},
    {"sandbox.filesystem.etc", &etc_type, FIELD(etc),
     "Files to make in the box's /etc, each as FOLDER/FILE and its text."},
    {"sandbox.filesystem.hide", &patterns_type, FIELD(hide),
     "Patterns, much as in .gitignore, for files that the box must not see."},
    {"sandbox.filesystem.show", &show_patterns_type, FIELD(show),
     "Patterns for files that enter the box as they are, though they hold secrets."},
    {"sandbox.filesystem.home", &home_type, FIELD(home),
     "fresh, or the name of a private home that is kept between runs in this workspace."},

    {"sandbox.env", &section_type, 0,
     "The environment of the box, which is built from empty."},
    {"sandbox.env.pass", &names_type, FIELD(env_pass),
     "Variables that keep the value they have outside."},
    {"sandbox.env.set", &variables_type, FIELD(env_set),
     "Variables, and the values to give them."},

    {"sandbox.network", &section_type, 0,
     "Where packets may go."},
    {"sandbox.network.egress", &choice_type, FIELD(egress),
     "What a destination that is not listed gets.", CHOICES("deny", "ask")},
    {"sandbox.network.allow", &rules_type, FIELD(rules.allow),
     "Destinations that the box may reach, each as HOST[:PORT] or as a rule."},
    {"sandbox.network.allow.host", &host_type, RULE(host),
     "A name, *.name for all beneath it, an address, or localhost for the host's loopback."},
    {"sandbox.network.allow.port", &port_type, RULE(port),
     "The port. Without one, 80 and 443.", .least = 1, .most = PORT_MAX},
    {"sandbox.network.allow.address", &address_type, RULE(address),
     "Dial this address, and do not resolve the name."},
    {"sandbox.network.allow.private", &boolean_type, RULE(private),
     "Whether the name may resolve to a private or loopback address."},
    {"sandbox.network.allow.methods", &methods_type, RULE(methods),
     "Allow only requests with these HTTP methods."},
    {"sandbox.network.allow.paths", &url_paths_type, RULE(paths),
     "Allow only requests for these paths. * is part of a segment, and ** any number of them."},
    {"sandbox.network.allow.confirm", &methods_type, RULE(confirm),
     "Requests with these methods wait for a person."},
    {"sandbox.network.allow.otherwise", &otherwise_type, RULE(confirms_rest),
     "What a request to this host gets if no rule has its method and path.",
     CHOICES("deny", "confirm")},
    {"sandbox.network.allow.untrusted", &boolean_type, RULE(untrusted),
     "Whether strangers write what comes back from here."},
    {"sandbox.network.allow.writes", &inverted_boolean_type, RULE(harmless),
     "With false, requests to here are exempt from after_untrusted."},
    {"sandbox.network.allow.owner", &text_type, RULE(owner),
     "Whom to ask whether this rule is still needed."},
    {"sandbox.network.allow.expires", &date_type, RULE(expires),
     "The last day, in UTC, on which this rule allows anything."},
    {"sandbox.network.sites", &sites_type, FIELD(sites),
     "URLs of sites that the box may read. A request that writes there waits for a person, unless a rule allows it."},
    {"sandbox.network.pass_cookies", &cookies_type, FIELD(pass_cookies),
     "Cookies that the box may hold, though they look like a session."},
    {"sandbox.network.deny", &rules_type, FIELD(rules.deny),
     "Destinations that the box may not reach, whatever allows them."},
    {"sandbox.network.deny.host", &host_type, RULE(host),
     "A name, *.name for all beneath it, or an address."},
    {"sandbox.network.deny.port", &port_type, RULE(port),
     "The port. Without one, every port.", .least = 1, .most = PORT_MAX},
    {"sandbox.network.deny.methods", &methods_type, RULE(methods),
     "Deny only requests with these HTTP methods."},
    {"sandbox.network.deny.paths", &url_paths_type, RULE(paths),
     "Deny only requests for these paths, in any letter case."},
    {"sandbox.network.deny.owner", &text_type, RULE(owner),
     "Whom to ask about this rule."},
    {"sandbox.network.after_untrusted", &choice_type, FIELD(after_untrusted),
     "What a writing request with a secret gets, once untrusted content has been read.",
     CHOICES("confirm", "deny", "allow")},
    {"sandbox.network.ca", &roots_type, FIELD(roots),
     "PEM files of more roots to trust upstream. A relative path starts beside this file."},
    {"sandbox.network.publish", &published_type, FIELD(publish),
     "Ports of the box to open on the host's loopback.", .least = 1, .most = PORT_MAX},

    {"sandbox.credentials", &section_type, 0,
     "Which secrets the box may use."},
    {"sandbox.credentials.mode", &choice_type, FIELD(credentials),
     "Whether the gateway brokers secrets. The default follows from `secrets` and `logins`.",
     CHOICES("none", "broker")},
    {"sandbox.credentials.secrets", &secrets_type, FIELD(secrets),
     "Secrets, by name. The box holds a placeholder for each, and never the value."},
    {"sandbox.credentials.secrets.from", &source_type, SECRET(from),
     "env:NAME, file:PATH, or a command and its arguments."},
    {"sandbox.credentials.secrets.env", &name_type, SECRET(env),
     "The variable that holds the placeholder. The default is the one in `from`."},
    {"sandbox.credentials.secrets.hosts", &hosts_type, SECRET(hosts),
     "The only hosts that get the value. Each must also be allowed."},
    {"sandbox.credentials.secrets.header", &header_type, SECRET(header),
     "The one header in which the placeholder is replaced. The default is Authorization."},
    {"sandbox.credentials.secrets.field", &place_type, SECRET(field),
     "In place of a header: the one field of a form, or of JSON, in which it is replaced."},
    {"sandbox.credentials.secrets.cookie", &place_type, SECRET(cookie),
     "In place of a header: the cookie that the gateway adds with the value."},
    {"sandbox.credentials.secrets.query", &place_type, SECRET(query),
     "In place of a header: the one parameter of the query in which it is replaced."},
    {"sandbox.credentials.secrets.path", &secret_path_type, SECRET(path),
     "In place of a header: how the path of a request starts, with {} where the secret stands."},
    {"sandbox.credentials.secrets.pass_cookies", &cookies_type, SECRET(pass_cookies),
     "Those cookies of its hosts that the box may hold."},
    {"sandbox.credentials.secrets.max_requests", &whole_type, SECRET(max_requests),
     "How many requests of a run may carry it.", .least = 1, .most = REQUESTS_MAX},
    {"sandbox.credentials.secrets.refresh_s", &seconds_type, SECRET(refresh_s),
     "Read the source again when the value is this old.", .least = 1, .most = YEAR_S},
    {"sandbox.credentials.secrets.optional", &boolean_type, SECRET(optional),
     "Whether to go on without it if its source has no value."},
    {"sandbox.credentials.logins", &logins_type, FIELD(logins),
     "Logins, by name. The gateway keeps the tokens that a host issues, and the box gets placeholders."},
    {"sandbox.credentials.logins.token_url", &token_urls_type, LOGIN(token_urls),
     "The URL whose reply holds the tokens, or a list of such URLs. Each must also be allowed."},
    {"sandbox.credentials.logins.hosts", &hosts_type, LOGIN(hosts),
     "The only hosts that get the tokens. Each must also be allowed."},
    {"sandbox.credentials.logins.fields", &token_fields_type, LOGIN(fields),
     "The fields of that reply that hold tokens. The default is access_token, refresh_token and id_token."},
    {"sandbox.credentials.logins.header", &login_header_type, LOGIN(header),
     "The one header in which a placeholder is replaced. The default is Authorization."},
    {"sandbox.credentials.logins.query", &parameter_type, LOGIN(query),
     "A parameter of the query in which it is replaced too."},
    {"sandbox.credentials.logins.keep", &boolean_type, LOGIN(keep),
     "Whether the tokens are stored in motte's state folder, for later runs in any workspace."},
    {"sandbox.credentials.logins.files", &login_files_type, LOGIN(files),
     "JSON files in a kept home that tell the client of the login, each as its path and a template."},

    {"sandbox.data", &databases_type, FIELD(data),
     "Databases, by name, that the box may query at $MOTTE_DATA_URL. It never holds their credentials."},
    {"sandbox.data.from", &database_source_type, DATABASE(from),
     "sqlite:PATH, or where its URL is kept: env:NAME, file:PATH, or a command and its arguments."},
    {"sandbox.data.views", &views_type, DATABASE(views),
     "The only views and tables that the box may read."},
    {"sandbox.data.max_rows", &whole_type, DATABASE(max_rows),
     "Rows in one result. The default is 10000.", .least = 1, .most = REQUESTS_MAX},
    {"sandbox.data.max_result_mb", &whole_type, DATABASE(max_result_mb),
     "The size of one result, in MiB. The default is 16.", .least = 1, .most = RESULT_MB_MAX},
    {"sandbox.data.timeout_s", &seconds_type, DATABASE(timeout_s),
     "Seconds until a query is stopped. The default is 30.", .least = 0.001, .most = DAY_S},

    {"sandbox.limits", &section_type, 0,
     "How much of the host the box may use."},
    {"sandbox.limits.cpu", &number_type, FIELD(limits.cpu),
     "Cores, which may be a fraction.", .least = 0.01, .most = 8192},
    {"sandbox.limits.memory_mb", &whole_type, FIELD(limits.memory_mb),
     "Memory, in MiB.", .least = 1, .most = MB_MAX},
    {"sandbox.limits.wall_clock_s", &seconds_type, FIELD(limits.wall_clock_s),
     "Seconds until the box is stopped.", .least = 0.001, .most = YEAR_S},
    {"sandbox.limits.max_processes", &whole_type, FIELD(limits.max_processes),
     "Processes and threads at one time.", .least = 1, .most = PROCESSES_MAX},
    {"sandbox.limits.disk_mb", &whole_type, FIELD(limits.disk_mb),
     "Scratch space and changes to the workspace's copy, in MiB.", .least = 1, .most = MB_MAX},
    {"sandbox.limits.upload_mb", &whole_type, FIELD(limits.upload_mb),
     "All that the box sends through the gateway, in MiB.", .least = 1, .most = MB_MAX},

    {"sandbox.approvals", &section_type, 0,
     "How what waits for a person is decided."},
    {"sandbox.approvals.timeout_s", &seconds_type, FIELD(approval_timeout_s),
     "Seconds until no answer counts as a no. The default is 120.", .least = 0.001, .most = YEAR_S},
    {"sandbox.approvals.command", &command_type, FIELD(approver),
     "A program outside the box that decides, and its arguments."},

    {"sandbox.record", &section_type, 0,
     "What the record of a run keeps."},
    {"sandbox.record.content", &inverted_boolean_type, FIELD(records_no_content),
     "With false, it keeps only hashes of files, output and typed text, and no screenshots."},

    {"sandbox.desktop", &section_type, 0,
     "The screen of `motte desktop`."},
    {"sandbox.desktop.width", &whole_type, FIELD(desktop.width),
     "In pixels.", .least = 64, .most = SIDE_MAX},
    {"sandbox.desktop.height", &whole_type, FIELD(desktop.height),
     "In pixels.", .least = 64, .most = SIDE_MAX},
    {"sandbox.desktop.confirm", &section_type, 0,
     "The input that waits for a person."},
    {"sandbox.desktop.confirm.keys", &key_combos_type, FIELD(desktop.keys),
     "Keys, such as Return or ctrl+s."},
    {"sandbox.desktop.confirm.regions", &regions_type, FIELD(desktop.regions),
     "Parts of the screen."},
    REGION_KEYS("sandbox.desktop.confirm.regions"),
    {"sandbox.desktop.confirm.ignore", &regions_type, FIELD(desktop.ignored),
     "Parts of the screen, such as a clock, that may change between the picture and the yes."},
    REGION_KEYS("sandbox.desktop.confirm.ignore"),

    {"sandbox.tools", &tools_type, FIELD(tools),
     "Programs, by name, that get a box of their own for each call."},
    {"sandbox.tools.program", &file_type, TOOL(program),
     "Its file, if that is not on your PATH. A relative path starts beside this file."},
    {"sandbox.tools.callers", &callers_type, TOOL(callers),
     "Who may start it: agent, which is the default, or other tools."},
    {"sandbox.tools.args", &section_type, 0,
     "Rules for its arguments, each a list of patterns."},
    {"sandbox.tools.args.allow", &nonempty_rules_type, TOOL(allow),
     "Allow only calls that start with one of these, or with one of those to confirm."},
    {"sandbox.tools.args.deny", &argument_rules_type, TOOL(deny),
     "Deny calls that have all the words of one of these, in any order."},
    {"sandbox.tools.args.confirm", &argument_rules_type, TOOL(confirm),
     "Calls that have all the words of one of these wait for a person."},
    {"sandbox.tools.args.boxed", &nonempty_rules_type, TOOL(boxed),
     "Only calls with all the words of one of these get its box. The agent's others run in the agent's."},
    {"sandbox.tools.args.skip", &argument_rules_type, TOOL(skip),
     "Options that may come first, and that do not count when a rule asks how a call starts."},
    {"sandbox.tools.ssh_agent", &boolean_type, TOOL(ssh_agent),
     "Whether it may sign with the keys in your ssh agent."},
    {"sandbox.tools.sandbox", &sandbox_type, TOOL(sandbox),
     "What its box is granted. It inherits nothing."},
    {0},
};
// clang-format on

static const char *last_part(const char *path)
{
    const char *dot = strrchr(path, '.');

    return dot ? dot + 1 : path;
}

static bool lies_in(const char *path, const char *section)
{
    size_t length = strlen(section);

    return strncmp(path, section, length) == 0 && last_part(path) == path + length + (length > 0);
}

const char *key_name(const struct key *key)
{
    return last_part(key->path);
}

bool key_is_in(const struct key *key, const char *section)
{
    return lies_in(key->path, section);
}

/* The key that `name` most resembles, at any level; or NULL if it resembles none. */
static const struct key *nearest_key(const char *section, const char *name)
{
    const struct key *nearest = NULL;
    size_t best = SIZE_MAX;

    for (const struct key *key = policy_keys; key->path; key++) {
        size_t edits = spelling_distance(name, key_name(key));
        size_t score = 2 * edits + !key_is_in(key, section);

        if (edits != SIZE_MAX && score < best &&
            (!key_is_in(key, "when") || key_is_in(key, section))) {
            nearest = key;
            best = score;
        }
    }
    return nearest;
}

static void explain_unknown(const char *section, const char *name)
{
    const struct key *nearest = nearest_key(section, last_part(name));
    AUTO_FREE char *what =
        xformat("unknown key '%.64s' %s%s", name, *section ? "in " : "at the top", section);
    AUTO_STRV struct strv names = {0};

    for (const struct key *key = policy_keys; key->path; key++)
        if (key_is_in(key, section))
            strv_add(&names, key_name(key));

    AUTO_FREE char *known = strv_join(&names, ", ");
    if (!nearest)
        (void)fail("%s; the keys here are %s", what, known);
    else if (text_is(section, "sandbox.tools") && text_after(nearest->path, "sandbox.") &&
             !text_after(nearest->path, "sandbox.tools"))
        (void)fail("%s; did you mean %s in the tool's own `sandbox`, one level further in?", what,
                   nearest->path + strlen("sandbox."));
    else if (key_is_in(nearest, section))
        (void)fail("%s; did you mean '%s'?", what, key_name(nearest));
    else
        (void)fail("%s; did you mean %s? Each part of that name is a level of its own", what,
                   nearest->path);
}

const struct key *key_find(const char *section, const char *name)
{
    for (const struct key *key = policy_keys; key->path; key++)
        if (key_is_in(key, section) && text_is(key_name(key), name))
            return key;
    explain_unknown(section, name);
    return NULL;
}

const char *inputs_name(enum inputs inputs)
{
    return key_find("sandbox.filesystem", "inputs")->choices[inputs];
}

const char *boundary_name(enum boundary_kind boundary)
{
    return key_find("sandbox", "boundary")->choices[boundary];
}
