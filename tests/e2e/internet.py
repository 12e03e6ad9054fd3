"""A made-up internet on the host's side of a box, in the namespace that ./offline lays out."""
import contextlib
import os
import shutil
import signal
import ssl
import subprocess
import time
from pathlib import Path

import pytest

from servers import NameServer, Server, WebServer

# Some servers refuse to run as root, and others want more of the machine when they do.
SERVER_USER = os.geteuid() or 54322


def listening(port):
    """How many sockets listen on a port. Connecting to find out would show in a server's log."""
    tables = "".join(Path("/proc/net", name).read_text() for name in ("tcp", "tcp6"))
    return sum(row[1].endswith(f":{port:04X}") and row[3] == "0A"
               for row in map(str.split, tables.splitlines()))


class Proxy:
    def __init__(self, url, output):
        self.url = url
        self.output = output

    @property
    def log(self):
        return self.output.read_text()


class Internet(contextlib.ExitStack):
    # Every address in the /24 or /64 of these four works.
    PUBLIC = "11.22.33.1"
    PUBLIC6 = "2a0f:1122:33::1"
    PRIVATE = "10.22.33.1"
    RESERVED = "29.172.33.1"  # in the range from which a box's names get their addresses
    # The host's own, which look public.
    OWN = "11.22.44.1"
    OWN6 = "2a0f:1122:44::1"

    def __init__(self, authority, folder):
        super().__init__()
        self.ca = authority.path
        self.certificate = authority.certificate
        self.folder = folder
        os.chown(folder, SERVER_USER, -1)
        self.dns = self.keep(NameServer("11.22.33.53"))
        self.lookups = self.dns.lookups  # a name for each query, so twice for A and AAAA

    def keep(self, server):
        self.callback(server.close)
        return server

    def name(self, name, *addresses):
        self.dns.names[name] = addresses or [self.PUBLIC]

    def context(self, names, alpn=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.certificate(*names))
        context.set_alpn_protocols(alpn or [])
        return context

    def tcp(self, handler, port, address=PUBLIC, tls=None, alpn=None):
        """`tls` lists the names in the certificate. Port 0 picks one: see the result's `port`."""
        return self.keep(Server(handler, address, port, self.context(tls, alpn) if tls else None))

    def web(self, *names, routes=None, port=443, tls=True, address=PUBLIC):
        """`tls` may list other names for the certificate. A name keeps its earlier addresses."""
        for name in names:
            self.name(name, *dict.fromkeys([*self.dns.names.get(name, ()), address]))
        certified = (names or [address]) if tls is True else tls
        context = self.context(certified, ["http/1.1"]) if tls else None
        return self.keep(WebServer(routes or {}, address, port, context))

    def options(self, env=None):
        """How to run a server's program: in this test's folder, and never as root."""
        other = dict(user=SERVER_USER, group=SERVER_USER, extra_groups=[])
        return dict(cwd=self.folder, stdin=subprocess.DEVNULL, **({} if os.geteuid() else other),
                    env={"PATH": "/usr/bin:/bin", "HOME": str(self.folder), **(env or {})})

    def daemon(self, program, *arguments, port=0, env=None, stop=signal.SIGTERM):
        """Runs a real server until the test ends, and waits for its port. Returns its log."""
        path = shutil.which(program, path="/usr/bin:/usr/sbin")
        if not path:
            pytest.skip(f"{program} is not installed")
        output = self.folder / f"{Path(program).name}-{port}.out"
        others = listening(port)
        with output.open("a") as file:
            process = subprocess.Popen([path, *map(str, arguments)], stdout=file, stderr=file,
                                       **self.options(env))
        self.callback(process.wait)
        self.callback(process.send_signal, stop)
        deadline = time.monotonic() + 20
        while port and listening(port) == others:
            assert process.poll() is None and time.monotonic() < deadline, output.read_text()
            time.sleep(0.01)
        return output

    def proxy(self, auth=None, port=3128, address=PRIVATE, name="proxy.example.com"):
        """A company's forward proxy, with `url` and `log`. `auth` is (user, password)."""
        self.name(name, address)
        settings = self.folder / f"tinyproxy-{port}.conf"
        settings.write_text(f"Listen {address}\nPort {port}\nLogLevel Connect\nTimeout 60\n"
                            + ("BasicAuth {} {}\n".format(*auth) if auth else ""))
        output = self.daemon("tinyproxy", "-d", "-c", settings, port=port)
        return Proxy(f"http://{':'.join(auth) + '@' if auth else ''}{name}:{port}", output)
