#include "inspect/selftest/subject.h"

#include "guest/probe/probe.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "record/reader.h"

#include <stdarg.h>

#define POLICY_FILE "policy.json"

enum { FILE_MAX = 16 << 20, ENDING_TIMEOUT_MS = 10000 };

/* Into a new string. */
#define FORMAT_INTO(text, format)                      \
    do {                                               \
        va_list arguments;                             \
        va_start(arguments, format);                   \
        if (vasprintf(&(text), format, arguments) < 0) \
            (text) = allocated(NULL);                  \
        va_end(arguments);                             \
    } while (0)

struct probe_answer answer_of(enum probe_reply reply, const char *format, ...)
{
    struct probe_answer answer = {reply};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(answer.text, sizeof answer.text, format, arguments);
    va_end(arguments);
    return answer;
}

static struct probe_answer silence_of(struct child *child)
{
    int status = child_wait(child, ENDING_TIMEOUT_MS);
    AUTO_FREE char *words = child_last_words(child);

    if (status == STILL_RUNNING)
        return answer_of(BROKEN, "no answer came");
    return status == EXIT_ERROR
               ? answer_of(BROKEN, "%s", words)
               : answer_of(BROKEN, "it ended with %d%s%s", status, *words ? ": " : "", words);
}

static struct probe_answer exchange(struct child *child, const char *step)
{
    static const char *const replies[] = {[YES] = "yes ", [NO] = "no ", [ABSENT] = "absent "};

    dprintf(child->input, "%s\n", step);

    AUTO_FREE char *line = child_line(child, TIMEOUT_MS);
    if (!line)
        return silence_of(child);
    for (enum probe_reply reply = YES; reply < COUNT(replies); reply++)
        if (text_after(line, replies[reply]))
            return answer_of(reply, "%s", text_after(line, replies[reply]));
    return answer_of(BROKEN, "the probe said '%s'", line);
}

static int start_box(const struct lab *lab, enum box_setting setting, struct child *child)
{
    enum boundary_kind boundary = setting == CALLEE ? BOUNDARY_CONTAINER : lab->boundary;
    json_auto_t *policy = json_pack("{so}", "sandbox", setting_policy(lab, setting));
    AUTO_STRV struct strv argv = {0};

    if (json_write_at(lab->dir, POLICY_FILE, policy) < 0)
        return -1;
    strv_add(&argv, lab->motte);
    strv_split(&argv, lab->emulate ? "run -q --emulate" : "run -q", " ");
    if (traits_of(boundary)->has_resolver)
        strv_add(&argv, "--env=" PROBE_MAY_RESOLVE "=1");
    strv_take(&argv, xformat("--policy=%s/" POLICY_FILE, lab->top));
    strv_add(&argv, lab_probe(lab, boundary));
    return lab_start(lab, child,
                     (struct child_spec){argv.items, .lacks_seccomp = setting == CRIPPLED});
}

/* Boxes start one at a time, so its run is the one that is new. */
static void find_run(const struct lab *lab, const struct strv *earlier, struct subject *subject)
{
    AUTO_STRV struct strv runs = {0};

    list_dir(lab->dir, LAB_STATE "/runs", &runs);
    STRV_FOREACH (run, &runs)
        if (!strv_has(earlier, run))
            snprintf(subject->run, sizeof subject->run, "%s", run);
}

static struct probe_answer start(const struct lab *lab, enum box_setting setting,
                                 struct subject *subject)
{
    AUTO_FREE char *refusal = xformat("boundary %s", boundary_name(lab->boundary));
    AUTO_STRV struct strv earlier = {0};
    struct child *child = &subject->child;

    list_dir(lab->dir, LAB_STATE "/runs", &earlier);
    if ((setting == UNBOXED
             ? lab_start(lab, child, (struct child_spec){(char *[]){lab->probe, NULL}})
             : start_box(lab, setting, child)) < 0)
        return answer_of(BROKEN, "%s", error_text());

    struct probe_answer greeting = exchange(child, "echo\thello");
    const char *reason = strstr(greeting.text, refusal);

    find_run(lab, &earlier, subject);
    if (greeting.reply == YES)
        *greeting.text = '\0';
    if (child->status == EXIT_ERROR && reason && !*subject->run)
        return answer_of(REFUSED, "%s", text_after(reason + strlen(refusal), ": ") ?: reason);
    return greeting;
}

struct probe_answer subject_greet(struct bench *bench, enum box_setting setting)
{
    struct subject *subject = &bench->subjects[setting];

    if (!subject->was_tried && !children_interrupted())
        subject->greeting = start(&bench->lab, setting, subject);
    subject->was_tried = true;
    return subject->greeting;
}

struct probe_answer subject_ask(struct bench *bench, enum box_setting setting, const char *format,
                                ...)
{
    struct subject *subject = &bench->subjects[setting];
    AUTO_FREE char *step = NULL;

    FORMAT_INTO(step, format);
    if (subject_greet(bench, setting).reply != YES)
        return subject->greeting;

    struct probe_answer answer = exchange(&subject->child, step);
    if (answer.reply == BROKEN)
        subject->greeting = answer; /* a late answer must not be taken for the next one */
    return answer;
}

int subject_finish(struct bench *bench, enum box_setting setting)
{
    struct child *child = &bench->subjects[setting].child;

    if (!child->pid)
        return EXIT_ERROR;
    fd_close(&child->input);
    return child_wait(child, TIMEOUT_MS);
}

void subject_forget(struct bench *bench, enum box_setting setting)
{
    subject_finish(bench, setting);
    child_close(&bench->subjects[setting].child);
    bench->subjects[setting] = (struct subject){0};
}

char *subject_file(const struct bench *bench, enum box_setting setting, const char *name)
{
    AUTO_FREE char *path = xformat(LAB_STATE "/runs/%s/%s", bench->subjects[setting].run, name);
    char *text;

    return read_file(bench->lab.dir, path, FILE_MAX, &text, NULL) < 0 ? xstrdup("") : text;
}

json_t *subject_events(const struct bench *bench, enum box_setting setting)
{
    AUTO_FREE char *record = subject_file(bench, setting, RECORD_FILE);
    AUTO_STRV struct strv lines = {0};
    json_t *events = json_array();

    strv_split(&lines, record, "\n");
    STRV_FOREACH (line, &lines)
        json_array_append_new(events, json_loads(line, 0, NULL));
    return events;
}

struct probe_answer ask_motte(struct bench *bench, const char *format, ...)
{
    SCOPED(child_close) struct child child = {0};
    AUTO_STRV struct strv argv = {0};
    AUTO_FREE char *words = NULL;

    FORMAT_INTO(words, format);
    strv_add(&argv, bench->lab.motte);
    strv_split(&argv, words, "\t");
    if (lab_start(&bench->lab, &child, (struct child_spec){argv.items}) < 0)
        return answer_of(BROKEN, "%s", error_text());

    int status = child_wait(&child, TIMEOUT_MS);
    AUTO_FREE char *said = child_last_words(&child);
    return answer_of(status == 0 ? YES : status == 1 ? NO : BROKEN, "%s", said);
}
