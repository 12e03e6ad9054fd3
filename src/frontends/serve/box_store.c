#include "frontends/serve/box_store.h"

#include "frontends/serve/helpers.h"
#include "frontends/serve/server.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "state/box_snapshot.h"
#include "state/space.h"

#include <fcntl.h>

/* A request's text is a name. A reply's type is 0, or else its text is an error. */
enum {
    BOXES_LIST = 1,
    BOXES_INSPECT,
    BOXES_REQUEST,
    BOXES_NOTE_BOX,
    BOXES_NOTE_SNAPSHOT,
    BOXES_MEASURE,
};
enum { LIST_MAX = 1 << 30 };

/* The frontend's side */

/* `message` becomes the reply. `given` and `got` are -1 for no descriptor. */
static int ask_box_store(struct message *message, const char *name, int given, int *got)
{
    AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX] = {-1, -1, -1, -1};

    snprintf(message->text, sizeof message->text, "%s", registration_local_name(name).text);
    if (channel_send(server.box_store, message, &given, given >= 0) < 0 ||
        channel_receive(server.box_store, message, fds) <= 0)
        return fail_errno("cannot reach the store of boxes");
    *got = take_fd(fds);
    return message->type ? fail("%s", message->text) : 0;
}

json_t *box_store_list(void)
{
    int file;

    return ask_box_store(&(struct message){BOXES_LIST}, server.box_prefix, -1, &file) < 0
               ? NULL
               : json_from_file(file, LIST_MAX);
}

int box_store_inspect(const char *name, struct daemon_reply *status, int *follow)
{
    struct message message = {BOXES_INSPECT};

    if (ask_box_store(&message, name, -1, follow) < 0)
        return -1;
    message.type = DAEMON_READY;
    return daemon_read_reply(&message, status);
}

int box_store_request(const char *name, enum daemon_message type, int64_t ms,
                      enum on_expire on_expire)
{
    int connection;

    if (ask_box_store(&(struct message){BOXES_REQUEST, (int)type, (int)on_expire, (uint64_t)ms},
                      name, -1, &connection) < 0)
        return -1;
    return connection < 0 ? fail("the server has no descriptor left") : connection;
}

bool box_store_disk_is_full(void)
{
    struct message message = {BOXES_MEASURE};
    AUTO_FD int none = -1;

    return ask_box_store(&message, server.box_prefix, -1, &none) < 0 || message.value;
}

int box_store_write_note(const char *name, bool is_snapshot, const json_t *note)
{
    AUTO_FD int file = json_file(note), none = -1;

    return ask_box_store(&(struct message){is_snapshot ? BOXES_NOTE_SNAPSHOT : BOXES_NOTE_BOX},
                         name, file, &none);
}

/* The store's side */

/* A box whose note cannot be read must not pass for one that was left half made. */
static void add_note(json_t *notes, const char *name, int folder)
{
    json_t *note = NULL;

    if (folder >= 0 && box_note_read(folder, &note) < 0 && errno != ENOENT)
        say_problem("%s is left as it is: %s", name, error_text());
    else if (folder >= 0)
        json_object_set_new(notes, name, note ?: json_object());
}

static int list_notes(void)
{
    json_auto_t *list = json_pack("{s{} s{}}", "boxes", "snapshots");
    AUTO_STRV struct strv boxes = {0}, snapshots = {0};

    if (long_lived_box_list(&server.state, &boxes) < 0 ||
        box_snapshot_list(&server.state, &snapshots) < 0)
        return -1;
    STRV_FOREACH (name, &boxes) {
        AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;

        if (text_after(name, server.box_prefix))
            (void)long_lived_box_open(&server.state, name, &box);
        if (faccessat(box.fd, BOX_MOVING, F_OK, 0) < 0)
            add_note(json_object_get(list, "boxes"), registration_id_of(name), box.fd);
    }
    STRV_FOREACH (name, &snapshots) {
        AUTO_BOX_SNAPSHOT struct box_snapshot snapshot = BOX_SNAPSHOT_CLOSED;

        if (text_after(name, server.box_prefix))
            (void)box_snapshot_open(&server.state, name, &snapshot);
        add_note(json_object_get(list, "snapshots"), name, snapshot.fd);
    }
    return json_file(list);
}

static int send_to_daemon(const struct long_lived_box *box, const struct message *request)
{
    int connection = daemon_request(box, request);

    fcntl(connection, F_SETFL, O_NONBLOCK);
    return connection;
}

static int pass_request(const struct long_lived_box *box, const struct message *request)
{
    int type = request->value;

    if (type != DAEMON_STOP && (type < DAEMON_PAUSE || type > DAEMON_EXPIRE))
        return fail("the server may not ask that of a box");
    return send_to_daemon(box, &(struct message){type, request->extra, 0, request->id, "serve"});
}

static int serve_box(const struct message *request, const json_t *note, struct message *reply,
                     int *answer)
{
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;

    (void)long_lived_box_open(&server.state, request->text, &box);
    if (request->type == BOXES_NOTE_BOX)
        return box.fd < 0 ? -1 : box_note_write(box.fd, note);
    if (request->type == BOXES_REQUEST)
        return *answer = pass_request(&box, request);
    reply->extra = (int)box.state;
    reply->id = (uint64_t)json_integer_value(json_object_get(box.info, "expires_ms"));
    snprintf(reply->text, sizeof reply->text, "%s", json_word(box.info, "run"));
    if (box.state != BOX_IS_ABSENT && box.state != BOX_IS_SAVED)
        *answer = send_to_daemon(&box, &(struct message){DAEMON_FOLLOW});
    return 0;
}

static bool measure_disk(void)
{
    struct disk disk = space_measure(server.state.fd);

    return disk.free.bytes < 2 * disk.floor.bytes || disk.free.inodes < 2 * disk.floor.inodes;
}

static int serve_box_store(const struct message *request, int *given, struct message *reply,
                           int *answer)
{
    json_auto_t *note = *given < 0 ? NULL : json_from_file(take_fd(given), BOX_NOTE_MAX);
    AUTO_BOX_SNAPSHOT struct box_snapshot snapshot = BOX_SNAPSHOT_CLOSED;

    if (!text_after(request->text, server.box_prefix))
        return fail("that is not one of the server's boxes");
    if (request->type == BOXES_MEASURE)
        return reply->value = measure_disk();
    if (request->type == BOXES_LIST)
        return *answer = list_notes();
    if (request->type != BOXES_NOTE_SNAPSHOT)
        return serve_box(request, note, reply, answer);
    return box_snapshot_open(&server.state, request->text, &snapshot) < 0
               ? -1
               : box_note_write(snapshot.fd, note);
}

void box_store_main(int channel)
{
    AUTO_FD int held __attribute__((unused)) = registration_hold();

    helpers_answer_requests(channel, serve_box_store);
}
