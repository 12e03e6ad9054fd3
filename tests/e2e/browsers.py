"""A running `motte browser`, and two ways to drive it: Playwright, and a bare WebSocket."""
import json
import re
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from conftest import need
from reports import MODULES


def need_playwright():
    if not (MODULES / "playwright-core").exists():
        pytest.skip("Playwright is not installed; `make e2e` installs it")
    return need("node")


class Browser:
    def __init__(self, user, *flags, **options):
        need("chromium")
        self.user = user
        argv = [user.program, "browser", "--name", "web", *map(str, flags)]
        self.process = subprocess.Popen(argv, **user.options(**options))
        user.started.append(self.process)
        self.endpoint = self.process.stdout.readline().strip()
        assert self.endpoint, self.process.stderr.read()
        port, self.token = re.fullmatch(r"ws://127\.0\.0\.1:(\d+)/\?token=(\w{32})",
                                        self.endpoint).groups()
        self.port = int(port)

    def drive(self, steps, endpoint=None):
        """The result of some JavaScript with Playwright's `browser`, `context` and `page`."""
        driver = Path(__file__).with_name("browser_driver.js")
        return json.loads(self.user.host(need_playwright(), driver, MODULES,
                                         endpoint or self.endpoint, steps).stdout)

    def end(self, status=0):
        """Interrupts it, and returns what it has said."""
        self.process.terminate()
        return self.ended(status)

    def ended(self, status):
        said = self.process.communicate(timeout=60)[1]
        self.user.started.remove(self.process)
        assert self.process.returncode == status, said
        return said

    def actions(self, *verbs):
        return [event for event in self.user.events("action", "web")
                if event["action"] in verbs or not verbs]

    def screenshot(self, event):
        return self.user.motte("log", "web", "--kept", event["kept"]["screenshot"]["hash"],
                               errors=None).stdout


class Wire:
    """One connection to the front. `status` is the answer to its request."""

    def __init__(self, browser, target=None, **fields):
        fields = {"Host": f"127.0.0.1:{browser.port}", "Upgrade": "websocket",
                  "Connection": "Upgrade", "Sec-WebSocket-Key": "bWFkZS11cCBmb3IgdGVzdA==",
                  "Sec-WebSocket-Version": 13, **fields}
        target = target or f"/?token={browser.token}"
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.socket = socket.create_connection(("127.0.0.1", browser.port), timeout=60)
        self.socket.sendall(f"GET {target} HTTP/1.1\r\n{head}\r\n".encode())
        self.file = self.socket.makefile("rb")
        self.status = int(self.file.readline().split()[1])
        while self.file.readline().strip():
            pass
        self.count = 0

    def put(self, payload, length=None):
        self.socket.sendall(struct.pack("!BBQI", 0x81, 0xff, length or len(payload), 0) + payload)

    def get(self):
        """A message, or the code with which the connection was closed."""
        first, length = self.file.read(2)
        if length > 125:
            length = int.from_bytes(self.file.read(2 if length == 126 else 8), "big")
        payload = self.file.read(length)
        return json.loads(payload) if first == 0x81 else int.from_bytes(payload, "big")

    def send(self, method, session=None, **params):
        self.count += 1
        self.put(json.dumps({"id": self.count, "method": method, "params": params,
                             **({"sessionId": session} if session else {})}).encode())

    def ask(self, method, session=None, **params):
        """The result, or the error's message."""
        self.send(method, session, **params)
        while (reply := self.get()).get("id") != self.count:
            pass
        return reply["error"]["message"] if "error" in reply else reply["result"]

    def attach(self, url="about:blank"):
        target = self.ask("Target.createTarget", url=url)["targetId"]
        return self.ask("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
