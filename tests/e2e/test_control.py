"""Each role against each verb on a run's sockets."""
import json
import os
import socket

import pytest

from conftest import wait_for

HOST = "api.example.com"
SOCKETS = {"owner": "control", "client": "client"}
ALLOWED = {"owner": {"requests", "decide", "grant", "revoke", "open", "act", "ask"},
           "client": {"act", "ask"}}


def connect(user, role):
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.settimeout(20)
    folder = os.open(user.state / "runs" / user.runs()[0]["id"], os.O_PATH)
    try:
        connection.connect(f"/proc/self/fd/{folder}/{SOCKETS[role]}")
    finally:
        os.close(folder)
    return connection


def send(user, role, **request):
    connection, file = connect(user, role), os.memfd_create("request")
    os.pwrite(file, json.dumps(request).encode(), 0)
    socket.send_fds(connection, [bytes(24)], [file])
    os.close(file)
    return connection


def reply(connection):
    with connection, open(socket.recv_fds(connection, 5000, 1)[1][0]) as file:
        return json.load(file)


def waiting(user):
    return json.loads(user.motte("requests", "--json").stdout)


def ask(user, role, **question):
    connection = send(user, role, do="ask", question={"action": "click", "what": "click Pay",
                                                      **question})
    return connection, wait_for(lambda: waiting(user))[0]


def changes(user):
    return [event["change"] for event in user.events("grant")]


@pytest.mark.parametrize("role", SOCKETS)
@pytest.mark.parametrize("verb", ["requests", "decide", "grant", "revoke", "act"])
def test_a_role_has_just_its_verbs(user, role, verb):
    folder = user.write(user.home / "private/note", "private").parent
    user.box("--allow", HOST)
    asker, _ = ask(user, "owner")
    fields, has_happened = {
        "requests": ({}, lambda answer: "click Pay" in str(answer)),
        "decide": ({"number": 1, "yes": True}, lambda _: not waiting(user)),
        "grant": ({"read": str(folder), "for_s": 60},
                  lambda _: user.exec(f"cat {folder}/note", status=None).stdout == "private"),
        "revoke": ({"allow": HOST}, lambda _: changes(user) == ["revoked"]),
        "act": ({"fields": {"action": "wave", "id": "1"}},
                lambda _: "wave" in [event["action"] for event in user.events("action")]),
    }[verb]
    with asker:
        answer = reply(send(user, role, do=verb, **fields))
        assert has_happened(answer) == (verb in ALLOWED[role]) == ("error" not in answer), answer
    assert verb in ALLOWED[role] or "only the owner" in answer["error"]


def test_only_the_owner_starts_an_exec_server(user):
    user.start("echo; read line")
    assert "error" not in reply(send(user, "owner", do="open"))
    assert "only the owner" in reply(send(user, "client", do="open"))["error"]


@pytest.mark.parametrize("role", SOCKETS)
def test_each_role_can_ask_and_only_a_person_answers(user, role):
    user.box()
    asker, request = ask(user, role)
    user.motte("approve", request["id"])
    assert reply(asker) == {}


def test_a_client_cannot_hide_a_grant_in_its_question(user):
    user.box()
    asker, request = ask(user, "client", cause="unlisted", host=HOST, port=443,
                         write=str(user.home / "work2"))
    user.motte("approve", request["id"], "--for", "run")
    assert reply(asker) == {} and changes(user) == []
    assert request["cause"] == "confirm" and not {"host", "write"} & set(request)
    user.motte("grant", "dev", "--allow", HOST)
    assert changes(user) == ["granted"]


@pytest.mark.parametrize("role", SOCKETS)
def test_nonsense_ends_only_its_own_request(user, role):
    user.box()
    assert "does not know" in reply(send(user, role, do="reboot"))["error"]
    never_ends, writer = os.pipe()
    with connect(user, role) as connection:
        socket.send_fds(connection, [bytes(24)], [never_ends])
        assert connection.recv(100) == b""
    os.close(never_ends)
    os.close(writer)
    for fields in (None, [], {"id": ["x"], "argv": 3}):
        reply(send(user, role, do="act", fields=fields, files={"../../x": 0}))
        reply(send(user, role, do="act", fields=fields))
    assert user.exec("echo alive").stdout == "alive\n"
    user.motte("stop", "dev")
    user.motte("verify", "last")


def test_only_a_long_lived_box_has_a_socket_for_clients(user):
    user.start("echo; cat")
    connect(user, "owner").close()
    with pytest.raises(FileNotFoundError):
        connect(user, "client")


def test_a_run_with_no_clients_refuses_an_action_and_goes_on(user):
    motte = user.start("echo; cat")
    answer = reply(send(user, "owner", do="act", fields={"action": "wave", "id": "1"}))
    motte.communicate("")
    assert "not open to clients" in answer["error"] and motte.returncode == 0
