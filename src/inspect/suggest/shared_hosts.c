#include "inspect/suggest/shared_hosts.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/net/host.h"

#include <fnmatch.h>

enum { LIST_BYTES_MAX = 16 << 20 };

/* What the list lacks, since it is about cookies; and the best known, for when there is no list. */
static const char *const shared_domains[] = {
    /* storage */
    "s3.amazonaws.com", "s3[.-]*.amazonaws.com", "storage.googleapis.com", "blob.core.windows.net",
    "web.core.windows.net", "r2.cloudflarestorage.com", "r2.dev", "digitaloceanspaces.com",
    "aliyuncs.com", "backblazeb2.com", "googleusercontent.com", "githubusercontent.com",
    /* code and pages */
    "execute-api.*.amazonaws.com", "on.aws", "cloudfront.net", "azurewebsites.net", "run.app",
    "appspot.com", "script.google.com", "workers.dev", "pages.dev", "github.io", "gitlab.io",
    "herokuapp.com", "netlify.app", "vercel.app",
    /* tunnels */
    "ngrok.app", "ngrok-free.app", "trycloudflare.com", "devtunnels.ms",
    /* services with a name for each customer */
    "atlassian.net", "sharepoint.com", "slack.com", "zendesk.com", "ingest.sentry.io",
    "substack.com", "wordpress.com"};

static bool read_list(const char *folder, struct strv *suffixes)
{
    AUTO_FREE char *path = path_join(folder, "publicsuffix/public_suffix_list.dat"), *text = NULL;
    AUTO_STRV struct strv lines = {0};

    if (*folder != '/' || read_file(AT_FDCWD, path, LIST_BYTES_MAX, &text, NULL) < 0)
        return false;
    strv_split(&lines, text, "\r\n");
    STRV_FOREACH (line, &lines)
        if (!text_after(line, "//"))
            strv_take(suffixes, xstrndup(line, strcspn(line, " \t")));
    return suffixes->count;
}

bool shared_hosts_read_list(struct strv *suffixes)
{
    const char *named = getenv("XDG_DATA_DIRS");
    AUTO_STRV struct strv folders = {0};

    strv_split(&folders, named && *named ? named : "/usr/local/share:/usr/share", ":");
    STRV_FOREACH (folder, &folders)
        if (read_list(folder, suffixes))
            return true;
    return false;
}

static bool is_public_top(const char *name)
{
    return !strchr(name, '.') &&
           fnmatch("@(corp|example|home|internal|invalid|lan|local|test)", name, FNM_EXTMATCH) != 0;
}

/* In the list, "*.a" makes a suffix of each name just beneath a, and "!b.a" takes one back. */
static bool is_suffix(const char *name, const struct strv *suffixes)
{
    AUTO_FREE char *starred = xformat("*%s", strchrnul(name, '.')), *spared = xformat("!%s", name);

    return strv_has(suffixes, name) || (strv_has(suffixes, starred) && !strv_has(suffixes, spared));
}

const char *shared_hosts_find(const char *wildcard, const struct strv *suffixes)
{
    const char *base = text_after(wildcard, "*.");

    if (!base || is_public_top(base) || is_suffix(base, suffixes))
        return base;
    for (size_t i = 0; i < COUNT(shared_domains); i++) {
        if (fnmatch(shared_domains[i], base, 0) == 0)
            return base;
        if (host_covers(wildcard, shared_domains[i]))
            return shared_domains[i];
    }
    STRV_FOREACH (suffix, suffixes)
        if (*suffix != '!' && host_covers(wildcard, suffix))
            return suffix;
    return NULL;
}
