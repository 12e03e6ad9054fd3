#include "workspace/git/objects.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"

#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <sys/mman.h>

/* Fewer objects than LOOSE_MAX are not kept as a pack, as in git's own fetch. */
enum { SHA1_HEX = 40, SHA256_HEX = 64, LOOSE_MAX = 100, TEXT_MAX = 32 << 20 };

bool git_is_id(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");

    return !text[length] && (length == SHA1_HEX || length == SHA256_HEX);
}

int git_resolve(const struct git *git, const struct strv *names, struct strv *answers)
{
    AUTO_STRV struct strv lines = {0};
    struct git_call call = {WORDS("cat-file", "--batch-check=+%(objectname) %(objecttype)"), names,
                            &lines};

    if (names->count && git_run(git, &call) < 0)
        return -1;
    if (lines.count != names->count)
        return fail("git cat-file did not answer for each name");
    STRV_FOREACH (line, &lines)
        strv_add(answers, text_after(line, "+") ?: "");
    return 0;
}

bool git_reaches(const struct git *git, const char *tip, const char *ancestor)
{
    struct git_call call = {WORDS("merge-base", "--is-ancestor", ancestor, tip)};

    return tip && ancestor && (text_is(tip, ancestor) || git_run(git, &call) == 0);
}

void git_range(const struct strv *wanted, const struct strv *known, struct strv *range)
{
    STRV_FOREACH (id, wanted)
        strv_add(range, id);
    STRV_FOREACH (id, known)
        strv_take(range, xformat("^%s", id));
}

/* A tip that is known but missing only excludes less. One that is wanted must be there. */
static int check_complete(const struct git *git, const struct strv *range)
{
    AUTO_STRV struct strv wanted = {0}, found = {0};
    struct git_call walk = {
        WORDS("rev-list", "--objects", "--quiet", "--ignore-missing", "--stdin"), range};

    STRV_FOREACH (id, range)
        if (*id != '^')
            strv_add(&wanted, id);
    if (git_resolve(git, &wanted, &found) < 0)
        return -1;
    for (size_t i = 0; i < wanted.count && i < found.count; i++)
        if (!*found.items[i])
            return fail("the git object %s is missing", wanted.items[i]);
    return git_run(git, &walk);
}

static int send_pack(const struct git *from, const struct git *to, const struct strv *objects,
                     bool is_untrusted)
{
    struct git_call sending = {WORDS("pack-objects", "-q", "--stdout", "--delta-base-offset"),
                               objects};
    /* Many old histories have that one flaw, of which `git fsck` only warns. */
    const char *const *checking =
        WORDS("index-pack", "--stdin", "--strict=zeroPaddedFilemode=ignore");
    const char *const *keeping = WORDS("index-pack", "--stdin");
    const char *const *unpacking = WORDS("unpack-objects", "-q");
    struct helper sender;

    if (git_start(from, &sending, &sender) < 0)
        return -1;

    const char *const *words = is_untrusted                 ? checking
                               : objects->count < LOOSE_MAX ? unpacking
                                                            : keeping;
    int received = git_run(to, &(struct git_call){words, .input_fd = sender.output});
    AUTO_FREE char *why = xstrdup(error_text());
    int sent = git_finish(&sending, &sender);
    return received < 0 ? fail("%s", why) : sent;
}

int git_transfer(const struct git *from, const struct git *to, const struct strv *range,
                 bool is_untrusted)
{
    AUTO_STRV struct strv objects = {0};
    struct git_call listing = {WORDS("rev-list", "--objects", "--ignore-missing", "--stdin"), range,
                               &objects};

    if (!range->count || *range->items[0] == '^')
        return 0;
    if (git_run(from, &listing) < 0 ||
        (objects.count && send_pack(from, to, &objects, is_untrusted) < 0))
        return -1;
    return check_complete(to, range);
}

int git_object_read(const struct git *git, const char *type, const char *id, char **text)
{
    AUTO_STRV struct strv parts = {0};
    struct git_call call = {WORDS("cat-file", type, id), .output = &parts, .ends_in_nul = true};

    if (git_run(git, &call) < 0)
        return -1;
    if (parts.count != 1)
        return fail("the %s %s is not text", type, id);
    *text = xstrdup(parts.items[0]);
    return 0;
}

static int write_from(const struct git *git, const char *type, int fd, char **id)
{
    AUTO_STRV struct strv lines = {0};
    struct git_call call = {WORDS("hash-object", "-w", "--stdin", "--no-filters", "-t", type),
                            .output = &lines, .input_fd = fd};

    if (git_run(git, &call) < 0)
        return -1;
    *id = strv_join(&lines, "");
    return 0;
}

int git_object_write(const struct git *git, const char *type, const char *text, char **id)
{
    AUTO_FD int fd = memory_file(text, strlen(text));

    return write_from(git, type, fd, id);
}

int git_blob_write(const struct git *git, int fd, char **id)
{
    return write_from(git, "blob", fd, id);
}

int git_blob_read(const struct git *git, const char *id, size_t limit, char **bytes, size_t *length)
{
    struct git_call call = {WORDS("cat-file", "blob", id)};
    struct helper helper;

    if (git_start(git, &call, &helper) < 0)
        return -1;

    int read = read_all(helper.output, limit, bytes, length), reason = errno;
    int ended = git_finish(&call, &helper);
    errno = read < 0 ? reason : EIO;
    return read < 0 ? fail_errno("cannot read the blob %s", id) : ended;
}

static bool is_blob(const char *id, const void *bytes, size_t length)
{
    const struct nettle_hash *hash = strlen(id) == SHA1_HEX ? &nettle_sha1 : &nettle_sha256;
    AUTO_FREE char *header = xformat("blob %zu", length);
    AUTO_FREE void *context = xalloc(hash->context_size);
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct git_id found = {0};

    hash->init(context);
    hash->update(context, strlen(header) + 1, (const uint8_t *)header);
    hash->update(context, length, bytes);
    hash->digest(context, hash->digest_size, digest);
    base16_encode_update(found.hex, hash->digest_size, digest);
    return text_is(found.hex, id);
}

static bool is_blob_without_cr(const char *id, const char *bytes, size_t length)
{
    if (length > TEXT_MAX || !memmem(bytes, length, "\r\n", 2))
        return false;

    AUTO_FREE char *text = xalloc(length);
    size_t kept = 0;
    for (size_t i = 0; i < length; i++)
        if (bytes[i] != '\r' || i + 1 == length || bytes[i + 1] != '\n')
            text[kept++] = bytes[i];
    return is_blob(id, text, kept);
}

enum blob_match git_blob_match(const char *id, int fd, uint64_t size, const char *sha256)
{
    AUTO_FREE char *pointer =
        xformat("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %ju\n", sha256,
                (uintmax_t)size);

    if (!size)
        return is_blob(id, "", 0) ? BLOB_SAME : BLOB_DIFFERS;
    if (is_blob(id, pointer, strlen(pointer)))
        return BLOB_CONVERTED;

    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return BLOB_DIFFERS;

    enum blob_match match = is_blob(id, bytes, size)              ? BLOB_SAME
                            : is_blob_without_cr(id, bytes, size) ? BLOB_CONVERTED
                                                                  : BLOB_DIFFERS;
    munmap(bytes, size);
    return match;
}
