"""The record has each reply's status and size, and keeps up with a box that makes many requests."""
import contextlib
import itertools
import re
import signal
import subprocess
import threading
import time
from collections import Counter

import pytest

from conftest import MOTTE, wait_for
from remote import Remote, attempts, read_until, request, response
from servers import background
from test_network import allowing

SITE = "www.example.com"
RULE = {"host": SITE, "methods": ["GET", "HEAD", "POST"]}


def exchanges(user):
    """By each path that was sent, its replies."""
    events = user.events()
    paths = {event["exchange"]: event["path"] for event in events
             if event["type"] == "http" and "exchange" in event}
    found = {path: [] for path in paths.values()}
    for event in events:
        if event["type"] == "reply":
            found[paths[event["exchange"]]].append(
                {key: event[key] for key in ("status", "bytes", "incomplete") if key in event})
    return found


def ask_all(line, paths):
    for path in paths:
        line.sendall(request(SITE, path))
        response(line)


def raw(text, then=None):
    def route(exchange):
        exchange.wfile.write(text)
        then(exchange) if then else setattr(exchange, "close_connection", True)
    return route


def stay(exchange):
    exchange.rfile.read()


def test_each_reply_has_its_status_and_size(user, internet):
    internet.web(SITE, routes={
        "/missing": lambda exchange: exchange.reply("x" * 3000, 404),
        "/large": lambda exchange: exchange.reply(bytes(3 << 20)),
        "/chunks": raw(b"HTTP/1.1 103 Early\r\n\r\nHTTP/1.1 201 Made\r\nTransfer-Encoding: chunked"
                       b"\r\n\r\n2\r\nab\r\n3\r\ncde\r\n0\r\n\r\n", stay),
        "/cut": raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabcd"),
        "/silent": raw(b""),
        "/open": raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nab!", stay)})
    box = Remote(user, *allowing(user, internet, RULE))
    for path in ("/missing", "/large", "/chunks"):
        with box.tls(SITE) as line:
            line.sendall(request(SITE, path))
            read_until(line, b"0\r\n\r\n") if path == "/chunks" else response(line)
    assert box.ask(SITE, "/head", "HEAD").status == 200
    assert box.ask(SITE, "/denied", "DELETE").denied == "method"
    assert box.ask(SITE, "/silent").status == 502
    with pytest.raises(Exception, match="Incomplete|reset|EOF"):
        box.ask(SITE, "/cut")
    with box.tls(SITE) as line:
        line.sendall(request(SITE, "/open"))
        read_until(line, b"ab!")
        box.end()
    assert exchanges(user) == {
        "/missing": [dict(status=404, bytes=3000)], "/large": [dict(status=200, bytes=3 << 20)],
        "/chunks": [dict(status=201, bytes=5)], "/head": [dict(status=200, bytes=0)],
        "/silent": [dict(bytes=0, incomplete=True)],
        "/cut": [dict(status=200, bytes=4, incomplete=True)],
        "/open": [dict(status=200, bytes=3, incomplete=True)]}
    log = user.motte("log", "last").stdout
    page = user.motte("report", "last", "-o", "-").stdout
    for line in [f"/missing; allowed by {SITE}; status 404, 2.9 KiB",
                 f"/cut; allowed by {SITE}; status 200, 4 B, cut off",
                 f"/silent; allowed by {SITE}; no reply"]:
        assert line in log and line in page
    user.motte("verify", "last")


def test_a_websocket_has_its_reply_when_it_ends(user, internet):
    frame = b"\x81\x05hello"
    internet.web(SITE, routes={"/": raw(b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n"
                                        b"Connection: Upgrade\r\n\r\n" + frame, stay)})
    box = Remote(user, *allowing(user, internet, RULE))
    with box.tls(SITE) as line:
        line.sendall(request(SITE, headers={
            "Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": 13,
            "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ=="}))
        read_until(line, frame)
        wait_for(lambda: exchanges(user) == {"/": []})
    box.end()
    assert exchanges(user) == {"/": [dict(status=101, bytes=len(frame))]}


def test_the_replies_to_a_flood_are_summed_up(user, internet):
    site = internet.web(SITE, routes={
        "/": lambda exchange: exchange.reply("abc", [200, 503][len(site.requests) % 2])})
    box = Remote(user, *allowing(user, internet, RULE))
    with box.tls(SITE) as line:
        line.sendall(request(SITE) * 1000)
        seen = b""
        while seen.count(b"abc") < 1000:
            seen += line.recv(1 << 16)
    box.end()
    requests, replies = user.events("http"), user.events("reply")
    asked, answered, statuses = Counter(), Counter(), Counter()
    for event in requests:
        asked[event["exchange"]] += event.get("count", 1)
    for event in replies:
        answered[event["exchange"]] += event.get("count", 1)
        statuses[event["status"]] += event.get("count", 1)
    assert asked == answered and statuses == {200: 500, 503: 500}
    assert sum(event["bytes"] for event in replies) == 3000 and len(requests + replies) < 1000
    assert re.search(r"\d+ more times; \d+ times, status", user.motte("log", "last").stdout)


def test_the_log_sums_up_downloads_and_nothing_else(user, internet):
    internet.web(SITE, routes={"/missing": lambda exchange: exchange.reply("", 404)})
    box = Remote(user, *allowing(user, internet, RULE))
    with box.tls(SITE) as line:
        ask_all(line, [*(f"/file{i}" for i in range(100)), "/missing"])
    box.ask(SITE, "/sent", "POST")
    box.end()
    log = user.motte("log", "last").stdout
    summed = sum(map(int, re.findall(rf"(\d+) more GET requests? to {SITE}:443", log)))
    assert log.count("/file") == 100 - summed < 50 and "/missing" in log and "/sent" in log
    assert user.motte("log", "last", "--all").stdout.count("; status 200, 3 B") == 101


def test_a_followed_log_shows_a_slow_request_before_its_reply(user, internet):
    shown = threading.Event()
    internet.web(SITE, routes={"/slow": lambda exchange: (shown.wait(20), exchange.reply("late"))})
    box = Remote(user, *allowing(user, internet, RULE))
    with box.tls(SITE) as line:
        line.sendall(request(SITE, "/slow"))
        log = subprocess.Popen([MOTTE, "log", "-f", "last"], **user.options())
        user.started.append(log)
        assert "status" not in next(text for text in log.stdout if "/slow" in text)
        shown.set()
        response(line)
    box.end()
    assert f"to GET {SITE}:443/slow; status 200, 4 B" in log.stdout.read()


@pytest.mark.parametrize("ending", [signal.SIGCONT, signal.SIGKILL])
@pytest.mark.parametrize("rule", [RULE, {"host": SITE, "tunnel": True}], ids=["http", "tunnel"])
def test_nothing_is_sent_before_it_is_recorded(user, internet, rule, ending):
    def second_tunnel():
        with contextlib.suppress(OSError):
            box.tls(SITE)

    site = internet.web(SITE)
    box = Remote(user, *allowing(user, internet, rule))
    line = box.tls(SITE)
    ask_all(line, ["/first"])
    box.motte.send_signal(signal.SIGSTOP)
    if rule is RULE:
        line.sendall(request(SITE, "/second"))
    else:
        background(second_tunnel)
    time.sleep(0.3)
    assert (len(site.requests), site.connections) == (1, 1)
    box.motte.send_signal(ending)
    if ending == signal.SIGCONT:
        wait_for(lambda: len(site.requests) + site.connections == 3)
        box.end()
    else:
        box.motte.wait()
    sent = len(site.requests) if rule is RULE else site.connections
    assert sent == len(attempts(user, "http" if rule is RULE else "connect"))


def test_a_killed_motte_has_recorded_all_that_it_sent(user, internet):
    """There are enough requests that motte no longer wakes up for each."""
    site = internet.web(SITE)
    box = Remote(user, *allowing(user, internet, RULE))
    asking = background(pytest.raises, Exception, ask_all, box.tls(SITE),
                        (f"/{i}" for i in itertools.count()))
    wait_for(lambda: len(site.requests) > 700)
    box.motte.kill()
    asking.join()
    assert {sent.path for sent in site.requests} <= {one.get("path") for one in attempts(user)}
    user.motte("verify", "last")


def test_a_program_is_recorded_after_the_requests_before_it(user, internet):
    """There are enough of them that motte no longer wakes up for each."""
    internet.web(SITE)
    user.python(f"""import http.client, subprocess
line = http.client.HTTPSConnection("{SITE}")
for i in range(800):
    line.request("GET", f"/{{i}}")
    line.getresponse().read()
    if i % 100 == 99:
        subprocess.run(["/bin/true", str(i)])""", *allowing(user, internet, RULE))
    order = [event for event in user.events() if event["type"] in ("http", "exec")]
    assert [(order[i - 1]["path"], event["argv"][1]) for i, event in enumerate(order)
            if event["path"] == "/bin/true"] == [(f"/{i}", str(i)) for i in range(99, 800, 100)]
