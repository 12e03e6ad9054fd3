#include "supervisor/secrets/refresh.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/spawn.h"
#include "lib/proto/gateway.h"
#include "supervisor/secrets/source.h"

#include <string.h>
#include <sys/param.h>

#define TOKEN_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=_-"

enum { ERROR_SHOWN_MAX = 200, WORD_SHOWN_MAX = 19 };

struct refresh_job {
    const struct secret *secret;
    size_t number;
    const struct record *record;
    int gateway;
    struct strv env;
};

static int tell_record(const struct record *record, const struct credential *credential)
{
    struct credential_parts parts = credential_parts(credential);

    FOREACH (part, &parts)
        if (record_send_secret(record, part->variable, part->value) < 0)
            return -1;
    return 0;
}

/* The end of the command's stderr on one line. A long word may be a new secret, and is masked. */
static char *last_words(void)
{
    off_t size = lseek(STDERR_FILENO, 0, SEEK_END), start = MAX(size - ERROR_SHOWN_MAX, 0);
    char text[ERROR_SHOWN_MAX + 1] = "";
    AUTO_STRV struct strv words = {0};

    if (pread(STDERR_FILENO, text, ERROR_SHOWN_MAX, start) <= 0)
        return NULL;
    for (char *at = text; *at; at += !!*at) {
        size_t length = strspn(at, TOKEN_BYTES);

        if (length > WORD_SHOWN_MAX || (start && at == text))
            memset(at, '*', length);
        at += length;
    }
    strv_split(&words, text, " \t\r\n");
    return words.count ? strv_join(&words, " ") : NULL;
}

/* The gateway tells the box only the first line. */
static void describe_failure(struct message *message)
{
    AUTO_FREE char *printed = last_words();

    snprintf(message->text, sizeof message->text, "%.*s%s%s", ERROR_SHOWN_MAX, error_text(),
             printed ? "\nit printed: " : "", printed ?: "");
}

static int refresh(void *context)
{
    const struct refresh_job *job = context;
    struct message message = {.type = GATEWAY_SECRET, .value = (int)job->number};
    int file = -1;
    struct credential fresh;

    environ = job->env.items;
    dup2(memory_file("", 0), STDERR_FILENO);
    /* The record first, so that no value is in use that it does not know. */
    if (credential_read(job->secret, &fresh) == 0 && tell_record(job->record, &fresh) == 0)
        file = memory_file(fresh.value, strlen(fresh.value));
    else
        describe_failure(&message);
    return channel_send(job->gateway, &message, &file, file >= 0);
}

void refresh_start(struct refreshers *refreshers, const struct box_credentials *credentials,
                   size_t number, const struct record *record, int gateway)
{
    if (number >= credentials->count || !credential_is_refreshed(&credentials->items[number]))
        return;

    struct refresh_job job = {credentials->items[number].secret, number, record, gateway};
    source_environment(&job.env);
    source_stop(refreshers->pids[number]);
    /* The terminal is the box's by now, so the source can ask nobody. */
    refreshers->pids[number] =
        spawn(&(struct spawn){.function = refresh,
                              .context = &job,
                              .fds = FDS_NULL,
                              .keep = FDS(gateway, record_secrets_channel(record)),
                              .group = GROUP_NEW_SESSION,
                              .signals = SIGNALS_UNBLOCKED,
                              .seconds = REFRESH_S_MAX},
              NULL);
    strv_free(&job.env);
}

void refresh_stop_all(struct refreshers *refreshers)
{
    for (size_t i = 0; i < SECRETS_MAX; i++)
        source_stop(refreshers->pids[i]);
    *refreshers = (struct refreshers){0};
}
