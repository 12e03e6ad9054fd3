#include "frontends/browser/download.h"

#include "client/call_run.h"
#include "frontends/browser/chromium.h"
#include "frontends/browser/download_copy.h"
#include "frontends/browser/frontend.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#define SAVED "/tmp/downloads"

enum { UNDER_WAY_MAX = 1024 };

static json_t *under_way; /* by id: `name` and `url` */
static json_t *finished;  /* by id: the path of each of the latest */
static json_t *names;     /* for each that was given out, the next number to try with it */

void downloads_configure(void)
{
    chromium_ask(NULL, "Browser.setDownloadBehavior",
                 json_pack("{ss ss sb}", "behavior", "allowAndName", "downloadPath", SAVED,
                           "eventsEnabled", true));
}

/* A page's own command has no way to name files by their ids, so the frontend's setting stands. */
void downloads_rewrite(json_t *command, char **folder)
{
    json_t *params = json_object_get(command, "params");

    if (text_is(json_word(command, "method"), "Page.setDownloadBehavior"))
        json_object_update_new(command, json_pack("{ss s{}}", "method", "Page.enable", "params"));
    else if (text_is(json_word(command, "method"), "Browser.setDownloadBehavior") &&
             !text_is(json_word(params, "behavior"), "deny")) {
        const char *path = json_word(params, "downloadPath");

        free(*folder);
        *folder = download_copy_is_folder(path) ? xstrdup(path) : NULL;
        json_object_update_new(
            params, json_pack("{ss ss}", "behavior", "allowAndName", "downloadPath", SAVED));
    }
}

static char *choose_name(const char *suggested)
{
    AUTO_FREE char *plain = download_name(suggested, 0);

    names = names ?: json_object();
    for (json_int_t number = json_integer_value(json_object_get(names, plain));; number++) {
        AUTO_FREE char *name = download_name(suggested, (unsigned)number);

        if (json_object_get(names, name))
            continue;
        json_object_set_new(names, name, json_integer(1));
        json_object_set_new(names, plain, json_integer(number + 1));
        return take(&name);
    }
}

/* The download is recorded afterwards, with the outcome of this. */
static int move(const char *id, const char *path)
{
    AUTO_FREE char *from = path_join(SAVED, id), *to = path_join(frontend.workspace, path);
    struct call_spec spec = {(char *[]){(char[]){"move"}, from, to, NULL}, .is_file_op = true};
    AUTO_CALL struct call call;

    call_open(&call, &frontend.client, "download", NULL);
    return call_begin(&call, NULL, &spec) < 0 ? -1 : call_run_file_op(&call, -1, -1);
}

static void finish(const char *id, const json_t *download, bool is_whole)
{
    AUTO_FREE char *name = is_whole ? choose_name(json_word(download, "name")) : NULL;
    AUTO_FREE char *path = name ? path_join("downloads", name) : NULL;
    const char *error = !path ? "it was cancelled" : move(id, path) < 0 ? error_text() : NULL;

    finished = finished ?: json_object();
    if (json_object_size(finished) == UNDER_WAY_MAX)
        json_object_del(finished, json_object_iter_key(json_object_iter(finished)));
    if (!error)
        json_object_set_new(finished, id, json_bytes(path));
    frontend_record("download",
                    json_pack("{so so* so*}", "url", devtools_excerpt(json_word(download, "url")),
                              "path", path ? json_bytes(path) : NULL, "error",
                              error ? json_bytes(error) : NULL),
                    NULL, 0);
}

/* The connector does nothing else while its pipe is open, so the call is begun first. */
static int copy_to_host(const char *path, const char *to)
{
    AUTO_FREE char *from = path_join(frontend.workspace, path);
    struct call_spec spec = {(char *[]){(char[]){"read"}, from, NULL}, .is_file_op = true};
    AUTO_CALL struct call call;

    call_open(&call, &frontend.client, "save", NULL);
    if (call_begin(&call, NULL, &spec) < 0)
        return -1;

    int pipe = connector_open(&frontend.client, FRONTEND_COPY, to, NULL);
    if (pipe < 0)
        return -1;

    int result = call_run_file_op(&call, -1, pipe);
    close(pipe);
    return connector_ask(&frontend.client, FRONTEND_COPIED, result == 0, "", NULL) ?: result;
}

/* An agent in a box of its own has a folder that the host lacks, which is nothing to record. */
static void save(const char *id, const char *folder)
{
    AUTO_FREE char *path = json_to_bytes(json_object_get(finished, id));
    AUTO_FREE char *to = path_join(folder, id);
    int result = path ? copy_to_host(path, to) : 0;

    if (path && (result == 0 || errno != ENOENT))
        frontend_record("save",
                        json_pack("{so so so*}", "path", json_bytes(path), "host_path",
                                  json_bytes(to), "error",
                                  result < 0 ? json_bytes(error_text()) : NULL),
                        NULL, 0);
}

void downloads_on_event(const json_t *event, const char *folder)
{
    const char *method = json_word(event, "method");
    const json_t *params = json_object_get(event, "params");
    const char *state = json_word(params, "state");
    struct devtools_id id = devtools_id_of(params, "guid");

    under_way = under_way ?: json_object();
    if (text_is(method, "Browser.downloadWillBegin") && *id.text &&
        json_object_size(under_way) < UNDER_WAY_MAX)
        json_object_set_new(under_way, id.text,
                            json_pack("{so so}", "name",
                                      devtools_excerpt(json_word(params, "suggestedFilename")),
                                      "url", devtools_excerpt(json_word(params, "url"))));
    if (!text_is(method, "Browser.downloadProgress") || text_is(state, "inProgress"))
        return;
    if (json_object_get(under_way, id.text))
        finish(id.text, json_object_get(under_way, id.text), text_is(state, "completed"));
    json_object_del(under_way, id.text);
    if (folder)
        save(id.text, folder);
}
