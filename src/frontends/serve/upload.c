/*
 * Uploads: a form with any number of files, or one file as the whole body; either may be gzipped.
 * The body is read only as fast as the box takes it.
 */
#include "frontends/serve/file_call.h"
#include "frontends/serve/file_description.h"
#include "frontends/serve/handlers.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/server.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/http/multipart.h"

#include <zlib.h>

enum { INFLATE_BYTES = 64 << 10, GZIP_ONLY = 16, FILES_MAX = 10000, STEPS_A_TURN = 32 };

struct upload {
    struct file_call file; /* for the file that is being written */
    char *path;            /* from the query */
    char *metadata;        /* for each file */
    bool is_form, is_zipped, is_unzipped;
    struct multipart form;
    z_stream zipped;
    struct buffer body; /* not yet taken apart */
    struct span piece;  /* of that, not yet taken by the box */
    bool file_ends;
    size_t file_count;
    struct buffer written; /* the answer so far */
};

static void drop_upload(struct peer *peer)
{
    struct upload *upload = peer->request.job;

    file_call_close(&upload->file);
    multipart_close(&upload->form);
    if (upload->is_zipped)
        inflateEnd(&upload->zipped);
    buffer_free(&upload->body);
    buffer_free(&upload->written);
    free(upload->path);
    free(upload->metadata);
    free(upload);
}

static int note_written(struct file_call *file, const struct entry *entry)
{
    struct upload *upload = (struct upload *)file;
    json_auto_t *listing =
        json_pack("{so ss so so*}", "name", json_bytes(path_name(entry->path)), "type", "file",
                  "path", json_bytes(entry->path), "metadata", file_describe_metadata(entry));
    AUTO_FREE char *text = allocated(json_dumps(listing, JSON_COMPACT));

    if (upload->file_count == FILES_MAX || buffers_held() > server.buffered_max)
        return refuse(file->peer, TOO_LARGE, "write fewer files in one request; %d at most",
                      FILES_MAX);
    buffer_add_text(&upload->written, upload->file_count++ ? "," : "", text);
    return 0;
}

/* The bytes that zlib has not used stay where they are, since no more are read until it has. */
static int unzip(struct upload *upload, struct peer *peer)
{
    z_stream *zipped = &upload->zipped;
    struct span piece;

    if (!zipped->avail_in && zipped->avail_out) {
        if (peer_read_body(peer, &piece) < 0)
            return -1;
        if (!piece.length && peer->http.complete)
            return upload->is_unzipped ? FINISHED : fail("the gzipped body is truncated");
        if (!piece.length)
            return STALLED;
        buffer_add(&peer->request.body, piece.data, piece.length);
        piece = buffer_take(&peer->request.body, piece.length);
        zipped->next_in = (Bytef *)piece.data;
        zipped->avail_in = (uInt)piece.length;
    }
    if (upload->is_unzipped && zipped->avail_in)
        upload->is_unzipped = inflateReset(zipped) != Z_OK; /* gzip may have several members */
    zipped->next_out = (Bytef *)buffer_reserve(&upload->body, INFLATE_BYTES);
    zipped->avail_out = INFLATE_BYTES;

    int result = inflate(zipped, Z_NO_FLUSH);
    upload->body.end += INFLATE_BYTES - zipped->avail_out;
    upload->is_unzipped = result == Z_STREAM_END;
    return result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR
               ? MOVED
               : fail("the body is not valid gzip");
}

/* Like all the steps here, it returns a progress, or fails. */
static int read_more(struct upload *upload, struct peer *peer)
{
    struct span piece;

    if (upload->is_zipped)
        return unzip(upload, peer);
    if (peer_read_body(peer, &piece) < 0)
        return -1;
    buffer_add(&upload->body, piece.data, piece.length);
    return piece.length ? MOVED : peer->http.complete ? FINISHED : STALLED;
}

static int begin_file(struct upload *upload, const char *path)
{
    if (!path || !*path)
        return fail("a file needs a path, in the query or as its filename");
    upload->file_ends = false;
    return file_call_start(&upload->file, "write", path, upload->metadata) < 0 ? -1 : MOVED;
}

static int read_form(struct upload *upload, struct peer *peer)
{
    struct span piece;
    int progress;

    switch (multipart_next(&upload->form, &upload->body, &piece)) {
    case MULTIPART_PART:
        if (upload->path && upload->file_count)
            return fail("the query has one path, and the form has several files");
        return begin_file(upload, upload->path ?: upload->form.filename);
    case MULTIPART_DATA:
        upload->piece = piece;
        return MOVED;
    case MULTIPART_PART_END:
        upload->file_ends = true;
        return MOVED;
    case MULTIPART_END:
        upload->body.end = upload->body.start + 2; /* what follows the last two dashes is nothing */
        return read_more(upload, peer);
    case MULTIPART_WANTS_MORE:
        progress = read_more(upload, peer);
        return progress == FINISHED ? fail("the form is truncated") : progress;
    default:
        return -1;
    }
}

static int read_plain(struct upload *upload, struct peer *peer)
{
    if (upload->file.box.call.phase == CALL_CLOSED)
        return upload->file_ends ? FINISHED : begin_file(upload, upload->path);

    int progress = read_more(upload, peer);
    upload->piece = buffer_take(&upload->body, SIZE_MAX);
    upload->file_ends = progress == FINISHED;
    return upload->file_ends ? MOVED : progress;
}

static int write_piece(struct upload *upload, struct peer *peer)
{
    struct sandbox_call *box = &upload->file.box;
    struct span *piece = &upload->piece;

    if (box->call.phase != CALL_RUNNING || !box->call.streams.started)
        return STALLED;

    size_t taken = piece->length ? call_write(&box->call, piece->data, piece->length) : 0;
    if (taken && sandbox_call_keep(box, "content", piece->data, taken) < 0)
        return refuse_as(peer, sandbox_call_fault(box));
    *piece = (struct span){piece->data + taken, piece->length - taken};
    if (upload->file_ends)
        call_end_input(&box->call);
    call_flush(&box->call);
    return taken ? MOVED : STALLED;
}

static int advance(struct upload *upload, struct peer *peer)
{
    if (upload->file.box.call.phase != CALL_CLOSED) {
        int result = file_call_step(&upload->file);

        if (result > 0 && !upload->file_ends)
            return refuse(peer, BROKEN, "the box did not accept the whole file");
        if (result > 0)
            file_call_close(&upload->file);
        if (result)
            return result < 0 ? -1 : MOVED;
        if (upload->piece.length || upload->file_ends)
            return write_piece(upload, peer);
    }
    return upload->is_form ? read_form(upload, peer) : read_plain(upload, peer);
}

static int upload_on(struct peer *peer)
{
    struct upload *upload = peer->request.job;

    for (int i = 0; i < STEPS_A_TURN; i++) {
        int progress = advance(upload, peer);

        if (progress == FINISHED) {
            buffer_add_text(&upload->written, "]");
            return reply_bytes(peer, OK, "application/json", buffer_span(&upload->written));
        }
        if (progress != MOVED)
            return progress < 0 ? -1 : 0;
    }
    loop_wake(&peer->task);
    return 0;
}

int files_upload(struct peer *peer)
{
    const char *type = peer_field(peer, "Content-Type");
    const char *coding = peer_field(peer, "Content-Encoding");
    struct upload *upload = xalloc(sizeof *upload);

    *upload = (struct upload){{.peer = peer, .take_entry = note_written},
                              .is_form = strcasestr(type, MULTIPART_TYPE) == type,
                              .zipped.avail_out = INFLATE_BYTES};
    buffer_add_text(&upload->written, "[");
    peer->request.job = upload;
    peer->request.step = upload_on;
    peer->request.drop = drop_upload;
    if (*coding && !field_is(coding, "identity") && !field_is(coding, "gzip"))
        return refuse(peer, WRONG_TYPE, "the only supported Content-Encoding is gzip");
    upload->is_zipped = field_is(coding, "gzip");
    if (upload->is_zipped && inflateInit2(&upload->zipped, MAX_WBITS + GZIP_ONLY) != Z_OK)
        return refuse(peer, BROKEN, "cannot unzip the body");
    if (file_call_query(peer, &upload->path) < 0 ||
        !(upload->metadata = file_metadata_of(&peer->http)))
        return -1;
    return upload->is_form ? multipart_open(&upload->form, type, &upload->body) : 0;
}
