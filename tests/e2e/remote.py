"""A running box that dials for a test and hands it the socket, so one test can play both ends."""
import http.client
import json
import socket
import ssl
import subprocess
from pathlib import Path

from conftest import MOTTE

DIALLER = """
import json, os, socket
line = socket.socket(fileno=0)
roots = os.environ.get("NODE_EXTRA_CA_CERTS")
line.send(json.dumps([dict(os.environ), roots and open(roots).read()]).encode())
while order := line.recv(4096):
    try:
        with socket.create_connection(tuple(json.loads(order))) as made:
            socket.send_fds(line, [b"0"], [made.fileno()])
    except OSError as error:
        line.send(b"%d" % error.errno)
"""


class Remote:
    def __init__(self, user, *flags, **options):
        self.user = user
        self.line, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with far:
            self.motte = subprocess.Popen([MOTTE, "run", *map(str, flags), "python3", "-c",
                                           DIALLER],
                                          **user.options(stdin=far, **options))
        self.motte.keeps = self.line  # the box ends when that is closed
        user.started.append(self.motte)
        self.env, self.roots = json.loads(self.line.recv(65536) or self.motte.stderr.read())

    def dial(self, host, port):
        self.line.send(json.dumps([host, port]).encode())
        error, fds, _, _ = socket.recv_fds(self.line, 16, 1)
        if not fds:
            raise OSError(int(error), f"{host}:{port}")
        made = socket.socket(fileno=fds[0])
        made.settimeout(20)
        return made

    def context(self):
        """Trusts the run's authority and the policy's `ca`, and nothing else."""
        context = ssl.create_default_context(cadata=self.roots)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def tls(self, host, port=443, name=None):
        return self.context().wrap_socket(self.dial(host, port), server_hostname=name or host)

    def open(self, host, port=443):
        return self.dial(host, port) if port == 80 else self.tls(host, port)

    def ask(self, host, path="/", method="GET", headers={}, body=b"", port=443):
        """One request on a connection of its own."""
        with self.open(host, port) as line:
            line.sendall(request(host, path, method, headers, body))
            return response(line, method)

    def gateway(self):
        """The gateway's process id, or None."""
        pid = self.motte.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return next((int(child) for child in children
                     if Path(f"/proc/{child}/comm").read_text() == "motte-gateway\n"), None)

    def end(self):
        """Ends the box, and returns what motte said."""
        self.line.close()
        said = self.motte.communicate()[1]
        assert self.motte.returncode == 0, said
        return said


def request(host, path="/", method="GET", headers={}, body=b""):
    fields = {"Host": host, **({"Content-Length": len(body)} if body else {}), **headers}
    lines = [f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    return "\r\n".join([*lines, "", ""]).encode("latin-1") + body


def response(line, method="GET"):
    """The next response, with its whole `body` and the reason that it was `denied` for."""
    answer = http.client.HTTPResponse(line, method=method)
    answer.begin()
    answer.body = answer.read()
    answer.denied = answer.getheader("Motte-Denied")
    return answer


def read_until(line, ending):
    data = b""
    while not data.endswith(ending):
        byte = line.recv(1)
        assert byte, data
        data += byte
    return data


def read_rest(line):
    return b"".join(iter(lambda: line.recv(1 << 16), b""))


def echo(peer):
    while data := peer.recv(1 << 16):
        peer.sendall(data)


def attempts(user, kind=None):
    """The network events of the last run, without the members that every event has."""
    return [{key: value for key, value in event.items()
             if key not in ("seq", "time", "source", "prev", "exchange")}
            for event in user.events(kind) if event["type"] in ("dns", "connect", "http")]


def denials(user, kind=None):
    return [(event["host"], event.get("port"), event["reason"])
            for event in attempts(user, kind) if "reason" in event]
