#include "cli/init/dev_values.h"

#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/hash.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/net/address.h"
#include "lib/proto/image_name.h"
#include "policy/preset.h"
#include "policy/types.h"

#include <fnmatch.h>

enum { NAME_LENGTH_MAX = 255, PORT_UNPRIVILEGED = 1024 };

/* Variables in values */

/* `reference` is NAME or NAME:DEFAULT. */
static char *container_variable(struct dev_scope scope, const char *reference)
{
    const char *fallback = strchrnul(reference, ':');
    AUTO_FREE char *name = xstrndup(reference, (size_t)(fallback - reference));

    STRV_FOREACH (variable, scope.variables) {
        const char *rest = text_after(variable, name);

        if (rest && *rest == '=')
            return xstrdup(rest + 1);
    }
    if (scope.is_for_shell)
        return xformat("${%s%s%s}", name, *fallback ? "-" : "", fallback + (*fallback != '\0'));
    (void)fail("a policy cannot refer to the image's variables");
    return NULL;
}

/* What ${`inner`} stands for. The box has the workspace at the host's path. */
static char *substitute(struct dev_scope scope, const char *inner)
{
    const char *folder = text_after(inner, "local") ?: text_after(inner, "container") ?: "";

    if (text_is(folder, "WorkspaceFolder"))
        return xstrdup(scope.workspace);
    if (text_is(folder, "WorkspaceFolderBasename"))
        return xstrdup(path_name(scope.workspace));
    if (text_is(inner, "devcontainerId"))
        return xstrdup(hash_bytes(scope.workspace, strlen(scope.workspace)).hex);
    if (text_after(inner, "containerEnv:"))
        return container_variable(scope, strchr(inner, ':') + 1);
    if (!text_after(inner, "localEnv:") && !text_after(inner, "env:"))
        return xformat("${%s}", inner); /* the shell's own */
    (void)fail("it would read one of your variables");
    return NULL;
}

static char *expand(struct dev_scope scope, const char *text)
{
    AUTO_BUFFER struct buffer result = {0};

    for (const char *start, *end; buffer_length(&result) <= DEV_VALUE_MAX &&
                                  (start = strstr(text, "${")) && (end = strchr(start, '}'));
         text = end + 1) {
        AUTO_FREE char *inner = xstrndup(start + 2, (size_t)(end - start - 2));
        AUTO_FREE char *value = substitute(scope, inner);

        if (!value)
            return NULL;
        buffer_add(&result, text, (size_t)(start - text));
        buffer_add_text(&result, value);
    }
    buffer_add_text(&result, text);
    if (buffer_length(&result) <= DEV_VALUE_MAX)
        return xstrndup(buffer_span(&result).data, buffer_length(&result));
    (void)fail("it is longer than %s", text_size(DEV_VALUE_MAX).text);
    return NULL;
}

char *dev_text(struct dev_scope scope, const json_t *value)
{
    if (json_is_string(value))
        return expand(scope, json_string_value(value));
    if (json_is_number(value) || json_is_boolean(value))
        return allocated(json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)));
    (void)fail("it is not a string");
    return NULL;
}

/* Commands */

static void add_quoted(struct buffer *command, const char *word)
{
    bool is_plain = *word && !word[strspn(word, LETTERS DIGITS "_-./:,+@%")];

    buffer_add_text(command, buffer_length(command) ? " " : "", is_plain ? "" : "'");
    for (; *word; word++)
        buffer_add_text(command, *word == '\'' ? "'\\''" : (char[]){*word, '\0'});
    buffer_add_text(command, is_plain ? "" : "'");
}

char *dev_command(struct dev_scope scope, const json_t *value)
{
    AUTO_BUFFER struct buffer command = {0};

    scope.is_for_shell = json_is_string(value);
    if (scope.is_for_shell)
        return dev_text(scope, value);
    if (!json_is_array(value)) {
        (void)fail("it is neither a string nor a list");
        return NULL;
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        AUTO_FREE char *word = dev_text(scope, json_array_get(value, i));

        if (!word)
            return NULL;
        add_quoted(&command, word);
        if (buffer_length(&command) > DEV_VALUE_MAX) {
            (void)fail("it is longer than %s", text_size(DEV_VALUE_MAX).text);
            return NULL;
        }
    }
    return xstrndup(buffer_span(&command).data, buffer_length(&command));
}

/* Ports */

int dev_port(const json_t *value, struct port_map *map)
{
    AUTO_FREE char *text = json_is_number(value) ? xformat("%.15g", json_number_value(value))
                                                 : xstrdup(json_string_value(value) ?: "");
    char *protocol = strchrnul(text, '/');
    const char *ports = text_after(text, "localhost:") ?: text_after(text, "127.0.0.1:")
                        ?: text_after(text, "0.0.0.0:") ?: text;

    if (text_is(protocol, "/tcp"))
        *protocol = '\0';
    if (port_map_parse(ports, map) < 0)
        return fail("only single TCP ports of the box itself can be published");
    if (map->host < PORT_UNPRIVILEGED) /* only root could listen there */
        map->host = 0;
    return 0;
}

/* What a repository may not choose */

static bool matches_any(const char *spaced_patterns, const char *name)
{
    AUTO_STRV struct strv patterns = {0};

    strv_split(&patterns, spaced_patterns, " ");
    STRV_FOREACH (pattern, &patterns)
        if (fnmatch(pattern, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool is_public_registry(const char *text)
{
    struct endpoint endpoint;
    struct in6_addr address;

    if (endpoint_parse(text, &endpoint) < 0)
        return false;
    if (address_parse(endpoint.host, &address))
        return address_classify(address).reach == REACH_PUBLIC;
    return strchr(endpoint.host, '.') &&
           !matches_any("*.localhost *.localdomain *.local *.internal *.intranet *.lan *.home "
                        "*.corp *.arpa *.svc",
                        endpoint.host);
}

int dev_check_image(const char *name, const char *policy_folder)
{
    const struct policy_override override = {"image", "filesystem.image", name};
    AUTO_IMAGE_NAME struct image_name parts = {0};
    AUTO_POLICY struct policy policy = {0};

    if (is_image_digest(name) || image_name_parse(name, &parts) < 0)
        return fail("it is not the name of an image in a registry");
    if (parts.registry && !is_public_registry(parts.registry))
        return fail("its registry is on this machine or in a private network");
    if (policy_load(&(struct policy_request){policy_folder, "/", NULL, &override, 1}, &policy) <
            0 ||
        *policy.image == '/')
        return fail("motte would take it for a path");
    return 0;
}

/* As a whole word. A policy that sets such a variable overrides what the preset does about it. */
static bool is_named_by_preset(const char *name)
{
    for (const struct preset *preset = presets; preset->name; preset++) {
        AUTO_STRV struct strv words = {0};

        if (preset_is_for_agent(preset->name))
            strv_split(&words, preset->text, " \n,:[]{}$.\"");
        if (strchr(name, '_') && strv_has(&words, name))
            return true;
    }
    return false;
}

int dev_check_argument(const char *name)
{
    /* Those that motte sets for a box, and those of the loader. */
    static const char mottes[] =
        "MOTTE_* PATH HOME LOGNAME PWD XDG_RUNTIME_DIR SSH_AUTH_SOCK SUDO_* GIT_CONFIG* GIT_SSL_* "
        "*_PROXY SSL_CERT_* *_CA_CERTS *_CA_BUNDLE *_CERT *_CAINFO GRPC_DEFAULT_SSL_* LD_* "
        "GLIBC_TUNABLES GCONV_PATH";

    if (strlen(name) > NAME_LENGTH_MAX || check_variable(name) < 0)
        return fail("it is not the name of a variable");
    return matches_any(mottes, name) ? fail("it would override what motte sets up") : 0;
}

int dev_check_variable(const char *name)
{
    if (dev_check_argument(name) < 0)
        return -1;
    if (matches_any("GIT_* GH_* ANTHROPIC_* CLAUDE_* OPENAI_* CODEX_* GEMINI_* OPENCODE_*", name) ||
        is_named_by_preset(name))
        return fail("it would override what a preset sets up");
    return 0;
}
