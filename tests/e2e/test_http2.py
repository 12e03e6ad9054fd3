"""HTTP/2 on either side of the gateway is judged, brokered and limited like HTTP/1.1."""
import os
import socket
import struct
import threading

import pytest

from conftest import wait_for
from http2 import End, Origin, ProtocolError, SettingCodes, client
from remote import Remote, attempts, denials, read_until, request
from test_approvals import CONFIRMED, flags, waiting
from test_requests import API, CHUNKED, SWITCHED, UPGRADE, inspecting, script
from test_secrets import COVERED, VALUE, start


def test_each_stream_is_judged_and_a_denial_ends_no_other(user, internet):
    site = internet.web(API)
    box = inspecting(user, internet, methods=["GET"], paths=["/open/**"])
    end = client(box, API)
    cases = [(end.begin("/open/1"), None), (end.begin("/shut"), "path"),
             (end.begin("/open/2", "DELETE"), "method"),
             (end.begin("/open/3", authority="other.example.com"), "mismatch"),
             (end.begin("/open/4", fields=[("x-http-method-override", "PUT")]), "ambiguous"),
             (end.begin("/open/5", "get"), "method"), (end.begin("/open/6"), None)]
    assert [end.finish(stream).denied for stream, _ in cases] == [reason for _, reason in cases]
    assert b"motte: denied GET" in cases[1][0].body and end.ask("/open/7").body == b"ok\n"
    box.end()
    assert sorted(sent.path for sent in site.requests) == ["/open/1", "/open/6", "/open/7"]
    assert len(attempts(user, "http")) == 8 and len(denials(user)) == 5


def test_a_connection_that_was_denied_works_after_a_grant(user, internet):
    internet.web(API)
    box = Remote(user, *flags(user, internet, "other.example.com"))
    end = client(box, API)
    assert [end.ask().denied for _ in range(2)] == ["unlisted"] * 2
    user.motte("grant", "last", "--allow", API)
    assert end.ask().status == 200


SMUGGLED = b"DELETE /x HTTP/1.1\r\nHost: a\r\n\r\n"


@pytest.mark.parametrize("path, method, fields, body", [
    ("/a HTTP/1.1\r\nA: b", "GET", [], b""), ("/a b", "GET", [], b""), ("/", "GET /a", [], b""),
    ("/", "GET", [("a", "b\r\nHost: other")], b""), ("/", "GET", [("a: b\r\nc", "d")], b""),
    ("/", "GET", [("host", "other.example.com")], b""), ("http://other/", "GET", [], b""),
    ("/", "POST", [("content-length", 0)], SMUGGLED), ("/", "POST", [("content-length", 9)], b"a"),
    ("/", "POST", [("transfer-encoding", "chunked")], b"0\r\n\r\n" + SMUGGLED),
    ("/", "GET", [("a", "a" * 70_000)], b""), ("/", "GET", [("a", "b")] * 300, b""),
], ids=range(12))
def test_what_http1_could_misread_does_not_reach_it(user, internet, path, method, fields, body):
    site = internet.web(API)
    box = inspecting(user, internet)
    end = client(box, API)
    stream = end.ask(path, method, fields, body)
    assert stream.reset or stream.status == 400
    assert end.ask("/control", "POST", [("content-length", 2)], b"ab").status == 200
    box.end()
    assert [(sent.path, sent.body) for sent in site.requests] == [("/control", b"ab")]
    assert len(attempts(user, "http")) == 2
    assert body or denials(user) == [(API, 443, "malformed")]


def test_a_request_is_written_afresh_for_http1(user, internet):
    got = []
    script(internet, lambda peer: got.append(read_until(peer, b"sum: 1\r\n\r\n")))
    end = client(inspecting(user, internet), API)
    stream = end.begin("/?q=é", "QUERY", [
        ("cookie", "a=1"), ("host", API), ("content_length", 9), ("te", "trailers"),
        ("cookie", "b=2")], end=False)
    end.write(stream, b"abc")
    end.head(stream, [("authorization", "x"), ("x-http-method", "PUT"), ("sum", 1)], end=True)
    assert wait_for(lambda: got) == [
        f"QUERY /?q=é HTTP/1.1\r\nHost: {API}\r\ncookie: a=1; b=2\r\nTE: trailers\r\n"
        "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\nsum: 1\r\n\r\n".encode()]


def test_a_secret_and_trailers_between_two_ends_of_http2(user, internet):
    origin = Origin(internet, API)
    box = start(user, internet)
    end = client(box, API)
    assert end.ask(fields=[("authorization", "Bearer mine")]).denied == "foreign_credential"
    stream = end.begin("/a", fields=[("authorization", f"Bearer {box.placeholder}")])
    far = origin.connection()
    seen = far.request("/a")
    assert seen.fields["authorization"] == f"Bearer {VALUE}" and seen.only_head
    assert seen.fields[":authority"] == API and "host" not in seen.fields
    far.head(seen, [(":status", 103), ("link", VALUE)])
    far.head(seen, [(":status", 200), ("echo", VALUE), ("set-cookie", "session=minted")])
    far.write(seen, b"a " + VALUE[:9].encode())
    far.write(seen, VALUE[9:].encode())
    far.head(seen, [("late", VALUE)], end=True)
    end.finish(stream)
    assert stream.fields == {":status": "200", "echo": COVERED.decode()} and not stream.interim
    assert stream.body == b"a " + COVERED and stream.trailers == {"late": COVERED.decode()}


def test_an_http1_client_of_a_server_that_has_only_http2(user, internet):
    origin = Origin(internet, API)
    with inspecting(user, internet).tls(API) as line:
        line.sendall(request(API, "/1", "PUT", {"Expect": "100-continue", "Content-Length": 4}))
        far = origin.connection()
        far.head(seen := far.request("/1"), [(":status", 100)])
        assert read_until(line, b"\r\n\r\n").startswith(b"HTTP/1.1 100 ")
        line.sendall(b"body")
        assert far.finish(seen).body == b"body" and seen.fields["content-length"] == "4"
        far.head(seen, [(":status", 201)], end=True)
        assert read_until(line, b"\r\n\r\n") == (b"HTTP/1.1 201 Created\r\n"
                                                 b"Content-Length: 0\r\n\r\n")
        line.sendall(request(API, "/2"))
        far.head(seen := far.request("/2"), [(":status", 200)])
        far.write(seen, b"ab")
        far.head(seen, [("sum", 1)], end=True)
        assert read_until(line, b"sum: 1\r\n\r\n").startswith(CHUNKED + b"2\r\nab\r\n0\r\n")
    assert origin.server.connections == 1


def test_large_bodies_pass_both_ways_in_several_streams(user, internet):
    internet.web(API, routes={"/": lambda it: it.reply(it.body[::-1])})
    end = client(inspecting(user, internet), API)
    bodies = [os.urandom(3 << 20) for _ in range(3)]
    streams = [end.begin("/", "PUT", end=False) for _ in bodies]
    for stream, body in zip(streams, bodies):
        end.write(stream, body, end=True)
    assert [end.finish(stream).body[::-1] for stream in streams] == bodies


def test_a_stream_that_waits_for_a_person_blocks_no_other(user, internet):
    site = internet.web(API)
    end = client(Remote(user, *flags(user, internet, CONFIRMED)), API)
    held, left = (end.begin(path, "POST", end=False) for path in ("/held", "/left"))
    end.write(held, body := os.urandom(200 << 10), end=True)
    end.write(left, b"a", end=True)
    waiting(user, 2)
    assert end.ask("/free", "PUT", body=bytes(1 << 20)).status == 200
    end.h2.reset_stream(left.number)
    end.flush()
    user.motte("approve", waiting(user)[0]["id"])
    assert end.finish(held).status == 200
    assert [(sent.path, len(sent.body)) for sent in site.requests] == [("/free", 1 << 20),
                                                                       ("/held", len(body))]
    assert site.requests[1].body == body


def test_a_stream_that_is_not_read_holds_back_its_server_and_no_other(user, internet):
    origin = Origin(internet, API)
    end = client(inspecting(user, internet), API)
    slow, quick = end.begin("/slow"), end.begin("/quick")
    end.unread.add(slow.number)
    far = origin.connection()
    far.head(seen := far.request("/slow"), [(":status", 200)])
    far.line.settimeout(0.5)
    with pytest.raises(TimeoutError):
        far.write(seen, bytes(8 << 20))
    far.reply(far.request("/quick"))
    assert end.finish(quick).body == b"ok" and origin.server.connections == 1


def test_an_end_that_is_cut_short_never_looks_whole(user, internet):
    origin = Origin(internet, API)
    end = client(inspecting(user, internet), API)
    up, down = end.begin("/up", "PUT", end=False), end.begin("/down")
    far = origin.connection()
    far.request("/up")
    end.h2.reset_stream(up.number)
    end.flush()
    assert far.finish(far.request("/up")).reset == "CANCEL"
    far.head(seen := far.request("/down"), [(":status", 200)])
    far.write(seen, b"half")
    end.until(lambda: down.body)
    far.line.shutdown(socket.SHUT_RDWR)
    assert end.finish(down).reset == "INTERNAL_ERROR" and not down.ended


def test_what_came_before_a_server_died_is_delivered(user, internet):
    body = os.urandom(3000)
    script(internet, lambda peer: (
        read_until(peer, b"\r\n\r\n"),
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n" + body)))
    end = client(inspecting(user, internet), API)
    end.h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 1000})
    stream = end.begin()
    wait_for(lambda: user.events("reply"))
    assert (end.finish(stream).reset, stream.body) == ("INTERNAL_ERROR", body)
    assert "the server stopped before the end" in user.motte("log", "last").stdout


def test_the_record_has_the_status_of_a_grpc_call_and_the_size_of_an_upload(user, internet):
    origin = Origin(internet, API)
    box = inspecting(user, internet)
    end, kind = client(box, API), ("content-type", "application/grpc")
    for status in (0, 5, 16):
        stream = end.begin(f"/{status}", "POST", [kind], end=False)
        end.write(stream, bytes(3000), end=True)
        far = origin.connection()
        seen = far.finish(far.request(f"/{status}"))
        if status != 16:
            far.head(seen, [(":status", 200), kind])
            far.write(seen, bytes(5))
        far.head(seen, [(":status", 200), kind] * (status == 16) + [("grpc-status", status)], True)
        end.finish(stream)
    box.end()
    assert [(event.get("grpc_status"), event["request_bytes"])
            for event in user.events("reply")] == [(None, 3000), (5, 3000), (16, 3000)]
    assert "gRPC status 5 (NOT_FOUND), 5 B; 2.9 KiB sent" in user.motte("log", "last").stdout


def test_a_sized_request_is_whole_only_when_its_stream_ends(user, internet):
    origin = Origin(internet, API)
    end = client(inspecting(user, internet), API)
    stream = end.begin("/", "PUT", [("content-length", 4)], end=False)
    end.write(stream, b"body")
    far = origin.connection()
    assert far.until(lambda: far.request("/").body) == b"bod"
    end.write(stream, b"", end=True)
    assert far.finish(far.request("/")).body == b"body"


def test_after_an_early_answer_the_upload_is_discarded_and_then_stopped(user, internet):
    over = threading.Event()
    internet.callback(over.set)
    script(internet, lambda peer: (
        read_until(peer, b"\r\n\r\n"),
        peer.sendall(b"HTTP/1.1 413 No\r\nContent-Length: 2\r\n\r\nno"), over.wait()))
    end = client(inspecting(user, internet), API)
    stream = end.begin("/", "PUT", end=False)
    assert (end.finish(stream).status, stream.body) == (413, b"no")
    end.write(stream, bytes(1 << 20))
    assert not stream.reset
    with pytest.raises(ProtocolError):
        end.write(stream, bytes(32 << 20))
    assert stream.reset == "NO_ERROR"


def test_only_what_the_server_has_not_acted_on_is_sent_again(user, internet):
    origin = Origin(internet, API)
    box = inspecting(user, internet)
    end = client(box, API)
    acted, refused = (end.begin(path, "POST", end=False) for path in ("/acted", "/refused"))
    for stream in (acted, refused):
        end.write(stream, b"order", end=True)
    far = origin.connection()
    far.finish(far.request("/refused"))
    far.line.sendall(struct.pack("!IBIII", 8 << 8 | 7, 0, 0, far.request("/acted").number, 0))
    second = origin.connection(1)
    second.reply(second.finish(second.request("/refused")))
    far.line.shutdown(socket.SHUT_RDWR)
    assert end.finish(refused).status == 200 and end.finish(acted).status == 502
    assert [stream.body for stream in second.streams.values()] == [b"order"]


def test_a_server_that_asks_for_http1_gets_it(user, internet):
    def serve(peer):
        if peer.selected_alpn_protocol() != "h2":
            return read_until(peer, b"\r\n\r\n"), peer.sendall(CHUNKED + b"0\r\n\r\n")
        far = End(peer)
        far.h2.reset_stream(far.request("/").number, 0xd)
        far.until(lambda: None)

    internet.name(API)
    server = internet.tcp(serve, 443, tls=[API], alpn=["h2", "http/1.1"])
    assert inspecting(user, internet).ask(API).status == 200 and server.connections == 2


def test_a_websocket_gets_http1_from_a_server_that_prefers_http2(user, internet):
    internet.name(API)
    internet.tcp(lambda peer: (read_until(peer, b"\r\n\r\n"), peer.sendall(
        SWITCHED + peer.selected_alpn_protocol().encode())), 443, tls=[API],
        alpn=["h2", "http/1.1"])
    with inspecting(user, internet).tls(API) as line:
        line.sendall(request(API, headers=UPGRADE))
        assert read_until(line, b"http/1.1").startswith(b"HTTP/1.1 101 ")


def test_a_revoked_rule_ends_every_stream(user, internet):
    origin = Origin(internet, API)
    end = client(Remote(user, *flags(user, internet, API)), API)
    end.begin("/open")
    far = origin.connection()
    far.request("/open")
    user.motte("revoke", "last", "--allow", API)
    for one in (end, far):
        with pytest.raises(OSError) as raised:
            one.until(lambda: None)
        assert not isinstance(raised.value, TimeoutError)


def test_the_limits_are_stated_and_hold(user, internet):
    origin = Origin(internet, API)
    box = inspecting(user, internet)
    end = client(box, API)
    streams = [end.begin(f"/{number}") for number in range(129)]  # before it knows the limit
    assert end.finish(streams[-1]).reset == "REFUSED_STREAM"
    assert end.settings == {"MAX_CONCURRENT_STREAMS": 128, "HEADER_TABLE_SIZE": 4096,
                            "MAX_HEADER_LIST_SIZE": 65536, "INITIAL_WINDOW_SIZE": 256 << 10}
    assert origin.connection().request("/0") and not any(one.reset for one in streams[:-1])

    for size, error in [(4096, None), (4097, "COMPRESSION_ERROR")]:
        end = client(box, API)
        end.until(lambda: end.settings)
        end.h2.encoder.header_table_size = 1
        end.h2.encoder.header_table_size = size
        stream = end.begin(method="TRACE")
        end.until(lambda: end.goaway or stream.ended)
        assert end.goaway == error

    for count, error in [(400, None), (900, "ENHANCE_YOUR_CALM")]:
        end = client(box, API)
        for _ in range(count):
            number = end.h2.get_next_available_stream_id()
            end.h2.send_headers(number, [(":method", "TRACE"), (":scheme", "https"),
                                         (":path", "/"), (":authority", API)])
            end.h2.reset_stream(number)
        stream = end.begin(method="TRACE")
        end.until(lambda: end.goaway or stream.ended)
        assert end.goaway == error
    box.end()
    assert [event["detail"] for event in attempts(user, "connect") if "reason" in event] == [
        "HTTP/2: COMPRESSION_ERROR", "HTTP/2: it resets too many streams"]
