#include "lib/mcp/tool.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#include <nettle/base64.h>

#define FIELDS_FOREACH(each, list) \
    for (const struct tool_field *(each) = (list); (each) && (each)->name; (each)++)

static const char *const type_names[] = {"string", "string",  "integer",
                                         "number", "boolean", "array"};

static const struct tool_field notes_field = {
    "notes", "Notices from the sandbox, such as what was denied.", FIELD_LIST};

static json_t *number_of(double value)
{
    json_int_t whole = (json_int_t)value;

    return (double)whole == value ? json_integer(whole) : json_real(value);
}

static json_t *object_schema(const struct tool_field *fields);

static json_t *field_schema(const struct tool_field *field)
{
    json_t *schema =
        json_pack("{ss ss*}", "type", type_names[field->type], "description", field->description);

    if (field->most > 0)
        json_object_update_new(
            schema, json_pack("{so so so*}", "minimum", number_of(field->least), "maximum",
                              number_of(field->most), "default",
                              field->default_value > 0 ? number_of(field->default_value) : NULL));
    if (field->choices)
        json_object_set_new(schema, "enum", json_bytes_list((char *const *)field->choices));
    if (field->type == FIELD_LIST)
        json_object_set_new(schema, "items",
                            field->items ? object_schema(field->items)
                                         : json_pack("{ss}", "type", "string"));
    return schema;
}

static json_t *object_schema(const struct tool_field *fields)
{
    json_t *properties = json_object(), *required = json_array();

    FIELDS_FOREACH (field, fields) {
        json_object_set_new(properties, field->name, field_schema(field));
        if (field->is_required)
            json_array_append_new(required, json_string(field->name));
    }
    return json_pack("{ss so so}", "type", "object", "properties", properties, "required",
                     required);
}

json_t *tool_describe(const struct mcp_tool *tool, const char *setting)
{
    unsigned traits = tool->traits;
    AUTO_FREE char *description = traits & TOOL_DESCRIBES_SANDBOX
                                      ? xformat("%s\n\n%s", tool->description, setting)
                                      : xstrdup(tool->description);
    json_t *input = object_schema(tool->parameters);
    json_t *output = tool->results ? object_schema(tool->results) : NULL;

    json_object_set_new(input, "additionalProperties", json_false());
    if (output)
        json_object_set_new(json_object_get(output, "properties"), notes_field.name,
                            field_schema(&notes_field));
    return json_pack("{ss ss so so so* s{ss sb sb sb sb}}", "name", tool->name, "title",
                     tool->title, "description", json_bytes(description), "inputSchema", input,
                     "outputSchema", output, "annotations", "title", tool->title, "readOnlyHint",
                     traits & TOOL_ONLY_READS, "destructiveHint", traits & TOOL_DESTROYS,
                     "idempotentHint", traits & TOOL_IS_IDEMPOTENT, "openWorldHint",
                     traits & TOOL_REACHES_OUT);
}

static int check_string(const struct tool_field *field, const json_t *value)
{
    struct strv choices = {(char **)field->choices};

    if (!json_is_string(value))
        return fail("`%s` must be a string", field->name);
    if (field->type == FIELD_TEXT && strlen(json_string_value(value)) != json_string_length(value))
        return fail("`%s` cannot contain a NUL", field->name);
    while (choices.items && choices.items[choices.count])
        choices.count++;
    if (!choices.count || strv_has(&choices, json_string_value(value)))
        return 0;

    AUTO_FREE char *list = strv_join(&choices, ", ");
    return fail("`%s` must be one of: %s", field->name, list);
}

static int check_value(const struct tool_field *field, const json_t *value)
{
    double number = json_number_value(value);

    if (field->type == FIELD_TEXT || field->type == FIELD_BYTES)
        return check_string(field, value);
    if (field->type == FIELD_BOOLEAN)
        return json_is_boolean(value) ? 0 : fail("`%s` must be true or false", field->name);
    if (!json_is_number(value) || number < field->least || number > field->most ||
        (field->type == FIELD_INTEGER && (double)(json_int_t)number != number))
        return fail("`%s` must be a %snumber from %.15g to %.15g", field->name,
                    field->type == FIELD_INTEGER ? "whole " : "", field->least, field->most);
    return 0;
}

static int check_names(const struct mcp_tool *tool, const json_t *given)
{
    AUTO_STRV struct strv names = {0};
    const char *key;
    const json_t *value;

    FIELDS_FOREACH (field, tool->parameters)
        strv_add(&names, field->name);

    AUTO_FREE char *list = strv_join(&names, ", ");
    json_object_foreach ((json_t *)given, key, value)
        if (!strv_has(&names, key))
            return fail("%s has no argument `%.100s`; it takes: %s", tool->name, key, list);
    return 0;
}

int tool_check(const struct mcp_tool *tool, const json_t *given, json_t **arguments)
{
    json_auto_t *checked = json_object();

    if (given && !json_is_object(given) && !json_is_null(given))
        return fail("the arguments must be an object");
    if (check_names(tool, given) < 0)
        return -1;
    FIELDS_FOREACH (field, tool->parameters) {
        json_t *value = json_object_get(given, field->name);

        if (value && !json_is_null(value)) {
            if (check_value(field, value) < 0)
                return -1;
            json_object_set(checked, field->name, value);
        } else if (field->is_required)
            return fail("%s needs the argument `%s`", tool->name, field->name);
        else if (field->default_value > 0)
            json_object_set_new(checked, field->name, number_of(field->default_value));
    }
    *arguments = json_incref(checked);
    return 0;
}

char *argument_bytes(const struct tool_call *call, const char *name)
{
    return json_to_bytes(json_object_get(call->arguments, name));
}

double argument_number(const struct tool_call *call, const char *name)
{
    return json_number_value(json_object_get(call->arguments, name));
}

void answer_image(struct answer *answer, const char *type, const void *bytes, size_t length)
{
    AUTO_FREE char *text = xalloc(BASE64_ENCODE_RAW_LENGTH(length) + 1);

    base64_encode_raw(text, length, bytes);
    answer->images = answer->images ?: json_array();
    json_array_append_new(answer->images,
                          json_pack("{ss ss ss}", "type", "image", "mimeType", type, "data", text));
}

void answer_fail(struct answer *answer)
{
    struct strv notes = answer->notes;

    answer->notes = (struct strv){0};
    answer_free(answer);
    *answer = (struct answer){.notes = notes, .is_error = true};
    strv_take(&answer->paragraphs, text_escape(error_text()));
}

static void add_text(json_t *content, const char *text)
{
    /* A file may hold the characters that json_bytes gives a meaning, and must read as it is. */
    if (*text)
        json_array_append_new(content, json_pack("{ss so}", "type", "text", "text",
                                                 json_string(text) ?: json_bytes(text)));
}

/* Some clients show a model only the content, and some only the fields, so each has everything. */
json_t *answer_describe(const struct answer *answer)
{
    json_t *content = json_array(), *fields = json_copy(answer->fields);
    AUTO_FREE char *text = strv_join(&answer->paragraphs, "\n");
    AUTO_STRV struct strv notes = {0};

    add_text(content, text);
    if (answer->images)
        json_array_extend(content, answer->images);
    STRV_FOREACH (note, &answer->notes) {
        strv_take(&notes, text_escape(note));

        AUTO_FREE char *line = xformat("[motte: %s]", notes.items[notes.count - 1]);
        add_text(content, line);
    }
    if (fields && notes.count)
        json_object_set_new(fields, notes_field.name, json_bytes_list(notes.items));
    return json_pack("{so so* sb}", "content", content, "structuredContent", fields, "isError",
                     answer->is_error);
}

void answer_free(struct answer *answer)
{
    strv_free(&answer->paragraphs);
    strv_free(&answer->notes);
    json_decref(take(&answer->images));
    json_decref(take(&answer->fields));
}
