#include "frontends/browser/launch.h"

#include "frontends/browser/frontend.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "lib/os/stop_signals.h"
#include "lib/proto/live_screen.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

enum { STOP_MS = 10 * 1000 };

#define PROFILE "/tmp/profile"
#define NOWHERE "https://localhost:1" /* Chromium refuses to connect to that port */

/* Chromium wants its pipe on 3 and 4, and a call has only the standard streams. */
static const char script[] = "mkdir -p " PROFILE "/Default && "
                             "echo \"$1\" >" PROFILE "/Default/Preferences && shift && "
                             "exec \"$@\" 3<&0 4>&1 </dev/null >&2";

/* What would call Google or a site unasked, and has no option; and a PDF is a download. */
static const char preferences[] =
    "{\"credentials_enable_service\": false, \"alternate_error_pages\": {\"enabled\": false}, "
    "\"profile\": {\"password_manager_leak_detection\": false}, "
    "\"safebrowsing\": {\"enabled\": false}, \"net\": {\"network_prediction_options\": 2}, "
    "\"browser\": {\"enable_spellchecking\": false}, \"spellcheck\": {\"dictionary\": \"\"}, "
    "\"plugins\": {\"always_open_pdf_externally\": true}}";

static const char chromium_flags[] =
    "--headless --remote-debugging-pipe --user-data-dir=" PROFILE " --window-size=1280,900 "
    "--disable-gpu --no-first-run --mute-audio --password-store=basic --disable-breakpad "
    /* What automation counts on. */
    "--disable-back-forward-cache --disable-background-timer-throttling "
    "--disable-backgrounding-occluded-windows --disable-renderer-backgrounding "
    "--disable-popup-blocking --allow-pre-commit-input "
    /* No request but the pages' own. What cannot be turned off is sent nowhere. */
    "--disable-background-networking --disable-component-update --disable-sync --disable-quic "
    "--disable-default-apps --disable-extensions --disable-field-trial-config --no-pings "
    "--disable-component-extensions-with-background-pages --disable-domain-reliability "
    "--disable-auto-reload --component-updater=url-source=" NOWHERE " --gaia-url=" NOWHERE " "
    "--gcm-checkin-url=" NOWHERE " "
    "--disable-features=AimEnabled,AutofillServerCommunication,DnsOverHttpsUpgrade,"
    "HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,MediaRouter,NetworkTimeServiceQuerying,"
    "OptimizationHints,PaintHolding,PreconnectToSearch,Translate,UseDnsHttpsSvcb";

static void make_command(const struct browser_launch *launch, struct strv *argv)
{
    const char *const start[] = {"/bin/sh", "-c", script, "sh", preferences, launch->program};

    for (size_t i = 0; i < COUNT(start); i++)
        strv_add(argv, start[i]);
    strv_split(argv, chromium_flags, " ");
    if (!policy_may_nest(launch->policy))
        strv_add(argv, "--no-sandbox");
    strv_add(argv, "about:blank");
}

static int on_report(void *context, const struct run *run __attribute__((unused)),
                     const struct message *report, int *fd)
{
    struct browser *browser = context;
    char **kept = report->type == FRONTEND_READY ? &browser->endpoint : &browser->failure;

    if (report->type == FRONTEND_COPY)
        return (*fd = download_copy_begin(&browser->copy, report->text)) < 0 ? -1 : 0;
    if (report->type == FRONTEND_COPIED)
        return download_copy_end(&browser->copy, report->value);
    if (report->value > 0 && report->value <= UINT8_MAX)
        browser->status = report->value;
    *kept = *kept ?: xstrdup(report->text);
    return 0;
}

static enum connector_result serve(struct browser *browser, int stop, int timeout_ms)
{
    struct connector connector = {browser->channel, browser->client, .on_custom = on_report,
                                  .context = browser};
    const char *endpoint = browser->endpoint, *failure = browser->failure;
    enum connector_result result;

    while ((result = connector_serve(&connector, stop, timeout_ms)) == CONNECTOR_HANDLED &&
           endpoint == browser->endpoint && failure == browser->failure)
        if (stop >= 0)
            download_copy_run(&browser->copy, stop);
        else /* nothing could interrupt it */
            (void)download_copy_end(&browser->copy, false);
    return result;
}

/* Serves the frontend until its next report or its end, and fails if that is a failure. */
static int await_frontend(struct browser *browser, int stop)
{
    if (serve(browser, stop, -1) != CONNECTOR_CLOSED)
        return browser->failure ? fail("%s", browser->failure) : 0;
    fd_close(&browser->channel);

    int status = spawn_wait(browser->frontend);
    browser->frontend = 0;
    return status ? fail("the browser frontend was killed, or ran out of memory") : 0;
}

json_t *browser_placeholders(const struct run *run, const struct policy *policy)
{
    json_t *list = json_array();

    FOREACH (secret, &policy->secrets) {
        const char *placeholder =
            json_word(json_object_get(run->info, "placeholders"), secret->name);

        if (*placeholder && (secret->field || secret->header))
            json_array_append_new(list, json_pack("{ss ss ss}", "name", secret->name, "placeholder",
                                                  placeholder, secret->field ? "field" : "header",
                                                  secret->field ?: secret->header));
    }
    return list;
}

int browser_start(const struct browser_launch *launch, struct browser *browser)
{
    const struct run *run = &launch->client->run;
    struct frontend_options options = {launch->port, policy_may_nest(launch->policy),
                                       launch->is_emulated};
    AUTO_STRV struct strv argv = {0};
    struct message message = {FRONTEND_BEGIN};
    json_auto_t *list = browser_placeholders(run, launch->policy);
    AUTO_FREE char *placeholders = allocated(json_dumps(list, JSON_COMPACT));
    int ends[2] = {-1, -1};

    make_command(launch, &argv);
    snprintf(message.text, sizeof message.text, "%s", run->id);
    browser->client = launch->client;
    if (own_program_start("motte-browser", &browser->frontend, &browser->channel) < 0)
        return -1;

    AUTO_FD int file = strings_file(&options, sizeof options,
                                    (char *[]){run->workspace, placeholders, NULL}, argv.items);
    AUTO_FD int stop = file < 0 || pipe2(ends, O_CLOEXEC) < 0 ? -1 : ends[0];
    browser->stopper = ends[1];
    AUTO_FD int live = socket_listen_at(run->fd, RUN_LIVE_SCREEN, SOCK_SEQPACKET);
    if (stop < 0 || live < 0 ||
        channel_send(browser->channel, &message, (int[]){file, stop, live}, 3) < 0)
        return fail_errno("cannot start the browser frontend");
    if (await_frontend(browser, -1) < 0)
        return -1;
    return browser->endpoint ? 0 : fail("the browser frontend ended before it was ready");
}

int browser_await(struct browser *browser)
{
    sigset_t ending = stop_signals_block(NULL);
    AUTO_FD int signals = signalfd(-1, &ending, SFD_CLOEXEC);

    if (signals < 0 || puts(browser->endpoint) < 0 || fflush(stdout) != 0)
        return fail_errno("cannot print the endpoint");
    return await_frontend(browser, signals);
}

/*
 * A box that holds up the frontend, in the middle of a file operation, must not hold up the user.
 */
void browser_close(struct browser *browser)
{
    AUTO_FREE char *error = xstrdup(error_text());

    if (browser->client)
        unlinkat(browser->client->run.fd, RUN_LIVE_SCREEN, 0);
    fd_close(&browser->stopper);
    if (browser->frontend > 0)
        serve(browser, -1, STOP_MS);
    spawn_kill(browser->frontend, SIGKILL);
    fd_close(&browser->channel);
    (void)download_copy_end(&browser->copy, false);
    free(browser->endpoint);
    free(browser->failure);
    *browser = (struct browser)BROWSER_CLOSED;
    (void)fail("%s", error);
}
