"""A web server for the tests of ports. It runs in a box: port_server.py ADDRESS PORT."""
import base64
import hashlib
import http.server
import json
import socket
import sys

PAGE = b"""<script>
const socket = new WebSocket(`ws://${location.host}/`);
socket.onopen = async () => socket.send((await (await fetch('/', {method: 'POST'})).json()).method);
socket.onmessage = (event) => document.title = `heard ${event.data}`;
</script>"""


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def pieces(self):
        if "Transfer-Encoding" not in self.headers:
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while piece := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            yield piece

    def reply(self, body, kind="application/json"):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def echo_frames(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
                         b"Sec-WebSocket-Accept: %s\r\n\r\n"
                         % base64.b64encode(hashlib.sha1(key.encode()).digest()))
        while (head := self.rfile.read(6)) and head[0] == 0x81:
            text = bytes(byte ^ head[2 + i % 4]
                         for i, byte in enumerate(self.rfile.read(head[1] & 127)))
            self.wfile.write(bytes([0x81, len(text)]) + text)
        self.close_connection = True

    def do_GET(self):
        if self.headers["Upgrade"] == "websocket":
            self.echo_frames()
        elif self.path == "/echo":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            for piece in self.pieces():
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            self.wfile.write(b"0\r\n\r\n")
        elif self.path.startswith("/raw"):
            self.wfile.write(b"".join(self.pieces()))
            self.close_connection = self.path == "/raw-and-close"
        elif self.path == "/page":
            self.reply(PAGE, "text/html")
        else:
            self.reply(json.dumps({
                "method": self.command, "path": self.path, "from": self.client_address[1],
                "headers": {name.lower(): value for name, value in self.headers.items()},
                "sha256": hashlib.sha256(b"".join(self.pieces())).hexdigest()}).encode())

    do_HEAD = do_POST = do_DELETE = do_GET

    def log_message(self, *arguments):
        pass


class Server(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
    request_queue_size = 128

    def server_bind(self):
        self.socket.bind(self.server_address)


server = Server((sys.argv[1], int(sys.argv[2])), Handler)
print("listening", flush=True)
server.serve_forever()
