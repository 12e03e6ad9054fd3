/* A profile as text. All of it comes from the JSON, which has the whole of each list. */
#include "inspect/explain/profile.h"
#include "inspect/format.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

enum { LABEL_WIDTH = 18, NAMED_MAX = 5 };

static void print_row(FILE *out, const char *label, const char *text)
{
    AUTO_FREE char *lead = xformat("  %-*s ", LABEL_WIDTH, label);

    format_wrapped(out, lead, text);
}

static char *list_of(const json_t *names)
{
    AUTO_STRV struct strv list = {0};

    json_to_strv(names, &list);
    return format_list(&list, NAMED_MAX);
}

static void print_finding(FILE *out, const char *label, const json_t *row)
{
    AUTO_FREE char *subjects = list_of(json_object_get(row, "subjects"));
    AUTO_FREE char *explanation = json_to_bytes(json_object_get(row, "text"));
    AUTO_FREE char *text = xformat("%s%s%s", subjects, *subjects ? ": " : "", explanation);

    print_row(out, label, text);
}

static void print_leaks(FILE *out, const json_t *box, const char *class, const char *title)
{
    const json_t *row;
    size_t i;

    fprintf(out, "\n%s\n", title);
    json_array_foreach (json_object_get(box, "leaks"), i, row)
        if (text_is(json_word(row, "class"), class))
            print_finding(out, json_word(row, "id"), row);
}

static void print_refusals(FILE *out, const json_t *box)
{
    const json_t *row;
    size_t i;

    json_array_foreach (json_object_get(box, "refusals"), i, row)
        print_finding(out, "WOULD NOT START", row);
}

static void print_agent(FILE *out, const json_t *box)
{
    const json_t *row;
    size_t i;

    fprintf(out, "The agent's box: %s\n", json_word(box, "boundary"));
    print_refusals(out, box);
    json_array_foreach (json_object_get(box, "axes"), i, row)
        print_row(out, json_word(row, "title"), json_word(row, "text"));
    print_leaks(out, box, "wall", "What can leak through the boundary");
    print_leaks(out, box, "data", "What can leak without an escape");
}

static bool has_row(const json_t *rows, const json_t *wanted)
{
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        if (json_equal(row, wanted))
            return true;
    return false;
}

/* Only two axes set a tool apart from the agent. Leaks of its boundary are not repeated. */
static void print_tool(FILE *out, const json_t *box, const json_t *agent)
{
    const json_t *row;
    size_t i;

    fprintf(out, "\nThe tool %s: %s\n", json_word(box, "id"), json_word(box, "boundary"));
    print_refusals(out, box);
    json_array_foreach (json_object_get(box, "axes"), i, row)
        if (text_is(json_word(row, "id"), "authority") || text_is(json_word(row, "id"), "egress"))
            print_row(out, json_word(row, "title"), json_word(row, "text"));
    json_array_foreach (json_object_get(box, "leaks"), i, row)
        if (!text_is(json_word(row, "class"), "wall") ||
            !has_row(json_object_get(agent, "leaks"), row))
            print_finding(out, json_word(row, "id"), row);
}

/* "in the rule for HOST (PLACE), add ["POST"] to `confirm`" */
static char *edit_text(const json_t *edit)
{
    const char *verb = json_word(edit, "do"), *key = json_word(edit, "key");
    const json_t *rule = json_object_get(edit, "rule");
    AUTO_FREE char *value = json_dumps(json_object_get(edit, "value"), JSON_ENCODE_ANY);
    AUTO_FREE char *where =
        xformat("the rule for %s (%s)", json_word(rule, "host"), json_word(rule, "place"));

    if (rule && text_is(verb, "set"))
        return xformat("set `%s: %s` in %s", key, value, where);
    if (rule)
        return *key ? xformat("add %s to `%s` in %s", value, key, where)
                    : xformat("remove %s", where);
    if (!value)
        return xformat("remove `%s`", key);
    if (text_is(verb, "set"))
        return xformat("set `%s: %s`", key, value);
    return xformat("%s %s %s `%s`", verb, value, text_is(verb, "add") ? "to" : "from", key);
}

static void print_step(FILE *out, const char *text)
{
    AUTO_FREE char *lead = xformat("  %*s - ", LABEL_WIDTH, "");

    format_wrapped(out, lead, text);
}

static void print_threat(FILE *out, const json_t *threat)
{
    const json_t *change, *edit;
    const char *box = "";
    size_t i, j;

    fprintf(out,
            "\n"
            "The policy %s %s: %s.\n",
            json_is_true(json_object_get(threat, "fits")) ? "fits" : "does not fit",
            json_word(threat, "id"), json_word(threat, "text"));
    json_array_foreach (json_object_get(threat, "changes"), i, change) {
        if (!text_is(box, json_word(change, "box"))) {
            box = json_word(change, "box");
            fprintf(out,
                    text_is(box, CALLER_AGENT) ? "Changes needed for the %s:\n"
                                               : "Changes needed for the tool %s:\n",
                    box);
        }
        print_finding(out, json_word(change, "id"), change);
        json_array_foreach (json_object_get(change, "edits"), j, edit) {
            AUTO_FREE char *text = edit_text(edit);

            print_step(out, text);
        }
        if (json_object_get(change, "needs"))
            print_step(out, json_word(change, "needs"));
    }
}

void profile_print(FILE *out, const json_t *profile)
{
    const json_t *boxes = json_object_get(profile, "boxes"), *agent = json_array_get(boxes, 0);
    AUTO_FREE char *missing = list_of(json_object_get(profile, "missing_tools"));

    print_agent(out, agent);
    for (size_t i = 1; i < json_array_size(boxes); i++)
        print_tool(out, json_array_get(boxes, i), agent);
    if (*missing) {
        fputc('\n', out);
        format_wrapped(out, "Not installed, and so left out: ", missing);
    }
    if (json_object_get(profile, "threat"))
        print_threat(out, json_object_get(profile, "threat"));
}
