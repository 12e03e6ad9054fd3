#include "frontends/desktop/waits.h"

#include "frontends/desktop/driver.h"
#include "frontends/desktop/reply.h"
#include "frontends/desktop/screen_request.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"

enum { FOR_PROGRAM_S = 1, FOR_PERSON_S = 30 };

static bool awaits_person(const struct screen_session *session)
{
    return session->live.mode != LIVE_AGENT || session->question ||
           json_object_size(session->outcomes.held);
}

int waits_add(struct screen_session *session, int *connection, const char *via, double seconds)
{
    if (session->wait_count == WAITS_MAX)
        return fail("%d clients are waiting already", WAITS_MAX);

    struct screen_wait *wait = &session->waits[session->wait_count++];
    *wait = (struct screen_wait){take_fd(connection), clock_ns(), seconds};
    snprintf(wait->via, sizeof wait->via, "%s", via);
    return 0;
}

static int64_t deadline_of(const struct screen_wait *wait)
{
    double usual = wait->awaited_person ? FOR_PERSON_S : FOR_PROGRAM_S;

    return wait->began_ns + (int64_t)((wait->seconds > 0 ? wait->seconds : usual) * NS_PER_S);
}

void waits_watch(struct screen_session *session, struct poller *poller)
{
    for (size_t i = 0; i < session->wait_count; i++) {
        screen_session_watch(poller, session->waits[i].connection, POLLRDHUP);
        poller_deadline(poller, deadline_of(&session->waits[i]));
    }
}

/* Sets an error unless it is done. */
static enum screen_outcome outcome_of(const struct screen_session *session)
{
    const char *obstacle = live_screen_obstacle(&session->live);

    if (session->outcomes.has_denial) {
        (void)fail("refused: what waited for the user's approval did not go through");
        return SCREEN_DENIED;
    }
    if (!awaits_person(session))
        return SCREEN_DONE;
    if (obstacle)
        (void)fail("still waiting: %s; use `wait` again", obstacle);
    else
        (void)fail("still waiting for the user's approval%s%s; use `wait` again",
                   session->question ? " to " : "", session->question ?: "");
    return SCREEN_WAITING;
}

/* The program may only now be drawing what a person has let through. */
static int record(struct screen_session *session, const struct screen_wait *wait)
{
    struct screen_request request = {session};

    action_open(&request.action, &session->client, verb_name(VERB_WAIT));
    request.action.via = wait->via;

    int result = session->live.mode != LIVE_PERSON && driver_settle(session) < 0
                     ? -1
                     : screen_request_record_screen(&request, json_pack("{si}", "status", 0));
    action_close(&request.action);
    outcomes_update(&session->outcomes);
    return result;
}

static bool is_due(const struct screen_session *session, const struct screen_wait *wait)
{
    const struct outcomes *outcomes = &session->outcomes;

    return outcomes->has_denial || clock_ns() >= deadline_of(wait) ||
           (!awaits_person(session) && (wait->awaited_person || outcomes->untold.count));
}

void waits_answer(struct screen_session *session)
{
    for (size_t i = session->wait_count; i-- > 0;) {
        struct screen_wait *wait = &session->waits[i];

        wait->awaited_person |= awaits_person(session);
        if (!reply_is_unwanted(wait->connection)) {
            if (!is_due(session, wait))
                continue;
            if (record(session, wait) < 0)
                reply_send(session, wait->connection, SCREEN_FAILED, 0);
            else
                reply_send(session, wait->connection, outcome_of(session), REPLY_WITH_SCREENSHOT);
        }
        close(wait->connection);
        *wait = session->waits[--session->wait_count];
    }
}
