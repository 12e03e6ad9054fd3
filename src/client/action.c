#include "client/action.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "state/control.h"

#include <sys/param.h>

void action_open(struct action *action, const struct client *client, const char *verb)
{
    *action = (struct action){client, .verb = verb, .via = client->via, .request = "act"};
    snprintf(action->id, sizeof action->id, "%08x%04x", arc4random(), arc4random() & UINT16_MAX);
}

static struct action_file *find_file(struct action *action, const char *name)
{
    for (size_t i = 0; i < action->file_count; i++)
        if (text_is(action->files[i].name, name))
            return &action->files[i];

    AUTO_FREE char *whole = xformat("%s.%s", action->id, name);
    struct action_file file = {name};
    struct arriving_public key;
    errno = E2BIG;

    int fd = action->file_count < ACTION_FILES_MAX
                 ? client_open_arriving(action->client, whole, &key)
                 : -1;
    if (fd < 0 || arriving_start(fd, &key, &file.out) < 0)
        return NULL;
    action->files[action->file_count] = file;
    return &action->files[action->file_count++];
}

int action_add(struct action *action, const char *name, const void *bytes, size_t length)
{
    struct action_file *file = find_file(action, name);
    size_t taken = file ? MIN(length, ACTION_FILE_BYTES_MAX - file->out.size) : 0;

    if (!file && errno == ENOENT)
        return fail("run %s is not running", action->client->run.id);
    if (!file || arriving_write(&file->out, bytes, taken) < 0)
        return fail_errno("cannot keep the %s with the record", name);
    file->omitted += length - taken;
    return 0;
}

static int send_request(const struct action *action, json_t *request)
{
    int connection = client_connect(action->client, SOCKET_SUPERVISOR);

    return control_send(connection, action->client->run.id, request);
}

int action_send(struct action *action, json_t *fields)
{
    json_t *files = json_object();
    json_t *all =
        json_pack("{ss ss ss}", "action", action->verb, "via", action->via, "id", action->id);

    json_object_update_missing_new(all, fields);
    for (size_t i = 0; i < action->file_count; i++)
        json_object_set_new(files, action->files[i].name,
                            json_integer((json_int_t)action->files[i].omitted));
    action_close(action);
    return send_request(
        action, json_pack("{ss so so}", "do", action->request, "fields", all, "files", files));
}

int action_await(const struct action *action, int connection)
{
    json_auto_t *answer = control_await(connection, action->client->run.id);

    return answer ? json_is_true(json_object_get(answer, "standing")) : -1;
}

int action_record(struct action *action, json_t *fields)
{
    int connection = action_send(action, fields);

    return connection < 0 ? -1 : action_await(action, connection);
}

int action_ask(const struct action *action, const char *what, char *const details[])
{
    return send_request(action, json_pack("{ss s{ss ss so so}}", "do", "ask", "question", "cause",
                                          "confirm", "action", action->verb, "what",
                                          json_bytes(what), "details", json_bytes_list(details)));
}

void action_close(struct action *action)
{
    while (action->file_count)
        fd_close(&action->files[--action->file_count].out.fd);
}
