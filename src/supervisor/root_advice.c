#include "supervisor/root_advice.h"

#include "lib/base/path.h"
#include "lib/base/text.h"

static const char *const managers[] = {"apt-get", "apt", "dpkg", "apk", "dnf", "microdnf", "yum"};

static const char *const changes[] = {
    "install", "reinstall", "update", "upgrade", "dist-upgrade", "full-upgrade", "build-dep",
    "remove",  "purge",     "add",    "del",     "-i",           "--install",    "--configure",
};

static bool is_among(const char *word, const char *const words[], size_t count)
{
    while (count && !text_is(word, words[count - 1]))
        count--;
    return count;
}

const char *root_advice_for(const struct policy *policy, bool is_tools)
{
    if (policy->root || is_tools)
        return NULL;
    return policy->image || policy->setup.dockerfile
               ? "to let the box use sudo and install packages, add --root"
               : "to let the box use sudo and install packages, add --root and --image IMAGE";
}

bool root_is_needed_by(const char *path, char *const argv[])
{
    if (!is_among(path_name(path), managers, COUNT(managers)))
        return text_is(path_name(path), "sudo");
    for (; *argv; argv++)
        if (is_among(*argv, changes, COUNT(changes)))
            return true;
    return false;
}

bool root_was_sought(const json_t *seen)
{
    for (size_t i = 0; i < COUNT(managers); i++)
        if (json_object_get(seen, managers[i]))
            return true;
    return false;
}
