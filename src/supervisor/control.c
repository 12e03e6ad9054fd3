#include "supervisor/control.h"

#include "box/identity.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "policy/narrow.h"
#include "policy/tunnels.h"
#include "state/control.h"
#include "supervisor/network/box_ports.h"

#include <fcntl.h>
#include <signal.h>

enum { REQUEST_TIMEOUT_S = 1 };

static const char *const socket_names[ROLE_COUNT] = {
    [ROLE_OWNER] = RUN_CONTROL, [ROLE_CLIENT] = RUN_CLIENT};

struct control_request {
    struct control *control;
    const json_t *fields;
    json_t *reply;
    int connection; /* a verb that replies later takes it */
};

static double duration_of(const struct control_request *request)
{
    return json_number_value(json_object_get(request->fields, "for_s"));
}

/* Tells the user something that they may not expect. */
static void add_remark(struct control_request *request, const char *text)
{
    json_object_set_new(request->reply, "remark", json_bytes(text));
}

/* The verbs. Each returns 0, or 1 with an error for the caller, or -1 if the run must end. */

static int list_requests(struct control_request *request)
{
    const struct approvals *approvals = request->control->approvals;
    json_t *list = json_array();

    for (size_t i = 0; i < approvals->count; i++)
        json_array_append_new(list, approvals_describe(approvals, &approvals->pending[i]));
    return json_object_set_new(request->reply, "requests", list);
}

/* The console uses the owner's socket too, and says so. */
static const char *means_of(const struct control_request *request)
{
    return text_is(json_word(request->fields, "via"), "console") ? "console" : "command";
}

static int decide(struct control_request *request)
{
    struct approvals *approvals = request->control->approvals;
    bool is_approved = json_is_true(json_object_get(request->fields, "yes"));
    AUTO_FREE char *why = json_to_bytes(json_object_get(request->fields, "reason"));

    return approvals_decide(
        approvals, (unsigned)json_integer_value(json_object_get(request->fields, "number")),
        (struct decision){is_approved ? REASON_NONE : REASON_REFUSED, duration_of(request),
                          means_of(request), .who = identity_of_caller(), .why = why});
}

static int grant_port(struct control_request *request, const char *text)
{
    struct port_map map;

    if (port_map_parse(text, &map) < 0)
        return 1;

    int result = grants_publish(request->control->approvals->grants, &map, duration_of(request),
                                means_of(request));
    json_object_update_new(request->reply, json_pack("{si si}", "host", map.host, "box", map.box));
    return result;
}

/* Says so if the host's TLS is not treated as the flag would make one expect. */
static void remark_on_tunnel(struct control_request *request, const struct grants *grants,
                             struct access granted)
{
    struct endpoint place;

    if (granted.kind != ACCESS_ALLOW || endpoint_parse_pattern(granted.target, &place) < 0)
        return;

    AUTO_FREE char *cause = tunnel_exception(
        grants->policy, &(struct rule){place.host, place.port, .tunnel = granted.tunnel});
    AUTO_FREE char *text =
        cause ? xformat("some of that is still inspected, because %s", cause) : NULL;
    const char *remark = text ?: grants_unasked_tunnel(grants, granted);
    if (remark)
        add_remark(request, remark);
}

static int grant(struct control_request *request)
{
    struct approvals *approvals = request->control->approvals;
    AUTO_ACCESS struct access access = access_from_json(request->fields);

    if (access.kind == ACCESS_PUBLISH)
        return grant_port(request, access.target);
    access.tunnel = json_is_true(json_object_get(request->fields, "tunnel"));

    int result =
        grants_give(approvals->grants, access, false, duration_of(request), means_of(request))
            ?: approvals_release_granted(approvals, access, duration_of(request),
                                         means_of(request));

    if (result == 0)
        remark_on_tunnel(request, approvals->grants, access);
    if (result == 0 && grants_would_widen_rule(approvals->grants, access))
        add_remark(request,
                   "this grant lifts the policy's limits on methods and paths for that host");
    return result;
}

static int revoke_grant(struct control_request *request)
{
    struct grants *grants = request->control->approvals->grants;
    AUTO_ACCESS struct access access = access_from_json(request->fields);
    size_t before = grants->count;
    int result = grants_revoke(grants, access, means_of(request));

    if (result == 0 && grants->count == before) /* so it was the policy's own */
        json_array_append_new(request->control->revoked, json_pack("{so}", access_name(access.kind),
                                                                   json_bytes(access.target)));
    if (result == 0 && grants_allow(grants, access))
        add_remark(request, "another rule still allows it; revoke that too if you mean to");
    return result;
}

/* What a person types at the screen must not reach the record by way of a form. */
static void note_person(struct record *record, const json_t *fields)
{
    const char *action = json_word(fields, "action");

    if (text_is(action, "take_over") || text_is(action, "hand_back") || text_is(action, "pause"))
        record_withhold_values(record, WITHHELD_IN_TAKEOVER, text_is(action, "take_over"));
    if (text_is(action, "type") && text_is(json_word(fields, "by"), "person") &&
        !json_object_get(fields, "keys"))
        record_withhold_values(record, WITHHELD_AFTER_TYPING, true);
}

/* Once the action is recorded, the client reads from the record what the box was denied for it. */
static int record_action(struct control_request *request)
{
    if (box_catch_up(request->control->box) < 0)
        return -1;
    note_person(request->control->approvals->record, json_object_get(request->fields, "fields"));
    return actions_record(request->control->actions, request->fields);
}

/* Makes the run ready for `motte exec` and `motte cp`. */
static int open_for_calls(struct control_request *request)
{
    struct control *control = request->control;
    const struct policy *policy = control->box->plan->policy;

    if (json_object_get(control->run->info, "box"))
        return 0;
    if (caps_of(policy)->no_late_commands)
        return fail_softly("the %s boundary cannot start a command in run %s: %s",
                           boundary_name(policy->boundary), control->run->id,
                           caps_of(policy)->no_late_commands);
    return control_open_for_clients(control) < 0 ||
           late_server_open(&control->late_server, control->box) < 0;
}

static int check_port(struct control_request *request)
{
    const struct box_plan *plan = request->control->box->plan;
    json_int_t port = json_integer_value(json_object_get(request->fields, "port"));

    return box_port_check(plan->policy, &plan->listeners, (unsigned)port) < 0;
}

/* The watchdog answers, and this process never waits for it. */
static int measure(struct control_request *request)
{
    int watchdog = request->control->box->watchdog.channel;

    if (poll(&(struct pollfd){watchdog, POLLOUT}, 1, 0) <= 0 ||
        channel_send(watchdog, &(struct message){.type = WATCHDOG_MEASURE}, &request->connection,
                     1) < 0)
        return fail_softly("the box cannot be measured now");
    fd_close(&request->connection);
    return 0;
}

/* The narrowing is a field of the action, so none can be made without a record. */
static int narrow(struct control_request *request)
{
    struct box *box = request->control->box;
    const struct policy *policy = box->plan->policy;
    json_t *narrowing = json_object_get(json_object_get(request->fields, "fields"), NARROWING);
    int result = policy_check_adjustment(policy, narrowing) < 0 ? 1 : record_action(request);

    if (result || json_equal(policy->narrowing, narrowing))
        return result;
    json_object_clear(policy->narrowing);
    json_object_update(policy->narrowing, narrowing);
    return gateway_set_rules(&box->gateway, NULL);
}

static void reply_to_client(const struct waiter *waiter, struct reply_to_waiter reply)
{
    AUTO_FREE char *cause = reason_explain(reply.answer, reply.detail);
    AUTO_FREE char *error =
        !reply.answer ? NULL
        : reply.is_remembered
            ? xformat("a matching request was just denied, so this one is denied without asking "
                      "for 30 s%s%s",
                      reply.detail ? ": " : "", reply.detail ? cause : "")
            : take(&cause);

    control_put(waiter->connection, json_pack("{ss* so*}", "error", error, "standing",
                                              reply.is_remembered ? json_true() : NULL));
    close(waiter->connection);
}

static int ask(struct control_request *request)
{
    return approvals_ask(
        request->control->approvals,
        question_of_action(json_object_get(request->fields, "question")),
        (struct waiter){reply_to_client, .connection = take_fd(&request->connection)});
}

/* The connection then carries a document whenever a network request begins or ends its wait. */
static int follow(struct control_request *request)
{
    struct approvals *approvals = request->control->approvals;

    if (approvals->follower && poll(&(struct pollfd){approvals->follower, POLLRDHUP}, 1, 0) == 0)
        return fail_softly("another client follows this run's requests");
    if (approvals->follower)
        close(approvals->follower);
    fcntl(request->connection, F_SETFL, O_NONBLOCK);
    approvals->follower = take_fd(&request->connection);
    return 0;
}

static int withdraw(struct control_request *request)
{
    return approvals_withdraw_request(
        request->control->approvals,
        (unsigned)json_integer_value(json_object_get(request->fields, "number")),
        json_is_true(json_object_get(request->fields, "has_gone"))
            ? "the agent has gone"
            : "the agent could not be told that it was waiting");
}

/* For a run that has no daemon. Its command is not asked, since it could refuse. */
static int stop(struct control_request *request)
{
    struct events *events = &request->control->box->events;
    AUTO_FREE char *id = xformat("%08x%04x", arc4random(), arc4random() & UINT16_MAX);

    if (box_catch_up(request->control->box) < 0 ||
        record_add(events->record, SOURCE_SUPERVISOR, "action",
                   json_pack("{ss ss ss}", "action", "stop", "id", id, "via", "command")) < 0)
        return -1;
    return events->has_exited ? 0 : events_exit(events, SIGKILL, 0);
}

/*
 * A client reads what the box and the network send, so it may have been taken over. It can add to
 * the record and can ask. It can learn where a waiting request goes, and can withdraw it. It cannot
 * see a request's body, approve one, or give the box more than its policy does.
 */
static const struct control_verb {
    const char *name;
    int (*serve)(struct control_request *request);
    bool is_allowed[ROLE_COUNT];
    bool outlives_caller; /* it is carried out even if the caller has given up waiting */
} verbs[] = {
    {"requests", list_requests, {[ROLE_OWNER] = true}},
    {"decide", decide, {[ROLE_OWNER] = true}},
    {"grant", grant, {[ROLE_OWNER] = true}},
    {"revoke", revoke_grant, {[ROLE_OWNER] = true}},
    {"open", open_for_calls, {[ROLE_OWNER] = true}},
    {"stop", stop, {[ROLE_OWNER] = true}},
    {"act", record_action, {[ROLE_OWNER] = true, [ROLE_CLIENT] = true}, .outlives_caller = true},
    {"ask", ask, {[ROLE_OWNER] = true, [ROLE_CLIENT] = true}},
    {"follow", follow, {[ROLE_OWNER] = true, [ROLE_CLIENT] = true}},
    {"withdraw", withdraw, {[ROLE_OWNER] = true, [ROLE_CLIENT] = true}, .outlives_caller = true},
    {"measure", measure, {[ROLE_OWNER] = true, [ROLE_CLIENT] = true}},
    {"narrow", narrow, {[ROLE_OWNER] = true, [ROLE_CLIENT] = true}, .outlives_caller = true},
    {"check_port", check_port, {[ROLE_OWNER] = true, [ROLE_CLIENT] = true}},
};

static int serve(struct control_request *request, enum role role)
{
    const char *name = json_word(request->fields, "do");
    const struct control_verb *verb = verbs;

    while (verb < verbs + COUNT(verbs) && !text_is(verb->name, name))
        verb++;
    if (verb == verbs + COUNT(verbs))
        return fail_softly("the run does not know the request '%.64s'", name);
    if (!verb->is_allowed[role])
        return fail_softly("only the owner of the run may use '%s'", name);
    /* A caller that has given up waiting has told its user that nothing was done. */
    if (!verb->outlives_caller && poll(&(struct pollfd){request->connection, POLLRDHUP}, 1, 0) > 0)
        return 0;
    return approvals_expire(request->control->approvals) ?: verb->serve(request);
}

static int on_connection(void *context, const struct pollfd *wait)
{
    struct control *control = context;
    int connection = accept4(wait->fd, NULL, NULL, SOCK_CLOEXEC);
    json_auto_t *fields = connection < 0 ? NULL : control_receive(connection, REQUEST_TIMEOUT_S);
    json_auto_t *reply = json_object();
    struct control_request request = {control, fields, reply, connection};
    int result = fields ? serve(&request,
                                wait->fd == control->sockets[ROLE_OWNER] ? ROLE_OWNER : ROLE_CLIENT)
                        : 0;
    AUTO_FREE char *error = result ? xstrdup(error_text()) : NULL;

    if (error)
        json_object_set_new(reply, "error", json_bytes(error));
    if (fields && request.connection >= 0)
        control_put(request.connection, json_incref(reply));
    fd_close(&request.connection);
    return result < 0 ? fail("%s", error) : 0;
}

static int listen_for(struct control *control, enum role role)
{
    return control->sockets[role] =
               socket_listen_at(control->run->fd, socket_names[role], SOCK_SEQPACKET);
}

int control_open(struct control *control)
{
    if (listen_for(control, ROLE_OWNER) < 0)
        return fail_errno("cannot make the socket for `motte approve` and `motte grant`");
    return 0;
}

int control_open_for_clients(struct control *control)
{
    const struct run_context *context = control->box->plan->context;

    if (control->sockets[ROLE_CLIENT] < 0 &&
        (actions_begin(control->actions, control->run, context->record,
                       context->policy->records_no_content) < 0 ||
         listen_for(control, ROLE_CLIENT) < 0))
        return fail_errno("cannot open the box's socket for commands");
    return 0;
}

void control_watch(struct control *control, struct poller *poller)
{
    for (enum role role = 0; role < ROLE_COUNT; role++)
        poller_add(poller, control->sockets[role], POLLIN, on_connection, control);
}

void control_close(struct control *control)
{
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        if (control->sockets[role] >= 0)
            unlinkat(control->run->fd, socket_names[role], 0);
        fd_close(&control->sockets[role]);
    }
    /* This comes last, so that the client of a call that is cut off finds the run ending. */
    late_server_close(&control->late_server, control->run);
}
