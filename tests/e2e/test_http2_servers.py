"""What servers do every day, between the gateway's streams and its pool of connections."""
import contextlib
import select
import socket
import threading
import time

from conftest import wait_for
from http2 import End, Origin, SettingCodes, client
from remote import Remote, read_rest, read_until, request, response
from servers import background
from test_approvals import CONFIRMED, flags, waiting
from test_requests import API, CHUNKED, inspecting, script


def test_an_empty_body_in_chunks_still_ends_after_an_approval(user, internet):
    got = []
    script(internet, lambda peer: (
        got.append(read_until(peer, b"\r\n\r\n0\r\n\r\n")), peer.sendall(CHUNKED + b"0\r\n\r\n")))
    with Remote(user, *flags(user, internet, CONFIRMED)).tls(API) as line:
        line.sendall(request(API, "/", "POST", {"Transfer-Encoding": "chunked"}) + b"0\r\n\r\n")
        user.motte("approve", waiting(user)[0]["id"])
        assert response(line).status == 200 and len(got) == 1


def test_a_100_that_arrives_with_the_response_stays_before_it(user, internet):
    origin = Origin(internet, API)
    with inspecting(user, internet).tls(API) as line:
        line.sendall(request(API, "/", "PUT", {"Expect": "100-continue", "Connection": "close"},
                             b"body"))
        far = origin.connection()
        number = far.finish(far.request("/")).number
        for status in ("100", "100", "200"):
            far.h2.send_headers(number, [(":status", status)])
        far.h2.send_data(number, b"ok", end_stream=True)
        far.flush()
        interim, head, body = read_rest(line).split(b"\r\n\r\n", 2)
    assert interim == b"HTTP/1.1 100 Continue" and head.startswith(b"HTTP/1.1 200 ")
    assert body == b"2\r\nok\r\n0\r\n\r\n"


def test_a_stream_that_the_server_resets_is_not_taken_for_an_idle_close(user, internet):
    origin = Origin(internet, API)
    with inspecting(user, internet).tls(API) as line:
        line.sendall(request(API, "/1"))
        far = origin.connection()
        far.reply(far.request("/1"))
        assert response(line).status == 200
        line.sendall(request(API, "/2", "POST", body=b"order"))
        far.h2.reset_stream(far.finish(far.request("/2")).number, 2)
        far.flush()
        assert response(line).status == 502  # after a silent close, curl would send it again


def test_a_response_ends_with_its_client_while_the_upload_is_blocked(user, internet):
    origin = Origin(internet, API)
    end = client(inspecting(user, internet), API)
    stream = end.begin("/", "PUT", end=False)
    far = origin.connection()
    far.unread.add((seen := far.request("/")).number)
    end.write(stream, bytes(160 << 10))
    far.until(lambda: len(seen.body) == 65535)
    end.line.shutdown(socket.SHUT_WR)
    read_rest(end.line)
    far.head(seen, [(":status", 200)])
    far.write(seen, b"for nobody")
    assert far.finish(seen).reset == "CANCEL"


def test_a_burst_keeps_to_the_limit_that_the_server_has_yet_to_state(user, internet):
    def serve(peer):
        time.sleep(0.2)  # as far away as a real one
        far = End(peer, settings={SettingCodes.MAX_CONCURRENT_STREAMS: 2})
        far.until(lambda: far.is_acknowledged)
        while True:
            far.reply(stream := far.until(lambda: next(iter(far.streams.values()), None)))
            del far.streams[stream.number]

    internet.name(API)
    internet.tcp(serve, 443, tls=[API], alpn=["h2"])
    end = client(inspecting(user, internet), API)
    streams = [end.begin("/", "POST") for _ in range(20)]
    assert [bytes(end.finish(stream).body) for stream in streams] == [b"ok"] * 20


def test_idle_connections_of_one_client_do_not_stop_another(user, internet):
    arrived, may_answer = [], threading.Event()
    internet.callback(may_answer.set)

    def serve(peer):
        while head := peer.recv(4096):
            arrived.append(head)
            if b"/held" in head:
                may_answer.wait()
            if b"/never" not in head:
                peer.sendall(CHUNKED + b"0\r\n\r\n")

    script(internet, serve)
    box = inspecting(user, internet)
    *others, end = (client(box, API) for _ in range(4))
    held = [(other, other.begin("/held")) for other in others for _ in range(87)]
    wait_for(lambda: len(arrived) == 256 + len(others))
    may_answer.set()
    assert {other.finish(stream).status for other, stream in held} == {200}
    end.begin("/never")
    assert end.ask().status == 200


def test_a_read_falls_back_to_http1_if_the_servers_http2_is_malformed(user, internet):
    """nginx in front of Apache passes on `Upgrade: h2`, which HTTP/2 forbids."""
    def serve(peer):
        if peer.selected_alpn_protocol() != "h2":
            return read_until(peer, b"\r\n\r\n"), peer.sendall(CHUNKED + b"0\r\n\r\n")
        far = End(peer)
        far.reply(far.request("/"), fields=[("upgrade", "h2")])
        far.until(lambda: None)

    internet.name(API)
    server = internet.tcp(serve, 443, tls=[API], alpn=["h2", "http/1.1"])
    box = inspecting(user, internet)
    assert box.ask(API).status == 200 and server.connections == 2
    assert box.ask(API, method="POST").status == 502 and server.connections == 3


def test_many_downloads_that_are_read_slowly_stay_within_the_gateways_memory(user, internet):
    def discard(line):
        with contextlib.suppress(OSError):
            while line.recv(1 << 18):
                pass

    origin = Origin(internet, API)
    end = client(inspecting(user, internet), API)
    end.h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 2_000_000})
    end.h2.increment_flow_control_window(1 << 30)
    end.begin("/0")
    far = origin.connection()
    far.h2.update_settings({SettingCodes.MAX_CONCURRENT_STREAMS: 128})
    far.until(lambda: far.h2.local_settings.max_concurrent_streams == 128)
    for number in range(1, 128):
        end.begin(f"/{number}")
    seen = [far.request(f"/{number}") for number in range(128)]
    background(discard, end.line)
    for one in seen:
        far.head(one, [(":status", 200)])
    while True:
        for one in seen:
            while not one.reset and far.h2.local_flow_control_window(one.number) >= 10_000:
                far.h2.send_data(one.number, bytes(10_000))
            far.flush()
        if not select.select([far.line], [], [], 0.3)[0]:
            break
        for event in far.h2.receive_data(far.line.recv(1 << 18)):
            far.take(event)
    assert not any(one.reset for one in seen)
