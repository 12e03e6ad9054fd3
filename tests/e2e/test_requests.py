"""Inspected routes: each request is judged and written afresh, and streams keep flowing."""
import contextlib
import os
import socket
import threading

import pytest

from conftest import wait_for
from remote import Remote, attempts, denials, echo, read_rest, read_until, request, response

API = "api.example.com"
UPGRADE = {"Connection": "keep-alive, Upgrade", "Upgrade": "websocket"}
SWITCHED = b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def inspecting(user, internet, *flags, deny=(), **rule):
    rule = {"host": API, **(rule or {"paths": ["/**"]})}
    network = {"allow": [rule], "deny": deny, "ca": [str(internet.ca)]}
    return Remote(user, *user.policy(network=network), *flags)


def script(internet, handler):
    internet.name(API)
    return internet.tcp(handler, 443, tls=[API])


def answering(internet, answer):
    return script(internet, lambda peer: (read_until(peer, b"\r\n\r\n"), peer.sendall(answer)))


def test_methods_and_paths(user, internet):
    site = internet.web(API)
    box = inspecting(user, internet, methods=["GET", "put"], paths=["/repos/acme/**", "/u/*/name"],
                     deny=[{"host": API, "methods": ["PUT"], "paths": ["/repos/*/keys/**"]}])
    cases = {
        "GET /repos/acme": None, "GET /repos/acme/a/b?to=/../x": None, "PUT /u/7/name": None,
        "GET /repos/acme/a%2Fb": None, "GET /repos/acme/keys": None,
        "POST /repos/acme/a": "method", "HEAD /repos/acme/a": "method",
        "GET /repos/acme2": "path", "GET /u/7/8/name": "path", "GET /Repos/acme": "path",
        "GET /u/7%2f8/name": "path", "GET /repos%2facme/a": "path", "GET /u//name": "path",
        "PUT /repos/acme/keys/1": "deny_rule", "PUT /repos/acme/KEYS": "deny_rule",
        "PUT /repos/acme//keys;x/": "deny_rule", "PUT /repos/acme/%6beys": "deny_rule",
        **{f"GET /repos/acme/{trick}/other": "ambiguous" for trick in [
            "..", "%2e%2E", "..%2f..", "..;", "a\\..\\..", "%252e%252e", "%c0%ae%c0%ae", "%00",
            "%"]},
    }
    assert {case: box.ask(API, *case.split()[::-1]).denied for case in cases} == cases
    assert [f"{sent.method} {sent.path}" for sent in site.requests] == [
        case for case, reason in cases.items() if not reason]
    assert site.connections == len(site.requests)


def test_every_request_on_a_connection_is_judged(user, internet):
    site = internet.web(API)
    box = inspecting(user, internet, methods=["GET"])
    with box.tls(API) as line:
        assert "motte run" in str(line.getpeercert()["issuer"])
        line.sendall(request(API, "/1") + request(API, "/2?q=made-up")
                     + request(API, "/3", "DELETE")
                     + request(API, "/4"))
        assert [part[:3] for part in read_rest(line).split(b"HTTP/1.1 ")[1:]] == [b"200", b"200",
                                                                                  b"403"]
    box.end()
    assert [sent.path for sent in site.requests] == ["/1", "/2?q=made-up"] and site.connections == 1
    assert [(event["method"], event["path"], event["decision"])
            for event in attempts(user, "http")] == [
        ("GET", "/1", "allow"), ("GET", "/2", "allow"), ("DELETE", "/3", "deny")]


def raw(*fields, start="POST / HTTP/1.1", body=""):
    return "\r\n".join([start, *fields, "", body]).encode("latin-1")


HOST = f"Host: {API}"
REFUSED = {
    "two lengths": (raw(HOST, "Content-Length: 1", "Content-Length: 2"), "malformed"),
    "length and chunks": (raw(HOST, "Content-Length: 5", "Transfer-Encoding: chunked"),
                          "malformed"),
    "a signed length": (raw(HOST, "Content-Length: +1"), "malformed"),
    "another coding": (raw(HOST, "Transfer-Encoding: gzip, chunked"), "malformed"),
    "coding with an underscore": (raw(HOST, "Transfer_Encoding: chunked"), "malformed"),
    "chunks in 1.0": (raw(HOST, "Transfer-Encoding: chunked", start="POST / HTTP/1.0"),
                      "malformed"),
    "a space before a colon": (raw(HOST, "Transfer-Encoding : chunked"), "malformed"),
    "a folded header": (raw(HOST, "A: b", " c"), "malformed"),
    "a header with no name": (raw(HOST, ":authority: other"), "malformed"),
    "a NUL": (raw(HOST, "A: b\0c"), "malformed"),
    "a lone return": (raw(HOST, "A: b\rHost: other"), "malformed"),
    "no host": (raw(), "malformed"),
    "two hosts": (raw(HOST, HOST), "malformed"),
    "a user in the host": (raw(f"Host: other@{API}"), "malformed"),
    "a fragment": (raw(HOST, start="GET /a#/../b HTTP/1.1"), "malformed"),
    "another version": (raw(HOST, start="GET / HTTP/2.0"), "malformed"),
    "another protocol": (b"\5\1\0", "malformed"),
    "a bare LF": (raw(HOST, "A: b\nHost: other"), "malformed"),
    "a list of two lengths": (raw(HOST, "Content-Length: 1, 12"), "malformed"),
    "a tab in the target": (raw(HOST, start="GET /a\t/b HTTP/1.1"), "malformed"),
    "a method that is no token": (raw(HOST, start="GET/a /b HTTP/1.1"), "malformed"),
    "a method in lower case": (raw(HOST, start="delete / HTTP/1.1"), "ambiguous"),
    "a long head": (raw(HOST, "A: " + "a" * 70_000), "malformed"),
    "many fields": (raw(HOST, *["A: b"] * 300), "malformed"),
    "another host": (raw("Host: other.example.com"), "mismatch"),
    "another port": (raw(f"{HOST}:8443"), "mismatch"),
    "a whole URL": (raw(HOST, start="GET http://other.example.com/ HTTP/1.1"), "unsupported"),
    "CONNECT": (raw(HOST, start="CONNECT other.example.com:443 HTTP/1.1"), "unsupported"),
    "TRACE": (raw(HOST, start="TRACE / HTTP/1.1"), "unsupported"),
    "an override": (raw(HOST, "x_http_method_override: DELETE"), "ambiguous"),
}


def test_what_could_be_read_in_two_ways_is_refused(user, internet):
    site = internet.web(API)
    box = inspecting(user, internet)

    def reason(sent):
        with box.tls(API) as line:
            line.sendall(sent)
            return response(line).denied

    assert {name: reason(sent) for name, (sent, _) in REFUSED.items()} == {
        name: expected for name, (_, expected) in REFUSED.items()}
    assert site.connections == 0
    assert reason(raw(HOST, "A: " + "a" * 60_000, *["A: b"] * 90)) is None


def test_the_request_is_written_afresh(user, internet):
    got = []
    script(internet, lambda peer: got.append(read_until(peer, b"\r\n0\r\n\r\n")))
    with inspecting(user, internet).tls(API) as line:
        line.sendall(raw("host:API.example.com.", "Empty:", "Kept: \t a  b \t", "Hop: 1",
                         "Connection: hop, upgrade", "Upgrade: h2c", "Proxy-Authorization: x",
                         "Content_Length: 9", "transfer-encoding: CHUNKED",
                         body="02;x=y\r\nab\r\n1\r\nc\r\n0\r\nHost: other\r\n\r\n"))
        assert wait_for(lambda: got) == [raw(HOST, "Empty: ", "Kept: a  b",
                                             "Transfer-Encoding: chunked",
                                             body="3\r\nabc\r\n0\r\n\r\n")]


def test_a_request_may_come_a_byte_at_a_time(user, internet):
    site = internet.web(API)
    with inspecting(user, internet).tls(API) as line:
        for byte in raw(HOST, "Transfer-Encoding: chunked", body="2\r\nab\r\n0\r\n\r\n"):
            line.send(bytes([byte]))
        assert response(line).status == 200 and site.requests[0].body == b"ab"


def test_nothing_follows_a_body_that_a_server_may_leave_unread(user, internet):
    site = internet.web(API)
    with inspecting(user, internet).tls(API) as line:
        for method, connections in [("POST", 1), ("GET", 1), ("POST", 2), ("POST", 2)]:
            line.sendall(request(API, "/", method, body=b"DELETE /x HTTP/1.1\r\nRest: "))
            assert response(line).status == 200 and site.connections == connections
    assert site.requests[1].headers["Connection"] == "close"


def test_a_bad_chunk_never_completes_a_request(user, internet):
    site = internet.web(API)
    with inspecting(user, internet).tls(API) as line:
        line.sendall(raw(HOST, "Transfer-Encoding: chunked", body="1\r\nabc0\r\n\r\n"))
        assert response(line).status == 400 and site.requests == []


@pytest.mark.parametrize("port, tls", [(443, True), (80, False), (8443, True)])
def test_large_bodies_pass_both_ways(user, internet, port, tls):
    internet.web(API, routes={"/": lambda it: it.reply(it.body[::-1])}, port=port, tls=tls)
    data = os.urandom(24 << 20)
    box = inspecting(user, internet, port=port, methods=["PUT"])
    assert box.ask(API, method="PUT", body=data, port=port).body == data[::-1]
    assert box.ask(API, port=port).denied == "method"
    box.end()
    used = user.events("run.end")[0]["resources"]
    assert 0 < used["upload_bytes"] - len(data) < 200 and used["download_bytes"] == len(data)


def test_both_bodies_stream_at_once(user, internet):
    def each_piece_back(peer):
        read_until(peer, b"\r\n\r\n")
        peer.sendall(CHUNKED)
        echo(peer)

    script(internet, each_piece_back)
    with inspecting(user, internet).tls(API) as line:
        line.sendall(raw(HOST, "Transfer-Encoding: chunked"))
        read_until(line, b"\r\n\r\n")
        for piece in [b"3\r\none\r\n", b"b\r\ndata: two\n\n\r\n", b"0\r\n\r\n"]:
            line.sendall(piece)
            assert read_until(line, piece) == piece


def test_100_continue_is_the_servers_to_give(user, internet):
    site = internet.web(API)
    box = inspecting(user, internet, methods=["PUT"])
    expecting = {"Expect": "100-continue", "Content-Length": 4}
    with box.tls(API) as line:
        line.sendall(request(API, "/", "PUT", expecting))
        assert read_until(line, b"\r\n\r\n").startswith(b"HTTP/1.1 100 ")
        line.sendall(b"body")
        assert response(line).status == 200 and site.requests[0].body == b"body"
    assert box.ask(API, "/", "POST", expecting).denied == "method"


def test_an_answer_that_comes_before_the_body_has_gone_is_heard(user, internet):
    def refuse(peer):
        read_until(peer, b"\r\n\r\n")
        peer.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
        done.wait()

    done = threading.Event()
    internet.callback(done.set)
    script(internet, refuse)
    assert inspecting(user, internet).ask(API, "/", "PUT", body=bytes(32 << 20)).status == 413


@pytest.mark.parametrize("method, answer, body", [
    ("GET", b"HTTP/1.0 200 OK\r\n\r\nto the end", b"to the end"),
    ("GET", b"HTTP/1.1 200\r\nContent-Length: 2\r\n\r\nok", b"ok"),
    ("GET", b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 204 None\r\n\r\n", b""),
    ("GET", b"HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", b""),
    ("GET", CHUNKED + b"1\r\na\r\n1\r\nb\r\n0\r\nTrailer: x\r\n\r\n", b"ab"),
    ("HEAD", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", b""),
    ("HEAD", CHUNKED, b""),
])
def test_every_kind_of_response(user, internet, method, answer, body):
    answering(internet, answer)
    got = inspecting(user, internet).ask(API, "/", method)
    assert got.status < 400 and got.body == body
    assert (got.getheader("Content-Length") == "9") == (b"Length: 9" in answer)


def test_an_old_client_gets_no_chunks(user, internet):
    answering(internet, CHUNKED + b"2\r\nok\r\n0\r\n\r\n")
    with inspecting(user, internet).tls(API) as line:
        line.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert read_rest(line) == b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nok"


@pytest.mark.parametrize("answer", [
    b"", b"nonsense\r\n\r\n", b"HTTP/1.1 200 OK\r\nA: " + b"a" * 70_000, SWITCHED,
    b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
], ids=["none", "nonsense", "a long head", "an unasked switch", "two framings"])
def test_a_bad_response_gives_a_502(user, internet, answer):
    answering(internet, answer)
    assert inspecting(user, internet).ask(API).status == 502


@pytest.mark.parametrize("answer", [b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf",
                                    CHUNKED + b"4\r\nhalf\r\n", CHUNKED + b"4\r\nhalf\r\nzz"])
def test_a_body_that_is_cut_short_never_looks_whole(user, internet, answer):
    answering(internet, answer)
    with inspecting(user, internet).tls(API) as line, pytest.raises(Exception) as raised:
        line.sendall(request(API))
        response(line)
    assert not isinstance(raised.value, TimeoutError)


def test_a_server_that_closes_between_requests_is_dialled_again(user, internet):
    server = answering(internet, b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    with inspecting(user, internet).tls(API) as line:
        for count in (1, 2, 3):
            line.sendall(request(API))
            assert response(line).status == 200 and server.connections == count
            wait_for(lambda: not server.open)


def test_a_client_that_leaves_hangs_up_on_the_server(user, internet):
    server = script(internet, lambda peer: (peer.sendall(CHUNKED), read_rest(peer)))
    with inspecting(user, internet).tls(API) as line:
        line.sendall(request(API))
        read_until(line, b"\r\n\r\n")
        assert server.open
    wait_for(lambda: not server.open)


def test_a_plain_client_may_close_its_side_and_listen(user, internet):
    internet.web(API, port=80, tls=False)
    with inspecting(user, internet).dial(API, 80) as line:
        line.sendall(request(API))
        line.shutdown(socket.SHUT_WR)
        assert read_rest(line).endswith(b"ok\n")


def test_a_websocket_opens_only_if_the_server_agrees(user, internet):
    def switch(it):
        it.wfile.write(SWITCHED + b"first")
        echo(it.connection)

    site = internet.web(API, routes={"/ws": switch})
    box = inspecting(user, internet, methods=["GET"])
    with box.tls(API) as line:
        line.sendall(request(API, "/ws", headers=UPGRADE))
        assert read_until(line, b"first").startswith(b"HTTP/1.1 101 ")
        line.sendall(b"second")
        read_until(line, b"second")
    with box.tls(API) as line:
        line.sendall(request(API, "/plain", headers=UPGRADE) + request(API, "/", "DELETE"))
        assert b"Motte-Denied: method" in read_rest(line)
    assert [sent.path for sent in site.requests] == ["/ws", "/plain"]


@pytest.mark.parametrize("certified, trusted, fault", [
    (API, True, None), (API, False, "issuer"), ("other.example.com", True, "mismatch")])
def test_the_servers_certificate_is_verified(user, internet, certified, trusted, fault):
    site = internet.web(API, tls=[certified])
    network = {"allow": [{"host": API, "methods": ["GET"]}], "ca": [str(internet.ca)] * trusted}
    answer = Remote(user, *user.policy(network=network)).ask(API)
    assert (answer.status, len(site.requests)) == ((502, 0) if fault else (200, 1))
    assert not fault or fault in answer.body.decode()


def test_the_upload_limit(user, internet):
    received = []

    def count(peer):
        with contextlib.suppress(OSError):
            received.extend(map(len, iter(lambda: peer.recv(1 << 16), b"")))

    site, tunnel = internet.web(API), internet.tcp(count, 9000)
    box = inspecting(user, internet, *user.policy(limits={"upload_mb": 1}), "--allow",
                     f"{API}:9000")
    assert box.ask(API, "/", "PUT", body=bytes(1 << 20)).denied == "upload" and not site.requests
    assert box.ask(API, "/", "PUT", body=bytes(600 << 10)).status == 200
    with box.dial(API, 9000) as line, pytest.raises(ConnectionError):
        while True:
            line.sendall(bytes(1024))
    wait_for(lambda: not tunnel.open)
    assert sum(received) <= 424 << 10 and box.ask(API).denied == "upload"
    assert "hit its upload limit" in box.end()
    assert [event["limit"] for event in user.events("limit")] == ["upload"]
    assert (API, 9000, "upload") in denials(user) and user.runs()[0]["limit"] == "upload"


def test_the_upload_limit_holds_for_chunks(user, internet):
    site = internet.web(API)
    box = inspecting(user, internet, *user.policy(limits={"upload_mb": 1}))
    for size, reason in [(0x80000, None), (0x80000, "upload")]:
        with box.tls(API) as line:
            line.sendall(raw(HOST, "Transfer-Encoding: chunked",
                             body=f"{size:x}\r\n{'a' * size}\r\n0\r\n\r\n"))
            assert response(line).denied == reason
    assert len(site.requests) == 1
