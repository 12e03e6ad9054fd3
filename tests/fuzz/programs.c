/* A shell script that a box runs, or the headers of a program that it starts. */
#include "fuzz.h"
#include "supervisor/programs_seen.h"
#include "workspace/git/installation.h"

FUZZ(input)
{
    if (choice(&input) % 2) {
        AUTO_FD int fd = memory_file(input.data, input.length);
        AUTO_STRV struct strv files = {0};

        list_libraries(fd_path(fd).text, &files);
        STRV_FOREACH (file, &files)
            assert(*file == '/');
        return;
    }

    AUTO_FREE char *path = cut_line(&input), *script = xstrndup(input.data, input.length);
    json_auto_t *seen = NULL;
    programs_seen_add(&seen, path, NULL);
    programs_seen_add(&seen, path, (char *[]){(char[]){"sh"}, (char[]){"-c"}, script, NULL});
    assert(json_object_size(seen) <= PROGRAMS_SEEN_MAX && !json_object_get(seen, ""));
}
