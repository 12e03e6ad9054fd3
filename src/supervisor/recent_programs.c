#include "supervisor/recent_programs.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

enum { NAME_BYTES_MAX = 255 };

/* These often start beside a client, as in a pipeline, and speak no TLS themselves. */
static bool is_bystander(const char *name)
{
    static const char *const names[] = {
        "sh",    "bash", "dash", "zsh",  "env",   "sudo",      "timeout", "time", "nice", "nohup",
        "xargs", "cat",  "tee",  "head", "tail",  "grep",      "egrep",   "rg",   "sed",  "awk",
        "cut",   "tr",   "sort", "uniq", "wc",    "jq",        "less",    "more", "tar",  "gzip",
        "xz",    "zstd", "dd",   "true", "sleep", "sha256sum", "base64",
    };

    for (size_t i = 0; i < COUNT(names); i++)
        if (text_is(name, names[i]))
            return true;
    /* A program that starts /proc/self/exe, as Chromium does, is better known by its first name. */
    return text_is(name, "exe") || text_after(name, "motte");
}

void recent_programs_check(struct recent_programs *programs)
{
    for (size_t i = programs->count; i-- > 0;) {
        struct recent_program *program = &programs->items[i];

        if (program->gone_ns)
            continue;
        if (!program->pid || kill(program->pid, 0) == 0 || errno != ESRCH)
            return;
        program->gone_ns = clock_ns();
    }
}

/* One that has ended goes first, so that an agent outlasts the programs that it starts. */
static void drop_one(struct recent_programs *programs)
{
    size_t i = 0;

    while (i < programs->count && !programs->items[i].gone_ns)
        i++;
    i %= programs->count;
    free(programs->items[i].name);
    memmove(programs->items + i, programs->items + i + 1,
            (--programs->count - i) * sizeof *programs->items);
}

/* A name is never cut, since part of a secret in it would not be redacted. */
void recent_programs_add(struct recent_programs *programs, const char *called, pid_t pid)
{
    const char *name = path_name(called);

    recent_programs_check(programs);
    if (!*name || strlen(name) > NAME_BYTES_MAX || is_bystander(name))
        return;
    if (programs->count == COUNT(programs->items))
        drop_one(programs);
    programs->items[programs->count++] = (struct recent_program){xstrdup(name), pid, clock_ns()};
}

const struct recent_program *recent_programs_at(const struct recent_programs *programs,
                                                int64_t time_ns)
{
    for (size_t i = programs->count; i-- > 0;) {
        const struct recent_program *program = &programs->items[i];

        if (program->since_ns <= time_ns && (!program->gone_ns || program->gone_ns >= time_ns))
            return program;
    }
    return NULL;
}

void recent_programs_free(struct recent_programs *programs)
{
    while (programs->count)
        free(programs->items[--programs->count].name);
}
