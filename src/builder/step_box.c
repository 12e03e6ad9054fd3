#include "builder/step_box.h"

#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#include <fcntl.h>

enum { PIPE_BYTES = 1 << 20, LINE_BYTES_MAX = 4096, KEPT_BYTES = 8192 };

struct step_output {
    const struct internal_box *box; /* as the caller gave it */
    int pipe;
    struct buffer text; /* that has not been shown */
};

/* The margin keeps a box from writing a line that looks like motte's own. */
static void show_lines(struct buffer *text, bool has_ended)
{
    while (buffer_length(text)) {
        struct span rest = buffer_span(text);
        size_t length = 0;

        while (length < rest.length && length < LINE_BYTES_MAX && rest.data[length] != '\n' &&
               rest.data[length] != '\r')
            length++;
        if (length == rest.length && !has_ended)
            return;
        if (length) {
            fputs("  | ", stderr);
            text_print(stderr, rest.data, length, "\t");
            fputc('\n', stderr);
        }
        buffer_take(text, length + (length < rest.length && length < LINE_BYTES_MAX));
    }
}

static void read_output(void *context)
{
    struct step_output *output = context;
    struct buffer *text = &output->text;
    ssize_t got = read(output->pipe, buffer_reserve(text, PIPE_BYTES), PIPE_BYTES);

    text->end += got > 0 ? (size_t)got : 0;
    if (!say_is_quiet())
        show_lines(text, false);
    else if (buffer_length(text) > KEPT_BYTES)
        buffer_take(text, buffer_length(text) - KEPT_BYTES);
}

static int add_mounts(void *context, struct mount_plan *mounts)
{
    const struct internal_box *box = ((struct step_output *)context)->box;

    return box->add_mounts ? box->add_mounts(box->context, mounts) : 0;
}

static int explain_failure(const struct builder *builder, const struct internal_result *result)
{
    if (*result->denied)
        return fail("the step was denied %s, and failed with status %d; add what it needs "
                    "with %s; `motte log %s` has its record",
                    result->denied, result->status, builder->allow_with, result->run_id);
    if (result->status == EXIT_TIMEOUT && builder->limits.wall_clock_s > 0)
        return fail("the step reached its time limit; `motte log %s` has its record",
                    result->run_id);
    return fail("the step failed with status %d; %s%s`motte log %s` has its record", result->status,
                result->failure, *result->failure ? "; " : "", result->run_id);
}

int step_box_run(struct builder *builder, struct internal_box box)
{
    const struct internal_box given = box;
    struct internal_result result;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0)
        return fail_errno("cannot make a pipe");

    AUTO_FD int reading = ends[0], writing = ends[1];
    struct step_output output = {&given, reading};
    fcntl(reading, F_SETPIPE_SZ, PIPE_BYTES); /* it is read only a few times a second */
    box.state = builder->state;
    box.withheld = &(struct withheld_secrets){builder->policy, &builder->texts};
    box.emulate = builder->emulate;
    box.output = box.output ?: writing;
    box.errors = writing;
    box.add_mounts = add_mounts;
    box.show_progress = read_output;
    box.context = &output;
    builder_show_title(builder);

    int ran = internal_box_run(&box, &result);
    read_output(&output);
    if (ran < 0 || result.status || !say_is_quiet())
        show_lines(&output.text, true);
    buffer_free(&output.text);
    if (ran < 0 || result.status)
        return ran < 0 ? -1 : explain_failure(builder, &result);
    if (*result.denied)
        say_problem("the step succeeded, but was denied %s; `motte log %s` has its record",
                    result.denied, result.run_id);
    return *result.denied ? STEP_WAS_DENIED : 0;
}
