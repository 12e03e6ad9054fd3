#include "frontends/mcp/cell.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/proto/interpreter.h"

#include <nettle/base64.h>
#include <sys/param.h>

enum {
    EVENT_MAX = 16 << 20,
    PICTURES_MAX = 8,
    PICTURE_BYTES_MAX = 3 << 20, /* of them all, as for read_file */
    REFUSAL_MAX = 1000,
};

static const struct {
    const char *member, *type, *start;
} picture_kinds[] = {
    {"png", "image/png", "\x89PNG\r\n\x1a\n"},
    {"jpeg", "image/jpeg", "\xff\xd8\xff"},
};

static void keep(struct cell *cell, const char *name, const char *bytes, size_t length)
{
    if (length && cell->box->call.phase != CALL_CLOSED &&
        action_add(&cell->box->call.action, name, bytes, length) < 0)
        cell->phase = CELL_UNRECORDED;
}

static void add_output(struct cell *cell, const char *name, const char *bytes, size_t length)
{
    keep(cell, name, bytes, length);
    clip_add(text_is(name, "stdout") ? &cell->box->out : &cell->box->err, bytes, length);
}

static void add_error_line(struct cell *cell, const char *text)
{
    add_output(cell, "stderr", text, strlen(text));
    if (*text && text[strlen(text) - 1] != '\n')
        add_output(cell, "stderr", "\n", 1);
}

/* A model's API refuses the whole conversation for one picture that is not what it claims. */
static bool add_picture(struct cell *cell, size_t kind, const char *text)
{
    const char *start = picture_kinds[kind].start;
    size_t length = BASE64_DECODE_LENGTH(strlen(text));
    AUTO_FREE uint8_t *bytes = xalloc(length + 1);
    struct base64_decode_ctx decoder;

    base64_decode_init(&decoder);
    if (!base64_decode_update(&decoder, &length, bytes, strlen(text), text) ||
        length <= strlen(start) || memcmp(bytes, start, strlen(start)) != 0 ||
        json_array_size(cell->pictures.images) == PICTURES_MAX ||
        cell->picture_bytes + length > PICTURE_BYTES_MAX)
        return false;
    cell->picture_bytes += length;
    answer_image(&cell->pictures, picture_kinds[kind].type, bytes, length);
    return true;
}

static void add_result(struct cell *cell, const json_t *event)
{
    const char *text = json_word(event, "text");

    for (size_t i = 0; i < COUNT(picture_kinds); i++)
        if (*json_word(event, picture_kinds[i].member)) {
            cell->dropped += !add_picture(cell, i, json_word(event, picture_kinds[i].member));
            break;
        }
    clip_add(&cell->results, text, strlen(text));
    clip_add(&cell->results, "\n", *text ? 1 : 0);
}

static void take_event(struct cell *cell, struct span line)
{
    json_auto_t *event = json_loadb(line.data, line.length, JSON_ALLOW_NUL, NULL);
    const char *type = json_word(event, "type");
    const json_t *text = json_object_get(event, "text");

    if (!event || cell->line_is_too_long)
        cell->dropped++;
    else if (text_is(type, "stdout") || text_is(type, "stderr"))
        add_output(cell, text_is(type, "stdout") ? "stdout" : "stderr", json_string_value(text),
                   json_string_length(text));
    else if (text_is(type, "result")) {
        keep(cell, "results", line.data, line.length);
        add_result(cell, event);
    } else if (text_is(type, "error")) {
        bool is_exit = text_is(json_word(event, "name"), "SystemExit");

        cell->exit_code = (uint8_t)json_integer_value(json_object_get(event, "exit_code"));
        add_error_line(
            cell,
            json_word(event, is_exit || *json_word(event, "traceback") ? "traceback" : "value"));
    }
}

static void take_line(struct cell *cell)
{
    struct span line = buffer_take(&cell->line, buffer_length(&cell->line));

    if (cell->phase == CELL_EVENTS)
        take_event(cell, line);
    else
        cell->phase =
            line.length == INTERPRETER_STATUS_BYTES && memcmp(line.data, "200\n", line.length) == 0
                ? CELL_EVENTS
                : CELL_REFUSED;
    cell->line_is_too_long = false;
}

bool cell_take_answer(void *context, const char *bytes, size_t length)
{
    struct cell *cell = context;
    const char *end = memchr(bytes, INTERPRETER_END, length), *last = end ?: bytes + length;

    while (bytes < last && cell->phase < CELL_ENDED) {
        const char *newline =
            cell->phase == CELL_REFUSED ? NULL : memchr(bytes, '\n', (size_t)(last - bytes));
        size_t size = (size_t)((newline ? newline + 1 : last) - bytes);

        cell->line_is_too_long |= buffer_length(&cell->line) + size > EVENT_MAX;
        if (!cell->line_is_too_long)
            buffer_add(&cell->line, bytes, size);
        if (newline)
            take_line(cell);
        bytes += size;
    }
    if (end && cell->phase == CELL_EVENTS)
        cell->phase = CELL_ENDED;
    return cell->phase != CELL_UNRECORDED;
}

/* The code has not run if there is no Python that can run the launch, or if it says so. */
static bool was_declined(const struct cell *cell)
{
    const struct call_result *result = &cell->box->result;

    return result->ending == ENDED_NO_PROGRAM ||
           (result->ending == ENDED_EXIT &&
            (cell->phase == CELL_REFUSED || (cell->phase == CELL_STATUS && result->status == 1)));
}

int cell_run(struct cell *cell, struct box_call *box, const char *code)
{
    json_auto_t *request =
        json_pack("{ss ss sb}", "do", "execute", "code", code, "as_program", true);
    AUTO_FREE char *line = allocated(json_dumps(request, JSON_COMPACT));
    AUTO_FREE char *input = xformat("%s%s\n", interpreter_sources, line);

    cell->box = box;
    box->input = input;
    box->input_length = strlen(input);
    box->take = cell_take_answer;
    box->context = cell;
    box->keeps_output = false;

    int result = box_call_run(box, (const char *[]){INTERPRETER_LAUNCH, NULL});
    box->input = NULL;
    box->take = NULL;
    box->keeps_output = true;
    if (result < 0 || cell->phase == CELL_UNRECORDED)
        return -1;
    cell->has_run = !was_declined(cell);
    if (!cell->has_run) {
        struct span reason = buffer_span(&cell->line);

        cell->refusal = reason.length ? xstrndup(reason.data, MIN(reason.length, REFUSAL_MAX))
                                      : xstrdup("the sandbox has no python3 that can run a kernel");
        box->err.total = 0;
    } else if (box->result.ending == ENDED_EXIT && cell->phase == CELL_ENDED)
        box->result.status = cell->exit_code;
    else if (box->result.ending == ENDED_EXIT) {
        add_error_line(
            cell, "motte: the code interpreter ended during the cell, so its variables are lost");
        box->result.status = box->result.status ?: 1;
    }
    return 0;
}

void cell_answer(const struct cell *cell, struct answer *answer)
{
    uint64_t omitted;
    AUTO_FREE char *text = clip_text(&cell->results, &omitted);

    if (*text) {
        json_object_set_new(answer->fields, "result", json_string(text) ?: json_bytes(text));
        strv_take(&answer->paragraphs, xformat("[result]\n%s", text));
    }
    answer->images = json_incref(cell->pictures.images);
    if (cell->phase == CELL_STATUS && cell->box->result.ending == ENDED_TIMEOUT)
        strv_add(&answer->notes, "the kernel was still starting; call again, or give `fresh`");
    if (cell->dropped)
        strv_take(&answer->notes,
                  xformat("%zu of the cell's results could not be returned; a call can return %d "
                          "valid PNG or JPEG pictures, of %s in all",
                          cell->dropped, PICTURES_MAX, text_size(PICTURE_BYTES_MAX).text));
}

void cell_free(struct cell *cell)
{
    free(cell->refusal);
    buffer_free(&cell->line);
    answer_free(&cell->pictures);
}
