#include "inspect/machine.h"

#include "boundary/boundary.h"
#include "boundary/container/refusal.h"
#include "inspect/suggest/shared_hosts.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/os/spawn.h"
#include "workspace/git/tracked.h"
#include "workspace/secrets/recognise.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

static int mount_proc(void *context __attribute__((unused)))
{
    return mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0 ? errno : 0;
}

/* AppArmor and Docker may allow the namespaces, and refuse a mount in them. */
static int check_namespaces(void)
{
    int status = spawn_run(&(struct spawn){
        .function = mount_proc, .clone_flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID});
    int reason = status < 0 ? errno : status;

    if (!reason)
        return 0;

    AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
    AUTO_FREE char *remedy = refusal_remedy(root, reason);
    return fail("it needs user namespaces, which are not available here: %s",
                remedy ?: strerror(reason));
}

int machine_has(enum boundary_kind boundary, bool emulate)
{
    AUTO_STATE struct state state = STATE_CLOSED;

    /* A user who has no state folder gets none from here, and so has prepared nothing. */
    if ((state_exists() && state_open(&state) < 0) || landlock_abi() < 0)
        return -1;
    if (boundary_of(boundary)->caps.has_namespaces && check_namespaces() < 0)
        return -1;
    return boundary_of(boundary)->probe(&state, emulate);
}

static char *why_unavailable(enum boundary_kind boundary, bool emulate)
{
    return machine_has(boundary, emulate) < 0 ? xstrdup(error_text()) : NULL;
}

static void survey_grants(struct machine_facts *facts, const struct strv *grants)
{
    struct stat status;

    STRV_FOREACH (path, grants) {
        AUTO_FREE char *real = realpath(path, NULL);

        if (real)
            json_object_set_new_nocheck(facts->real_paths, path, json_bytes(real));
        if (real && stat(real, &status) == 0 && S_ISSOCK(status.st_mode))
            strv_add_once(&facts->sockets, path);
    }
}

static void find_files(const char *folder, const char *names, struct strv *found)
{
    AUTO_STRV struct strv listed = {0};

    strv_split(&listed, names, " ");
    STRV_FOREACH (name, &listed) {
        AUTO_FREE char *path = path_join(folder, name), *real = realpath(path, NULL);

        if (real)
            strv_add_once(found, real);
    }
}

static int survey_limits(struct machine_facts *facts)
{
    struct limits all = {.cpu = 1, .wall_clock_s = 1, .memory_mb = 1, .disk_mb = 1};
    AUTO_FREE char *name = xformat("explain-%d", getpid());
    struct limit_set quota = {0};
    int result = limit_set_plan(&quota, &all, name);

    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        facts->enforcers[limit] = quota.of[limit].by;
    cgroup_free(&quota.cgroup);
    return result;
}

static void find_settings(struct machine_facts *facts, const char *workspace)
{
    AUTO_STRV struct strv files = {0};
    json_auto_t *known = json_object();

    find_files(workspace, ".env .env.local", &files);
    STRV_FOREACH (file, &files) {
        strv_add(&facts->credentials, file);
        if (path_within(file, workspace) && is_settings_file(secret_file_of(file, 0, false)) &&
            !tracked_has(known, file))
            strv_add(&facts->masked, file);
    }
}

int machine_survey(struct machine_facts *facts, const struct policy *policy, const char *workspace,
                   bool emulate)
{
    bool has_rules = false;

    *facts = (struct machine_facts){time(NULL),     user_home(), workspace,
                                    landlock_abi(), emulate,     .real_paths = json_object()};
    for (enum boundary_kind boundary = 0; boundary < BOUNDARY_COUNT; boundary++)
        facts->unavailable[boundary] = why_unavailable(boundary, emulate);
    facts->kvm_unavailable = why_unavailable(BOUNDARY_MICROVM, false);
    BOXES_FOREACH (box, policy) {
        survey_grants(facts, &box->read);
        survey_grants(facts, &box->write);
        has_rules |= box->rules.allow.count > 0;
    }
    if (has_rules)
        shared_hosts_read_list(&facts->suffixes);
    find_files(facts->home,
               ".ssh .gnupg .aws .azure .kube .docker/config.json .config/gcloud .config/gh .netrc "
               ".git-credentials .npmrc .pypirc .pgpass .cargo/credentials.toml .password-store "
               ".claude/.credentials.json .codex/auth.json",
               &facts->credentials);
    find_settings(facts, workspace);

    AUTO_FREE char *git = path_join(workspace, ".git");
    struct stat status;
    facts->has_git = stat(git, &status) == 0;
    facts->git_is_pointer = facts->has_git && S_ISREG(status.st_mode);
    return survey_limits(facts);
}

void machine_facts_free(struct machine_facts *facts)
{
    for (enum boundary_kind boundary = 0; boundary < BOUNDARY_COUNT; boundary++)
        free(facts->unavailable[boundary]);
    free(facts->kvm_unavailable);
    json_decref(facts->real_paths);
    strv_free(&facts->sockets);
    strv_free(&facts->credentials);
    strv_free(&facts->masked);
    strv_free(&facts->suffixes);
}
