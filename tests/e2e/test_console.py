"""Who gets into `motte console`, and what its calls can do. test_console_page.py uses the page."""
import json
import os
import re
import signal
import socket
import sys
from pathlib import Path

import pytest

from conftest import wait_for
from consoles import Console
from folders import git, repository
from remote import Remote, response
from test_approvals import API, CONFIRMED, flags, send, waiting
from test_confined_clients import filters
from test_limits import children

STRANGER = 54323


def test_only_the_secret_gets_in(user):
    console, other = Console(user), Console(user)
    assert console.send("/api/enter").status == 200
    for wrong in [None, "Bearer ", f"Bearer {other.secret}", f"Bearer {console.secret[:-1]}",
                  f"Bearer {console.secret}0", console.secret]:
        for name in ["runs", "ticket"]:
            refusal = console.send(f"/api/{name}", Authorization=wrong)
            assert (refusal.status, refusal.getheader("Console-Proof")) == (401, None)
    for place in [f"?secret={console.secret}", ""]:
        assert console.send(f"/api/runs{place}", Authorization=None,
                            Cookie=f"secret={console.secret}").status == 401
    assert console.origin != other.origin and "127.0.0.1" not in (console.address, other.address)

    file = console.send("/", "GET", Authorization=None)
    assert file.status == 200 and not file.getheader("Set-Cookie")
    assert "default-src 'none'" in file.getheader("Content-Security-Policy")
    assert console.send("/../etc/passwd", "GET").status == 404
    assert console.send("/api/runs", "GET").status == 400


def test_another_name_or_page_is_refused_even_with_the_secret(user):
    console = Console(user)
    assert console.send("/api/enter", Origin=console.origin).status == 200
    for host in ["rebound.example", "localhost", "127.0.0.1", f"{console.address}.example"]:
        assert console.send("/api/enter", Host=f"{host}:{console.port}").status == 403
        assert console.send("/", "GET", Host=f"{host}:{console.port}").status == 403
    for origin in ["null", "https://site.example", f"http://localhost:{console.port}",
                   f"http://{console.address}:3000", f"{console.origin}.example"]:
        refusal = console.send("/api/enter", Origin=origin)
        assert refusal.status == 403 and not refusal.getheader("Access-Control-Allow-Origin")


def opened(user):
    """A console, and the ticket that it gave to the browser."""
    user.write(user.top / "bin/xdg-open", f'#!/bin/sh\necho "$@" > {user.top}/opened\n', 0o755)
    console = Console(user, flags=(), env={"PATH": f"{user.top}/bin:/usr/bin", "DISPLAY": ":0"})
    file = user.top / "opened"
    link = wait_for(lambda: file.exists() and file.read_text())
    return console, re.fullmatch(rf"{console.origin}/#ticket=(\w{{32}})\n", link)[1]


def test_the_browser_gets_a_ticket_that_works_once(user):
    console, ticket = opened(user)
    assert ticket != console.secret
    for pid in [console.process.pid, *children(console.process.pid).values()]:
        assert console.secret.encode() not in Path(f"/proc/{pid}/cmdline").read_bytes()
    assert console.send("/api/runs", Authorization=f"Bearer {ticket}").status == 401
    assert console.send("/api/ticket",
                        Authorization=f"Bearer {ticket}").read().decode() == console.secret
    assert console.send("/api/ticket", Authorization=f"Bearer {ticket}").status == 401


@pytest.mark.root
def test_another_user_cannot_use_the_ticket_on_the_command_line(user):
    console, ticket = opened(user)

    def status_for(uid, name, key):
        code = (f"import http.client as h; c = h.HTTPConnection('{console.origin[7:]}')"
                f"; c.request('POST', '/api/{name}', '', {{'Authorization': 'Bearer {key}'}})"
                "; print(c.getresponse().status)")
        return int(user.host(sys.executable, "-c", code, user=uid, cwd="/").stdout)

    assert status_for(STRANGER, "ticket", ticket) == status_for(STRANGER, "enter", ticket) == 401
    assert status_for(STRANGER, "enter", console.secret) == status_for(0, "ticket", ticket) == 200


@pytest.mark.parametrize("boundary", ["container", "process"])
def test_a_box_that_may_reach_localhost_does_not_reach_it(user, internet, boundary):
    console = Console(user)
    neighbour = internet.web(port=console.port, tls=False, address="127.0.0.1")
    ask = (f"curl -s -o /dev/null -w '%{{http_code}}' -d '' -H 'Host: {console.origin[7:]}' "
           f"-H 'Authorization: Bearer {console.secret}' {console.origin}/api/enter")
    said = user.sh(f"curl -s localhost:{console.port}; {ask}; echo; {ask} --noproxy '*'; true",
                   "--boundary", boundary, "--allow", f"localhost:{console.port}").stdout.split()
    assert said[0] == "ok" and len(said) == 3 and "200" not in said
    assert len(neighbour.requests) == 1 and user.host("sh", "-c", ask).stdout == "200"


def test_idle_connections_and_bad_requests_do_not_keep_the_person_out(user):
    console = Console(user)
    runs = console.follow("runs")
    assert next(runs) == {"runs": [], "gone": []}
    idle = [socket.create_connection((console.address, console.port)) for _ in range(200)]
    idle[-1].sendall(b"\x16\x03\x01 not HTTP")
    assert response(idle[-1]).status == 400
    assert console.send("/api/enter", body="x" * 40_000).status == 413
    assert console.send("/api/enter").status == 200
    user.sh("true")
    assert any(news["runs"] for news in runs)


def test_the_server_is_confined_and_all_ends_with_the_command(user):
    console = Console(user)
    next(runs := console.follow("runs"))
    own = children(console.process.pid)
    assert filters(own["motte-console"]) > filters(console.process.pid)
    console.process.kill()
    assert list(runs) == []
    with pytest.raises(ConnectionError):
        wait_for(lambda: not console.send("/", "GET"))


def test_a_call_takes_only_its_own_fields(user):
    user.sh("echo new > file")
    console, run = Console(user), user.runs()[0]["id"]
    digest = console.call("diff", changes=run).split()[-1]
    for name, fields, why in [
            ("run", {}, "has no call"), ("undo", {}, "needs the field 'run'"),
            ("undo", dict(run="last"), "not valid"), ("diff", dict(changes="-" * 12), "not valid"),
            ("undo", dict(run=[run, run]), "repeated"), ("record", dict(run="0" * 12), "open run"),
            ("apply", dict(changes=run), "needs the field 'expect'"),
            ("apply", dict(changes=run, expect=digest, force=""), "unknown"),
            ("grant", {"run": run, "host": "*", "for": "run"}, "not valid"),
            ("kept", dict(run=run, hash="../" * 21 + "x"), "not valid"),
            ("checkpoint", dict(run=run, name="--help"), "name"),
            ("deny", dict(run=run, number=1, reason="x" * 3000), "at most 500 bytes")]:
        assert why in console.call(name, 125, **fields)
    assert not (user.work / "file").exists()
    console.call("apply", changes=run, expect=digest)
    assert (user.work / "file").read_text() == "new\n"


def shown(console, run):
    """The fields for `apply` that come with a diff."""
    changes, _, digest = console.call("diff", changes=run).split()[-3:]
    return dict(changes=changes, expect=digest)


def write_more(box, text):
    print(text, file=box.stdin, flush=True)
    box.stdout.readline()


WRITER = "echo; while read -r text; do echo $text > file; echo; done"


def test_apply_lands_the_diff_that_was_shown_and_no_other(user):
    repository(user)
    box, console = user.start(WRITER), Console(user)
    run = user.runs()[0]["id"]
    write_more(box, "in-the-terminal")
    user.motte("diff", run)
    write_more(box, "on-the-page")
    seen = shown(console, run)
    write_more(box, "unseen")
    for more in [{}, dict(branch="work")]:
        assert "not those that the diff showed" in console.call(
            "apply", 125, changes=run, expect=seen["expect"], **more)
    assert not (user.work / "file").exists() and git(user, "branch", "--list", "work") == ""
    console.call("apply", **seen)
    assert (user.work / "file").read_text() == "on-the-page\n"
    assert "not those" in console.call("apply", 125, **seen)
    console.call("undo", run=run)
    assert not (user.work / "file").exists()


def test_the_page_does_not_change_what_a_terminal_applies(user):
    box, console = user.start(WRITER), Console(user)
    run = user.runs()[0]["id"]
    write_more(box, "in-the-terminal")
    user.motte("diff", run)
    write_more(box, "on-the-page")
    shown(console, run)
    user.motte("apply", run)
    assert (user.work / "file").read_text() == "in-the-terminal\n"


def test_an_answer_is_for_one_request(user, internet):
    site, console = internet.web(API), Console(user)
    box = Remote(user, *flags(user, internet, CONFIRMED))
    with send(box, API, "/pay", "POST", body=b"5"):
        [first] = waiting(user)
    waiting(user, 0)
    line = send(box, API, "/pay", "POST", body=b"5000")
    [second] = waiting(user)

    def approve(asked, status):
        run, number = asked["id"].split("-")
        return console.call("approve", status, run=run, number=number, **{"for": "run"})

    assert "no request" in approve(first, 125) and site.requests == []
    approve(second, 0)
    assert response(line).status == 200 and site.requests[0].body == b"5000"


def test_the_list_of_runs_follows_them(user):
    runs = Console(user).follow("runs")

    def until(**wanted):
        return next(row for news in runs for row in news["runs"] if wanted.items() <= row.items())

    box = user.start("echo new > file; echo; read -r _")
    run = until(state="running")["id"]
    box.communicate("\n")
    until(id=run, state="ended", pending=1)
    for command, pending in [("apply", 0), ("undo", 1), ("discard", 0)]:
        user.motte(command, run)
        until(id=run, pending=pending)
    user.motte("gc", "--older-than", "0s")
    assert any(run in news["gone"] for news in runs)


@pytest.mark.soak
def test_a_suspended_run_holds_up_no_other_and_a_killed_one_is_noticed(user, internet):
    runs = Console(user).follow("runs")

    def until(condition):
        return next(row for news in runs for row in news["runs"] if condition(row))

    stuck = user.start("echo; read -r _")
    os.kill(stuck.pid, signal.SIGSTOP)
    until(lambda row: row["state"] == "suspended")
    internet.web(API)
    with send(Remote(user, *flags(user, internet, CONFIRMED)), API, "/", "POST"):
        assert until(lambda row: row.get("requests"))["requests"][0]["action"] == f"POST {API}:443/"
    stuck.kill()
    until(lambda row: row["state"] == "interrupted")


def test_a_damaged_record_is_called_that(user):
    user.sh("true")
    console, run = Console(user), user.runs()[0]["id"]

    def fault():
        return json.loads(console.call("record", run=run).splitlines()[-1])["summary"].get("fault")

    assert fault() is None
    record = user.state / "runs" / run / "events.jsonl"
    record.write_text(record.read_text().replace('"true"', '"else"'))
    assert "changed" in fault()
