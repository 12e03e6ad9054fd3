"""The gateway as a process: when it starts, what it may do, and what happens when it dies."""
import contextlib
import gzip
import os
import resource
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from conftest import IS_ROOT, MOTTE, need, wait_for
from remote import Remote, attempts, denials, echo, read_rest, read_until, request
from test_network import echoes, is_cut
from test_secrets import API, VALUE, start

SITE = "www.example.com"


def status_of(pid):
    return dict(line.split(":\t") for line in Path(f"/proc/{pid}/status").read_text().splitlines()
                if ":\t" in line)


def is_gone(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return status_of(pid)["State"].startswith("Z")
    return True


def peak_mib(pid):
    return int(status_of(pid)["VmHWM"].split()[0]) / 1024


@pytest.fixture
def box(user, internet):
    internet.name(SITE)
    internet.echo = internet.tcp(echo, 7000)
    return Remote(user, "--allow", f"{SITE}:7000")


def test_it_starts_at_the_first_attempt_and_is_confined(box):
    assert box.gateway() is None
    assert echoes(box.dial(SITE, 7000))
    status = status_of(box.gateway())
    assert (status["NoNewPrivs"], status["Seccomp"], int(status["CapPrm"], 16)) == ("1", "2", 0)
    assert "0" not in status["Uid"].split()
    if not IS_ROOT:
        with pytest.raises(PermissionError):
            open(f"/proc/{box.gateway()}/mem")


def test_if_it_dies_the_box_has_no_network(user, internet, box):
    with box.dial(SITE, 7000) as line:
        line.sendall(b"x")
        assert line.recv(1) == b"x"
        os.kill(box.gateway(), signal.SIGKILL)
        assert line.recv(1) == b""
    with pytest.raises(OSError):
        box.dial(SITE, 7000)
    assert is_cut(box, "29.172.0.2", 7000) and internet.echo.connections == 1
    assert "the gateway has stopped" in box.end() and denials(user) == [("*", None, "no_gateway")]
    assert "the box has no network" in user.events("notice")[0]["text"]


def test_it_does_not_outlive_a_killed_motte(user, box):
    assert echoes(box.dial(SITE, 7000))
    gateway = box.gateway()
    box.motte.kill()
    wait_for(lambda: is_gone(gateway))
    box.motte.wait()
    user.motte("verify", "last")


@pytest.mark.parametrize("call", ["seccomp", "landlock_restrict_self", "capset", None])
def test_if_it_cannot_be_confined_it_serves_nothing(user, internet, call):
    site = internet.web(port=80, tls=False)
    motte = user.start(f"echo; read _; curl -s {internet.PUBLIC}", "--allow", internet.PUBLIC)
    fault = ["-e", f"inject={call}:error=EPERM"] if call else []
    with subprocess.Popen([need("strace"), "-fo/dev/null", *fault, "-p", str(motte.pid)],
                          stderr=subprocess.PIPE) as tracer:
        assert b"attached" in tracer.stderr.readline()
        said = motte.communicate("\n")[1]
    assert (len(site.requests), "the gateway has stopped" in said) == ((0, True)
                                                                       if call else (1, False))


def test_a_missing_gateway_stops_a_run_that_has_rules(user):
    installed = Path(MOTTE).parents[1]
    user.host("cp", "-r", installed, user.top / "copy")
    (user.top / "copy/libexec/motte/motte-gateway").unlink()
    motte = user.top / "copy/bin/motte"
    assert "motte-gateway is missing" in user.host(motte, "run", "--allow", SITE, "true",
                                                   status=125).stderr
    user.host(motte, "run", "true")


def test_a_reader_that_stalls_costs_no_memory(user, internet):
    bomb = gzip.compress(bytes(128 << 20))

    def endless(it):
        it.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            it.wfile.write(bytes(1 << 20))

    def packed(body):
        return lambda it: it.reply(body, headers={"Content-Encoding": "gzip"})

    internet.web(API, routes={"/endless": endless, "/bomb": packed(bomb),
                              "/altered": packed(gzip.compress(VALUE.encode()) + bomb)})
    box = start(user, internet)
    lines = [box.tls(API) for _ in range(60)]
    for line in lines:
        line.sendall(request(API, "/endless"))
        read_until(line, b"\r\n\r\n")
    assert sum(len(lines[0].recv(1 << 20)) for _ in range(4096)) > 16 << 20
    assert box.ask(API, "/bomb").body == bomb
    assert len(gzip.decompress(box.ask(API, "/altered").body)) == len(VALUE) + (128 << 20)
    assert box.ask(API).status == 200 and peak_mib(box.gateway()) < 48


def test_past_the_most_connections_the_rest_are_turned_away(user, internet):
    internet.name(SITE)
    internet.tcp(echo, 7000)
    box = Remote(user, "--allow", f"{SITE}:7000",
                 preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)))
    lines = [box.dial(SITE, 7000) for _ in range(170)]
    assert is_cut(box, SITE, 7000)
    assert all(map(echoes, lines))
    wait_for(lambda: not is_cut(box, SITE, 7000))
    box.end()
    assert set(denials(user)) == {(SITE, 7000, "busy")}


def test_no_request_is_too_odd_to_record(user, internet):
    internet.web(API)
    box = start(user, internet)
    assert box.ask(API, "/" + '"' * 9000, headers={"x" * 9000 + "-api-key": "1"}).status == 403
    assert box.ask(API).status == 200
    box.end()
    assert [event.get("truncated") for event in attempts(user, "http")] == [True, None]


def test_a_request_that_is_under_way_at_the_end_is_recorded(user, internet):
    internet.name(API)
    mute = internet.tcp(read_rest, 443)
    box = start(user, internet)
    with box.tls(API) as line:
        line.sendall(request(API, "/late"))
        wait_for(lambda: mute.connections)
    assert "the connection timed out" in box.end()
    assert [event["path"] for event in attempts(user, "http")] == ["/late"]


def test_a_connection_that_says_nothing_is_recorded_and_blocks_nobody(user, internet):
    internet.web(SITE, port=80, tls=False)
    box = Remote(user, "--allow", SITE)
    silent, slow = box.dial(SITE, 443), box.dial(SITE, 80)
    slow.sendall(b"GET / HT")
    assert box.ask(SITE, port=80).status == 200
    silent.close()
    slow.shutdown(socket.SHUT_WR)
    assert slow.recv(12) == b"HTTP/1.1 400"
    box.end()
    assert dict(type="connect", host=SITE, port=443, decision="allow", rule=SITE) in attempts(user)
