#include "workspace/git/installation.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/git/program.h"

#include <limits.h>
#include <link.h>

enum { ENTRIES_MAX = 256, FILES_MAX = 200 };

/* What the loader reads of a program or a library. */
struct elf {
    int fd;
    ElfW(Phdr) segments[ENTRIES_MAX];
    ElfW(Dyn) entries[ENTRIES_MAX];
    size_t segment_count;
    uint64_t strings; /* the place of their table in the file */
};

char *git_prefix(void)
{
    AUTO_FREE char *folder = git_program() ? path_parent(git_program()) : NULL;
    AUTO_FREE char *prefix = folder ? path_parent(folder) : NULL;

    return prefix && !text_is(prefix, "/usr") && !text_is(prefix, "/") ? take(&prefix) : NULL;
}

char *git_exec_path(void)
{
    AUTO_FREE char *prefix = git_prefix();

    if (!prefix)
        return NULL;

    AUTO_FREE char *usual = path_join(prefix, "libexec/git-core");
    AUTO_FREE char *debians = path_join(prefix, "lib/git-core");
    return realpath(usual, NULL) ?: realpath(debians, NULL);
}

static int open_elf(const char *path, ElfW(Ehdr) * header)
{
    AUTO_FD int fd = open_if_regular(path);

    if (fd < 0 || pread(fd, header, sizeof *header, 0) != sizeof *header ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phentsize != sizeof(ElfW(Phdr)))
        return -1;
    return take_fd(&fd);
}

static const ElfW(Phdr) * find_segment(const struct elf *elf, uint32_t type)
{
    for (size_t i = 0; i < elf->segment_count; i++)
        if (elf->segments[i].p_type == type)
            return &elf->segments[i];
    return NULL;
}

static uint64_t offset_of(const struct elf *elf, uint64_t address)
{
    for (const ElfW(Phdr) *each = elf->segments; each < elf->segments + elf->segment_count; each++)
        if (each->p_type == PT_LOAD && address - each->p_vaddr < each->p_filesz)
            return address - each->p_vaddr + each->p_offset;
    return 0;
}

/* The last of `entries` is never read into, so they end in DT_NULL. */
static bool read_tables(struct elf *elf, const ElfW(Ehdr) * header)
{
    ssize_t size = (ssize_t)(header->e_phnum * sizeof *elf->segments);

    if (header->e_phnum > ENTRIES_MAX ||
        pread(elf->fd, elf->segments, (size_t)size, (off_t)header->e_phoff) != size)
        return false;
    elf->segment_count = header->e_phnum;

    const ElfW(Phdr) *dynamic = find_segment(elf, PT_DYNAMIC);
    if (!dynamic || pread(elf->fd, elf->entries, sizeof elf->entries - sizeof *elf->entries,
                          (off_t)dynamic->p_offset) < 0)
        return false;
    for (const ElfW(Dyn) *entry = elf->entries; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB)
            elf->strings = offset_of(elf, entry->d_un.d_ptr);
    return elf->strings;
}

static char *read_string(const struct elf *elf, uint64_t offset)
{
    char text[PATH_MAX] = "";

    return xstrdup(pread(elf->fd, text, sizeof text - 1, (off_t)offset) < 0 ? "" : text);
}

static void read_strings(const struct elf *elf, int tag, struct strv *strings)
{
    for (const ElfW(Dyn) *entry = elf->entries; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) {
            AUTO_FREE char *text = read_string(elf, elf->strings + entry->d_un.d_val);

            strv_split(strings, text, ":");
        }
}

static void read_search_path(const struct elf *elf, const char *path, struct strv *folders)
{
    AUTO_FREE char *origin = path_parent(path);
    AUTO_STRV struct strv named = {0};

    read_strings(elf, DT_RUNPATH, &named);
    read_strings(elf, DT_RPATH, &named);
    STRV_FOREACH (folder, &named) {
        const char *rest = text_after(folder, "$ORIGIN") ?: text_after(folder, "${ORIGIN}");
        AUTO_FREE char *whole = xformat("%s%s", rest ? origin : "", rest ?: folder);

        if (*whole == '/')
            strv_take(folders, path_absolute("/", whole));
    }
}

static void add_needed(const char *path, const struct strv *inherited, struct strv *files);

static bool add_library(const char *path, const struct strv *inherited, struct strv *files)
{
    ElfW(Ehdr) header;

    if (strv_has(files, path))
        return true;

    AUTO_FD int fd = files->count < FILES_MAX ? open_elf(path, &header) : -1;
    if (fd < 0)
        return false;
    strv_add(files, path);
    add_needed(path, inherited, files);
    return true;
}

static void find_library(const char *name, const struct strv *folders, struct strv *files)
{
    STRV_FOREACH (folder, folders) {
        AUTO_FREE char *path = path_join(folder, name);

        if (add_library(path, folders, files))
            return;
    }
}

static void add_needed(const char *path, const struct strv *inherited, struct strv *files)
{
    ElfW(Ehdr) header;
    AUTO_FD int fd = open_elf(path, &header);
    AUTO_FREE struct elf *elf = xalloc(sizeof *elf);
    AUTO_STRV struct strv folders = {0}, needed = {0};

    elf->fd = fd;
    if (fd < 0 || !read_tables(elf, &header))
        return;
    read_search_path(elf, path, &folders);
    STRV_FOREACH (folder, inherited)
        strv_add_once(&folders, folder);
    read_strings(elf, DT_NEEDED, &needed);
    STRV_FOREACH (name, &needed)
        if (!strchr(name, '/'))
            find_library(name, &folders, files);

    const ElfW(Phdr) *loader = find_segment(elf, PT_INTERP);
    AUTO_FREE char *loader_path = loader ? read_string(elf, loader->p_offset) : NULL;
    if (loader_path && *loader_path == '/' && !text_after(loader_path, "/lib"))
        add_library(loader_path, &folders, files);
}

void list_libraries_also_in(const char *program, const struct strv *folders, struct strv *files)
{
    add_needed(program, folders, files);
}

void list_libraries(const char *program, struct strv *files)
{
    list_libraries_also_in(program, &(struct strv){0}, files);
}

void git_list_files(struct strv *files)
{
    AUTO_FREE char *prefix = git_prefix(), *programs = git_exec_path();

    if (!prefix)
        return;
    strv_add(files, git_program());
    strv_take(files, path_join(prefix, "share/git-core"));
    list_libraries(git_program(), files);
    if (!programs)
        return;

    AUTO_FREE char *remote = path_join(programs, "git-remote-http");
    strv_add(files, programs);
    list_libraries(remote, files);
}
