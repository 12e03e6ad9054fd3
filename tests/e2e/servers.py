"""Small threaded servers of DNS, TCP and HTTP, which remember what reached them."""
import contextlib
import ipaddress
import socket
import struct
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler

Request = namedtuple("Request", "method path headers body")


def background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def family(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def hang_up(sock):
    """Wakes any thread that waits on a socket."""
    with contextlib.suppress(OSError):
        socket.socket.shutdown(sock, socket.SHUT_RDWR)


class NameServer:
    def __init__(self, address):
        self.names = {}
        self.lookups = []
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind((address, 53))
        self.thread = background(self.serve)

    def serve(self):
        while (received := self.socket.recvfrom(4096))[1]:
            self.socket.sendto(self.answer(received[0]), received[1])

    def answer(self, query):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1:at + 1 + size].decode("latin-1"))
            at += 1 + size
        name = ".".join(labels).lower()
        self.lookups.append(name)
        kind = int.from_bytes(query[at + 1:at + 3], "big")
        known = [ipaddress.ip_address(address).packed for address in self.names.get(name, ())]
        records = [struct.pack("!HHHIH", 0xc00c, kind, 1, 0, len(address)) + address
                   for address in known if (kind, len(address)) in ((1, 4), (28, 16))]
        flags = 0x8580 if known else 0x8583  # NXDOMAIN
        counts = struct.pack("!5H", flags, 1, len(records), 0, 0)
        return query[:2] + counts + query[12:at + 5] + b"".join(records)

    def close(self):
        hang_up(self.socket)
        self.thread.join()
        self.socket.close()


class Server:
    """Calls handler(socket) for each connection. `connections` counts failed handshakes too."""

    def __init__(self, handler, address, port, context=None):
        self.handler = handler
        self.context = context
        self.connections = 0
        self.open = set()
        self.listener = socket.create_server((address, port), family=family(address), backlog=2048)
        self.port = self.listener.getsockname()[1]
        self.thread = background(self.accept)

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                peer, _ = self.listener.accept()
                self.connections += 1
                background(self.serve, peer)

    def serve(self, peer):
        with contextlib.suppress(OSError):  # a peer may leave at any time
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.context:
                peer = self.context.wrap_socket(peer, True, do_handshake_on_connect=False)
            self.open.add(peer)
            with peer:
                if self.context:
                    peer.do_handshake()
                self.handler(peer)
        self.open.discard(peer)

    def close(self):
        for sock in [self.listener, *self.open.copy()]:
            hang_up(sock)
        self.thread.join()
        self.listener.close()


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.answer
        raise AttributeError(name)

    def log_message(self, *_):
        pass

    def exactly(self, size):
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionError("the body was cut short")
        return data

    def chunks(self):
        while line := self.rfile.readline():
            if not (size := int(line.split(b";")[0], 16)):
                while self.rfile.readline().strip():  # trailers
                    pass
                return
            yield self.exactly(size + 2)[:-2]
        raise ConnectionError("the body was cut short")

    def answer(self):
        if "chunked" in self.headers.get("Transfer-Encoding", "").lower():
            self.body = b"".join(self.chunks())
        else:
            self.body = self.exactly(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(Request(self.command, self.path, self.headers, self.body))
        routes = self.server.routes
        if route := routes.get(self.path) or routes.get(self.path.partition("?")[0]):
            route(self)
        else:
            self.reply("ok\n")

    def reply(self, body, status=200, headers={}):
        body = body if isinstance(body, bytes) else body.encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class WebServer(Server):
    """`requests` holds those that came whole. A route is a path, with or without its query."""

    def __init__(self, routes, *where):
        self.routes = routes
        self.requests = []
        super().__init__(lambda peer: Exchange(peer, peer.getpeername(), self), *where)
