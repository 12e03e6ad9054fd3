#include "policy/keys.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "policy/spelling.h"
#include "policy/types.h"
#include "policy/when.h"

#include <fnmatch.h>

#define FIELD(name) offsetof(struct policy, name)
#define RULE(name) offsetof(struct rule, name)
#define SECRET(name) offsetof(struct secret, name)
#define LOGIN(name) offsetof(struct login, name)
#define DOTFILE(name) offsetof(struct dotfile, name)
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
    {list ".name", &text_type, REGION(name), "A name for the region, which is shown to the person who approves."}, \
    {list ".x", &whole_type, REGION(x), "The left edge of the region, in pixels from the left of the screen.", .most = SIDE_MAX}, \
    {list ".y", &whole_type, REGION(y), "The top edge of the region, in pixels from the top of the screen.", .most = SIDE_MAX}, \
    {list ".width", &whole_type, REGION(width), "The size, in pixels.", .least = 1, .most = SIDE_MAX}, \
    {list ".height", &whole_type, REGION(height), "The size, in pixels.", .least = 1, .most = SIDE_MAX}

const struct key policy_keys[] = {
    {"$schema", &hint_type, 0,
     "The location of this JSON Schema, for editors. It has no effect on the policy."},
    {"version", &version_type, 0,
     "The version of the policy format.", .least = 1, .most = POLICY_VERSION},
    {"extends", &extends_type, 0,
     "Presets and policy files to apply before this one. Relative paths are resolved from this "
     "file's folder."},
    {"when", &when_type, 0,
     "Conditional sections that depend on your environment variables. Each one whose condition "
     "is true is applied after this file's `sandbox`."},
    {"when.if", &condition_type, WHEN(any),
     "The section applies only if at least one of these environment variables is set."},
    {"when.unless", &condition_type, WHEN(none),
     "The section applies only if none of these environment variables is set."},
    {"when.refuse", &text_type, WHEN(refusal),
     "Refuse to start the run when the condition is true, and show this message. This has no "
     "effect if the policy passes or sets the variable named in `if`."},
    {"when.sandbox", &when_sandbox_type, 0,
     "The `sandbox` keys to apply when the condition is true. In their values, ${NAME} is "
     "replaced by an environment variable, and ${NAME.host}, ${NAME.name}, ${NAME.path} and "
     "${NAME.other_path} by "
     "those parts of the URL in it."},
    {"sandbox", &section_type, 0,
     "The settings of the box, and everything that it is granted. By default, nothing is granted."},
    {"sandbox.boundary", &choice_type, FIELD(boundary),
     "The isolation mechanism that separates the box from the host.",
     .choices = (const char *const[]){BOUNDARIES(BOUNDARY_NAME) NULL}},
    {"sandbox.lifetime", &choice_type, FIELD(lifetime),
     "With `per_task`, the box runs one command and cannot be a long-lived box. With "
     "`per_session`, it may stay up for many commands.",
     CHOICES("per_task", "per_session")},

    {"sandbox.filesystem", &section_type, 0,
     "Which files the box can see, and where its writes go."},
    {"sandbox.filesystem.rootfs", &choice_type, FIELD(rootfs),
     "With `read_only`, the box cannot write to the system folders. With `scratch`, it can, and "
     "the writes are discarded when it ends.",
     CHOICES("read_only", "scratch")},
    {"sandbox.filesystem.image", &image_type, FIELD(image),
     "The root file system: the name or digest of an image, or a folder, tar archive or OCI layout. "
     "For a vm, the disk that it boots. Relative paths are resolved from this file's folder."},
    {"sandbox.filesystem.writable", &paths_type, FIELD(writable),
     "Additional scratch folders, whose contents are discarded when the box ends. /tmp, "
     "/var/tmp, /dev/shm and the home folder are always writable."},
    {"sandbox.filesystem.inputs", &choice_type, FIELD(inputs),
     "How the box gets the workspace: as a private copy whose changes you review (`copy_in`), "
     "read-only (`read_only`), as a copy that is kept in sync with your folder (`live`), as "
     "the folder itself with no review or protection (`direct`), or not at all (`none`). "
     "With `live`, only sensitive changes and conflicts wait for review. Only `copy_in` and `live` "
     "have checkpoints.",
     CHOICES("copy_in", "read_only", "live", "direct", "none")},
    {"sandbox.filesystem.read", &paths_type, FIELD(read),
     "Host paths that the box may read. Each appears at the same path inside the box."},
    {"sandbox.filesystem.write", &paths_type, FIELD(write),
     "Host paths that the box may read and change directly, without review."},
    {"sandbox.filesystem.installed", &installed_type, FIELD(installed),
     "Programs (by their name on your PATH) and folders that the box may read. Entries that are "
     "not installed on this machine are skipped."},
    {"sandbox.filesystem.execute", &execute_type, FIELD(execute),
     "If set, the box can start only these programs. Give each as a name on your PATH or as a "
     "path."},
    {"sandbox.filesystem.etc", &etc_type, FIELD(etc),
     "Files to create in the box's /etc, as a map from FOLDER/FILE to the file's text. "
     "{{workspace}}, {{directory}} and {{briefing}} in the text are filled in."},
    {"sandbox.filesystem.hide", &patterns_type, FIELD(hide),
     "Files to hide from the box, as patterns similar to those in .gitignore."},
    {"sandbox.filesystem.show", &show_patterns_type, FIELD(show),
     "Patterns for files that the box may see unchanged, even though they contain secrets."},
    {"sandbox.filesystem.home", &home_type, FIELD(home),
     "The box's home folder: `fresh` for a new one in each run, or the name of a private home "
     "that is kept between runs in this workspace."},
    {"sandbox.filesystem.caches", &caches_type, FIELD(caches),
     "Folders of the box, such as ~/.npm, whose contents are kept between runs in this workspace. "
     "They are private to the workspace, and are never your own folders at those paths."},
    {"sandbox.filesystem.dotfiles", &dotfiles_type, FIELD(dotfiles),
     "Files and folders of your home folder, by their paths in it, of which the box's home gets a "
     "read-only copy without credentials. Those that you do not have are skipped."},
    {"sandbox.filesystem.dotfiles.from", &home_paths_type, DOTFILE(from),
     "The path in your home folder to copy instead, or a list of which the first that exists is "
     "copied. With `none`, nothing of yours is copied."},
    {"sandbox.filesystem.dotfiles.omit", &key_paths_type, DOTFILE(omit),
     "Keys to leave out of a JSON or TOML file, with dots between nested keys. * matches any "
     "characters in a key."},
    {"sandbox.filesystem.dotfiles.servers", &key_paths_type, DOTFILE(servers),
     "Keys that hold MCP servers by name. The servers that could not run in the box are left out."},
    {"sandbox.filesystem.dotfiles.merge", &key_paths_type, DOTFILE(merge),
     "If set, the box keeps its own writable JSON file, and only these keys are copied into it."},
    {"sandbox.filesystem.dotfiles.defaults", &json_object_type, DOTFILE(defaults),
     "A JSON object, as text, whose keys are added to the box's JSON file if it lacks them."},
    {"sandbox.filesystem.dotfiles.set", &json_object_type, DOTFILE(set),
     "A JSON object, as text, whose keys replace yours in the copy, if you have the file."},
    {"sandbox.filesystem.dotfiles.append", &text_type, DOTFILE(append),
     "Text to add to the end of the box's copy, which is created if you have no such file."},

    {"sandbox.user", &user_type, FIELD(user),
     "The name of the box's user, instead of yours. A fresh home is then /home/NAME."},
    {"sandbox.root", &boolean_type, FIELD(root),
     "Whether `sudo` works in the box, so that it can install packages. It needs an image. Changes "
     "to the root file system are discarded when the box ends."},
    {"sandbox.nested", &boolean_type, FIELD(nested),
     "Whether programs in the box may create user namespaces, as Chromium's own sandbox and "
     "bubblewrap do. This exposes more of the kernel, and turns off Landlock in a container."},

    {"sandbox.setup", &section_type, 0,
     "What to build on the image before any task. It runs as root in boxes of its own, without "
     "the task's grants or secrets, and its result is cached."},
    {"sandbox.setup.dockerfile", &file_type, FIELD(setup.dockerfile),
     "A Dockerfile that builds the box's image, instead of `filesystem.image`. Relative paths are "
     "resolved from this file's folder."},
    {"sandbox.setup.context", &file_type, FIELD(setup.context),
     "The folder that the Dockerfile copies files from. The default is the Dockerfile's folder. "
     "Relative paths are resolved from this file's folder."},
    {"sandbox.setup.target", &text_type, FIELD(setup.target),
     "The stage of the Dockerfile to build. The default is the last one."},
    {"sandbox.setup.args", &build_arguments_type, FIELD(setup.args),
     "Values for the Dockerfile's ARG instructions, as a map from name to value. The commands of "
     "`run` get them as environment variables."},
    {"sandbox.setup.files", &workspace_patterns_type, FIELD(setup.files),
     "The files and folders of the workspace that the commands of `run` may read, as paths with "
     "wildcards. When one of them changes, the commands run again."},
    {"sandbox.setup.result", &text_type, FIELD(setup.result),
     "The digest of an image in the store, which is used as the result. Nothing is built."},
    {"sandbox.setup.run", &shell_commands_type, FIELD(setup.run),
     "Shell commands to run in order. What they write outside the workspace becomes part of the "
     "image."},
    {"sandbox.setup.allow", &rules_type, FIELD(setup.allow),
     "Destinations that the Dockerfile and the commands may connect to. They are closed to the "
     "task, unless `network.allow` lists them too."},
    {"sandbox.setup.allow.host", &host_type, RULE(host),
     "The host to allow, as in `network.allow`."},
    {"sandbox.setup.allow.port", &port_type, RULE(port),
     "The port to allow. By default, ports 80 and 443 are allowed.", .least = 1, .most = PORT_MAX},
    {"sandbox.setup.allow.address", &address_type, RULE(address),
     "Connect to this IP address instead of resolving the host name."},
    {"sandbox.setup.allow.private", &boolean_type, RULE(private),
     "Whether the host name may resolve to a private or loopback address."},
    {"sandbox.setup.allow.methods", &methods_type, RULE(methods),
     "Allow only requests with these HTTP methods."},
    {"sandbox.setup.allow.paths", &url_paths_type, RULE(paths),
     "Allow only requests for these URL paths, as in `network.allow`."},
    {"sandbox.setup.allow.tunnel", &boolean_type, RULE(tunnel),
     "Pass TLS to this host on untouched, as in `network.allow`."},

    {"sandbox.env", &section_type, 0,
     "The box's environment variables. The environment starts empty, instead of inheriting yours."},
    {"sandbox.env.pass", &names_type, FIELD(env_pass),
     "Environment variables to pass from your environment into the box."},
    {"sandbox.env.set", &variables_type, FIELD(env_set),
     "Environment variables to set in the box, as a map from name to value."},

    {"sandbox.network", &section_type, 0,
     "Which network destinations the box may connect to."},
    {"sandbox.network.egress", &choice_type, FIELD(egress),
     "What happens when the box connects to a destination that is not listed: `deny` blocks it, "
     "`ask` asks for approval, and `public` allows it, on any port, if its address is public.",
     CHOICES("deny", "ask", "public")},
    {"sandbox.network.allow", &rules_type, FIELD(rules.allow),
     "Destinations that the box may connect to. Each entry is HOST[:PORT], or a rule with a "
     "`host` and other keys."},
    {"sandbox.network.allow.host", &host_type, RULE(host),
     "The host to allow: a name, *.name for all of its subdomains, an IP address, a range such "
     "as 10.1.0.0/16, or localhost for the host's loopback interface."},
    {"sandbox.network.allow.port", &port_type, RULE(port),
     "The port to allow. By default, ports 80 and 443 are allowed.", .least = 1, .most = PORT_MAX},
    {"sandbox.network.allow.address", &address_type, RULE(address),
     "Connect to this IP address instead of resolving the host name."},
    {"sandbox.network.allow.private", &boolean_type, RULE(private),
     "Whether the host name may resolve to a private or loopback address."},
    {"sandbox.network.allow.methods", &methods_type, RULE(methods),
     "Allow only requests with these HTTP methods."},
    {"sandbox.network.allow.paths", &url_paths_type, RULE(paths),
     "Allow only requests for these URL paths. * matches within one path segment, and ** matches "
     "any number of segments."},
    {"sandbox.network.allow.graphql", &graphql_type, RULE(graphql),
     "Allow only GraphQL requests with these kinds of operation: query, mutation or subscription. "
     "Without `paths`, the rule is for paths that end in /graphql."},
    {"sandbox.network.allow.push", &branches_type, RULE(push),
     "Allow only git pushes over HTTPS to these branches, and no deletion. Such a push is exempt "
     "from the `confirm` of other rules. * and ** match as in `paths`."},
    {"sandbox.network.allow.confirm", &methods_type, RULE(confirm),
     "Requests with these HTTP methods need approval."},
    {"sandbox.network.allow.otherwise", &otherwise_type, RULE(confirms_rest),
     "What happens to a request to this host when no rule matches its method and path: `deny` "
     "blocks it, and `confirm` asks for approval.",
     CHOICES("deny", "confirm")},
    {"sandbox.network.allow.tunnel", &tunnel_type, RULE(tunnel),
     "Pass TLS to this host on untouched, for a client that pins a key or has a certificate of its "
     "own. Its requests are then neither checked nor recorded."},
    {"sandbox.network.allow.untrusted", &boolean_type, RULE(untrusted),
     "Whether responses from this host are untrusted content, such as text that anyone can post. "
     "Reading them triggers `after_untrusted`."},
    {"sandbox.network.allow.writes", &inverted_boolean_type, RULE(harmless),
     "Set to false if requests to this host change nothing. They are then exempt from "
     "`after_untrusted`."},
    {"sandbox.network.allow.owner", &text_type, RULE(owner),
     "The person or team to ask whether this rule is still needed."},
    {"sandbox.network.allow.expires", &date_type, RULE(expires),
     "The last day (YYYY-MM-DD, in UTC) on which this rule applies."},
    {"sandbox.network.sites", &sites_type, FIELD(sites),
     "URLs of websites that the box may read. Requests that write to these sites need approval, "
     "unless a rule allows them."},
    {"sandbox.network.pass_cookies", &cookies_type, FIELD(pass_cookies),
     "Names of cookies that the gateway passes to the box even though they look like session "
     "cookies."},
    {"sandbox.network.deny", &rules_type, FIELD(rules.deny),
     "Destinations that the box may not connect to. Deny rules take precedence over allow rules "
     "and grants. Those of the agent's box hold in the boxes of its tools too."},
    {"sandbox.network.deny.host", &host_type, RULE(host),
     "The host to deny: a name, *.name for all of its subdomains, an IP address or a range. An "
     "address or a range also blocks the names that resolve to it."},
    {"sandbox.network.deny.port", &port_type, RULE(port),
     "The port to deny. By default, all ports are denied.", .least = 1, .most = PORT_MAX},
    {"sandbox.network.deny.methods", &methods_type, RULE(methods),
     "Deny only requests with these HTTP methods."},
    {"sandbox.network.deny.paths", &url_paths_type, RULE(paths),
     "Deny only requests for these URL paths. Matching ignores case."},
    {"sandbox.network.deny.graphql", &graphql_type, RULE(graphql),
     "Deny only GraphQL requests with these kinds of operation, and requests that cannot be read "
     "as GraphQL. Without `paths`, the rule is for paths that end in /graphql."},
    {"sandbox.network.deny.push", &branches_type, RULE(push),
     "Deny only git pushes over HTTPS that change or delete these branches, and pushes that "
     "cannot be read. Matching ignores case."},
    {"sandbox.network.deny.agent_only", &boolean_type, RULE(agent_only),
     "Set to true if the boxes of tools are exempt from this rule."},
    {"sandbox.network.deny.owner", &text_type, RULE(owner),
     "The person or team to ask about this rule."},
    {"sandbox.network.after_untrusted", &choice_type, FIELD(after_untrusted),
     "What happens to a write request that carries a secret after the run has read untrusted "
     "content: `confirm` asks for approval, `deny` blocks it, and `allow` lets it through.",
     CHOICES("confirm", "deny", "allow")},
    {"sandbox.network.ca", &roots_type, FIELD(roots),
     "PEM files with additional root certificates to trust when connecting to servers. Relative "
     "paths are resolved from this file's folder."},
    {"sandbox.network.publish", &published_type, FIELD(publish),
     "Ports of the box to make available on the host's localhost. Each is a number, or "
     "`\"HOST:BOX\"` to use another number on the host, or `\"0:BOX\"` to use any free one."},

    {"sandbox.credentials", &section_type, 0,
     "The secrets and logins that the box may use."},
    {"sandbox.credentials.mode", &choice_type, FIELD(credentials),
     "With `broker`, the gateway adds secrets to requests for the box. With `none`, defining a "
     "secret or a login is an error. The default is `broker` if `secrets` or `logins` has "
     "entries.",
     CHOICES("none", "broker")},
    {"sandbox.credentials.secrets", &secrets_type, FIELD(secrets),
     "Secrets, by name. The box gets a placeholder for each, and never sees the real value. The "
     "gateway substitutes the value in requests."},
    {"sandbox.credentials.secrets.from", &secret_source_type, SECRET(from),
     "Where to read the secret's value: env:NAME, file:PATH, or a list of a command and its "
     "arguments. An AWS key can also come from profile:NAME."},
    {"sandbox.credentials.secrets.env", &name_type, SECRET(env),
     "The environment variable that holds the placeholder in the box. The default is the "
     "variable named in `from`."},
    {"sandbox.credentials.secrets.hosts", &hosts_type, SECRET(hosts),
     "The only hosts to which the secret's value is sent. Each must also be allowed by the "
     "network rules."},
    {"sandbox.credentials.secrets.header", &header_type, SECRET(header),
     "The HTTP header in which the gateway replaces the placeholder with the value. The default "
     "is Authorization."},
    {"sandbox.credentials.secrets.field", &place_type, SECRET(field),
     "Replace the placeholder in this form field or JSON field, instead of in a header."},
    {"sandbox.credentials.secrets.cookie", &place_type, SECRET(cookie),
     "Have the gateway add a cookie with this name and the secret's value, instead of using a "
     "header."},
    {"sandbox.credentials.secrets.query", &place_type, SECRET(query),
     "Replace the placeholder in this query parameter, instead of in a header."},
    {"sandbox.credentials.secrets.path", &secret_path_type, SECRET(path),
     "Replace the placeholder in the URL path, instead of in a header. Give the start of the "
     "path, with {} where the secret goes."},
    {"sandbox.credentials.secrets.aws", &aws_services_type, SECRET(aws),
     "The secret is an AWS access key, and the gateway signs requests with it for these services, "
     "such as s3. Without `from`, it comes from AWS's variables, or else from your profile."},
    {"sandbox.credentials.secrets.pass_cookies", &cookies_type, SECRET(pass_cookies),
     "Names of cookies from the secret's hosts that the gateway passes to the box."},
    {"sandbox.credentials.secrets.max_requests", &whole_type, SECRET(max_requests),
     "The maximum number of requests in one run that may carry the secret.", .least = 1, .most = REQUESTS_MAX},
    {"sandbox.credentials.secrets.refresh_s", &seconds_type, SECRET(refresh_s),
     "Read the secret from its source again when the value is this many seconds old.", .least = 1, .most = YEAR_S},
    {"sandbox.credentials.secrets.optional", &boolean_type, SECRET(optional),
     "Whether the run may start without this secret if its source has no value."},
    {"sandbox.credentials.logins", &logins_type, FIELD(logins),
     "Logins, by name. The gateway keeps the tokens that a host issues, and gives the box "
     "placeholders instead."},
    {"sandbox.credentials.logins.token_url", &token_urls_type, LOGIN(token_urls),
     "The URL whose response contains the tokens, or a list of such URLs. Each must also be "
     "allowed by the network rules."},
    {"sandbox.credentials.logins.hosts", &hosts_type, LOGIN(hosts),
     "The only hosts to which the tokens are sent. Each must also be allowed by the network "
     "rules."},
    {"sandbox.credentials.logins.fields", &token_fields_type, LOGIN(fields),
     "The fields of the `token_url` response that contain tokens. The default is access_token, "
     "refresh_token and id_token."},
    {"sandbox.credentials.logins.header", &login_header_type, LOGIN(header),
     "The HTTP header in which the gateway replaces a placeholder with its token. The default is "
     "Authorization."},
    {"sandbox.credentials.logins.query", &parameter_type, LOGIN(query),
     "A query parameter in which the gateway also replaces a placeholder with its token."},
    {"sandbox.credentials.logins.keep", &boolean_type, LOGIN(keep),
     "Whether to store the tokens in motte's state folder, so that later runs in any workspace "
     "can use the login."},
    {"sandbox.credentials.logins.files", &login_files_type, LOGIN(files),
     "JSON files to write in a kept home so that the client knows that it is logged in, as a map "
     "from path to template."},

    {"sandbox.data", &databases_type, FIELD(data),
     "Databases, by name, that the box may query at $MOTTE_DATA_URL. The box never sees their "
     "credentials."},
    {"sandbox.data.from", &database_source_type, DATABASE(from),
     "The database to connect to: sqlite:PATH, or where to read its URL (env:NAME, file:PATH, or "
     "a list of a command and its arguments)."},
    {"sandbox.data.views", &views_type, DATABASE(views),
     "The only views and tables that the box may read."},
    {"sandbox.data.max_rows", &whole_type, DATABASE(max_rows),
     "The maximum number of rows in one query result. The default is 10000.", .least = 1, .most = REQUESTS_MAX},
    {"sandbox.data.max_result_mb", &whole_type, DATABASE(max_result_mb),
     "The maximum size of one query result, in MiB. The default is 16.", .least = 1, .most = RESULT_MB_MAX},
    {"sandbox.data.timeout_s", &seconds_type, DATABASE(timeout_s),
     "The time limit for one query, in seconds. The default is 30.", .least = 0.001, .most = DAY_S},

    {"sandbox.limits", &section_type, 0,
     "Limits on the resources that the box may use."},
    {"sandbox.limits.cpu", &number_type, FIELD(limits.cpu),
     "The maximum number of CPU cores, which may be a fraction.", .least = 0.01, .most = 8192},
    {"sandbox.limits.memory_mb", &whole_type, FIELD(limits.memory_mb),
     "The maximum amount of memory, in MiB.", .least = 1, .most = MB_MAX},
    {"sandbox.limits.wall_clock_s", &seconds_type, FIELD(limits.wall_clock_s),
     "The time limit, in seconds, after which the box is stopped.", .least = 0.001, .most = YEAR_S},
    {"sandbox.limits.max_processes", &whole_type, FIELD(limits.max_processes),
     "The maximum number of processes and threads at one time.", .least = 1, .most = PROCESSES_MAX},
    {"sandbox.limits.disk_mb", &whole_type, FIELD(limits.disk_mb),
     "The maximum disk space for scratch folders and changes to the workspace's copy, in MiB.", .least = 1, .most = MB_MAX},
    {"sandbox.limits.upload_mb", &whole_type, FIELD(limits.upload_mb),
     "The maximum total amount of data that the box may send through the gateway, in MiB.", .least = 1, .most = MB_MAX},

    {"sandbox.approvals", &section_type, 0,
     "How requests that need approval are decided."},
    {"sandbox.approvals.timeout_s", &seconds_type, FIELD(approval_timeout_s),
     "How long to wait for an answer before a request is denied, in seconds. The default is 120.", .least = 0.001, .most = YEAR_S},
    {"sandbox.approvals.command", &command_type, FIELD(approver),
     "A program that runs outside the box and approves or denies requests, as a list of the "
     "command and its arguments."},

    {"sandbox.record", &section_type, 0,
     "What is stored in the record of a run."},
    {"sandbox.record.content", &inverted_boolean_type, FIELD(records_no_content),
     "If false, the record stores only hashes of files, output and typed text, and no "
     "screenshots."},
    {"sandbox.record.sign", &file_type, FIELD(signing_key),
     "An ssh key with which the record is signed when the run ends. Name the public key to sign "
     "with your ssh agent."},

    {"sandbox.desktop", &section_type, 0,
     "Settings for the screen of `motte desktop`."},
    {"sandbox.desktop.width", &whole_type, FIELD(desktop.width),
     "The size, in pixels.", .least = 64, .most = SIDE_MAX},
    {"sandbox.desktop.height", &whole_type, FIELD(desktop.height),
     "The size, in pixels.", .least = 64, .most = SIDE_MAX},
    {"sandbox.desktop.confirm", &section_type, 0,
     "Keyboard and mouse input that needs approval."},
    {"sandbox.desktop.confirm.keys", &key_combos_type, FIELD(desktop.keys),
     "Keys and key combinations that need approval, such as Return or ctrl+s."},
    {"sandbox.desktop.confirm.regions", &regions_type, FIELD(desktop.regions),
     "Regions of the screen in which mouse actions need approval."},
    REGION_KEYS("sandbox.desktop.confirm.regions"),
    {"sandbox.desktop.confirm.ignore", &regions_type, FIELD(desktop.ignored),
     "Regions of the screen, such as a clock, that may change between the screenshot shown for "
     "approval and the approval itself."},
    REGION_KEYS("sandbox.desktop.confirm.ignore"),

    {"sandbox.tools", &tools_type, FIELD(tools),
     "Tools, by name. A tool is a program that runs in a separate box, with its own policy, each "
     "time it is called."},
    {"sandbox.tools.program", &file_type, TOOL(program),
     "The path of the tool's executable, if it is not on your PATH. Relative paths are resolved "
     "from this file's folder."},
    {"sandbox.tools.callers", &callers_type, TOOL(callers),
     "Who may call the tool: `agent` (the default), or the names of other tools."},
    {"sandbox.tools.args", &section_type, 0,
     "Rules for the tool's arguments. Each rule is a list of patterns, one for each argument."},
    {"sandbox.tools.args.allow", &nonempty_rules_type, TOOL(allow),
     "If set, allow only calls whose arguments start with one of these rules, or with one of the "
     "`confirm` rules."},
    {"sandbox.tools.args.deny", &argument_rules_type, TOOL(deny),
     "Deny calls whose arguments include all the words of one of these rules, in any order."},
    {"sandbox.tools.args.confirm", &argument_rules_type, TOOL(confirm),
     "Calls whose arguments include all the words of one of these rules need approval."},
    {"sandbox.tools.args.boxed", &nonempty_rules_type, TOOL(boxed),
     "If set, the agent's calls run in the tool's box only if their arguments include all the "
     "words of one of these rules. Its other calls run in the agent's own box."},
    {"sandbox.tools.args.skip", &argument_rules_type, TOOL(skip),
     "Options that may come first in a call, and that are skipped when the start of the call is "
     "matched against a rule."},
    {"sandbox.tools.ssh_agent", &boolean_type, TOOL(ssh_agent),
     "Whether the tool may sign with the keys in your ssh agent."},
    {"sandbox.tools.sandbox", &sandbox_type, TOOL(sandbox),
     "The settings of the tool's box, and everything that it is granted. It inherits no grants "
     "from its caller."},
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

/* For keys that people expect, where the nearest spelling would mislead. */
static const char *advise_on_unknown(const char *section, const char *name)
{
#define ANY_RULE "sandbox.@(network.allow|network.deny|setup.allow)."
    // clang-format off
    static const char *const advice[][2] = {
        {"*.secrets.region?(s)", "an AWS key signs for any region of its `hosts`. Set the client's region with AWS_REGION in `env.set`"},
        {"*.secrets.profile", "write `from: profile:NAME`"},
        {"*.secrets.service?(s)", "list AWS services in `aws`"},
        {"*.network.@(allow|deny).@(branch?(es)|ref?(s))", "list the branches in `push`"},
        {"*.network.@(allow|deny).@(operation?(s)|mutation?(s)|query|queries)", "list the kinds of operation in `graphql`, like [query]"},
        {"*.network.@(allow|deny).@(force*|tags)", "`push` goes only by branch: it allows no tag, and cannot tell a forced push from another"},
        {ANY_RULE "@(repo?(s)|repository|repositories)", "list repositories in `paths`, like [/acme/app.git]"},
        {ANY_RULE "@(hosts|ports|domains)", "a rule has one `host` and one `port`, so write a rule for each"},
        {ANY_RULE "@(url|domain|name|ip|cidr|range)", "put the name, address or range in `host`, and any path in `paths`"},
        {ANY_RULE "@(protocol|proto|scheme)", "every rule is for TCP, so give only its `port`"},
        {ANY_RULE "@(inspect|passthrough|tls|mitm)", "to leave TLS uninspected, give an allow rule `tunnel: true`"},
        {ANY_RULE "@(ca|insecure|verify)", "servers are always verified. List a private authority in `network.ca`"},
        {ANY_RULE "path", "did you mean 'paths'?"},
        {ANY_RULE "*.*", "write a host and its port as HOST:PORT, with no space, or start a rule with `host:`"},
        {"*.network.@(tunnel?(s)|confirm|push|graphql|methods|paths|private)", "it belongs in a rule, beside its `host`"},
        {"*.network.allow.@(deny|except|exclude)", "put exceptions in rules of their own, under `network.deny`"},
        {"*.network.deny.@(allow|except|exclude)", "a deny rule has no exceptions, so narrow it, or allow only what is needed"},
        {"*.network.deny.@(confirm|otherwise|expires|private|address|tunnel|untrusted|writes)", "only an allow rule can have it"},
        {"*.network.@(block?(ed|list)|denylist|blacklist)", "did you mean 'deny'?"},
        {"*.network.@(allowlist|whitelist|hosts|domains)", "did you mean 'allow'?"},
        {"*.network.@(public|default|mode)", "`egress` says what happens to hosts that no rule lists"},
    };
    // clang-format on
    AUTO_FREE char *path = xformat("%s.%s", section, name);

    for (size_t i = 0; i < COUNT(advice); i++)
        if (fnmatch(advice[i][0], path, FNM_EXTMATCH) == 0)
            return advice[i][1];
    return NULL;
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
    const char *advice = advise_on_unknown(section, name);
    if (advice)
        (void)fail("%s; %s", what, advice);
    else if (!nearest)
        (void)fail("%s; the keys here are %s", what, known);
    else if (text_is(section, "sandbox.tools") && text_after(nearest->path, "sandbox.") &&
             !text_after(nearest->path, "sandbox.tools"))
        (void)fail("%s; did you mean %s in the tool's own `sandbox`, one level further in?", what,
                   nearest->path + strlen("sandbox."));
    else if (key_is_in(nearest, section))
        (void)fail("%s; did you mean '%s'?", what, key_name(nearest));
    else
        (void)fail("%s; did you mean %s? Write each part of that name as a nested key", what,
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
