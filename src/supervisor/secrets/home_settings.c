#include "supervisor/secrets/home_settings.h"

#include "dotfiles/dotfiles.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "supervisor/secrets/home_files.h"

void home_settings_merge(json_t *merges, const char *path)
{
    const char *name;
    json_t *merge;

    json_object_foreach (merges, name, merge) {
        AUTO_FD int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        struct home_files home = {fd, path};
        json_auto_t *before = NULL;
        int result = home_files_read(&home, name, &before);
        json_auto_t *after = json_deep_copy(before);

        if (result == 0)
            dotfiles_merge(after, merge);
        if (result < 0 || (!json_equal(before, after) && home_files_write(&home, name, after) < 0))
            say("the box's own ~/%s lacks the policy's settings: %s", name, error_text());
    }
}
