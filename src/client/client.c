#include "client/client.h"

#include "boundary/boundary.h"
#include "boundary/vm/vm.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "record/denials.h"
#include "record/reader.h"
#include "supervisor/recover.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/wait.h>

int visit_open(struct visit *visit, const char *name)
{
    if (state_open(&visit->state) < 0 || long_lived_box_open(&visit->state, name, &visit->box) < 0)
        return -1;
    return run_open(&visit->state, json_word(visit->box.info, "run"), &visit->run);
}

int visit_begin(struct visit *visit, const char *verb, json_t *fields)
{
    const struct boundary *boundary = boundary_named(json_word(visit->box.info, "boundary"));
    struct stat record = {0};

    if (boundary && boundary->caps.runs == RUNS_DISK) {
        json_decref(fields);
        return vm_refuse_commands();
    }
    fstatat(visit->run.fd, RECORD_FILE, &record, 0);
    visit->record_size = record.st_size;
    action_open(&visit->action, &visit->run, verb, "command");

    int line = action_tell(&visit->action, fields) < 0 ? -1 : long_lived_box_connect(&visit->run);
    if (line < 0 && errno == ESRCH)
        return fail("box '%s' is ending, or being reset", visit->box.name);
    return line;
}

struct file_op_output {
    struct client client;
    int from, to;
    char input[FRAME_BODY_MAX], words[ERROR_MAX / 2];
    size_t start, end;
};

static void feed(struct file_op_output *errand, bool is_readable)
{
    if (is_readable) {
        ssize_t got = read(errand->from, errand->input, sizeof errand->input);

        errand->start = 0;
        errand->end = got > 0 ? (size_t)got : 0;
        if (got <= 0) {
            client_end_input(&errand->client);
            errand->from = -1;
        }
    }
    errand->start +=
        client_write(&errand->client, errand->input + errand->start, errand->end - errand->start);
}

/* Returns 1 at its end. */
static int read_file_op(struct file_op_output *errand, const struct news *news)
{
    size_t said = strlen(errand->words);

    if (news->kind == NEWS_OUTPUT && news->value == STDERR_FILENO)
        memcpy(errand->words + said, news->bytes,
               MIN(news->length, sizeof errand->words - 1 - said));
    else if (news->kind == NEWS_OUTPUT && write_all(errand->to, news->bytes, news->length) < 0)
        return fail_errno("cannot take the copy");
    if (news->kind != NEWS_EXITED)
        return news->kind > NEWS_EXITED ? -1 : 0;

    AUTO_STRV struct strv lines = {0};
    strv_split(&lines, errand->words, "\n");
    for (size_t i = 0; i + !!news->value < lines.count; i++)
        say_problem("in the box: %s",
                    lines.items[i] + (text_after(lines.items[i], "motte: ") ? 7 : 0));
    if (news->value)
        return fail("in the box: %s", lines.count ? lines.items[lines.count - 1] : "it was killed");
    return 1;
}

int visit_file_op(int line, char *const argv[], int from, int to)
{
    struct file_op_output errand = {.from = from, .to = to};
    struct client *client = &errand.client;
    int result = 0;

    signal(SIGPIPE, SIG_IGN);
    client_open(client, line, &(struct client_order){argv, .is_file_op = true});
    while (result == 0) {
        bool has_room = client->started && errand.start == errand.end;
        struct pollfd waits[] = {{line, client_flush(client) ? POLLIN | POLLOUT : POLLIN},
                                 {has_room ? errand.from : -1, POLLIN}};

        poll(waits, COUNT(waits), -1);
        for (struct news news; result == 0 && client_next(client, &news); client_flush(client))
            result = read_file_op(&errand, &news);
        feed(&errand, waits[1].revents);
    }
    client_close(client);
    return result < 0 ? -1 : 0;
}

int visit_explain_cut(struct visit *visit)
{
    const char *name = visit->box.name;
    AUTO_FD int line = long_lived_box_connect(&visit->run);

    (void)fail("the call was cut off: its process in box '%s' was killed", name);
    if (line >= 0)
        return EXIT_ERROR;
    flock(visit->run.fd, LOCK_EX); /* until the run is complete */
    run_recover(&visit->state, &visit->run);
    flock(visit->run.fd, LOCK_UN);

    const char *limit = json_word(visit->run.end, "limit");
    json_int_t status = json_integer_value(json_object_get(visit->run.end, "status"));
    if (status == EXIT_TIMEOUT)
        (void)fail("box '%s' has reached its deadline", name);
    else if (status && *limit)
        (void)fail("box '%s' has ended at its %s limit", name, limit);
    else
        (void)fail("box '%s' was stopped or reset, or its resident was killed", name);
    return status && *limit ? (int)status : EXIT_ERROR;
}

static void say_denied(const struct visit *visit)
{
    SCOPED(denials_free) struct denials denials = {0};
    AUTO_READER struct record_reader reader = {0};

    if (reader_open(visit->run.fd, &reader) < 0 ||
        fseeko(reader.file, visit->record_size, SEEK_SET) < 0)
        return;
    while (reader_next(&reader) > 0)
        if (text_is(json_word(reader.event, "type"), "limit"))
            say("the box hit its %s limit", json_word(reader.event, "limit"));
        else if (text_is(json_word(reader.event, "source"), "gateway"))
            denials_add(&denials, json_word(reader.event, "type"), reader.event);
    denials_say(&denials, visit->box.name);
}

void visit_end(struct visit *visit, int status)
{
    action_tell(&visit->action, json_pack("{si}", "status", status));
    if (status)
        say_denied(visit);
}

void visit_close(struct visit *visit)
{
    action_close(&visit->action);
    run_close(&visit->run);
    long_lived_box_close(&visit->box);
    state_close(&visit->state);
}
