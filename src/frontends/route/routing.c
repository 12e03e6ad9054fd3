#include "frontends/route/routing.h"

#include "frontends/route/answer.h"
#include "frontends/route/forwarding.h"
#include "frontends/route/listing.h"
#include "frontends/route/router.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/http/writer.h"

#define NO_TAKER "the sandbox is on its way to another server, and none can take it now; try again"
#define TAKER_LOST "the server to which the sandbox had moved is lost"

enum {
    RETRY_MS = 200,
    DISCOVERY_MS = 2000, /* to resolve a name and poll a server, once no cache is in the way */
    MOVE_MS = 120 * 1000,
    MOVES_FOLLOWED = 3,
    MOVES_KEPT = 4096,
};

enum routing_stage {
    STAGE_HOLDER,   /* the one server that should have the sandbox */
    STAGE_CLAIM,    /* any server says who has it now, or takes it from the shared store */
    STAGE_DISCOVER, /* its server may be too new for this router to know */
    STAGE_ANY,      /* the first that answers; for a sandbox, to say that there is none */
    STAGE_PLACE,
    STAGE_SEARCH,
    STAGE_CREATE, /* a named session that the search has not found */
    STAGE_LIST,
};

struct routing {
    struct route_destination to;
    struct forwarding forwarding;
    enum routing_stage stage;
    struct backend_set asked; /* in this stage */
    int64_t began, resumes;
    unsigned moves;
    bool is_claim_refused;
    struct collected_answer refusal; /* the first of the most telling */
    struct collected_answer store_error;
    struct backend *missing; /* is out of reach, and may have what is wanted */
    struct merged_page page;
    bool has_page;
};

/* Where sandboxes are that have left the server that made them. A wrong entry costs a claim. */
static struct moved_sandbox {
    char id[SANDBOX_ID_LENGTH + 1], id_prefix[SANDBOX_ID_LENGTH + 1];
} moves[MOVES_KEPT];

static bool is_aborted;

static struct moved_sandbox *move_of(const struct routing *routing)
{
    return &moves[routing->to.hash % MOVES_KEPT];
}

static bool has_moved(const struct routing *routing)
{
    return text_is(move_of(routing)->id, routing->to.id);
}

static void note_move(const struct routing *routing, const char *id_prefix)
{
    struct moved_sandbox *move = move_of(routing);

    memcpy(move->id, routing->to.id, sizeof move->id);
    snprintf(move->id_prefix, sizeof move->id_prefix, "%s", id_prefix);
}

static struct backend *find_holder(const struct routing *routing)
{
    return choose_by_prefix(&backends,
                            has_moved(routing) ? move_of(routing)->id_prefix : routing->to.id);
}

static enum progress enter(struct routing *routing, enum routing_stage stage)
{
    routing->stage = stage;
    routing->asked = (struct backend_set){0};
    return MOVED;
}

/* Returns false once it has waited for `limit_ms`. */
static bool pause_within(struct routing *routing, int64_t limit_ms)
{
    struct caller *caller = routing->forwarding.caller;

    if (loop_now() - routing->began > limit_ms * NS_PER_MS || caller->wire.watch.hung_up)
        return false;
    routing->resumes = loop_now() + (int64_t)RETRY_MS * NS_PER_MS;
    task_set_timeout(&caller->task, RETRY_MS);
    return true;
}

/* Endings */

#define give_up(routing, status, ...) ((void)fail(__VA_ARGS__), end_with_error(routing, status))

static enum progress end_with_error(struct routing *routing, unsigned status)
{
    forwarding_fail(&routing->forwarding, status);
    return FINISHED;
}

static enum progress relay(struct routing *routing, const struct collected_answer *answer)
{
    forwarding_relay(&routing->forwarding, answer);
    return FINISHED;
}

/* It may have had an effect, and E2B's clients repeat any request after a 502 or a 503. */
static enum progress report_broken(struct routing *routing)
{
    const struct backend *backend = routing->forwarding.backend;

    (void)fail_context("the server %s failed during the request", backend->report.name);
    return end_with_error(routing, routing->to.kind == TO_SANDBOX && backend->state == BACKEND_LOST
                                       ? HTTP_STATUS_BAD_GATEWAY
                                       : HTTP_STATUS_GATEWAY_TIMEOUT);
}

static enum progress report_missing(struct routing *routing)
{
    const char *name = routing->missing->report.name;

    return routing->missing->state == BACKEND_LOST && !routing->missing->is_away
               ? give_up(routing, HTTP_STATUS_BAD_GATEWAY,
                         "the server %s is lost, and all that it held with it", name)
               : give_up(routing, HTTP_STATUS_SERVICE_UNAVAILABLE,
                         "the server %s does not answer, and this request needs it; try again",
                         name);
}

static enum progress report_no_room(struct routing *routing)
{
    struct span body = buffer_span(&routing->refusal.body);
    json_auto_t *error = json_loadb(body.data, body.length, 0, NULL);

    return give_up(routing, HTTP_STATUS_SERVICE_UNAVAILABLE,
                   "all servers are full or draining; try again later. One of them says: %.500s",
                   json_word(error, "message"));
}

/* When no server is left to ask. */
static enum progress conclude(struct routing *routing)
{
    enum server_refusal why = head_refusal(&routing->refusal.head);

    if (routing->missing && why <= REFUSED_ABSENT)
        return report_missing(routing);
    if (routing->store_error.head.has_head && why <= REFUSED_ABSENT)
        return relay(routing, &routing->store_error);
    if (routing->stage == STAGE_CLAIM && why == REFUSED_ABSENT)
        return give_up(routing, HTTP_STATUS_SERVICE_UNAVAILABLE, NO_TAKER);
    if (!why)
        return give_up(routing, HTTP_STATUS_SERVICE_UNAVAILABLE,
                       routing->is_claim_refused ? NO_TAKER : "no server answers");
    if (routing->to.kind != TO_SANDBOX && (why == REFUSED_FULL || why == REFUSED_DRAINING))
        return report_no_room(routing);
    return relay(routing, &routing->refusal);
}

/* The page lacks only servers that are lost or have never answered, and says how many. */
static enum progress finish_listing(struct routing *routing)
{
    AUTO_BUFFER struct buffer fields = {0};
    size_t missing = 0;

    if (routing->missing || !routing->has_page)
        return conclude(routing);
    for (const struct backend *at = backends.items; at < backends.items + backends.count; at++)
        missing += !backend_may_answer(at) && !backend_has_left(at);

    AUTO_FREE char *next = xformat("%" JSON_INTEGER_FORMAT, routing->page.next),
                   *count = xformat("%zu", missing),
                   *text = allocated(json_dumps(routing->page.items, JSON_COMPACT));
    if (routing->page.next)
        http_put_field(&fields, "X-Next-Token", next);
    if (missing)
        http_put_field(&fields, MISSING_FIELD, count);
    buffer_add(&fields, "", 1);
    answer_text(routing->forwarding.caller, HTTP_STATUS_OK, "application/json", fields.data, text);
    return FINISHED;
}

/* What a try has brought */

/* Only where the others cannot stand in for it. */
static void note_missing(struct routing *routing)
{
    struct backend *backend = routing->forwarding.backend;

    if (!backend_has_left(backend) &&
        (routing->stage == STAGE_HOLDER || routing->stage == STAGE_SEARCH ||
         (routing->stage == STAGE_LIST && backend_may_answer(backend))))
        routing->missing = backend;
}

static enum progress take_refusal(struct routing *routing, enum server_refusal why)
{
    struct forwarding *forwarding = &routing->forwarding;

    if (routing->stage == STAGE_HOLDER ? why > REFUSED_ABSENT
                                       : routing->stage == STAGE_ANY && why != REFUSED_DRAINING)
        return relay(routing, &forwarding->answer);
    if (!forwarding->is_kept)
        return give_up(routing, HTTP_STATUS_SERVICE_UNAVAILABLE,
                       "the server %s refused the request after its body had begun; send it again",
                       forwarding->backend->report.name);
    router.totals.retries++;
    if (why == REFUSED_DRAINING && (routing->to.may_create || routing->to.is_read_only))
        note_missing(routing);
    if (why > head_refusal(&routing->refusal.head)) {
        collected_answer_free(&routing->refusal);
        routing->refusal = forwarding->answer;
        forwarding->answer = (struct collected_answer){0};
    }
    return MOVED;
}

static enum progress discover(struct routing *routing)
{
    routing->began = loop_now();
    return enter(routing, STAGE_DISCOVER);
}

static enum progress take_move(struct routing *routing)
{
    struct span body = buffer_span(&routing->forwarding.answer.body);
    json_auto_t *answer = json_loadb(body.data, body.length, 0, NULL);

    note_move(routing, json_word(answer, "id_prefix"));

    struct backend *holder = find_holder(routing);
    if (holder && holder == routing->missing)
        return report_missing(routing);
    routing->missing = NULL;
    if (routing->moves < MOVES_FOLLOWED)
        return discover(routing);
    return routing->refusal.head.has_head ? relay(routing, &routing->refusal)
                                          : give_up(routing, HTTP_STATUS_BAD_GATEWAY, TAKER_LOST);
}

/* If it is not in the shared store, what its last holder said or failed to say stands. */
static enum progress take_no_move(struct routing *routing)
{
    if (routing->missing)
        return report_missing(routing);
    if (routing->refusal.head.has_head)
        return relay(routing, &routing->refusal);
    if (has_moved(routing))
        *move_of(routing) = (struct moved_sandbox){0};
    return discover(routing);
}

static enum progress take_claim(struct routing *routing)
{
    const struct collected_answer *answer = &routing->forwarding.answer;
    unsigned status = answer->head.status;

    if (status == HTTP_STATUS_OK)
        return take_move(routing);
    if (status == HTTP_STATUS_NOT_FOUND)
        return take_no_move(routing);
    if (head_refusal(&answer->head)) {
        routing->is_claim_refused = true;
        return MOVED;
    }
    if (status == HTTP_STATUS_SERVICE_UNAVAILABLE) /* it is on its way */
        return pause_within(routing, MOVE_MS) ? enter(routing, STAGE_CLAIM)
                                              : relay(routing, answer);
    /* A server that holds the sandbox can say so without the store. */
    routing->store_error = *answer;
    routing->forwarding.answer = (struct collected_answer){0};
    return enter(routing, STAGE_SEARCH);
}

static enum progress take_page(struct routing *routing)
{
    const struct collected_answer *answer = &routing->forwarding.answer;
    const char *token;

    if (answer->head.status != HTTP_STATUS_OK)
        return relay(routing, answer);
    http_find(&answer->head, "X-Next-Token", &token);
    routing->has_page = true;
    if (merged_page_add(&routing->page, buffer_span(&answer->body), token) == 0)
        return MOVED;
    (void)fail_context("the server %s", routing->forwarding.backend->report.name);
    return end_with_error(routing, HTTP_STATUS_BAD_GATEWAY);
}

static enum progress take_outcome(struct routing *routing, enum forwarding_outcome outcome)
{
    struct forwarding *forwarding = &routing->forwarding;
    enum server_refusal why = head_refusal(&forwarding->answer.head);

    switch (outcome) {
    case FORWARDING_WAITS:
        return STALLED;
    case FORWARDING_MOVED:
        return MOVED;
    case FORWARDING_COLLECTED:
        return routing->stage == STAGE_CLAIM ? take_claim(routing)
               : why                         ? take_refusal(routing, why)
                                             : take_page(routing);
    case FORWARDING_UNREACHED:
        router.totals.retries++;
        note_missing(routing);
        return MOVED;
    case FORWARDING_BROKEN:
        return report_broken(routing);
    default:
        if (routing->store_error.head.has_head && forwarding->is_relaying)
            note_move(routing, forwarding->backend->report.id_prefix);
        return FINISHED;
    }
}

/* The next try */

/* Only the server that has taken a sandbox knows whether that has arrived yet, or has ended. */
static struct backend *choose(struct routing *routing)
{
    struct backend *holder = routing->asked.count ? NULL : find_holder(routing);
    uint64_t random;

    if (routing->stage == STAGE_HOLDER || (holder && routing->stage == STAGE_SEARCH) ||
        (holder && routing->stage == STAGE_CLAIM && routing->moves))
        return holder;
    if (routing->stage != STAGE_PLACE && routing->stage != STAGE_CLAIM)
        return choose_by_hash(&backends, &routing->asked, routing->to.hash);
    arc4random_buf(&random, sizeof random);
    return choose_by_load(&backends, &routing->asked, random);
}

static enum progress end_stage(struct routing *routing)
{
    if (routing->stage == STAGE_HOLDER)
        return enter(routing, STAGE_CLAIM);
    if (routing->stage == STAGE_LIST)
        return finish_listing(routing);
    /* A new session would hide the files of one that is on a server which is away. */
    if (routing->to.may_create && routing->stage == STAGE_SEARCH && !routing->missing)
        routing->missing = choose_away(&backends);
    if (routing->stage != STAGE_SEARCH || !routing->to.may_create || routing->missing ||
        head_refusal(&routing->refusal.head) != REFUSED_ABSENT)
        return conclude(routing);
    collected_answer_free(&routing->refusal);
    return enter(routing, STAGE_CREATE);
}

static enum progress try_next(struct routing *routing)
{
    struct backend *backend = choose(routing);
    enum forwarding_mode mode = routing->stage == STAGE_CLAIM  ? FORWARD_CLAIM
                                : routing->stage == STAGE_LIST ? FORWARD_AND_COLLECT
                                : routing->stage == STAGE_SEARCH && routing->to.may_create
                                    ? FORWARD_IF_EXISTING
                                    : FORWARD_REQUEST;

    if (!backend)
        return end_stage(routing);
    backend_set_add(&routing->asked, &backends, backend);
    backend->placed += routing->stage == STAGE_PLACE || routing->stage == STAGE_CREATE;
    return take_outcome(routing, forwarding_start(&routing->forwarding, backend, mode));
}

/* The name of a server that has drained and gone may be back at a new address. */
static enum progress await_holder(struct routing *routing)
{
    const struct backend *holder = find_holder(routing);

    if (holder && (holder->state == BACKEND_UP || !backend_has_left(holder)) &&
        routing->moves++ < MOVES_FOLLOWED)
        return enter(routing, STAGE_HOLDER);
    if (pause_within(routing, router.warm_up_s * 1000LL + DISCOVERY_MS))
        return MOVED;
    return has_moved(routing) ? give_up(routing, HTTP_STATUS_BAD_GATEWAY, TAKER_LOST)
                              : enter(routing, STAGE_ANY);
}

enum progress routing_step(struct routing *routing)
{
    if (is_aborted)
        return give_up(routing, HTTP_STATUS_GATEWAY_TIMEOUT,
                       "the router has stopped; the sandbox goes on, so connect again");
    if (routing->stage == STAGE_CLAIM && routing->forwarding.caller->wire.watch.hung_up)
        return give_up(routing, HTTP_STATUS_REQUEST_TIMEOUT, "the client has hung up");
    if (routing->forwarding.link)
        return take_outcome(routing, forwarding_step(&routing->forwarding));
    if (loop_now() < routing->resumes)
        return STALLED;
    return routing->stage == STAGE_DISCOVER ? await_holder(routing) : try_next(routing);
}

struct routing *routing_begin(struct caller *caller, const struct route_destination *to)
{
    static const enum routing_stage first[] = {
        [TO_ANY] = STAGE_ANY,       [TO_LEAST_LOADED] = STAGE_PLACE, [TO_SANDBOX] = STAGE_HOLDER,
        [TO_HOLDER] = STAGE_SEARCH, [TO_ALL] = STAGE_LIST,
    };
    AUTO_FREE struct routing *routing = xalloc(sizeof *routing);

    routing->to = *to;
    routing->stage = first[to->kind];
    routing->began = loop_now();
    if (forwarding_open(&routing->forwarding, caller, &routing->to) < 0)
        return NULL;
    if (to->kind == TO_ALL)
        merged_page_begin(&routing->page, to, http_start(&caller->request));
    return take(&routing);
}

void routing_end(struct routing *routing)
{
    if (!routing)
        return;
    forwarding_close(&routing->forwarding);
    collected_answer_free(&routing->refusal);
    collected_answer_free(&routing->store_error);
    merged_page_free(&routing->page);
    free(routing);
}

bool routing_is_waiting(const struct routing *routing)
{
    return !routing || routing->stage == STAGE_CLAIM || routing->stage == STAGE_DISCOVER;
}

void routings_abort(void)
{
    is_aborted = true;
    loop_wake_all();
}
