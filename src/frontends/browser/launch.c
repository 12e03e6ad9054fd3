#include "frontends/browser/launch.h"

#include "boundary/microvm/nesting.h"
#include "frontends/browser/frontend.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"
#include "lib/os/program.h"
#include "lib/os/stop_signals.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { FAREWELL_MS = 10 * 1000 };

#define PROFILE "/tmp/profile"
#define NOWHERE "https://localhost:1" /* Chromium refuses to dial that port */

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

static const char options[] =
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

static void make_command(const struct launch *launch, struct strv *argv)
{
    const char *const start[] = {"/bin/sh", "-c", script, "sh", preferences, launch->program};

    for (size_t i = 0; i < COUNT(start); i++)
        strv_add(argv, start[i]);
    strv_split(argv, options, " ");
    if (!guest_may_nest(launch->policy))
        strv_add(argv, "--no-sandbox");
    strv_add(argv, "about:blank");
}

/* Returns 0 if the front has ended in order. */
static int hear_front(struct browser *browser, struct message *message)
{
    int status = 0;

    if (channel_receive(browser->channel, message, NULL) > 0)
        return message->type == FRONT_READY ? 1 : fail("%s", message->text);
    waitpid(browser->front, &status, 0);
    browser->front = 0;
    return status ? fail("the browser's front was killed, or ran out of memory") : 0;
}

int browser_start(const struct launch *launch, struct browser *browser)
{
    struct front_orders orders = {launch->port, guest_may_nest(launch->policy),
                                  launch->is_emulated};
    AUTO_STRV struct strv argv = {0};
    struct message message = {FRONT_BEGIN};

    make_command(launch, &argv);
    snprintf(message.text, sizeof message.text, "%s", launch->run->id);
    if (own_program_start("motte-browser", &browser->front, &browser->channel) < 0)
        return -1;

    AUTO_FD int file =
        words_file(&orders, sizeof orders, (char *[]){launch->run->workspace, NULL}, argv.items);
    if (file < 0 || channel_send(browser->channel, &message, (int[]){launch->run->fd, file}, 2) < 0)
        return fail_errno("cannot start the browser's front");

    int result = hear_front(browser, &message);
    if (result <= 0)
        return result ?: fail("the browser's front ended before it was ready");
    browser->endpoint = xstrdup(message.text);
    return 0;
}

int browser_await(struct browser *browser)
{
    sigset_t ending = endings_block(NULL);
    AUTO_FD int signals = signalfd(-1, &ending, SFD_CLOEXEC);
    struct pollfd waits[] = {{signals, POLLIN}, {browser->channel, POLLIN}};
    if (signals < 0 || puts(browser->endpoint) < 0 || fflush(stdout) != 0)
        return fail_errno("cannot print the endpoint");
    TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), -1));
    return waits[0].revents || hear_front(browser, &(struct message){0}) >= 0 ? 0 : -1;
}

/* A box that holds the front up, in the middle of a file operation, must not hold the user up. */
void browser_close(struct browser *browser)
{
    if (browser->front > 0) {
        shutdown(browser->channel, SHUT_WR);
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){browser->channel, POLLIN}, 1, FAREWELL_MS));
        kill(browser->front, SIGKILL);
        waitpid(browser->front, NULL, 0);
    }
    fd_close(&browser->channel);
    free(browser->endpoint);
    *browser = (struct browser){.channel = -1};
}
