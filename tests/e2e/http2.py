"""Both ends of HTTP/2 for a test to play, on the h2 library, which shares no code with nghttp2."""
from types import SimpleNamespace

import pytest

from conftest import wait_for

h2 = pytest.importorskip("h2")
from h2 import config, connection, events  # noqa: E402
from h2.exceptions import ProtocolError  # noqa: E402, F401
from h2.settings import SettingCodes, Settings  # noqa: E402, F401


class End:
    """`streams` has what has arrived on each: fields, body, trailers, and `ended` or `reset`."""

    def __init__(self, line, host=None, settings=None):
        self.line, self.host = line, host
        self.h2 = connection.H2Connection(config.H2Configuration(
            client_side=bool(host), header_encoding="latin-1", validate_outbound_headers=False,
            normalize_outbound_headers=False, normalize_inbound_headers=False))
        self.streams, self.goaway, self.settings = {}, None, None
        self.is_acknowledged = False  # the peer has this end's settings
        self.unread = set()  # streams whose windows stay shut
        if settings:
            self.h2.local_settings = Settings(bool(host), settings)
        self.h2.initiate_connection()
        self.flush()

    def flush(self):
        self.line.sendall(self.h2.data_to_send())

    def stream(self, number):
        return self.streams.setdefault(number, SimpleNamespace(
            number=number, interim=[], pairs=[], fields={}, body=bytearray(), trailers=None,
            ended=False, reset=None, only_head=False))

    def take(self, event):
        stream = self.stream(event.stream_id) if getattr(event, "stream_id", 0) else None
        if isinstance(event, (events.RequestReceived, events.ResponseReceived)):
            stream.pairs, stream.only_head = event.headers, bool(event.stream_ended)
            stream.fields = dict(event.headers)
            stream.status = int(stream.fields.get(":status", 0))
            stream.denied = stream.fields.get("motte-denied")
        elif isinstance(event, events.InformationalResponseReceived):
            stream.interim.append(dict(event.headers)[":status"])
        elif isinstance(event, events.TrailersReceived):
            stream.trailers = dict(event.headers)
        elif isinstance(event, events.DataReceived):
            stream.body += event.data
            if stream.number not in self.unread:
                self.h2.acknowledge_received_data(len(event.data), stream.number)
            elif event.data:
                self.h2.increment_flow_control_window(len(event.data))
        elif isinstance(event, events.StreamEnded):
            stream.ended = True
        elif isinstance(event, events.StreamReset):
            stream.reset = event.error_code.name
        elif isinstance(event, events.ConnectionTerminated):
            self.goaway = event.error_code.name
        elif isinstance(event, events.SettingsAcknowledged):
            self.is_acknowledged = True
        elif isinstance(event, events.RemoteSettingsChanged):
            self.settings = {key.name: one.new_value for key, one in event.changed_settings.items()}

    def until(self, condition):
        self.flush()
        while not (value := condition()):
            if not (data := self.line.recv(1 << 18)):
                raise ConnectionError("the peer has closed")
            for event in self.h2.receive_data(data):
                self.take(event)
            self.flush()
        return value

    def write(self, stream, data, end=False):
        for at in range(0, len(data), 16384):
            piece = data[at:at + 16384]
            self.until(lambda: stream.reset
                       or self.h2.local_flow_control_window(stream.number) >= len(piece))
            self.h2.send_data(stream.number, piece)
        if end:
            self.h2.end_stream(stream.number)
        self.flush()

    def head(self, stream, pairs, end=False):
        self.h2.send_headers(stream.number, [(name, str(value)) for name, value in pairs], end)
        self.flush()

    def finish(self, stream):
        self.until(lambda: stream.ended or stream.reset)
        return stream

    # As a client

    def begin(self, path="/", method="GET", fields=(), end=True, authority=None):
        stream = self.stream(self.h2.get_next_available_stream_id())
        self.head(stream, [(":method", method), (":scheme", "https"), (":path", path),
                           (":authority", authority or self.host), *fields], end)
        return stream

    def ask(self, path="/", method="GET", fields=(), body=b"", **more):
        stream = self.begin(path, method, fields, not body, **more)
        if body:
            self.write(stream, body, True)
        return self.finish(stream)

    # As a server

    def request(self, path):
        return self.until(lambda: next((stream for stream in self.streams.values()
                                        if stream.fields.get(":path") == path), None))

    def reply(self, stream, body=b"ok", fields=(), status=200):
        self.head(stream, [(":status", status), *fields])
        self.write(stream, body, True)


def client(box, host, port=443):
    context = box.context()
    context.set_alpn_protocols(["h2"])
    end = End(context.wrap_socket(box.dial(host, port), server_hostname=host), host)
    assert end.line.selected_alpn_protocol() == "h2"
    return end


class Origin:
    """A server that speaks only HTTP/2. The test's own thread plays each of its connections."""

    def __init__(self, internet, name):
        self.ends, self.is_over = [], False
        internet.name(name)
        self.server = internet.tcp(self.hold, 443, tls=[name], alpn=["h2"])
        internet.callback(setattr, self, "is_over", True)

    def hold(self, peer):
        peer.settimeout(20)
        self.ends.append(End(peer))
        wait_for(lambda: self.is_over, 120)

    def connection(self, number=0):
        return wait_for(lambda: self.ends[number:])[0]
