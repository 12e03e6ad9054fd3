#include "box/trust.h"

#include "box/keystore.h"
#include "image/lookup.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/os/secret_memory.h"

#include <nettle/base64.h>
#include <string.h>
#include <sys/sendfile.h>

#define OWN_BUNDLE "/.motte/ca-bundle.pem"
#define LOCAL_ROOT "/usr/local/share/ca-certificates/motte.crt"
#define CHROMIUM_POLICY "/etc/chromium/policies/managed/motte.json"
#define CHROME_POLICY "/etc/opt/chrome/policies/managed/motte.json"
#define FIREFOX_POLICY "/etc/firefox/policies/policies.json"
#define FIREFOX_ROOT "/.motte/run-ca.pem" /* it takes only a file with one certificate */

enum { BUNDLE_MAX = 16 << 20 };

/* Named after the process, since the boxes of tools are built side by side in one run's folder. */
static char *file_name(enum trust_file file)
{
    return xformat("%s.%d", file == TRUST_BUNDLE ? "ca-bundle" : "cacerts", getpid());
}

static int cover(struct trust *trust, enum trust_file file, const char *folder,
                 struct mount_plan *mounts, const char *path)
{
    AUTO_FREE char *name = file_name(file), *source = path_join(folder, name);
    int *fd = &trust->files[file];

    /* Readable by all, since root's box runs as another user. */
    if (*fd < 0 && ((*fd = open_beneath(trust->run->fd, name, O_RDWR | O_CREAT, 0600)) < 0 ||
                    fchmod(*fd, 0644) < 0))
        return fail_errno("cannot make %s", source);
    mount_plan_add(mounts, MOUNT_OWN, path, source)->is_explicit = true;
    return 0;
}

/* The real path in the box of a file of its system, be that the host's or an image; or NULL. */
static char *find_system_file(const struct mount_plan *mounts, const char *path)
{
    if (mounts->image)
        return image_find_file(mounts->image, path);

    AUTO_FREE char *real = realpath(path, NULL);
    return real && mount_plan_shows(mounts, real) ? take(&real) : NULL;
}

/*
 * update-ca-certificates replaces the system's bundle, which it could not do to a mount. It then
 * finds the run's roots among the local ones, but must not put them in an image that is being
 * built.
 */
static void link_bundle(struct trust *trust, struct mount_plan *mounts)
{
    AUTO_FREE char *systems = take(&trust->bundle);

    if (mounts->is_build_step) {
        mount_plan_add(mounts, MOUNT_TEXT, APT_ROOTS_PATH,
                       "Acquire::https::CaInfo \"" OWN_BUNDLE "\";\n");
        mount_plan_add(mounts, MOUNT_TEXT, WGET_ROOTS_PATH, "ca_certificate = " OWN_BUNDLE "\n");
        return;
    }
    if (systems)
        mount_plan_add(mounts, MOUNT_LINK, systems, OWN_BUNDLE)->replaces = true;
    mount_plan_add(mounts, MOUNT_LINK, LOCAL_ROOT, EXTRA_ROOTS_PATH)->replaces = true;
}

static int cover_bundle(struct trust *trust, const char *folder, struct mount_plan *mounts)
{
    const char *const usual[] = {mounts->image ? image_variable(mounts->image, "SSL_CERT_FILE")
                                               : NULL,
                                 "/etc/ssl/certs/ca-certificates.crt",
                                 "/etc/pki/tls/certs/ca-bundle.crt",
                                 "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                                 "/etc/ssl/ca-bundle.pem",
                                 "/etc/ssl/cert.pem"};

    for (size_t i = 0; i < COUNT(usual) && !trust->bundle; i++)
        trust->bundle = usual[i] ? find_system_file(mounts, usual[i]) : NULL;
    if (trust->bundle)
        trust->system =
            mounts->image ? image_host_path(mounts->image, trust->bundle) : xstrdup(trust->bundle);
    /* Root may install roots later, which the variables that name this bundle would then hide. */
    for (size_t i = 1; i < COUNT(usual) && !trust->system && mounts->has_sudo; i++)
        trust->system = realpath(usual[i], NULL);
    if (mounts->has_sudo)
        link_bundle(trust, mounts);
    trust->bundle = trust->bundle ?: xstrdup(OWN_BUNDLE);
    return cover(trust, TRUST_BUNDLE, folder, mounts, trust->bundle);
}

static void list_javas_in(const struct mount_plan *mounts, const char *folder, struct strv *homes)
{
    AUTO_FD int host = mounts->image ? -1 : open(folder, O_PATH | O_CLOEXEC);
    AUTO_STRV struct strv names = {0};

    if (mounts->image)
        image_list(mounts->image, folder, &names);
    else if (host >= 0)
        list_dir(host, "", &names);
    STRV_FOREACH (name, &names)
        strv_take(homes, path_join(folder, name));
}

static void list_javas(const struct mount_plan *mounts, struct strv *homes)
{
    const char *chosen =
        mounts->image ? image_variable(mounts->image, "JAVA_HOME") : getenv("JAVA_HOME");

    list_javas_in(mounts, "/usr/lib/jvm", homes);
    list_javas_in(mounts, "/usr/lib64/jvm", homes);
    if (chosen)
        strv_add(homes, chosen);
}

/* Java has no variable for this that it does not also announce on stderr. */
static int cover_java(struct trust *trust, const char *folder, struct mount_plan *mounts)
{
    AUTO_STRV struct strv homes = {0}, stores = {0};

    if (mounts->is_build_step) /* which may install Java, or change its store */
        return cover(trust, TRUST_JAVA, folder, mounts, JAVA_ROOTS_PATH);
    list_javas(mounts, &homes);
    STRV_FOREACH (home, &homes) {
        AUTO_FREE char *named = path_join(home, "lib/security/cacerts");
        AUTO_FREE char *in_java_8 = path_join(home, "jre/lib/security/cacerts");
        AUTO_FREE char *store =
            find_system_file(mounts, named) ?: find_system_file(mounts, in_java_8);

        if (store)
            strv_add_once(&stores, store);
    }
    STRV_FOREACH (store, &stores)
        if (cover(trust, TRUST_JAVA, folder, mounts, store) < 0)
            return -1;
    return 0;
}

static bool has_system_file(const struct mount_plan *mounts, const char *path)
{
    AUTO_FREE char *found = find_system_file(mounts, path);

    return found;
}

/* Few boxes have these, so the others are spared the files. */
static void tell_other_browsers(struct mount_plan *mounts)
{
    if (has_system_file(mounts, "/opt/google/chrome/chrome"))
        mount_plan_add(mounts, MOUNT_LINK, CHROME_POLICY, CHROMIUM_POLICY);
    if (!(has_system_file(mounts, "/usr/bin/firefox") ||
          has_system_file(mounts, "/usr/bin/firefox-esr")) ||
        has_system_file(mounts, FIREFOX_POLICY))
        return;
    mount_plan_add(mounts, MOUNT_TEXT, FIREFOX_ROOT, "");
    mount_plan_add(mounts, MOUNT_TEXT, FIREFOX_POLICY,
                   "{\"policies\": {\"Certificates\": {\"Install\": [\"" FIREFOX_ROOT "\"]}}}\n");
}

void trust_tell_java(struct strv *env, const char *store)
{
    const char *given = strv_get(env, "JAVA_TOOL_OPTIONS");
    const char *quote = strchr(store, ' ') ? "\"" : "";
    AUTO_FREE char *options = xformat("-Djavax.net.ssl.trustStore=%s%s%s%s%s", quote, store, quote,
                                      given ? " " : "", given ?: "");

    strv_set(env, "JAVA_TOOL_OPTIONS", options);
}

/* Only the certificates: such a file may hold its key too. */
static int read_roots(struct trust *trust, const struct strv *files)
{
    AUTO_STRV struct strv blocks = {0};

    STRV_FOREACH (file, files) {
        AUTO_FREE char *text = NULL;
        size_t before = blocks.count;

        if (read_file(AT_FDCWD, file, BUNDLE_MAX, &text, NULL) < 0)
            return fail_errno("network.ca: cannot read %s", file);
        for (struct pem_walk walk = {text}; pem_next(&walk);)
            strv_take(&blocks, pem_encode(walk.der, walk.length));
        if (blocks.count == before)
            return fail("network.ca: %s has no certificate in PEM; `openssl x509 -inform der` "
                        "converts one",
                        file);
    }
    trust->roots = strv_join(&blocks, "");
    return 0;
}

int trust_plan(struct trust *trust, const struct strv *root_files, const struct state *state,
               const struct run *run, struct mount_plan *mounts)
{
    AUTO_FREE char *folder = xformat("%s/runs/%s", state->path, run->id);

    trust->run = run;
    if (read_roots(trust, root_files) < 0 || cover_bundle(trust, folder, mounts) < 0 ||
        cover_java(trust, folder, mounts) < 0)
        return -1;
    mount_plan_add(mounts, MOUNT_TEXT, EXTRA_ROOTS_PATH, "");
    mount_plan_add(mounts, MOUNT_TEXT, CHROMIUM_POLICY, "");
    tell_other_browsers(mounts);
    return 0;
}

static int append_system_roots(const struct trust *trust)
{
    AUTO_FD int system = open(trust->system, O_RDONLY | O_CLOEXEC);
    ssize_t copied = -1, left = BUNDLE_MAX;

    while (system >= 0 &&
           (copied = sendfile(trust->files[TRUST_BUNDLE], system, NULL, (size_t)left)) > 0)
        left -= copied;
    return copied < 0 ? -1 : 0;
}

static void make_authority(struct trust *trust, const char *run_id)
{
    trust->authority = secret_alloc(sizeof *trust->authority);
    authority_make(trust->authority, run_id);
}

int trust_fill(struct trust *trust)
{
    if (!trust->run)
        return 0;
    make_authority(trust, trust->run->id);

    struct certificate own = certificate_of_authority(trust->authority);
    AUTO_FREE char *own_text = pem_encode(own.der, own.length);
    trust->extra = xformat("%s%s", own_text, trust->roots);
    if (write_all(trust->files[TRUST_BUNDLE], trust->extra, strlen(trust->extra)) < 0 ||
        (trust->system && append_system_roots(trust) < 0))
        return fail_errno("cannot write the box's root certificates");
    /* Under a lease, the first to open the file waits, and this process gets SIGIO. */
    return fcntl(trust->files[TRUST_JAVA], F_SETLEASE, F_WRLCK) == 0 ? 0 : trust_fill_java(trust);
}

int trust_fill_java(struct trust *trust)
{
    AUTO_FD int file = take_fd(&trust->files[TRUST_JAVA]);
    AUTO_FREE char *bundle = NULL, *store = NULL;
    size_t length;

    if (file < 0)
        return 0;
    if (lseek(trust->files[TRUST_BUNDLE], 0, SEEK_SET) < 0 ||
        read_all(trust->files[TRUST_BUNDLE], 2 * BUNDLE_MAX, &bundle, NULL) < 0)
        return fail_errno("cannot read the box's root certificates");
    store = keystore_of(bundle, &length);
    if (write_all(file, store, length) < 0)
        return fail_errno("cannot write the box's root certificates for Java");
    fcntl(file, F_SETLEASE, F_UNLCK); /* to close is not enough: the watchdog may have a copy */
    return 0;
}

/* A grant may have displaced the file. */
static int deliver(int tmpfs, const char *path, const char *text)
{
    AUTO_FREE char *in_tmpfs = xformat("root%s", path);
    AUTO_FD int fd = open_beneath(tmpfs, in_tmpfs, O_WRONLY, 0);

    return (fd < 0 ? errno != ENOENT : write_all(fd, text, strlen(text)) < 0)
               ? fail_errno("cannot write %s in the box", path)
               : 0;
}

/* Chromium has roots of its own, and takes more only from a policy. */
int trust_deliver(const struct trust *trust, int tmpfs)
{
    json_auto_t *policy = json_pack("{s[]}", "CACertificates");

    if (!trust->run)
        return 0;
    for (struct pem_walk walk = {trust->extra}; pem_next(&walk);) {
        AUTO_FREE char *text = xalloc(BASE64_ENCODE_RAW_LENGTH(walk.length) + 1);

        base64_encode_raw(text, walk.length, walk.der);
        json_array_append_new(json_object_get(policy, "CACertificates"), json_string(text));
    }

    AUTO_FREE char *text = allocated(json_dumps(policy, 0));
    AUTO_FREE char *own = xstrndup(trust->extra, strlen(trust->extra) - strlen(trust->roots));
    return deliver(tmpfs, EXTRA_ROOTS_PATH, trust->extra) < 0 ||
                   deliver(tmpfs, FIREFOX_ROOT, own) < 0
               ? -1
               : deliver(tmpfs, CHROMIUM_POLICY, text);
}

void trust_unlink(const struct trust *trust)
{
    for (enum trust_file file = 0; file < TRUST_FILES && trust->run; file++) {
        AUTO_FREE char *name = file_name(file);

        unlinkat(trust->run->fd, name, 0);
    }
}

int trust_hand_over(struct trust *trust, const char *run_id)
{
    /* With no rules the box trusts no CA, but a later grant may bring a denial to sign. */
    if (!trust->authority)
        make_authority(trust, run_id);

    int file = memory_file(trust->authority, sizeof *trust->authority);
    secret_free(take(&trust->authority));
    return file;
}

void trust_free(struct trust *trust)
{
    secret_free(trust->authority);
    for (size_t i = 0; i < TRUST_FILES; i++)
        fd_close(&trust->files[i]);
    free(trust->roots);
    free(trust->extra);
    free(trust->bundle);
    free(trust->system);
}
