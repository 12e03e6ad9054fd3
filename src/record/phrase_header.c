/* The lines that head a log, from its run.start. */
#include "lib/base/text.h"
#include "record/attempt.h"
#include "record/words.h"

void phrase_run(struct strv *phrases, const json_t *event)
{
    const char *time = json_word(event, "time"), *clock = strchr(time, 'T');

    add_member(phrases, "", event, "id", "");
    if (clock)
        add(phrases, "started %.10s %.8s UTC", time, clock + 1);
    add_member(phrases, "going on from ", event, "from", "");
    add_member(phrases, "motte ", event, "motte", "");
}

void phrase_command(struct strv *phrases, const json_t *event)
{
    if (json_object_get(event, "box"))
        add_member(phrases, "those sent to the long-lived box ", event, "box", "");
    else
        add_names(phrases, "", json_object_get(event, "command"));
}

void phrase_folder(struct strv *phrases, const json_t *event)
{
    add_member(phrases, "", event, "workspace", "");
}

static void add_variables(struct strv *phrases, const json_t *env)
{
    json_auto_t *names = json_array();
    const char *name;
    json_t *value;

    json_array_extend(names, json_object_get(env, "pass"));
    json_object_foreach (json_object_get(env, "set"), name, value)
        json_array_append_new(names, json_string(name));
    add_names(phrases, "env ", names);
}

static void add_rules(struct strv *phrases, const char *before, const json_t *rules)
{
    AUTO_STRV struct strv words = {0};
    const json_t *rule;
    size_t i;

    json_array_foreach (rules, i, rule) {
        bool narrowed = json_object_get(rule, "methods") || json_object_get(rule, "paths");
        AUTO_FREE char *host = json_to_bytes(rule) ?: attempt_text(rule);

        add(&words, "%s%s", host, narrowed ? " (some requests)" : "");
    }

    AUTO_FREE char *text = strv_join(&words, ", ");
    if (words.count)
        add(phrases, "%s%s", before, text);
}

void phrase_policy(struct strv *phrases, const json_t *event)
{
    const json_t *sandbox = json_object_get(json_object_get(event, "policy"), "sandbox");
    const json_t *files = json_object_get(sandbox, "filesystem");
    const json_t *network = json_object_get(sandbox, "network");
    const char *name;
    json_t *secret, *login, *database, *tool;

    add_member(phrases, "inputs ", files, "inputs", "");
    if (!text_is(json_word(files, "rootfs"), "read_only"))
        add_member(phrases, "rootfs ", files, "rootfs", "");
    add_names(phrases, "read ", json_object_get(files, "read"));
    add_names(phrases, "write ", json_object_get(files, "write"));
    add_names(phrases, "writable ", json_object_get(files, "writable"));
    add_names(phrases, "hide ", json_object_get(files, "hide"));
    add_member(phrases, "home ", files, "home", "");
    add_variables(phrases, json_object_get(sandbox, "env"));
    add_member(phrases, "egress ", network, "egress", "");
    add_rules(phrases, "allow ", json_object_get(network, "allow"));
    add_rules(phrases, "deny ", json_object_get(network, "deny"));
    if (json_array_size(json_object_get(network, "publish")))
        add_member(phrases, "publish ", network, "publish", "");
    json_object_foreach (json_object_get(json_object_get(sandbox, "credentials"), "secrets"), name,
                         secret) {
        AUTO_FREE char *lead = xformat("secret %s for ", name);

        add_rules(phrases, lead, json_object_get(secret, "hosts"));
    }
    json_object_foreach (json_object_get(json_object_get(sandbox, "credentials"), "logins"), name,
                         login) {
        AUTO_FREE char *lead =
            xformat("%slogin %s for ", holds(login, "keep") ? "kept " : "", name);

        add_rules(phrases, lead, json_object_get(login, "hosts"));
    }
    json_object_foreach (json_object_get(sandbox, "data"), name, database) {
        AUTO_FREE char *lead = xformat("data %s: ", name);

        add_names(phrases, lead, json_object_get(database, "views"));
    }
    json_object_foreach (json_object_get(sandbox, "tools"), name, tool)
        add(phrases, "tool %s in %s", name,
            json_word(json_object_get(tool, "sandbox"), "boundary"));
}

void phrase_layers(struct strv *phrases, const json_t *event)
{
    const json_t *layers = json_object_get(event, "layers");
    const json_t *machine = json_object_get(layers, "microvm");

    add_member(phrases, "", layers, "boundary", "");
    if (machine)
        strv_add(phrases, holds(machine, "hardware_boundary")
                              ? "under KVM"
                              : "EMULATED, which is no hardware boundary");
    add_member(phrases, "a guest of ", machine, "memory_mb", " MiB");
    add_member(phrases, "image ", json_object_get(layers, "image"), "source", "");
    add_member(phrases, "", json_object_get(layers, "image"), "digest", "");
    add_names(phrases, "namespaces ", json_object_get(layers, "namespaces"));
    strv_add(phrases, holds(layers, "seccomp") ? "seccomp" : "no seccomp");
    if (json_integer_value(json_object_get(layers, "landlock")) > 0)
        add_member(phrases, "Landlock ABI ", layers, "landlock", "");
    else
        strv_add(phrases, "no Landlock");
}

void phrase_limits(struct strv *phrases, const json_t *event)
{
    const char *name;
    json_t *limit;

    json_object_foreach (json_object_get(json_object_get(event, "layers"), "limits"), name, limit) {
        AUTO_FREE char *value = value_text(json_object_get(limit, "value"));

        add(phrases, "%s %s by %s%s", name, value, json_word(limit, "by"),
            holds(limit, "soft") ? " (soft)" : "");
    }
}

void phrase_sockets(struct strv *phrases, const json_t *event)
{
    add_names(phrases, "the box can reach ", json_object_get(event, "sockets"));
}
